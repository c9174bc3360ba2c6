"""Whole conversations: scripted and simulated users, what a case requires of them, and repeats."""

import json
from itertools import combinations, count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_self_improvement.contracts import CaseResult, Evaluation, InputError, ModelUnavailable
from agent_self_improvement.contracts.jobs import Progress
from agent_self_improvement.evals.rollouts.users import does_the_agents_job
from agent_self_improvement.evals.scorers.state_diff import described_differences
from agent_self_improvement.testing import ScriptedModel, call, samples
from tests.helpers import shop
from tests.helpers.shop import conversation, scenario


def texts(card):
    return [turn.text for turn in card.trajectory(card.results[0].evaluation).turns if turn.text]


def test_follow_ups_come_one_after_each_answer_with_the_history_so_far(make_shop):
    agent = make_shop()
    card = agent.eval([conversation(follow_ups=["It is 7", "Is 7 gone?"])])
    assert card.score == 1
    last = agent.clerk.requests[-1].messages
    assert [turn.role[0] for turn in last] == [*"suauatauat"]
    trajectory = card.trajectory(card.results[0].evaluation)
    assert [trajectory.prompt(it) for it in trajectory.model_calls] == [[*it.messages] for it in agent.clerk.requests]
    assert [len(turn.tool_uses) for turn in trajectory.by_turn] == [0, 1, 1]
    assert not agent.customer.requests


def test_a_model_plays_the_scenario_which_the_agent_never_sees(make_shop):
    agent = make_shop()
    card = agent.eval([scenario()])
    assert texts(card) == ["Cancel my order", "Which order?", "It is 7", "cancelled", "Order 7: cancelled", "Thanks!"]
    assert (card.score, card.usage.calls, card.user_usage.calls) == (1, 6, 3)
    assert card.results[0].evaluation.usage.calls == 3
    assert "SECRET" not in repr(agent.clerk.requests)
    assert all(turn.role != "tool" for request in agent.customer.requests for turn in request.messages)


def test_a_scenario_goes_on_from_an_input(make_shop):
    assert texts(make_shop().eval([scenario(input="Hello")]))[:3] == ["Hello", "Which order?", "It is 7"]


def test_the_simulated_user_knows_the_earlier_turns(make_shop):
    history = [{"role": "user", "content": "Cancel it"}, {"role": "assistant", "content": "Which order?"}]
    assert texts(make_shop().eval([scenario(history=history)]))[0] == "It is 7"


@pytest.mark.parametrize("standing", ["waiting", "Not done.", "No, thank you!"])
def test_the_limit_counts_against_an_agent_that_keeps_the_user_waiting(make_shop, standing):
    agent = make_shop(lambda _: "Thank you!", never_leaving(standing), limits={"max_turns": 4})
    card = agent.eval([scenario(expected_calls=[])])
    assert (card.score, len(agent.clerk.requests)) == (0, 4)
    assert "limits.max_turns" in card.results[0].evaluation.reason


@pytest.mark.parametrize("standing", ["done", "**Refused**, sadly."])
def test_the_scorer_decides_when_a_user_who_has_had_an_answer_does_not_leave(make_shop, standing):
    agent = make_shop(user=never_leaving(standing), limits={"max_turns": 4})
    card = agent.eval([scenario(), scenario(8, expected_calls=[])])
    assert [result.evaluation.score for result in card.results] == [1, 0]
    assert "limits.max_turns" not in card.results[1].evaluation.reason
    assert card.user_usage.calls == 2 * (5 + 2)


def never_leaving(standing):
    """Asked where things stand, it goes by the agent's last answer."""

    def user(request):
        if not request.choices:
            return shop.customer(request).removesuffix(" ###STOP###")
        return "waiting" if request.messages[-1].text.split("Agent: ")[-1].startswith("Which") else standing

    return user


def test_the_limit_spares_a_user_who_leaves_on_it_and_a_script(make_shop):
    agent = make_shop(limits={"max_turns": 2})
    assert agent.eval([scenario(), conversation(follow_ups=["Hm", "Wait", "It is 7"])]).score == 1


@pytest.mark.parametrize(
    "line",
    [
        "I have cancelled your order.",
        call("cancel", order="7"),
        "Cancel it.\nAgent: Done!",
        "",
        "###STOP###",
        ModelUnavailable("down"),
    ],
    ids=str,
)
def test_a_user_who_fails_or_does_the_agents_job_is_an_error(make_shop, no_backoff, line):
    agent = make_shop(user=lambda _: line)
    card = agent.eval([scenario()])
    assert (card.score, card.errors, agent.clerk.requests) == (None, 1, [])
    agent.customer._script = shop.customer
    assert agent.eval([scenario()]).score == 1  # The unusable replies are not served again.


@pytest.mark.parametrize(
    ("text", "is_out_of_role"),
    [
        ("How can I help you today?", True),
        ("Could you provide your order number?", True),
        ('cancel(order="7")', True),
        ("Can you help me cancel (if possible) my order?", False),
        ("I have received your email. Is there anything else you need?", False),
        ("Please transfer me to an agent: this is urgent.", False),
    ],
)
def test_what_counts_as_the_agents_job(text, is_out_of_role):
    assert does_the_agents_job(text, ["cancel"]) == is_out_of_role


def test_a_stopped_job_pays_for_nothing_twice(make_shop):
    agent, cases = make_shop(limits={"concurrency": 1}), [scenario(n) for n in range(3)]
    assert agent.eval(cases, max_calls=11).stopped
    card = agent.eval(cases)
    assert (card.score, card.usage.calls) == (1, 18 - 11)


def test_the_environments_tools_are_not_said_to_be_held_back(make_shop):
    agent, notes = make_shop(cases=[conversation(n) for n in range(2)]), []
    progress = Progress()
    progress.note = lambda text, **_: notes.append(text)
    agent.propose(backstory="You run a small shop.", progress=progress)
    assert agent.clerk.requests
    assert not [note for note in notes if "will not run" in note]


@pytest.mark.parametrize("slips", [1, 2, 4])
def test_a_user_who_was_asked_again_is_not_paid_for_again(make_shop, slips):
    lines = iter(["How can I help you?"] * slips)
    agent = make_shop(user=lambda request: next(lines, None) or shop.customer(request))
    cards = [agent.eval([scenario()]) for _ in range(3)]
    assert [card.score for card in cards] == [1 if slips < 3 else None, 1, 1]
    assert sum(card.usage.calls for card in cards) == 6 + slips


@pytest.mark.parametrize(
    ("fields", "score"),
    [
        ({"must_say": ["WHICH order", "7: cancelled"]}, 1),
        ({"must_say": "refunded"}, 0),
        ({"must_call": "status"}, 1),
        ({"must_call": "status", "follow_ups": ["Is 700 open?", "It is 7"]}, 0),
        ({"must_not_call": "status"}, 0),
        ({"call_order": ["status", "cancel"]}, 1),
        ({"call_order": [["cancel", "status"]]}, 0),
    ],
    ids=str,
)
def test_what_must_be_said_and_called(make_shop, fields, score):
    assert make_shop().eval([conversation(follow_ups=["Is 7 open?", "It is 7"]) | fields]).score == score


def test_requirements_need_no_environment_or_answer(make_agent):
    agent = make_agent(script=lambda request: f"Turn {len(request.messages) // 2}")
    cases = [{"input": "Hi", "follow_ups": ["More"], "must_say": text} for text in ("turn 1", "turn 3")]
    assert [result.evaluation.score for result in agent.eval(cases).results] == [1, 0]


def test_a_users_scorer_gets_the_conversation_and_the_final_state(make_shop):
    code = "def seen(case, run): return 0, [run.state['orders']['7'], len(run.trajectory.by_turn), len(run.calls)]"
    card = make_shop(code=code, scorer="shop:seen").eval([conversation()])
    assert card.results[0].evaluation.reason == "['cancelled', 2, 1]"


def test_the_judge_gets_them_too(make_agent, write_code):
    write_code("shop.py", shop.SOURCE)
    judge = ScriptedModel(['{"reason": "Fine", "verdict": "pass"}'])
    settings = {"environment": "shop:Shop", "scorer": "judge", "judge_model": "test:judge"}
    agent = make_agent(script=shop.clerk, clients={"test:judge": judge}, **settings)
    assert agent.eval([conversation(rubric="It is polite.")]).score == 1
    shown = json.loads(judge.requests[0].messages[-1].text)
    assert shown["final state"]["orders"]["7"] == "cancelled"
    assert "assistant: Which order?" in str(shown)


def test_repeats_are_tried_afresh_and_give_pass_k(make_shop):
    tries = count()

    def moody(request):
        return "No." if request.messages[-1].text == "It is 7" and next(tries) == 1 else shop.clerk(request)

    agent, cases = make_shop(moody), [conversation(7), conversation(8)]
    card = agent.eval(cases, repeats=3)
    assert (card.cases, card.score) == (2, pytest.approx(5 / 6))
    assert card.pass_k == pytest.approx([5 / 6, 2 / 3, 1 / 2])
    assert card.worst(1)[0].evaluation.output == "No."
    assert agent.eval(cases, repeats=3).usage.calls == 0
    with pytest.raises(InputError):
        agent.eval(cases, repeats=0)


@given(st.lists(st.sampled_from([0, 1, None]), min_size=2, max_size=7), st.integers(1, 7))
def test_the_pass_chance_is_the_share_of_subsets_that_all_pass(scores, k):
    case = samples.case("Hi", "Hello")
    result = CaseResult.of_tries(case, [Evaluation(id="e", case_id=case.id, score=score) for score in scores])
    subsets = [all(each) for each in combinations([it for it in scores if it is not None], k)]
    assert result.pass_chance(k) == (pytest.approx(sum(subsets) / len(subsets)) if subsets else None)


STATES = st.recursive(
    st.none() | st.integers(0, 2) | st.sampled_from(["a", "absent"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=4,
)


@given(STATES, STATES)
def test_states_differ_only_if_they_are_unequal(first, second):
    assert bool(described_differences(first, second, "{path} {first} {second}", 2)) == (first != second)


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "xlsx"])
def test_conversations_survive_an_export_and_are_split_by_all_their_turns(make_shop, tmp_path, suffix):
    agent = make_shop()
    more = {"must_say": ["a, b", "[x]"], "must_not_call": "status", "call_order": "status, cancel"}
    added = agent.cases.add([conversation(1, **more), conversation(2), scenario(3), scenario(4)])
    assert (added.groups, added.conflicts) == (4, ())
    agent.cases.export(file := tmp_path / f"cases.{suffix}")
    assert agent.cases.add(file).duplicates == 4


@pytest.mark.parametrize(
    "row", [{"follow_ups": ["Hi"]}, conversation(follow_ups=[""]), conversation(call_order=["cancel"])], ids=str
)
def test_a_malformed_conversation_is_refused(make_shop, row):
    with pytest.raises(InputError):
        make_shop().cases.add([conversation(), row])
