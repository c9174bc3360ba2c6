"""Runs, their events and the feedback on them."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import fields
from datetime import datetime
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import from_json, to_json
from sqlalchemy import Select, bindparam, func, null, select, true

from agent_self_improvement.contracts.cases import LabelCount
from agent_self_improvement.contracts.events import Event, RunResumed
from agent_self_improvement.contracts.ids import ArtifactId, RunId, TaskId
from agent_self_improvement.contracts.records import reworded_json
from agent_self_improvement.contracts.runs import ENDED, Feedback, Run, RunState, RunStatus, session_of
from agent_self_improvement.storage import tables
from agent_self_improvement.storage.prepared import Prepared
from agent_self_improvement.storage.repositories.base import Repository, batches, parsed, rows_of
from agent_self_improvement.storage.repositories.forecasts import SqlForecasts
from agent_self_improvement.storage.repositories.images import SqlImages
from agent_self_improvement.storage.repositories.prompts import SqlPrompts
from agent_self_improvement.storage.repositories.spans import SqlSpans
from agent_self_improvement.storage.tables import run_events, runs

BLOCK_SIZE = 100
MOST_MARKS_READ = RUNS_SEARCHED_FOR_OTHERS = 10_000
FROM_THE_AGENT = (
    "output",
    "text",
    "result",
    "error",
    "question",
    "options",
    "arguments",
    "value",
    "title",
    "description",
    "config",
)

_BLOCK = (runs.c.sequence - 1) // BLOCK_SIZE
_EVENT: TypeAdapter[Event] = TypeAdapter(Event)
_UPDATE = Prepared(runs.update().where(runs.c.id == bindparam("run_id")))
_STATE_COLUMNS = [field.name for field in fields(RunState)]
_STATES = select(*(runs.c[name] for name in _STATE_COLUMNS))
_STATE = Prepared(_STATES.where(runs.c.id == bindparam("run_id")))
# As an expression, the test for a root cannot lure the planner off a better index.
_IS_ROOT = (runs.c.root_id + "").is_(None)
_ROOTS = select(runs.c.id).where(_IS_ROOT)
_IS_ANSWERED = _IS_ROOT & (runs.c.workflow_id + "").is_(None) & (runs.c.status + "" == "completed")
_TALLIES = select(_BLOCK, func.count(runs.c.is_labelled), func.count()).where(_IS_ANSWERED).group_by(_BLOCK)
_RUNS = select(runs.c.body, runs.c.status)
_OLDEST, _LATEST = _RUNS.order_by(runs.c.sequence), _RUNS.order_by(runs.c.sequence.desc())
_SERVED = _LATEST.where(~runs.c.imported)
_RUN = Prepared(_RUNS.where(runs.c.id == bindparam("run_id")))
_ROOT_STATES = Prepared(
    _STATES.add_columns(runs.c.id)
    .where(runs.c.status == bindparam("status"), _IS_ROOT)
    .order_by(runs.c.sequence)
    .limit(bindparam("limit"))
)
_QUEUED = select(runs.c.sequence).where(runs.c.status == "queued").offset(bindparam("skipped")).limit(1)
_EVENTS = (
    select(run_events.c.run_id, run_events.c.body)
    .where(run_events.c.run_id.in_(bindparam("run_ids", expanding=True)))
    .order_by(run_events.c.position)
)
_TOOL_EVENTS = _EVENTS.where(run_events.c.body.contains('"type":"tool_', autoescape=True))


class SqlRuns(Repository):
    def add(self, run: Run, state: RunState) -> None:
        row: dict[str, Any] = {"id": run.id, "user_id": run.user, "session": run.session, "root_id": run.root}
        links = {"workflow_id": run.workflow_id, "task_id": run.assignment and run.assignment.task_id}
        row |= {"imported": run.imported, "token": run.token, "ended_at": run.ended_at and run.ended_at.timestamp()}
        self._insert(runs, [{**row, **links, **vars(state), "body": self._dump(run, "events", "status")}])
        SqlImages(self.connection, self.secrets, self.changed).hold(run.id, run.every_image)
        self._note("run", run.id)

    def update(self, run: Run, state: RunState) -> None:
        body, ended_at = self._dump(run, "events", "status"), run.ended_at and run.ended_at.timestamp()
        row = {**vars(state), **_measures(run), "ended_at": ended_at, "body": body}
        if run.imported:  # A late span may name them.
            row |= {"user_id": run.user, "session": run.session}
        _UPDATE.run(self.connection, {"run_id": run.id, **row})
        self._note("run", run.id)

    def state(self, run_id: str) -> RunState | None:
        return next((_state(*row) for row in self._rows(_STATE, run_id=run_id)), None)

    def states(self, run_ids: Collection[RunId]) -> dict[RunId, RunState]:
        rows = self._rows_by_ids(runs, run_ids, "id", *_STATE_COLUMNS)
        return {RunId(run_id): _state(*state) for run_id, *state in rows}

    def set_state(self, run_id: RunId, state: RunState) -> None:
        _UPDATE.run(self.connection, {"run_id": run_id, **vars(state)})
        self._note("run", run_id)

    def append(self, run_id: RunId, position: int, events: Sequence[Event]) -> None:
        numbered = enumerate(events, position)
        self._insert(
            run_events, [{"run_id": run_id, "position": n, "body": self._dump(event)} for n, event in numbered]
        )
        if events:
            self._note("run", run_id)

    def rewind(self, run_id: RunId, position: int) -> None:
        self._delete_from(run_events, run_events.c.run_id == run_id, run_events.c.position >= position)

    def has_queued(self, count: int) -> bool:
        return self.connection.scalar(_QUEUED, {"skipped": count - 1}) is not None

    def get(self, run_id: str) -> Run | None:
        return next(iter(self._with_events(self._runs(_RUN, run_id=run_id))), None)

    def as_turns(self, run_ids: Collection[RunId]) -> list[Run]:
        found = [run for batch in batches(run_ids) for run in self._runs(_RUNS.where(runs.c.id.in_(batch)))]
        return self._with_events(found, _TOOL_EVENTS)

    def latest(self, limit: int) -> list[Run]:
        return self._runs(_LATEST.limit(limit))

    def latest_served(self, limit: int, except_user: str | None = None) -> list[Run]:
        newest = self.connection.scalar(select(func.max(runs.c.sequence))) or 0
        others = runs.c.user_id.is_distinct_from(except_user), runs.c.sequence > newest - RUNS_SEARCHED_FOR_OTHERS
        query = _SERVED if except_user is None else _SERVED.where(*others)
        return self._runs(query.limit(limit))

    def latest_imported(self, limit: int) -> list[Run]:
        return self._runs(_LATEST.where(runs.c.imported).limit(limit))

    def answered(self, after: int, limit: int) -> dict[int, Run]:
        has_ended = (runs.c.status + "").in_(("completed", "failed"))
        query = _OLDEST.where(runs.c.sequence > after, _IS_ROOT, has_ended).limit(limit)
        numbers = self.connection.scalars(query.with_only_columns(runs.c.sequence)).all()
        return dict(zip(numbers, self._with_events(self._runs(query), _TOOL_EVENTS), strict=True))

    def of_user(self, user: str | None, limit: int) -> list[Run]:
        return self._runs(_SERVED.where(runs.c.user_id == user).limit(limit))

    def of_workflow(self, workflow_id: ArtifactId, limit: int) -> list[Run]:
        return self._runs(_LATEST.where(runs.c.workflow_id == workflow_id).limit(limit))

    def of_tasks(self, task_ids: Collection[TaskId]) -> list[Run]:
        return [run for batch in batches(task_ids) for run in self._runs(_OLDEST.where(runs.c.task_id.in_(batch)))]

    def descendants(self, root: RunId) -> list[Run]:
        return self._with_events(self._runs(_OLDEST.where(runs.c.root_id == root)))

    def roots(self, status: RunStatus, limit: int) -> dict[RunId, RunState]:
        rows = self._rows(_ROOT_STATES, status=status, limit=limit)
        return {RunId(run_id): _state(*state) for *state, run_id in rows}

    def conversation(self, session: str, user: str | None, limit: int, before: RunId | None = None) -> list[Run]:
        query = _LATEST.where(runs.c.session == session, runs.c.user_id == user, runs.c.status == "completed")
        if before:
            query = query.where(runs.c.sequence < select(runs.c.sequence).where(runs.c.id == before).scalar_subquery())
        return self._with_events(self._runs(query.where(_IS_ROOT).limit(limit))[::-1])

    def add_feedback(self, feedback: Feedback) -> None:
        table = tables.feedback
        row = {"id": feedback.id, "run_id": feedback.run_id, "user_id": feedback.user, "mark": feedback.mark}
        self._delete_from(table, table.c.id == feedback.id)
        self._insert(table, [{**row, "body": self._dump(feedback)}])
        SqlForecasts(self.connection, self.secrets, self.changed).flag(feedback.run_id)
        if feedback.mark is not None:
            is_heard = true() if feedback.user is None else func.coalesce(runs.c.user_id == feedback.user, True)
            self._update(runs, (runs.c.id == feedback.run_id) & is_heard, mark=feedback.mark)
        self._note("feedback", feedback.run_id)

    def feedback(self, run_id: RunId) -> list[Feedback]:
        return self.feedback_by_run([run_id])[run_id]

    def feedback_by_run(self, run_ids: Collection[RunId]) -> dict[RunId, list[Feedback]]:
        given, found = tables.feedback.c, {run_id: list[Feedback]() for run_id in run_ids}
        for batch in batches(found):
            for each in self._many(
                Feedback, select(given.body).where(given.run_id.in_(batch)).order_by(given.sequence)
            ):
                found[each.run_id].append(each)
        return found

    def latest_marks(self, limit: int) -> list[Feedback]:
        given = tables.feedback.c
        is_heard = func.coalesce(given.user_id == runs.c.user_id, True)
        query = select(given.user_id, given.run_id, given.body).join(runs).order_by(given.sequence.desc())
        query = query.where(given.mark.is_not(None), ~runs.c.imported, is_heard).limit(MOST_MARKS_READ)
        newest: dict[tuple[str | None, str | None], str] = {}
        with self.connection.execute(query) as rows:
            for user, run_id, body in rows:
                newest.setdefault((user, None if user else run_id), body)
                if len(newest) == limit:
                    break
        return [parsed(Feedback.model_validate_json, body) for body in newest.values()]

    def count_rated(self, among_latest: int) -> int:
        given = tables.feedback.c
        latest = select(runs.c.id, _IS_ANSWERED.label("is_answered")).order_by(runs.c.sequence.desc())
        run = latest.limit(among_latest).subquery().c
        # Asked run by run, so that no planner reads all the feedback there is.
        marks = select(func.count(given.mark)).where(given.run_id == run.id).scalar_subquery()
        return self.connection.scalars(select(func.count(run.id)).where(run.is_answered, marks > 0)).one()

    def mark_labelled(self, run_id: RunId) -> None:
        _UPDATE.run(self.connection, {"run_id": run_id, "is_labelled": True})

    def block_of(self, run_id: RunId) -> int:
        return int(self.connection.scalars(select(_BLOCK).where(runs.c.id == run_id)).one())

    def labelled_in(self, blocks: Collection[int]) -> list[LabelCount]:
        gone, found = tables.deleted_runs.c, []
        by_user = _TALLIES.add_columns(runs.c.user_id).group_by(runs.c.user_id)
        for each in blocks:
            kept = by_user.where(runs.c.sequence.between(each * BLOCK_SIZE + 1, (each + 1) * BLOCK_SIZE))
            deleted = select(gone.stretch, gone.labelled, gone.runs, null()).where(gone.stretch == each)
            rows = (row for query in (kept, deleted) for row in self.connection.execute(query))
            found += [LabelCount(block=each, labelled=row[1], runs=row[2], user=row[3]) for row in rows]
        return found

    def erase_feedback(self, user: str) -> int:
        return self._delete_from(tables.feedback, tables.feedback.c.user_id == user)

    def reword(self, change: Callable[[str], str]) -> None:
        for table in (runs, run_events, tables.questions, tables.epics, tables.tasks, tables.drafts):
            for row in (row for row in rows_of(self.connection, table) if change(row["body"]) != row["body"]):
                fields = (*FROM_THE_AGENT, "input") if row.get("root_id") else FROM_THE_AGENT  # A parent wrote it.
                body = to_json(reworded_json(parsed(from_json, row["body"]), change, fields)).decode()
                self._rewrite(table, row, body)

    def roots_of_user(self, user: str) -> list[RunId]:
        is_theirs = runs.c.user_id == user
        if session := session_of(user):
            is_theirs |= runs.c.user_id.is_(None) & (runs.c.session == session)
        return [RunId(found) for found in self.connection.scalars(_ROOTS.where(is_theirs))]

    def ended_before(self, moment: datetime, limit: int) -> list[RunId]:
        with_tasks = select(runs.c.root_id).where(runs.c.task_id.is_not(None))
        query = _ROOTS.where(
            (runs.c.status + "").in_(ENDED), runs.c.ended_at < moment.timestamp(), runs.c.id.not_in(with_tasks)
        )
        return [RunId(found) for found in self.connection.scalars(query.order_by(runs.c.ended_at).limit(limit))]

    def delete_families(self, roots: Collection[RunId]) -> int:
        deleted = 0
        for batch in batches(roots):
            SqlPrompts(self.connection, self.secrets, self.changed).forget_summaries_of(batch)
            is_kin = runs.c.id.in_(batch) | runs.c.root_id.in_(batch)
            tallies = _TALLIES.where(runs.c.id.in_(batch))
            self.connection.execute(tables.deleted_runs.insert().from_select(["stretch", "labelled", "runs"], tallies))
            for table in (run_events, tables.feedback, tables.questions):
                self._delete_from(table, table.c.run_id.in_(select(runs.c.id).where(is_kin)))
            self._delete_from(tables.forecasts, tables.forecasts.c.id.in_(batch))
            draws = tables.draws
            self._delete_from(draws, draws.c.id.in_(batch), ~draws.c.is_labelled)
            SqlSpans(self.connection, self.secrets, self.changed).drop_of(batch)
            self._delete_from(tables.readings, tables.readings.c.id.in_(batch))
            self._delete_from(tables.bookmarks, tables.bookmarks.c.id.in_(batch))
            family = self.connection.scalars(select(runs.c.id).where(is_kin)).all()
            SqlImages(self.connection, self.secrets, self.changed).release(family)
            deleted += self._delete_from(runs, is_kin)
        return deleted

    def _runs(self, query: Select[Any, Any] | Prepared, **values: str) -> list[Run]:
        rows = self._rows(query, **values)
        return [parsed(Run.model_validate_json, body).model_copy(update={"status": status}) for body, status in rows]

    def _with_events(self, found: list[Run], query: Select[Any, Any] = _EVENTS) -> list[Run]:
        events: dict[str, list[Event]] = {run.id: [] for run in found}
        for batch in batches(events):
            for run_id, body in self.connection.execute(query, {"run_ids": batch}):
                events[run_id].append(parsed(_EVENT.validate_json, body))
        return [run.model_copy(update={"events": tuple(events[run.id])}) for run in found]


def _state(status: RunStatus, turn: int, owner: str | None, lease: float, follows_active: int) -> RunState:
    return RunState(status, turn, owner, lease, bool(follows_active))


def _measures(run: Run) -> dict[str, float | None]:
    """Returns the overview's columns for a root run. A run that waited for a person has no latency."""
    if not run.ended_at or run.status == "cancelled" or run.parent or run.is_reflection or run.imported:
        return dict.fromkeys(("tokens", "usd", "seconds"))
    has_waited = any(isinstance(event, RunResumed) for event in run.events)
    seconds = None if has_waited else (run.ended_at - run.started_at).total_seconds()
    return {"tokens": run.usage.tokens, "usd": run.usage.usd, "seconds": seconds}
