"""Passes only a gain that was proven on held-out cases."""

from agent_self_improvement.contracts.experiments import Conclusion, Experiment
from agent_self_improvement.contracts.improvement import Dossier, GateOutcome, GateResult
from agent_self_improvement.text.formatting import counted

USEFULNESS_GATE = "usefulness"
_OUTCOMES: dict[Conclusion, GateOutcome] = {"proven": "pass", "no_gain": "fail"}


class UsefulnessGate:
    def check(self, dossier: Dossier) -> GateResult | None:
        return usefulness_of(dossier.experiment) if dossier.experiment else None


def usefulness_of(experiment: Experiment) -> GateResult:
    reason, comparison = experiment.explanation, experiment.comparison
    if experiment.more_cases:
        reason += f" A proof needs about {experiment.more_cases:,} more cases."
    if comparison and comparison.errors:
        reason += f" It leaves out {counted(comparison.errors, 'case')} that ended in an error."
    if experiment.offer:
        reason += f" {experiment.offer}"
    outcome = _OUTCOMES.get(experiment.conclusion, "review")
    return GateResult(gate=USEFULNESS_GATE, outcome=outcome, code=experiment.code, reason=reason)
