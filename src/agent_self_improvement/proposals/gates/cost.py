"""Reports what an answer costs after the change, and blocks only past the operator's limit."""

from dataclasses import dataclass

from agent_self_improvement.contracts.budget import dollars
from agent_self_improvement.contracts.improvement import Dossier, GateResult


@dataclass(frozen=True)
class CostGate:
    max_ratio: float | None

    def check(self, dossier: Dossier) -> GateResult | None:
        if dossier.experiment is None:
            return None
        if (comparison := dossier.experiment.comparison) is None:
            return GateResult(gate="cost", outcome="skipped", code="not_measured", reason="No cases were compared.")
        old, new, cases = comparison.baseline_usage, comparison.candidate_usage, len(comparison.pairs)
        ratio = comparison.cost_ratio
        tokens = f"It takes {new.tokens / cases:,.0f} tokens, and took {old.tokens / cases:,.0f}."
        unit = "dollars" if old.usd and new.usd is not None else "tokens"
        reason = f"An answer costs {ratio:.2f} times as much in {unit}. {tokens}"
        if old.usd == 0 and new.usd != 0:
            price = "an unknown price" if new.usd is None else dollars(new.usd / cases)
            reason = f"An answer goes from free to {price}. {tokens}"
        if self.max_ratio is not None and ratio > self.max_ratio:
            reason += f" That is over the limit of {self.max_ratio:g} set by gates.max_cost_ratio."
            return GateResult(gate="cost", outcome="fail", code="too_costly", reason=reason)
        return GateResult(gate="cost", outcome="pass", code="within_limit", reason=reason)
