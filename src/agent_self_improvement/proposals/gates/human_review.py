"""Holds even a proven change when the operator asks to see it first."""

from dataclasses import dataclass

from agent_self_improvement.contracts.improvement import Dossier, GateResult


@dataclass(frozen=True)
class HumanReviewGate:
    always: bool

    def check(self, dossier: Dossier) -> GateResult | None:
        if dossier.experiment is None:
            return None
        because = dossier.held_because
        if self.always or dossier.review_requested:
            because = f"{'gates.always_review in asi.toml' if self.always else '--review'} asks"
        if because:
            return GateResult(gate="human review", outcome="review", reason=f"It waits for a person, as {because}.")
        return GateResult(gate="human review", outcome="pass", reason="No review was asked for.")
