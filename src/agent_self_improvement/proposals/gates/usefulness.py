"""Passes only a gain that was proven on held-out cases."""

from agent_self_improvement.contracts.improvement import Dossier, GateResult
from agent_self_improvement.contracts.text import counted

USEFULNESS_GATE = "usefulness"


class UsefulnessGate:
    def check(self, dossier: Dossier) -> GateResult | None:
        experiment = dossier.experiment
        if experiment is None:
            return None
        reason, comparison = experiment.explanation, experiment.comparison
        if experiment.more_cases:
            reason += f" It needs about {experiment.more_cases:,} more cases imported."
        if comparison and comparison.errors:
            reason += f" Errors left out {counted(comparison.errors, 'case')}."
        if experiment.conclusion == "no_gain":
            return GateResult(gate=USEFULNESS_GATE, outcome="fail", reason=reason)
        if experiment.conclusion != "proven":
            return GateResult(gate=USEFULNESS_GATE, outcome="review", reason=reason)
        return GateResult(gate=USEFULNESS_GATE, outcome="pass", reason=reason)
