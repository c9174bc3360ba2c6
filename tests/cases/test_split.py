from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_self_improvement.cases import split
from agent_self_improvement.composition_root import create_runtime_family
from agent_self_improvement.contracts.cases import CaseContent
from agent_self_improvement.contracts.settings import EvidenceSettings
from tests.helpers import desk


def sides(agent):
    return {case.input: case.split for case in agent.cases.list()}


@pytest.mark.slow
def test_forty_percent_are_held_out_whether_added_at_once_or_singly(make_agent):
    at_once, singly = make_agent(cases=desk.cases(45)), make_agent(folder="other")
    for case in desk.cases(45):
        singly.cases.add([case])
    assert len(at_once.cases.list("heldout")) == len(singly.cases.list("heldout")) == 18


@pytest.mark.slow
def test_the_cap_takes_from_all_of_a_file_that_is_sorted_by_label(make_agent):
    agent = make_agent(cases=sorted(desk.cases(1000), key=lambda case: case["expected"]), evidence={"heldout_max": 100})
    labels = Counter(case.expected for case in agent.cases.list("heldout"))
    assert labels.total() == 100
    assert min(labels[f"{topic}_team"] for topic in desk.TOPICS) >= 10


@pytest.mark.slow
def test_respellings_and_later_turns_join_the_first_input(make_agent):
    agent = make_agent(cases=desk.cases(30))
    first = sides(agent)
    for text, side in first.items():
        history = [{"role": "user", "content": text}, {"role": "assistant", "content": "Go on"}]
        respelt = f"  {text.upper().replace(' ', ',  ')}?!"
        agent.cases.add(
            [{"input": respelt, "expected": "x"}, {"input": f"More on {text}", "expected": "x", "history": history}]
        )
        now = sides(agent)
        assert now[respelt] == now[f"More on {text}"] == side


def test_a_conversation_that_links_both_sides_ends_up_as_learn(make_agent):
    agent = make_agent(cases=desk.cases(10))
    learn, heldout = agent.cases.list("learn")[0].input, agent.cases.list("heldout")[0].input
    agent.cases.add([{"input": text, "expected": "x", "conversation": "c1"} for text in (learn, heldout)])
    assert {case.split for case in agent.cases.list() if case.input in (learn, heldout)} == {"learn"}


def test_removing_and_adding_a_case_cannot_change_its_side(make_agent):
    agent = make_agent(cases=desk.cases(20))
    before = sides(agent)
    for case in agent.cases.list("heldout"):
        agent.cases.remove(case.id)
    agent.cases.add(desk.cases(20, start=20))
    agent.cases.add(desk.cases(20))
    assert before.items() <= sides(agent).items()


contents = st.builds(CaseContent, input=st.sampled_from("abcdefgh"), conversation=st.sampled_from([None, *"wxyz"]))


@pytest.mark.slow
@settings(max_examples=25)
@given(st.lists(st.lists(contents, min_size=1, max_size=6), max_size=4))
def test_linked_cases_always_share_a_side_and_none_ever_leaves_learn(imports):
    store = create_runtime_family("default").persistence_factory.create_store("sqlite://")
    seen, learned = [], set()
    with store.write() as uow:
        for batch in imports:
            split.place(batch, uow.cases, EvidenceSettings(heldout_share=0.6))
            seen += batch
            placed = uow.cases.placements({key for case in seen for key in split.keys_of(case)})
            assert all(len({placed[key] for key in split.keys_of(case)}) == 1 for case in seen)
            assert learned <= (learned := {key for key, place in placed.items() if place.split == "learn"})


def test_conversations_with_ids_are_not_one_group_for_opening_alike(make_agent):
    history = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    imported = make_agent().cases.add(
        [{**case, "history": history, "conversation": case["input"]} for case in desk.cases(20)]
    )
    assert (imported.groups, imported.heldout) == (20, 8)
