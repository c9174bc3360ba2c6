"""Writes that share a commit, or overlap."""

import asyncio
import threading
from concurrent.futures import wait
from contextlib import contextmanager

import pytest
from sqlalchemy import Engine, event

from agent_self_improvement.contracts.events import StepStarted
from agent_self_improvement.contracts.records import now
from agent_self_improvement.contracts.stored.breakers import Gauge
from agent_self_improvement.storage import audit, feed, groups

PATIENCE = 20


@contextmanager
def held_open(store, keys, work=lambda uow: None):
    has_begun, may_end = threading.Event(), threading.Event()
    outcome = store.start_write(lambda uow: (work(uow), has_begun.set(), may_end.wait(PATIENCE)), keys)
    assert has_begun.wait(PATIENCE)
    try:
        yield outcome
    finally:
        may_end.set()
    outcome.result(PATIENCE)


def saving(name, error=None):
    def work(uow):
        uow.gauges.save(Gauge(name=name, until=now()))
        if error:
            raise error
        return uow

    return work


def test_writes_that_wait_share_a_commit_and_one_that_fails_takes_no_other_with_it(make_agent):
    store = make_agent(database="sqlite:///store.db")._runtime.store
    with held_open(store, ["first"]):
        outcomes = [store.start_write(saving(name, name == "c" and KeyError(name)), [name]) for name in "abcde"]
    a, b, _, d, e = (each.exception(PATIENCE) or each.result() for each in outcomes)
    with store.read() as uow:
        assert sorted(gauge.name for gauge in uow.gauges.all()) == [*"abde"]
    assert (type(outcomes[2].exception()), a is b, d is e) == (KeyError, True, True)


def test_a_write_that_got_no_thread_is_not_made_later(make_agent, monkeypatch):
    def refuse(work):
        raise RuntimeError("can't start new thread")

    store = make_agent(database="sqlite:///store.db")._runtime.store
    with monkeypatch.context() as patch, pytest.raises(RuntimeError):
        patch.setattr(groups, "start_in_thread", refuse)
        store.start_write(saving("refused"))
    store.start_write(saving("taken")).result(PATIENCE)
    with store.read() as uow:
        assert [gauge.name for gauge in uow.gauges.all()] == ["taken"]


def test_a_write_ends_only_once_others_can_see_it(make_agent, database):
    store, seen = make_agent(database=database)._runtime.store, []

    def look(name):
        with store.read() as uow:
            seen.append(uow.gauges.get(name) is not None)

    with held_open(store, []):
        for name in "abcdefghij":
            store.start_write(saving(name), [name]).add_done_callback(lambda _, name=name: look(name))
    while len(seen) < 10:
        store.start_write(saving("later")).result(PATIENCE)
    assert seen == [True] * 10


def test_the_audit_chain_holds_when_writes_with_other_keys_add_to_it(make_agent, database):
    store = (agent := make_agent(database=database))._runtime.store
    before = len(agent.audit.list())
    outcomes = [store.start_write(lambda uow: audit.record(uow, "kernel", "tested", "it"), [str(n)]) for n in range(40)]
    assert [each.exception(PATIENCE) for each in outcomes] == [None] * 40
    assert (len(agent.audit.list()) - before, agent.audit.find_break()) == (40, None)


async def test_concurrent_runs_take_fewer_commits_than_there_are_runs(make_agent):
    agent, commits = make_agent(database="sqlite:///store.db", limits={"concurrency": 40}), []

    def count(connection):
        commits.append(threading.current_thread() is not threading.main_thread())  # Reads are made on this thread.

    await agent.arun("To load the model")
    event.listen(Engine, "commit", count)
    try:
        with held_open(agent._runtime.store, []):
            running = asyncio.gather(*(agent.arun(f"Note {number}") for number in range(40)))
            await asyncio.sleep(0.01)  # The loop goes on while the store is busy.
        runs = await running
    finally:
        event.remove(Engine, "commit", count)
    assert 0 < sum(commits) < len(runs) + 3  # Two a run, if they shared none.
    assert [agent.runs.get(run.id).events for run in runs] == [run.events for run in runs]


def test_on_postgresql_a_run_waits_for_no_other_runs_write(make_agent, postgres):
    store = (agent := make_agent(database=postgres.new_database()))._runtime.store
    other = agent.run("Hello", session="other")
    with held_open(store, [other.id], lambda uow: uow.runs.append(other.id, 99, [other.events[0]])) as held:
        assert (agent.run("Hello", session="mine").status, held.done()) == ("completed", False)
        rivals = [store.start_write(saving("same key"), [other.id]), store.start_write(saving("no key"))]
        assert not wait(rivals, 0.2).done
    assert [each.exception(PATIENCE) for each in rivals] == [None, None]


@pytest.mark.parametrize("commits", [True, False])
def test_the_feed_skips_no_change_that_is_committed_after_a_later_one(make_agent, postgres, commits):
    store = (agent := make_agent(database=postgres.new_database()))._runtime.store
    run, seen = agent.run("Hello"), agent.browse.last_change()
    has_its_number, may_end, found = threading.Event(), threading.Event(), []

    def slow_to_commit(uow):
        feed.publish(uow.runs.connection, {("run", "slow"): None})
        has_its_number.set()
        assert may_end.wait(PATIENCE) and commits

    store.start_write(slow_to_commit, ["slow"])
    assert has_its_number.wait(PATIENCE)
    step = StepStarted(step="later", attempt=1, step_type="agent")
    store.start_write(lambda uow: uow.runs.append(run.id, 99, [step]), [run.id]).result(PATIENCE)
    (reader := threading.Thread(target=lambda: found.extend(agent.browse.changes(seen)))).start()
    reader.join(0.2)
    may_end.set()
    reader.join(PATIENCE)
    assert [change.subject for change in found] == ["slow"] * commits + [run.id]
