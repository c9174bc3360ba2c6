"""Runs, their events and the feedback on them."""

from collections.abc import Sequence

from pydantic import TypeAdapter
from sqlalchemy import bindparam, select

from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.runs import Event, Feedback, Run
from agent_self_improvement.implementations.persistence import tables
from agent_self_improvement.implementations.persistence.repository import Repository
from agent_self_improvement.implementations.persistence.tables import run_events, runs

_EVENT: TypeAdapter[Event] = TypeAdapter(Event)
_UPDATE = runs.update().where(runs.c.id == bindparam("run_id"))
_LATEST = select(runs.c.body).order_by(runs.c.sequence.desc())


class SqlRuns(Repository):
    def add(self, run: Run) -> None:
        row = {"id": run.id, "status": run.status, "user_id": run.user, "session": run.session}
        self._insert(runs, [{**row, "body": self._dump(run, "events")}])

    def update(self, run: Run) -> None:
        self.connection.execute(_UPDATE, {"run_id": run.id, "status": run.status, "body": self._dump(run, "events")})

    def append(self, run_id: RunId, position: int, events: Sequence[Event]) -> None:
        numbered = enumerate(events, position)
        self._insert(
            run_events, [{"run_id": run_id, "position": n, "body": self._dump(event)} for n, event in numbered]
        )

    def get(self, run_id: str) -> Run | None:
        return next(iter(self._with_events(self._many(Run, _LATEST.where(runs.c.id == run_id)))), None)

    def latest(self, limit: int) -> list[Run]:
        return self._many(Run, _LATEST.limit(limit))

    def conversation(self, session: str, user: str | None, limit: int) -> list[Run]:
        query = _LATEST.where(runs.c.session == session, runs.c.user_id == user, runs.c.status == "completed")
        return self._with_events(self._many(Run, query.limit(limit))[::-1])

    def add_feedback(self, feedback: Feedback) -> None:
        self._insert_missing(tables.feedback, {feedback.id: {"run_id": feedback.run_id, "body": self._dump(feedback)}})

    def feedback(self, run_id: RunId) -> list[Feedback]:
        table = tables.feedback
        return self._many(Feedback, select(table.c.body).where(table.c.run_id == run_id).order_by(table.c.sequence))

    def _with_events(self, found: list[Run]) -> list[Run]:
        events: dict[str, list[Event]] = {run.id: [] for run in found}
        query = select(run_events).where(run_events.c.run_id.in_(events)).order_by(run_events.c.position)
        for row in self.connection.execute(query):
            events[row.run_id].append(_EVENT.validate_json(row.body))
        return [run.model_copy(update={"events": tuple(events[run.id])}) for run in found]
