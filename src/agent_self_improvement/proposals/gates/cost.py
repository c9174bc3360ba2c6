"""Reports what an answer costs after the change, and blocks only past the operator's limit."""

from dataclasses import dataclass

from agent_self_improvement.contracts.budget import dollars
from agent_self_improvement.contracts.improvement import Dossier, GateResult


@dataclass(frozen=True)
class CostGate:
    max_ratio: float | None

    def check(self, dossier: Dossier) -> GateResult | None:
        comparison = dossier.experiment.comparison if dossier.experiment else None
        if comparison is None:
            return None
        old, new, cases = comparison.baseline_usage, comparison.candidate_usage, len(comparison.pairs)
        ratio = comparison.cost_ratio
        tokens = f"from {old.tokens / cases:,.0f} tokens to {new.tokens / cases:,.0f}"
        reason = f"An answer costs {ratio:.2f} times as much, and goes {tokens}."
        if old.usd == 0 and new.usd != 0:
            price = "an unknown price" if new.usd is None else dollars(new.usd / cases)
            reason = f"An answer goes from free to {price}, and {tokens}."
        if self.max_ratio is not None and ratio > self.max_ratio:
            return GateResult(
                gate="cost", outcome="fail", reason=f"{reason} gates.max_cost_ratio is {self.max_ratio:g}."
            )
        return GateResult(gate="cost", outcome="pass", reason=reason)
