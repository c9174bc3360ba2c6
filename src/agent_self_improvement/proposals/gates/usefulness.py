"""Passes only a gain that was proven on held-out cases."""

from agent_self_improvement.contracts.experiments import Conclusion
from agent_self_improvement.contracts.improvement import Dossier, GateOutcome, GateResult
from agent_self_improvement.contracts.text import counted

USEFULNESS_GATE = "usefulness"
_OUTCOMES: dict[Conclusion, GateOutcome] = {"proven": "pass", "no_gain": "fail"}


class UsefulnessGate:
    def check(self, dossier: Dossier) -> GateResult | None:
        experiment = dossier.experiment
        if experiment is None:
            return None
        reason, comparison = experiment.explanation, experiment.comparison
        if experiment.more_cases:
            reason += f" A proof needs about {experiment.more_cases:,} more cases."
        if comparison and comparison.errors:
            reason += f" It leaves out {counted(comparison.errors, 'case')} that ended in an error."
        outcome = _OUTCOMES.get(experiment.conclusion, "review")
        return GateResult(gate=USEFULNESS_GATE, outcome=outcome, code=experiment.code, reason=reason)
