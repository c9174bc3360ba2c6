"""A live run, seen as a case."""

from pydantic import JsonValue

from agent_self_improvement.contracts.cases import CaseContent, Recording
from agent_self_improvement.contracts.persistence import UnitOfWork
from agent_self_improvement.contracts.personal import without_personal_details
from agent_self_improvement.contracts.runs import PromptBuilt, Run, ToolCalled, ToolReturned

TURNS_KEPT = 100


def latest_answered(uow: UnitOfWork, limit: int) -> list[Run]:
    """The newest first. Cases test the main workflow, so children and runs of other workflows are left out."""
    return [run for run in uow.runs.latest(limit) if run.status == "completed" and not (run.parent or run.workflow)]


def content_of(uow: UnitOfWork, run: Run, *, anonymous: bool) -> CaseContent:
    """`anonymous` takes personal details out of what was said. What tools were given must stay, to be matched."""
    earlier = uow.runs.conversation(run.session, run.user, TURNS_KEPT, run.id) if run.session else []
    clean = without_personal_details if anonymous else str
    return CaseContent(
        input=clean(run.input),
        variables={name: _scrubbed(value) if anonymous else value for name, value in run.variables.items()},
        history=tuple(turn.model_copy(update={"text": clean(turn.text)}) for each in earlier for turn in each.turns),
        recordings=_recordings(run),
    )


def is_personal(run: Run, asked: CaseContent) -> bool:
    """An answer that drew on tools, on a user's memory or on what they said before may hold for that user alone."""
    included = (item for event in run.events if isinstance(event, PromptBuilt) for item in event.included)
    return run.user is not None and (bool(run.calls or asked.history) or any(i.kind == "user_fact" for i in included))


def _scrubbed(value: JsonValue) -> JsonValue:
    if isinstance(value, dict):
        return {name: _scrubbed(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_scrubbed(each) for each in value]
    return without_personal_details(value) if isinstance(value, str) else value


def _recordings(run: Run) -> tuple[Recording, ...]:
    """So that an evaluation meets the tools' results as they were."""
    asked, recordings = {}, []
    for event in run.events:
        if isinstance(event, ToolCalled):
            asked[event.step] = event.call
        elif isinstance(event, ToolReturned) and event.outcome == "ran":
            recordings.append(Recording(name=event.name, arguments=asked[event.step].arguments, result=event.result))
    return tuple(recordings)
