"""The runs that were picked at random for a person to label."""

from sqlalchemy import select

from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.storage.repositories.base import Repository
from agent_self_improvement.storage.tables import draws


class SqlDraws(Repository):
    def add(self, run_id: RunId, *, is_labelled: bool) -> None:
        self._insert_missing(draws, {run_id: {"is_labelled": is_labelled}})

    def mark_labelled(self, run_id: RunId) -> None:
        self._update(draws, draws.c.id == run_id, is_labelled=True)

    def all(self) -> dict[RunId, bool]:
        rows = self.connection.execute(select(draws.c.id, draws.c.is_labelled).order_by(draws.c.sequence))
        return {RunId(run_id): is_labelled for run_id, is_labelled in rows}
