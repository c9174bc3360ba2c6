"""Task completion, late outcomes and comments, and how much any one person's feedback can weigh."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_self_improvement._util.loop import wait_for
from agent_self_improvement.contracts.errors import AgentFailure, InputError
from agent_self_improvement.feedback.opinions import Vote, capped
from tests.helpers import desk
from tests.helpers.cli import Cli
from tests.helpers.flows import by_input, spawn


@pytest.fixture
def agent(make_agent):
    return make_agent(desk.ALL_KNOWING, cases=desk.cases(10), cycles={"cooldown_minutes": 0})


def say(agent, user=None, times=1, **said):
    for _ in range(times):
        agent.feedback(agent.run("Hello", user=user).id, user=user, **said)


def trigger(agent):
    cycle = wait_for(agent.cycles.run_if_due())
    return cycle and cycle.trigger


def test_success_follows_the_last_word(agent):
    run, _ = agent.run("One", user="ann"), agent.run("Two", user="ann")
    untouched = agent.status.doing.score
    for said, success in (
        ({"completed": False}, 0.5),
        ({"completed": True}, 1),
        ({"completed": False}, 0.5),
        ({"completed": True, "user": "ann"}, 1),
        ({"completed": False}, 0.5),
        ({"completed": True, "comment": "I said so", "user": "ann"}, 0.5),
        ({"outcome": "good"}, 1),
        ({"rating": 0.5, "comment": "So-so"}, 1),
        ({"completed": True, "outcome": "bad", "comment": "Ticket reopened", "user": "ann"}, 0.5),
    ):
        agent.feedback(run.id, **said)
        assert agent.status.doing.success == success, said
    assert agent.status.doing.score == pytest.approx(untouched - 0.3 / 4, abs=0.01)


def test_a_failed_run_can_have_done_its_task(make_agent):
    agent = make_agent(script=[AgentFailure("broke")])
    agent.feedback(agent.run("One").id, completed=True)
    assert agent.status.doing.success == 1


def test_repeated_feedback_counts_once_and_a_changed_rating_replaces_the_old(agent):
    run = agent.run("One")
    notes = [agent.feedback(run.id, outcome="bad", comment=text).notes for text in ("Reopened", " Reopened ")]
    assert (notes[0], "counts once" in notes[1][0], len(agent.runs.feedback_on(run.id))) == ((), True, 1)
    for rating in (1, 0, 1):
        agent.feedback(run.id, rating=rating)
    assert (agent.status.doing.rating, agent.status.doing.rated, agent.memory.list()) == (1, 1, [])


@pytest.mark.parametrize(
    ("said", "cause"),
    [
        ({"comment": " "}, "is empty"),
        ({"comment": "x" * 100_001}, "100,000 characters"),
        ({"outcome": "ticket reopened"}, "'good' or 'bad'.$"),
        ({"completed": "perhaps"}, "completed: "),
        ({"rating": 5}, "from 0"),
        ({"completed": False, "user": "bob"}, "not this user's"),
        ({"outcome": "bad", "user": "bob"}, "not this user's"),
    ],
)
def test_bad_feedback_is_refused(agent, said, cause):
    run = agent.run("One", user="ann")
    with pytest.raises(InputError, match=cause):
        agent.feedback(run.id, **said)
    assert agent.runs.feedback_on(run.id) == []


def test_unfinished_tasks_and_bad_outcomes_start_a_cycle(agent):
    runs = [agent.run(f"Hello {number}") for number in range(5)]
    for run in runs:
        agent.feedback(run.id, rating=1)
    agent.feedback(runs[0].id, completed=False)
    assert trigger(agent) is None
    agent.feedback(runs[1].id, outcome="bad")
    assert trigger(agent) == "the last 5 ratings average 0.60"


@pytest.mark.slow
def test_a_flood_from_one_end_user_weighs_a_fifth_and_starts_no_cycle(agent):
    for user in "abcdefgh":
        say(agent, user, rating=1)
    for run in agent.runs.list():
        assert "another user's" in agent.feedback(run.id, rating=0, user="eve").notes[0]
    assert agent.status.doing.rating == 1
    say(agent, "eve", times=40, rating=0, completed=False)
    for (trend,) in (agent.trends.by_version(), agent.trends.by_version(runs=20)):
        assert (trend.rating, trend.success) == pytest.approx((0.8, 0.8), abs=0.001)
    assert trigger(agent) is None


@pytest.mark.slow
def test_one_end_user_can_neither_hide_complaints_nor_keep_cycles_going(agent):
    for user in "abcd":
        say(agent, user, rating=0)
    say(agent, "eve", times=12, rating=1)
    assert trigger(agent) == "the last 5 ratings average 0.20"
    say(agent, "eve", times=3, rating=0)
    assert trigger(agent) is None
    say(agent, "a", rating=0)
    assert trigger(agent) == "the last 5 ratings average 0.00"


def test_an_only_users_words_count_in_full(agent):
    say(agent, "ann", times=3, completed=False)
    agent.run("Hello", user="ann")
    assert agent.status.doing.success == 0.25


@given(st.lists(st.builds(Vote, st.sampled_from([None, "a", "b", "c"]), st.just(1), st.floats(0.01, 50))))
def test_no_end_user_outweighs_all_the_rest_and_only_one_is_cut(votes):
    after = capped(votes)
    for user in "abc":
        rest = sum(vote.weight for vote in after if vote.user != user)
        assert not rest or sum(vote.weight for vote in after if vote.user == user) <= rest + 1e-9
    cut = {new.user for old, new in zip(votes, after, strict=True) if old != new}
    assert (len(cut) <= 1, None in cut) == (True, False)


def test_a_correction_on_a_child_moves_its_roots_input_to_learn(make_agent):
    scripts = {case["input"]: [spawn("A part of it")] for case in desk.cases(10)} | {"A part of it": ["Done"]}
    agent = make_agent(script=by_input(scripts), cases=desk.cases(10), tools=["spawn_and_await"])
    hidden = min(desk.inputs(agent, "heldout"))
    agent.run(hidden)
    (child,) = (run for run in agent.runs.list() if run.parent)
    agent.feedback(child.id, correction="That goes to billing")
    assert hidden in desk.inputs(agent, "learn")


@pytest.mark.slow
def test_the_command_takes_them_and_the_run_shows_them(agent):
    asi, run = Cli(agent.folder), agent.run("One")
    asi("feedback", run.id, "--not-completed", "--outcome", "bad", "--comment", "Ticket [b]reopened")
    assert "comment: Ticket [b]reopened, completed: false, outcome: bad" in asi("runs", run.id)[0]
