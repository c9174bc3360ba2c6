"""Makes a run of an exchange that took place elsewhere, whether it comes from a file or from received spans."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from agent_self_improvement.capture.transcripts import LoggedExchange, Transcript
from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.components.persistence import UnitOfWork
from agent_self_improvement.contracts.events import Event, PaidCall, ToolCalled, ToolReturned
from agent_self_improvement.contracts.ids import RunId, VersionId
from agent_self_improvement.contracts.overrides import NO_OVERRIDES, RequestOverrides
from agent_self_improvement.contracts.records import digest, now
from agent_self_improvement.contracts.runs import SESSION_OWNER, Run, RunState
from agent_self_improvement.contracts.stored.spans import UNDATED
from agent_self_improvement.runtime.functions.captured_calls import CapturedCalls
from agent_self_improvement.storage import audit
from agent_self_improvement.text.personal import without_keys

NO_VERSION = VersionId.of("imported")
STEP = "imported"


@dataclass(frozen=True)
class LoggedRuns:
    captured: CapturedCalls
    retention_days: float | None

    def build(self, run_id: RunId, user: str | None, session: str | None, exchange: LoggedExchange) -> Run:
        at, traced = min(exchange.at or now(), now()), exchange.traced
        events = tuple(self._events(exchange, at))
        brief = RequestOverrides(system=exchange.system, tools=exchange.tools)
        error = traced and traced.error and without_keys(traced.error.partition("\n")[0])
        return Run(
            id=run_id,
            input=exchange.input,
            output=exchange.output,
            user=user,
            session=session,
            version=None,
            version_id=NO_VERSION,
            imported=True,
            brief=None if brief == NO_OVERRIDES else brief,
            history=traced.history if traced else (),
            status="failed" if error else "completed",
            error=error or None,
            cut_short=bool(traced and traced.cut_short),
            usage=sum((event.usage for event in events if isinstance(event, PaidCall)), Usage()),
            started_at=at,
            ended_at=min(max([at, *(event.at for event in events)]), now()),
            events=events,
        )

    def has_expired(self, run: Run) -> bool:
        return self.retention_days is not None and now() - run.started_at > timedelta(days=self.retention_days)

    def _events(self, exchange: LoggedExchange, at: datetime) -> Iterator[Event]:
        for number, (call, result) in enumerate(exchange.calls):
            step = f"{STEP}[{number}]"
            yield ToolCalled(step=step, at=at, call=call)
            yield ToolReturned(step=step, at=at, call_id=call.id, name=call.name, outcome="ran", result=result)
        for event in self.captured.events(STEP, exchange.traced.calls if exchange.traced else ()):
            yield event.model_copy(update={"at": at}) if event.at == UNDATED else event


def traced_session(transcript: Transcript, stored: Iterable[Run]) -> str | None:
    """A name has a hash in it, so that it never meets a live session. With no name, earlier runs keep theirs."""
    if transcript.name is not None:
        return f"{transcript.name}#{digest(transcript.name, transcript.user)[:16]}"
    if len(transcript.exchanges) == 1:
        return None
    first = transcript.exchanges[0].traced
    return next((run.session for run in stored if run.session), f"imported#{digest(first and first.key)[:16]}")


def add(uow: UnitOfWork, run: Run) -> None:
    uow.runs.add(run, RunState(run.status))
    uow.runs.append(run.id, 0, run.events)


def replace(uow: UnitOfWork, run: Run) -> None:
    """Its feedback stays. What a model made of its earlier form does not."""
    uow.readings.remove(run.id)
    uow.runs.rewind(run.id, 0)
    uow.runs.update(run, RunState(run.status))
    uow.runs.append(run.id, 0, run.events)


def drop_own_prompt(uow: UnitOfWork, transcripts: Sequence[Transcript]) -> None:
    """A logged copy of the agent's prompt would stand before every candidate's, and hide what an edit does."""
    prompts = {Blueprint(uow.versions.artifacts(version.id)).prompt.strip() for version in uow.versions.all()}
    longest_first = sorted(filter(None, prompts), key=len, reverse=True)
    for exchange in (each for transcript in transcripts for each in transcript.exchanges):
        own = next((prompt for prompt in longest_first if prompt in exchange.system), "")
        exchange.system = exchange.system.replace(own, "", 1).strip()


def not_erased(uow: UnitOfWork, transcripts: Sequence[Transcript]) -> list[Transcript]:
    """An erased user's conversation is kept only if its times show that it came later."""
    erasures = {entry.subject: datetime.fromisoformat(entry.at) for entry in uow.audit.after(0, ["user.erased"])}

    def is_kept(transcript: Transcript) -> bool:
        session = traced_session(transcript, ()) if transcript.exchanges[0].traced else None
        owner = transcript.user or (session and SESSION_OWNER + session)
        erased_at = erasures.get(audit.tombstone(uow, owner)) if owner else None
        return erased_at is None or all(each.at and each.at > erased_at for each in transcript.exchanges)

    return [*filter(is_kept, transcripts)] if erasures else [*transcripts]
