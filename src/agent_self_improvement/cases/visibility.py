"""Which earlier runs, and whose feedback on them, the agent's tools may show."""

from collections.abc import Sequence

from agent_self_improvement.cases import split
from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.images import described_input
from agent_self_improvement.contracts.runs import Feedback, Run, owner_of
from agent_self_improvement.contracts.tools import RunContext

RUNS_CONSIDERED = 100


def own_runs(store: Store, context: RunContext) -> list[Run]:
    """Returns this user's runs that the agent may learn from, newest first."""
    with store.read() as uow:
        runs = uow.runs.of_user(context.user, RUNS_CONSIDERED)
        return open_to_learning(uow, [run for run in runs if owner_of(run) == owner_of(context)], context)


def open_to_learning(uow: UnitOfWork, runs: Sequence[Run], context: RunContext) -> list[Run]:
    """Drops child runs, reflection runs, the current run and held-out conversations. An experiment sees no runs."""
    roots = [] if context.in_experiment else [run for run in runs if not (run.root or run.is_reflection)]
    hidden = {run.session or run.id for run in roots if split.heldout_cases_like(described_input(run), uow.cases)}
    return [run for run in roots if (run.session or run.id) not in hidden and run.id != context.run_id]


def own_feedback(uow: UnitOfWork, run: Run) -> list[Feedback]:
    """Returns the feedback from the operator and from the run's own user. Other users' feedback stays private."""
    return [each for each in uow.runs.feedback(run.id) if each.user in (None, run.user)]
