"""A change that changes nothing is refused before anything is spent on it."""

from agent_self_improvement.contracts.improvement import Dossier, GateResult
from agent_self_improvement.contracts.proposals import NO_OP_GATE


class NoOpGate:
    def check(self, dossier: Dossier) -> GateResult | None:
        if dossier.candidate.fingerprint != dossier.baseline.fingerprint:
            return None
        reason = "It is identical to the active version."
        return GateResult(gate=NO_OP_GATE, outcome="fail", code="no_change", reason=reason)
