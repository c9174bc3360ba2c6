"""A better mean does not excuse a broken golden case, a failed required test or a slice that got worse."""

from collections import Counter

from agent_self_improvement.contracts.experiments import CheckResult
from agent_self_improvement.contracts.improvement import Dossier, GateResult, Reason
from agent_self_improvement.text.formatting import counted

_NOUNS = {"golden": "golden case", "required": "required test", "slice": "slice"}
_FAULTS = {"golden": "keeps failing", "required": "fails", "slice": "clearly gets worse"}
MOST_NAMED = 5


class RegressionGate:
    def check(self, dossier: Dossier) -> GateResult | None:
        if dossier.experiment is None:
            return None
        checks = dossier.experiment.checks_of("golden", "required", "slice")
        if not checks:
            reason = "There are no golden cases, required tests or tags to check."
            if dossier.experiment.conclusion in ("no_gain", "untested"):
                reason = "No golden case or required test was run, and tags are checked only for a change that helps."
            return GateResult(gate="regression", outcome="skipped", code="nothing_to_check", reason=reason)
        if failed := [check for check in checks if not check.passed]:
            reasons = [Reason(f"{check.kind}_failed", _describe(check)) for check in failed[:MOST_NAMED]]
            if len(failed) > MOST_NAMED:
                reasons.append(Reason("more", f"{counted(len(failed) - MOST_NAMED, 'more check')} failed."))
            return GateResult.of("regression", "fail", reasons)
        kinds = Counter(check.kind for check in checks)
        checked = ", ".join(counted(count, _NOUNS[kind]) for kind, count in kinds.items())
        reason = f"No regression found in {checked}."
        return GateResult(gate="regression", outcome="pass", code="no_regression", reason=reason)


def _describe(check: CheckResult) -> str:
    detail = f" ({check.detail})" if check.detail else ""
    return f"The {_NOUNS[check.kind]} {check.name} {_FAULTS[check.kind]}{detail}."
