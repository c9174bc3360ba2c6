import sqlite3
from contextlib import closing, contextmanager

import pytest
from sqlalchemy import Engine, event

from agent_self_improvement._util.loop import wait_for
from tests.helpers import desk, flows, live

USERS = [f"regular-{number}" for number in range(5)]


@pytest.fixture
def promoted(make_agent):
    """An agent on version 2, whose users liked version 1."""

    def make(users=USERS * 4, **settings):
        agent = make_agent(live.OLD, script=live.say, **settings)
        for user in users:
            live.rate(agent, 1, user)
        desk.adopt(agent, backstory=live.NEW)
        return agent

    return make


def complain(agent, users=USERS * 4):
    return [live.rate(agent, 0, user).output for user in users]


@contextmanager
def statements():
    seen = []

    def listen(connection):
        # The driver's own trace, as some statements bypass SQLAlchemy.
        connection.connection.dbapi_connection.set_trace_callback(seen.append)

    event.listen(Engine, "begin", listen)
    try:
        yield seen
    finally:
        event.remove(Engine, "begin", listen)


@pytest.mark.slow
def test_clear_harm_rolls_back_and_says_why(promoted):
    agent = promoted()
    assert complain(agent) == ["new"] * 9 + ["old"] * 11
    move = agent.versions.activations()[-1]
    assert (move.kind, move.version, move.actor) == ("rollback", 1, "watch")
    assert "0% against 100% for version 1, over 9 pairs" in move.reason
    assert move.reason in agent.status.live[0]
    assert (agent.folder / "backstory.md").read_text() == live.OLD
    assert (flows.actions(agent)[-2:], agent.audit.find_break()) == (["watch.worse", "version.rollback"], None)


def test_strangers_are_compared_with_earlier_strangers(promoted):
    agent = promoted([live.stranger() for _ in range(10)])
    assert complain(agent, [live.stranger() for _ in range(10)]) == ["new"] * 8 + ["old"] * 2


@pytest.mark.slow
def test_a_withdrawn_version_is_refused_for_free_unless_the_operator_overrides(promoted):
    agent = promoted()
    complain(agent)
    agent.cases.add(desk.cases(20))
    again = agent.propose(backstory=live.NEW)
    assert (again.verdict, again.usage.calls, desk.gate(again, "withdrawn").outcome) == ("rejected", 0, "fail")
    ruling = desk.approve(agent, again).proposal.ruling
    assert ("withdrawn" in ruling.overrode, agent.status.version) == (True, 2)
    assert "proposal.override" in flows.actions(agent)


@pytest.mark.slow
def test_a_withdrawn_change_is_refused_on_a_later_version_too(promoted):
    agent = promoted()
    complain(agent)
    desk.adopt(agent, settings={"temperature": 0.5})
    assert desk.gate(agent.propose(backstory=live.NEW), "withdrawn").code == "worse_when_live"


@pytest.mark.slow
def test_a_proposer_cannot_bring_a_withdrawn_version_back(make_agent):
    agent = make_agent(cases=desk.cases(60))
    for user in USERS * 2:
        live.rate(agent, 1, user)
    assert agent.improve().verdict == "approved"
    withdrawn = agent.versions.get().id
    complain(agent, USERS * 2)
    assert any("this same change was worse" in note for note in agent.improve().notes)
    assert agent.versions.get().id != withdrawn


@pytest.mark.slow
def test_a_flood_from_one_user_rolls_nothing_back(promoted):
    agent = promoted(["flooder"] * 40)
    assert set(complain(agent, ["flooder"] * 40)) == {"new"}


def test_it_can_be_turned_off(promoted):
    agent = promoted(watch=False)
    assert (set(complain(agent)), agent.status.live) == ({"new"}, ())


@pytest.mark.slow
def test_it_leaves_a_persons_rollback_alone(promoted):
    agent = promoted()
    agent.rollback()
    agent.rollback(2)
    assert set(complain(agent)) == {"new"}


def test_its_rollback_ends_a_trial_on_the_withdrawn_version(promoted):
    agent = promoted()
    runs = [agent.run("Hello", user=user) for user in USERS * 2]
    wait_for(agent.trials.start(agent.propose(backstory="Say more.").proposal_id))
    for run in runs:
        agent.feedback(run.id, rating=0, user=run.user)
    assert (agent.status.version, agent.trials.latest().reason) == (1, "Version 1 became active.")


def test_erasing_a_user_leaves_no_row_that_names_them(promoted):
    agent = promoted(USERS)
    complain(agent, USERS[:1] * 2)

    def tables_that_name_them():
        with closing(sqlite3.connect(agent.folder / ".asi/store.db")) as database:
            return {line.split('"')[1] for line in database.iterdump() if USERS[0] in line and '"live_' in line}

    assert tables_that_name_them() == {"live_ratings", "live_waiting", "live_raters"}
    with agent._runtime.store.write() as uow:
        uow.ratings.erase_user(USERS[0])
    assert (tables_that_name_them(), agent.trials.latest_watch().pairs) == (set(), 1)


def test_with_no_trial_a_run_reads_no_live_table(promoted):
    agent = promoted()
    with statements() as seen:
        agent.run("Hello", user="ann")
    assert (bool(seen), [statement for statement in seen if "live_" in statement]) == (True, [])


@pytest.mark.slow
def test_counting_a_rating_never_scans_or_sorts_a_live_table(promoted):
    agent = promoted([*USERS * 4, "ann", None])
    with statements() as seen:
        complain(agent, [None, None, "bob", "cy", *USERS * 2])
    assert agent.status.version == 1
    with closing(sqlite3.connect(agent.folder / ".asi/store.db")) as database:
        lookups = [text for text in seen if "live_" in text and text.startswith("SELECT")]
        plans = {row[-1] for text in lookups for row in database.execute(f"EXPLAIN QUERY PLAN {text}")}
    assert (len(plans) > 5, [plan for plan in plans if not plan.startswith("SEARCH")]) == (True, [])
