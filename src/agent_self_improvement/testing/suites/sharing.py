"""What a store must do to be served, shared between workers, and copied."""

from datetime import timedelta

import pytest

from agent_self_improvement.contracts.components.persistence import Store
from agent_self_improvement.contracts.errors import AsiError, Conflict
from agent_self_improvement.contracts.events import StepFinished
from agent_self_improvement.contracts.ids import AgentId, RunId
from agent_self_improvement.contracts.records import now
from agent_self_improvement.contracts.runs import RunState
from agent_self_improvement.contracts.stored.eval_tasks import EvalTask
from agent_self_improvement.contracts.stored.queries import RunFilter, Window
from agent_self_improvement.contracts.stored.state import AgentState
from agent_self_improvement.contracts.stored.tokens import Token
from agent_self_improvement.contracts.stored.workers import Heartbeat
from agent_self_improvement.testing import samples

AWKWARD = "Zoë's \0 100% \\u0000 _"


def _add_runs(store: Store, *inputs: str, version: int = 1) -> None:
    with store.write() as uow:
        for text in inputs:
            fields = {"id": RunId.of(text), "input": text, "version": version, "ended_at": now(), "status": "completed"}
            run = samples.run("Done").model_copy(update=fields)
            uow.runs.add(run, RunState("running"))
            uow.runs.update(run, RunState("completed"))
            uow.runs.append(run.id, 0, [StepFinished(step="a", output=text), StepFinished(step="b", output=1.5)])


def _task(name: str, setup: str = "same") -> EvalTask:
    common = {"job": "job", "sender": "us", "version": "candidate", "number": None, "cache_scope": "", "max_calls": 1}
    case = samples.case("Hello", "Hi")
    return EvalTask.model_validate(
        {"id": name, "setup": setup, "case": case, "max_usd": None, "memory_revision": 0, **common}
    )


class ServingContract:
    """Needs `store`, empty and with its schema."""

    def test_runs_are_paged_filtered_and_searched_whatever_they_hold(self, store: Store) -> None:
        _add_runs(store, "A lost PARCEL", AWKWARD, "Two parcels lost")
        _add_runs(store, "A refund", version=2)

        def found(window: Window, version: int | None = None) -> list[str]:
            with store.read() as uow:
                page = uow.queries.runs(window, RunFilter(None, version, None, None, None))
            rest = found(Window(window.limit, page.before, window.text), version) if page.before else []
            return [*(run.input for run, _ in page.items), *rest]

        assert found(Window(1, None, "parcel")) == ["Two parcels lost", "A lost PARCEL"]
        assert found(Window(9, None, "zoë")) == [AWKWARD]
        assert found(Window(9, None, RunId.of("A refund"))) == found(Window(9, None, ""), version=2) == ["A refund"]
        assert found(Window(9, None, "'); ! & | \\ :*")) == []

    def test_the_feed_and_the_totals_follow_what_was_committed(self, store: Store) -> None:
        _add_runs(store, "One", "Two")
        with store.read() as uow:
            first, second = uow.queries.changes(0, 9)
            assert (first.subject, uow.queries.changes(first.id, 9)) == (RunId.of("One"), [second])
            assert uow.queries.last_change() == second.id
            assert uow.queries.period(now() - timedelta(hours=1), now()).runs == 2

    def test_a_token_is_found_by_its_hash_until_it_is_removed(self, store: Store) -> None:
        with store.write() as uow:
            uow.tokens.add(token := Token(name="shop", role="application"), "hash")
            assert (uow.tokens.by_hash("hash"), uow.tokens.by_hash("other"), uow.tokens.all()) == (token, None, [token])
            assert [uow.tokens.remove("shop"), uow.tokens.remove("shop")] == [True, False]

    def test_a_log_can_be_wound_back_and_the_queue_counted(self, store: Store) -> None:
        _add_runs(store, "One")
        with store.write() as uow:
            uow.runs.rewind(run_id := RunId.of("One"), 1)
            uow.runs.set_state(run_id, RunState("queued"))
            run = uow.runs.get(run_id)
            assert run and [event.step for event in run.events] == ["a"]
            assert [uow.runs.has_queued(1), uow.runs.has_queued(2)] == [True, False]


class WorkersContract:
    """Needs `store`, empty and with its schema."""

    def test_a_worker_is_heard_until_it_falls_silent_or_leaves(self, store: Store) -> None:
        with store.write() as uow:
            for worker, at in (("a", 10), ("b", 10), ("c", 30), ("a", 30)):
                uow.heartbeats.save(Heartbeat(worker=worker, slots=1, setup="same", at=at))
            uow.heartbeats.remove("c")
            assert [each.worker for each in uow.heartbeats.since(20)] == ["a"]

    def test_a_task_is_offered_until_it_is_started_and_leaves_nothing_behind(self, store: Store) -> None:
        artifacts, first = samples.blueprint().artifacts, _task("1")
        with store.write() as uow:
            tasks = uow.eval_tasks
            for task in (first, first, _task("2"), _task("3", setup="other")):
                tasks.add(task, artifacts)
            tasks.update(started := first.model_copy(update={"worker": "a"}))
            assert (tasks.unfinished("same", "a"), tasks.unfinished("same", "b")) == (["1", "2"], ["2"])
            assert (tasks.get("1"), tasks.progress("job")["1"]) == (started, ("a", False))
            assert tasks.artifacts("candidate") == artifacts
            assert started in tasks.remove(["1", "2", "3"])
            tasks.update(started)
            assert (tasks.progress("job"), tasks.artifacts("candidate")) == ({}, None)


class CopyingContract:
    """Needs `store` and `other_store`, both empty and with their schema."""

    def test_a_copy_is_the_same_and_carries_on(self, store: Store, other_store: Store) -> None:
        _add_runs(store, AWKWARD, *map(str, range(600)))
        with store.write() as uow:
            uow.state.create(AgentState(id=AgentId.random()))
            uow.results.add_vectors({"key": bytes(range(256))})
        assert other_store.restore(store.dump())["run_events"] == 1202
        assert list(other_store.dump()) == list(store.dump())
        _add_runs(other_store, "Later")
        with other_store.read() as uow:
            assert [run.input for run in uow.runs.latest(2)] == ["Later", "599"]

    def test_work_is_never_overwritten_and_half_a_copy_is_undone(self, store: Store, other_store: Store) -> None:
        _add_runs(store, "One")
        rows, empty = list(store.dump()), list(other_store.dump())
        with pytest.raises(Conflict):
            store.restore(rows)
        with pytest.raises(AsiError):
            other_store.restore([*rows, rows[-1]])
        assert (list(store.dump()), list(other_store.dump())) == (rows, empty)
