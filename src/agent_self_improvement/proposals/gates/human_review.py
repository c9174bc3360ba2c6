"""Holds even a proven change when the operator asks to see it first."""

from dataclasses import dataclass

from agent_self_improvement.contracts.improvement import Dossier, GateResult

NAME = "human review"


@dataclass(frozen=True)
class HumanReviewGate:
    always: bool

    def check(self, dossier: Dossier) -> GateResult | None:
        if dossier.experiment is None:
            return None
        if self.always or dossier.review_requested:
            code = "review_requested"
            because = "gates.always_review is set" if self.always else "a review was asked for"
        elif dossier.held_because:
            code, because = "held", dossier.held_because
        else:
            return GateResult(gate=NAME, outcome="skipped", code="not_requested", reason="No review was requested.")
        return GateResult(gate=NAME, outcome="review", code=code, reason=f"It needs your approval, because {because}.")
