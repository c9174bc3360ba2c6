"""The alpha budget: every look at the held-out cases is recorded, and each failure raises the bar."""

from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.experiments import Look
from agent_self_improvement.contracts.ids import ExperimentId
from agent_self_improvement.storage import audit


class AlphaBudget:
    def __init__(self, store: Store) -> None:
        self._store = store

    def find(self, experiment_id: ExperimentId) -> Look | None:
        with self._store.read() as uow:
            return _find(_looks(uow), experiment_id)

    def next_attempt(self) -> int:
        with self._store.read() as uow:
            return _next_attempt(_looks(uow))

    def open(self, experiment_id: ExperimentId) -> Look:
        """Spends a try, unless this experiment already has one to resume."""
        with self._store.write() as uow:
            looks = _looks(uow)
            if look := _find(looks, experiment_id):
                return look
            look = Look(
                experiment_id=experiment_id, generation=uow.state.get().generation, attempt=_next_attempt(looks)
            )
            uow.looks.save(look)
            audit.record(uow, "pipeline", "heldout.opened", experiment_id, attempt=look.attempt)
            return look

    def mark_won(self, look: Look) -> None:
        with self._store.write() as uow:
            uow.looks.save(look.model_copy(update={"won": True}))


def _looks(uow: UnitOfWork) -> list[Look]:
    return uow.looks.all(generation=uow.state.get().generation)


def _find(looks: list[Look], experiment_id: ExperimentId) -> Look | None:
    return next((look for look in looks if look.experiment_id == experiment_id), None)


def _next_attempt(looks: list[Look]) -> int:
    # A look counts as failed until it is won, so killing a losing experiment refunds nothing.
    return 1 + sum(not look.won for look in looks)
