"""The prompts that are stored with runs and evaluations. They quote other records, and must not outlive them."""

from collections.abc import Collection

from pydantic_core import from_json
from sqlalchemy import ColumnElement, Table, select

from agent_self_improvement.contracts.evaluation import Evaluation
from agent_self_improvement.contracts.events import ModelRequested
from agent_self_improvement.contracts.ids import CaseId
from agent_self_improvement.storage.repositories.base import Repository, parsed, rows_of
from agent_self_improvement.storage.tables import artifacts, evaluations, proposals, run_events, runs


class SqlPrompts(Repository):
    def forget_example(self, case_id: CaseId) -> None:
        """Erases the prompts that showed this case as an example."""
        for row in rows_of(self.connection, evaluations, _mentions(evaluations, case_id)):
            evaluation = parsed(Evaluation.model_validate_json, row["body"])
            if evaluation.trajectory and case_id in evaluation.trajectory.sources:
                kept = evaluation.model_copy(update={"trajectory": evaluation.trajectory.without_prompts()})
                self._rewrite(evaluations, row, self._dump(kept))
        # A live run's examples are named by its version, or by the proposal under trial. Most cases are in neither,
        # which saves reading every run.
        naming = (rows_of(self.connection, table, _mentions(table, case_id)) for table in (artifacts, proposals))
        if any(next(rows, None) for rows in naming):
            self._forget_requests(_mentions(run_events, case_id), sources=[case_id])

    def forget_summaries_of(self, run_ids: Collection[str]) -> None:
        """Erases the prompts that held a summary of these runs, or asked for one. Only their sessions are read."""
        sessions = select(runs.c.session).where(runs.c.id.in_(run_ids), runs.c.session.is_not(None))
        others = select(runs.c.id).where(runs.c.session.in_(sessions), runs.c.id.not_in(run_ids))
        self._forget_requests(run_events.c.run_id.in_(others), _mentions(run_events, '"sources":["'), sources=run_ids)

    def forget_in_every_run(self) -> None:
        self._forget_requests()

    def _forget_requests(self, *where: ColumnElement[bool], sources: Collection[str] | None = None) -> None:
        for row in rows_of(self.connection, run_events, _mentions(run_events, '"type":"model_requested"'), *where):
            if parsed(from_json, row["body"])["type"] != "model_requested":
                continue  # A step's output or a tool's arguments had that key.
            request = parsed(ModelRequested.model_validate_json, row["body"])
            is_affected = sources is None or not set(request.sources).isdisjoint(sources)
            if is_affected and (kept := request.without_prompt()) != request:
                self._rewrite(run_events, row, self._dump(kept))


def _mentions(table: Table, text: str) -> ColumnElement[bool]:
    return table.c.body.contains(text, autoescape=True)
