"""Converts a live run into a case."""

from collections.abc import Sequence

from agent_self_improvement.contracts.cases import CaseContent, Recording, TrafficLabel
from agent_self_improvement.contracts.components.persistence import UnitOfWork
from agent_self_improvement.contracts.events import PromptBuilt
from agent_self_improvement.contracts.llm import Message
from agent_self_improvement.contracts.overrides import NO_OVERRIDES
from agent_self_improvement.contracts.records import reworded_json
from agent_self_improvement.contracts.runs import Run, is_the_operators, owner_of
from agent_self_improvement.text.personal import without_personal_details

TURNS_KEPT = 100
RUNS_COMPARED = 50


def latest_answered(uow: UnitOfWork, limit: int) -> list[Run]:
    """Returns completed runs of the main workflow, newest first. Cases do not test child runs or other workflows."""
    return [run for run in uow.runs.latest(limit) if run.status == "completed" and not (run.parent or run.workflow)]


def history_of(uow: UnitOfWork, run: Run) -> Sequence[Message]:
    """Returns the turns that came before the run in its conversation."""
    earlier = uow.runs.conversation(run.session, run.user, TURNS_KEPT, run.id) if run.session else []
    return run.history or [turn for each in earlier for turn in each.trajectory.turns]


def content_of(uow: UnitOfWork, run: Run, *, anonymous: bool) -> CaseContent:
    """Builds a case from the run.

    `anonymous` removes personal details from the messages. Tool arguments stay, as recordings are matched by them.
    """
    clean = without_personal_details if anonymous else str

    def cleaned(turns: Sequence[Message]) -> tuple[Message, ...]:
        return tuple(turn.model_copy(update={"text": clean(turn.text), "opaque": None}) for turn in turns)

    if brief := run.brief:
        # These two name a request or its user, and shape no answer.
        controls = brief.controls.model_copy(update={"metadata": {}, "prompt_cache_key": None})
        brief = brief.model_copy(
            update={"system": clean(brief.system), "since": cleaned(brief.since), "controls": controls}
        )
    return CaseContent(
        input=clean(run.input),
        images=run.images,
        variables=reworded_json(run.variables, clean),
        history=cleaned(history_of(uow, run)),
        recordings=_recordings(run),
        brief=brief if brief != NO_OVERRIDES or run.history else None,
    )


def label_of(uow: UnitOfWork, run: Run, asked: CaseContent, *, by_user: bool, is_trusted: bool) -> TrafficLabel:
    """Records which run a case came from, and whose it was."""
    return TrafficLabel(
        run_id=run.id,
        stretch=uow.runs.block_of(run.id),
        user=run.user,
        session=run.session,
        is_anonymous=run.user is None and not is_the_operators(run),
        by_user=by_user,
        is_trusted=is_trusted,
        is_personal=_is_personal(uow, run, asked),
    )


def _is_personal(uow: UnitOfWork, run: Run, asked: CaseContent) -> bool:
    """Whether the answer may hold for this user alone, because it used tools, their memory or earlier turns."""
    if is_the_operators(run):
        return False
    included = (item for event in run.events if isinstance(event, PromptBuilt) for item in event.included)
    used_tools = len(run.calls) > len(run.trajectory.passed_on) or bool(run.brief and run.brief.since)
    recalled = any(item.kind == "user_fact" for item in included)
    return used_tools or recalled or bool(asked.history) or _had_its_own_system_message(uow, run)


def _had_its_own_system_message(uow: UnitOfWork, run: Run) -> bool:
    """Whether no other user was sent the same system message, in which case it may hold this user's details."""
    if not (run.brief and run.brief.system):
        return False
    if run.imported:  # There, each conversation that names no user stands for another person.
        others = [it for it in uow.runs.latest(RUNS_COMPARED) if (owner_of(it) or it.id) != (owner_of(run) or run.id)]
    else:
        others = uow.runs.latest_served(RUNS_COMPARED, except_user=run.user)
    return not any(other.brief and other.brief.system == run.brief.system for other in others)


def _recordings(run: Run) -> tuple[Recording, ...]:
    """Returns the run's tool results, for an evaluation to replay."""
    ran = (use for use in run.trajectory.tool_uses if use.outcome == "ran")
    return tuple(Recording(name=use.call.name, arguments=use.call.arguments, result=use.result) for use in ran)
