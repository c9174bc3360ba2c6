"""A run's event log. Events gather in memory, and are written before anything slow or irreversible."""

from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.persistence import Store
from agent_self_improvement.contracts.records import now
from agent_self_improvement.contracts.runs import Event, ModelReplied, Run, RunStatus, ToolReturned
from agent_self_improvement.core import audit


class Journal:
    def __init__(self, run: Run, store: Store | None = None) -> None:
        """With no store, as in an experiment, the log stays in memory."""
        self.run = run
        self.events: list[Event] = []
        self._store = store
        self._written: int | None = None

    def record(self, event: Event) -> None:
        self.events.append(event)

    def flush(self) -> None:
        if self._store is None:
            return
        written = self._written or 0
        with self._store.write() as uow:
            if self._written is None:
                uow.runs.add(self.run)
            elif self.run.ended_at:
                uow.runs.update(self.run)
            uow.runs.append(self.run.id, written, self.events[written:])
            for position, event in enumerate(self.events[written:], written):
                if isinstance(event, ToolReturned) and event.outcome == "denied":
                    audit.record(uow, "kernel", "tool.denied", self.run.id, event=position)
        self._written = len(self.events)

    def close(self, status: RunStatus, *, output: str = "", error: str | None = None) -> Run:
        usage = sum((event.usage for event in self.events if isinstance(event, ModelReplied)), Usage())
        ending = {"status": status, "output": output, "error": error, "usage": usage, "ended_at": now()}
        self.run = self.run.model_copy(update={**ending, "events": tuple(self.events)})
        self.flush()
        return self.run
