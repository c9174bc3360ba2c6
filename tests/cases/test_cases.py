import pytest

from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.testing import call
from tests.helpers import desk


def test_an_import_is_all_or_nothing(make_agent):
    agent = make_agent()
    with pytest.raises(InputError, match="item 11 has no input"):
        agent.cases.add([*desk.cases(10), {"expected": "x"}])
    assert agent.cases.list() == []


def test_a_duplicate_is_counted_and_adds_only_its_marks(make_agent):
    agent = make_agent()
    first = agent.cases.add(desk.cases(3) + desk.cases(1, tags="a"))
    second = agent.cases.add(desk.cases(1, tags="b", golden=True))
    assert [(each.added, each.duplicates) for each in (first, second)] == [(3, 1), (0, 1)]
    assert [(case.tags, case.golden) for case in agent.cases.list() if case.tags] == [(("a", "b"), True)]


def test_conflicting_answers_are_reported(make_agent):
    agent = make_agent(cases=[{"input": "Hi", "expected": "a"}])
    (conflict,) = agent.cases.add([{"input": "hi ", "expected": "b"}, {"input": "Bye", "expected": "b"}]).conflicts
    assert {case.expected for case in agent.cases.find(conflict).values()} == {"a", "b"}


def test_an_edit_keeps_the_id_and_side_and_survives_importing_the_file_again(make_agent):
    agent = make_agent(cases=desk.cases(10))
    case = agent.cases.list("heldout")[0]
    agent.cases.edit(case.id, expected="corrected")
    assert agent.cases.add(desk.cases(10)).added == 0
    assert agent.cases.find([case.id]) == {case.id: case.model_copy(update={"expected": "corrected"})}


def test_expected_calls_can_be_edited(make_agent):
    agent = make_agent(cases=[{"input": "Hi", "expected": [{"name": "a", "arguments": {}}]}])
    (case,) = agent.cases.list()
    assert agent.cases.edit(case.id, expected='[{"name": "b", "arguments": {"n": 1}}]').case.expected_calls == (
        call("b", n=1),
    )
    assert agent.cases.edit(case.id, expected="[]").case.wanted == "no tool call"


@pytest.mark.slow
@pytest.mark.parametrize(
    "change", [lambda cases, each: cases.remove(each), lambda cases, each: cases.edit(each, expected="x")]
)
def test_a_changed_case_is_withdrawn_as_an_example_even_after_a_rollback(make_agent, model, change):
    agent = make_agent(cases=desk.cases(60))
    agent.improve()
    case = agent.versions.get().examples[0]

    def is_shown():
        agent.run(case.input)
        return case.input in [turn.text for turn in model.requests[-1].messages[:-1]]

    assert is_shown()
    assert change(agent.cases, case.id).was_example
    assert not is_shown()
    agent.rollback()
    agent.rollback(2)
    assert not is_shown()


@pytest.mark.slow
def test_a_removed_case_is_gone_from_the_store_and_its_report(make_agent):
    agent = make_agent(cases=desk.cases(60))
    agent.improve()
    row = agent.reports.get().rows[0]
    agent.cases.remove(row.case_id)
    assert agent.reports.get().rows[0].input == "(the case was edited or removed)"
    assert agent.audit.find_break() is None
    agent._runtime.store.close()
    assert not any(row.input.encode() in file.read_bytes() for file in (agent.folder / ".asi").iterdir())


def test_a_cases_variables_and_history_reach_the_model(make_agent, model):
    history = [{"role": "user", "content": "Earlier"}, {"role": "assistant", "content": "Yes?"}]
    make_agent("Help {{ name }}.").eval([{"input": "Now", "expected": "x", "name": "Ann", "history": history}])
    assert [turn.text for turn in model.requests[0].messages] == ["Help Ann.", "Earlier", "Yes?", "Now"]


def test_a_scorecard_has_slices_and_the_worst_cases_and_stores_no_file(make_agent):
    agent = make_agent(desk.knowing("billing"))
    card = agent.eval(desk.cases(3, ["billing"], tags="easy") + desk.cases(1, ["legal"], tags="hard", golden=True))
    assert (card.score, [(part.name, part.score) for part in card.slices]) == (
        0.75,
        [("golden", 0), ("hard", 0), ("easy", 1)],
    )
    assert [graded.case.expected for graded in card.worst(5)] == ["legal_team"]
    assert agent.cases.list() == []


def test_a_scorer_that_suits_no_case_is_refused_with_the_one_that_would(make_agent):
    with pytest.raises(InputError, match='scorer = "calls"'):
        make_agent().eval([{"input": "Hi", "expected": [{"name": "a", "arguments": {}}]}])


def test_feedback_is_recorded_once_and_checked(make_agent):
    agent = make_agent()
    run = agent.run("Hello")
    for _ in range(2):
        agent.feedback(run.id, rating=0, expected="Hi")
    assert [(given.rating, given.expected) for given in agent.runs.feedback_on(run.id)] == [(0, "Hi")]
    for run_id, options in ((run.id, {"rating": 5}), (run.id, {}), ("run_unknown", {"rating": 1})):
        with pytest.raises(InputError):
            agent.feedback(run_id, **options)
