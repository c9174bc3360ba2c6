"""After a rollback, a change of the same kind needs a person."""

from dataclasses import dataclass

from agent_self_improvement.contracts.artifacts import ChangeSet
from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.improvement import Dossier, GateResult
from agent_self_improvement.contracts.proposals import OPERATOR
from agent_self_improvement.versions.blueprints import find_version


@dataclass(frozen=True)
class RolledBackGate:
    """The cases that proved the rolled-back change would also prove a rewording of it."""

    store: Store

    def check(self, dossier: Dossier) -> GateResult | None:
        if dossier.experiment is None or dossier.submission.author == OPERATOR:
            return None
        with self.store.read() as uow:
            undone = _undone(uow)
        if not (again := sorted(undone.keys() & _kinds(dossier.submission.change))):
            return None
        reason = f"Version {undone[again[0]]} changed the {again[0]} too, and was rolled back, so a person must decide."
        return GateResult(gate="rolled back", outcome="review", code="rolled_back", reason=reason)


def _undone(uow: UnitOfWork) -> dict[str, int]:
    """The kinds of artifact that a rollback changed and no promotion has since, each with the version it left."""
    undone: dict[str, int] = {}
    for move in uow.versions.activations():
        if move.previous is None or not (undone or move.kind == "rollback"):
            continue
        before, after = (uow.versions.artifacts(find_version(uow, each).id) for each in (move.previous, move.version))
        changed = _kinds(ChangeSet.between(before, after))
        undone = {kind: version for kind, version in undone.items() if kind not in changed}
        if move.kind == "rollback" and move.version < move.previous:
            undone |= dict.fromkeys(changed, move.previous)
    return undone


def _kinds(change: ChangeSet) -> set[str]:
    return {name.partition("/")[0] for name in change.changes}
