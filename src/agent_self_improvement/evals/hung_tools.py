"""Ends a job in which a tool keeps hanging, since each case would wait out the whole time limit."""

from collections import defaultdict
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from agent_self_improvement.contracts.budget import Budget
from agent_self_improvement.contracts.errors import SetupError
from agent_self_improvement.contracts.evaluation import Evaluation
from agent_self_improvement.contracts.ids import CaseId
from agent_self_improvement.contracts.jobs import Job

HUNG_CASES = 3
"""One or two may be down to their own arguments, or to a passing outage."""


@dataclass
class HungTools:
    _jobs: WeakKeyDictionary[Budget, defaultdict[str, set[CaseId]]] = field(default_factory=WeakKeyDictionary)
    """For each tool, the cases in which it has hung since it last answered."""

    def note(self, evaluation: Evaluation, job: Job) -> None:
        hung = self._jobs.setdefault(job.budget.root, defaultdict(set))
        for call in evaluation.calls:
            hung.pop(call.name, None)
        if tool := evaluation.hung_tool:
            hung[tool].add(evaluation.case_id)
            if len(hung[tool]) >= HUNG_CASES:
                raise SetupError(
                    f"{evaluation.error} It hung in {HUNG_CASES} cases, so the job stopped.",
                    code="tool_hangs",
                    tool=tool,
                )
