"""Which approved changes a rollback has taken out of the active version."""

from collections.abc import Iterable

from agent_self_improvement.contracts.ids import ProposalId
from agent_self_improvement.contracts.stored.history import Activation


def undone(activations: Iterable[Activation]) -> dict[ProposalId, Activation]:
    """Each with the rollback that undid it. A return to a version that holds the change puts it back."""
    held: dict[int, frozenset[ProposalId]] = {}
    current, rollbacks = frozenset[ProposalId](), dict[ProposalId, Activation]()
    for move in activations:
        if move.proposal_id and move.kind != "rollback":
            held[move.version] = current | {move.proposal_id}
        after = held.get(move.version, frozenset())
        rollbacks |= dict.fromkeys(current - after, move)
        current = after
    return {proposal: move for proposal, move in rollbacks.items() if proposal not in current}
