"""What is done to a run from outside it: pausing, cancelling, and putting it back in the queue."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from agent_self_improvement.contracts.artifacts import Blueprint, Step
from agent_self_improvement.contracts.components.persistence import UnitOfWork
from agent_self_improvement.contracts.errors import Conflict, NotFound
from agent_self_improvement.contracts.events import ChildrenSpawned, Event, StepFinished, ToolStarted
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.proposals import OPERATOR
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.runs import ENDED, Run, RunState
from agent_self_improvement.runtime.durability.event_log import EventLog
from agent_self_improvement.runtime.durability.leases import state_of
from agent_self_improvement.runtime.durability.replay import Replay
from agent_self_improvement.storage import audit


def find(uow: UnitOfWork, run_id: str) -> Run:
    """An application that sends traces knows a run only by its trace's id, so that finds it too."""
    run = uow.runs.get(run_id) or uow.runs.get(uow.spans.run_of(run_id) or RunId.of_trace(run_id))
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
        uow.runs.set_state(root.id, replace(state_of(uow, root.id), status="paused"))
        audit.record(uow, OPERATOR, "run.paused", root.id)
    return root.id


def cancel(uow: UnitOfWork, run_id: str, actor: str = OPERATOR) -> None:
    """Cancels the run and its descendants. A parent that was waiting for it carries on."""
    run = find(uow, run_id)
    _require_unended(run, "cancelled")
    root = EventLog.restore(uow, find_root(uow, run_id))
    target = next(event_log for event_log in root.with_descendants() if event_log.run.id == run.id)
    doomed = {
        event_log.run.id: event_log for event_log in target.with_descendants() if event_log.run.status not in ENDED
    }
    for each, event_log in doomed.items():
        uow.runs.update(event_log.with_status("cancelled"), replace(state_of(uow, each), status="cancelled"))
    for question in uow.questions.all(status="open", root=root.run.id):
        if question.run_id in doomed:
            uow.questions.save(question.model_copy(update={"status": "withdrawn"}))
    audit.record(uow, actor, "run.cancelled", run.id)
    wake(uow, root.run.id)


def wake(uow: UnitOfWork, root: RunId) -> None:
    """A paused run stays so. A running one looks again at what it waits for before it stops."""
    if state_of(uow, root).status == "waiting":
        requeue(uow, root)


def requeue(uow: UnitOfWork, root: RunId, *, follow_active: bool = False) -> None:
    state = state_of(uow, root)
    queued = RunState("queued", state.turn + 1, follows_active=follow_active or state.follows_active)
    uow.runs.set_state(root, queued)


def obstacle_to_switch(run: Run, old: Blueprint, new: Blueprint) -> str | None:
    """The log knows a step by its path. If one with side effects is gone, any new step may be its replacement."""
    if run.workflow and run.workflow not in new.saved_workflows:
        return f"Version {new.number} has no saved workflow {run.workflow!r}"
    replay, workflow = Replay(), new.saved_workflows[run.workflow] if run.workflow else new.workflow
    for event in run.events:
        replay.note(event)
    acted = {event.step for event in run.events if _may_have_side_effects(event)}
    lost = {path.rpartition("/")[2] for path in acted if not _is_kept(path, workflow.steps, new, replay)}
    if lost and not _placed_steps(new) <= _placed_steps(old):
        names = ", ".join(sorted(lost))
        return f"Version {new.number} renames, moves or replaces steps whose side effects could happen again: {names}"
    return None


def _may_have_side_effects(event: Event) -> bool:
    """An idempotent call counts, since its key comes from its step's path."""
    return isinstance(event, ChildrenSpawned) or (isinstance(event, ToolStarted) and not event.read_only)


def _is_kept(path: str, steps: Sequence[Step], blueprint: Blueprint, replay: Replay) -> bool:
    """Whether a walk of these steps would find what the log holds at that path, and not start it afresh."""
    prefix = ""
    for part in path.split("/"):
        address, _, label = part.removesuffix("]").partition("[")
        name = address.partition("#")[0]
        step, logged = next((each for each in steps if each.name == name), None), replay.steps[prefix + name]
        if step and isinstance(logged.outcome, StepFinished):
            return True
        if step is None or step.type != logged.step_type:
            return False
        runs_saved = step.config.get("workflow") == label and label in blueprint.saved_workflows
        steps, prefix = blueprint.saved_workflows[label].steps if runs_saved else step.steps, f"{prefix}{part}/"
    return True


def _placed_steps(blueprint: Blueprint) -> set[str]:
    def visit(steps: Sequence[Step], within: str) -> Iterator[str]:
        for step in steps:
            yield digest(within, step.name, step.type, step.config)
            yield from visit(step.steps, f"{within}/{step.name}")

    workflows = {"": blueprint.workflow, **blueprint.saved_workflows}
    return {step for name, workflow in workflows.items() for step in visit(workflow.steps, name)}


def _require_unended(run: Run, action: str) -> None:
    if run.status in ENDED:
        raise Conflict(f"{run.id} has already ended as {run.status}, so it cannot be {action}.")
