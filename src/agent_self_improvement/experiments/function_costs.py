"""What a run of the user's own function has taken so far, for a plan to go by."""

from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.evals.dataset import Dataset

SAMPLE = 20


def captured_costs(cases: Dataset) -> list[Usage]:
    """Of learn cases that were evaluated, and of the latest runs. Those with no captured model call are left out."""
    with cases.evaluator.store.read() as uow:
        evaluations = uow.results.of_cases([case.id for case in cases.learn_sample[:SAMPLE]])
        runs = [run for each in uow.runs.latest_served(SAMPLE) if (run := uow.runs.get(each.id))]
    trajectories = [*(each.trajectory for each in evaluations if each.trajectory), *(run.trajectory for run in runs)]
    costs = (sum((call.usage for call in each.model_calls if call.captured), Usage()) for each in trajectories)
    return [cost for cost in costs if cost.calls]
