"""What is done to a run from outside it: pausing, cancelling, and putting it back in the queue."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from agent_self_improvement.contracts.artifacts import Blueprint, Step, every_step
from agent_self_improvement.contracts.errors import Conflict, NotFound
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.improvement import OPERATOR
from agent_self_improvement.contracts.persistence import UnitOfWork
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.runs import ENDED, Run, Standing, StepStarted
from agent_self_improvement.core import audit
from agent_self_improvement.core.claims import standing_of
from agent_self_improvement.core.journal import Journal


def find(uow: UnitOfWork, run_id: str) -> Run:
    run = uow.runs.get(run_id)
    if run is None:
        raise NotFound(f"There is no run {run_id!r}. `asi runs` lists them.")
    return run


def find_root(uow: UnitOfWork, run_id: str) -> Run:
    run = find(uow, run_id)
    return find(uow, run.root) if run.root else run


def pause(uow: UnitOfWork, run_id: str) -> RunId:
    """Pauses the run's whole family. A call in flight finishes first."""
    root = find_root(uow, run_id)
    _require_unended(root, "paused")
    if root.status != "paused":
        uow.runs.set_standing(root.id, replace(standing_of(uow, root.id), status="paused"))
        audit.record(uow, OPERATOR, "run.paused", root.id)
    return root.id


def cancel(uow: UnitOfWork, run_id: str, actor: str = OPERATOR) -> None:
    """Cancels the run and its descendants. A parent that was waiting for it carries on."""
    run = find(uow, run_id)
    _require_unended(run, "cancelled")
    root = Journal.restore(uow, find_root(uow, run_id))
    target = next(journal for journal in root.with_descendants() if journal.run.id == run.id)
    doomed = {journal.run.id: journal for journal in target.with_descendants() if journal.run.status not in ENDED}
    for each, journal in doomed.items():
        uow.runs.update(journal.standing_at("cancelled"), replace(standing_of(uow, each), status="cancelled"))
    for question in uow.questions.open(root.run.id):
        if question.run_id in doomed:
            uow.questions.save(question.model_copy(update={"status": "withdrawn"}))
    audit.record(uow, actor, "run.cancelled", run.id)
    wake(uow, root.run.id)


def wake(uow: UnitOfWork, root: RunId) -> None:
    """A paused run stays so. A running one looks again at what it waits for before it stops."""
    if standing_of(uow, root).status == "waiting":
        requeue(uow, root)


def requeue(uow: UnitOfWork, root: RunId, *, follow_active: bool = False) -> None:
    standing = standing_of(uow, root)
    queued = Standing("queued", standing.turn + 1, follows_active=follow_active or standing.follows_active)
    uow.runs.set_standing(root, queued)


def obstacle_to_switch(run: Run, old: Blueprint, new: Blueprint) -> str | None:
    """The log knows a step by its name and by the steps round it. Moved among those, it would be run again."""
    if run.workflow and run.workflow not in new.saved_workflows:
        return f"Version {new.number} has no saved workflow {run.workflow!r}"
    begun = {event.step.rpartition("/")[2] for event in run.events if isinstance(event, StepStarted)}
    before, after = _places(old), _places(new)
    if moved := sorted(name for name in begun & before.keys() & after.keys() if not before[name] <= after[name]):
        return f"Version {new.number} moves steps that this run has begun into or out of others: {', '.join(moved)}"
    gone = {_job(step): step.name for step in _steps(old) if step.name in begun and step.name not in after}
    if renamed := [gone[_job(step)] for step in _steps(new) if step.name not in begun and _job(step) in gone]:
        return f"Version {new.number} renames steps that this run has begun, so they would run again: {renamed[0]}"
    return None


def _steps(blueprint: Blueprint) -> Iterator[Step]:
    for workflow in (blueprint.workflow, *blueprint.saved_workflows.values()):
        yield from every_step(workflow.steps)


def _job(step: Step) -> str:
    return digest(step.type, step.config)


def _places(blueprint: Blueprint) -> dict[str, set[tuple[str, ...]]]:
    places = defaultdict(set)

    def visit(steps: Sequence[Step], within: tuple[str, ...]) -> None:
        for step in steps:
            places[step.name].add(within)
            visit(step.steps, (*within, step.name))

    for name, workflow in {"": blueprint.workflow, **blueprint.saved_workflows}.items():
        visit(workflow.steps, (name,))
    return places


def _require_unended(run: Run, action: str) -> None:
    if run.status in ENDED:
        raise Conflict(f"{run.id} has already ended as {run.status}, so it cannot be {action}.")
