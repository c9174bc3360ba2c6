"""A better mean does not excuse a broken golden case, a failed required test or a slice that got worse."""

from collections import Counter

from agent_self_improvement.contracts.improvement import Dossier, GateResult
from agent_self_improvement.contracts.text import counted

_NOUNS = {"golden": "golden case", "required": "required test", "slice": "slice"}
_FAULTS = {"golden": "keeps failing", "required": "fails", "slice": "clearly gets worse"}
MOST_NAMED = 5


class RegressionGate:
    def check(self, dossier: Dossier) -> GateResult | None:
        if dossier.experiment is None:
            return None
        checks = dossier.experiment.checks_of("golden", "required", "slice")
        faults = [
            f"The {_NOUNS[check.kind]} {check.name} {_FAULTS[check.kind]}{check.detail and f' ({check.detail})'}."
            for check in checks
            if not check.passed
        ]
        if faults:
            rest = [f"So do {len(faults) - MOST_NAMED} more."] if len(faults) > MOST_NAMED else []
            return GateResult(gate="regression", outcome="fail", reason=" ".join(faults[:MOST_NAMED] + rest))
        kinds = Counter(check.kind for check in checks)
        held = ", ".join(counted(count, _NOUNS[kind]) for kind, count in kinds.items())
        reason = f"No regression found in {held}." if held else "No golden case, required test or slice was checked."
        return GateResult(gate="regression", outcome="pass", reason=reason)
