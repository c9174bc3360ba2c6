"""Runs the gates in order. A profile or a plugin can add gates, but never remove one.

To add a built-in gate, write a class with a `check` method in a file of its own, and list it here.
"""

from collections.abc import Sequence

from agent_self_improvement.contracts.components.persistence import Store
from agent_self_improvement.contracts.improvement import Dossier, Gate, GateResult
from agent_self_improvement.contracts.proposals import FINAL_GATES, PROTECTION_GATE, SAFETY_GATE
from agent_self_improvement.contracts.settings import GateSettings
from agent_self_improvement.prompts.locks import Locks
from agent_self_improvement.proposals.gates.cost import CostGate
from agent_self_improvement.proposals.gates.human_review import HumanReviewGate
from agent_self_improvement.proposals.gates.no_op import NoOpGate
from agent_self_improvement.proposals.gates.prompt import PromptGate
from agent_self_improvement.proposals.gates.protection import ProtectionGate
from agent_self_improvement.proposals.gates.regression import RegressionGate
from agent_self_improvement.proposals.gates.rolled_back import RolledBackGate
from agent_self_improvement.proposals.gates.safety import SafetyGate
from agent_self_improvement.proposals.gates.usefulness import UsefulnessGate
from agent_self_improvement.proposals.gates.withdrawn import WithdrawnGate
from agent_self_improvement.tools.permissions import PermissionPolicy
from agent_self_improvement.workflows.graph import GraphChecker

_FINAL_NAMES: dict[type, str] = {SafetyGate: SAFETY_GATE, ProtectionGate: PROTECTION_GATE}


class GateChain:
    def __init__(
        self,
        settings: GateSettings,
        graphs: GraphChecker,
        permission_policy: PermissionPolicy,
        store: Store,
        extra: Sequence[Gate] = (),
    ) -> None:
        self._gates: list[Gate] = [
            NoOpGate(),
            SafetyGate(graphs.prompts, permission_policy, settings.allowed_models),
            ProtectionGate(graphs, Locks(settings.locked_sections)),
            PromptGate(graphs.prompts, settings.max_rule_characters),
            CostGate(settings.max_cost_ratio),
            RegressionGate(),
            UsefulnessGate(),
            HumanReviewGate(settings.always_review),
            WithdrawnGate(store),
            RolledBackGate(store),
            *extra,
        ]

    def check(self, dossier: Dossier) -> list[GateResult]:
        """Stops only at a failure that cannot be overridden, so that a reviewer sees every other result."""
        results = []
        for gate in self._gates:
            if result := _ask(gate, dossier):
                results.append(result)
                if result.outcome == "fail" and result.gate in FINAL_GATES:
                    break
        return results


def _ask(gate: Gate, dossier: Dossier) -> GateResult | None:
    try:
        result: object = gate.check(dossier)
    except Exception as error:
        return _broken(gate, f"The gate raised an error, which counts as a failure: {error!r}")
    if result is None or isinstance(result, GateResult):
        return result
    returned = f"The gate returned a {type(result).__name__}, which counts as a failure."
    return _broken(gate, f"{returned} `check` must be a plain method that returns a GateResult or None.")


def _broken(gate: Gate, reason: str) -> GateResult:
    name = _FINAL_NAMES.get(type(gate), type(gate).__name__)
    return GateResult(gate=name, outcome="fail", code="gate_error", reason=reason)
