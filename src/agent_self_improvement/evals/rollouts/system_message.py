"""Gives a case from a file the system message that the application sends, to be scored as it would be served."""

from collections import defaultdict

from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.components.persistence import Store
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.overrides import RequestOverrides

RUNS_COMPARED = 50
NOTE = "Cases with no system message are scored with the one that your application sends."


def as_served(case: Case, job: Job, store: Store) -> Case:
    if case.label or case.brief:
        return case
    if "system" not in job.pinned:
        job.pinned["system"] = _usual_system_message(store)
    if not (system := job.pinned["system"]):
        return case
    job.announce(NOTE)
    return case.model_copy(update={"brief": RequestOverrides(system=system)})


def _usual_system_message(store: Store) -> str:
    """Most of the latest runs had it. So had several users, as it could otherwise hold one user's details."""
    with store.read() as uow:
        runs = [run for run in uow.runs.latest_served(RUNS_COMPARED) if not (run.parent or run.workflow)]
    senders = defaultdict(list)
    for run in runs:
        senders[run.brief.system if run.brief else ""].append(run.user)
    return next((text for text, users in senders.items() if 2 * len(users) > len(runs) and len({*users}) > 1), "")
