"""Makes completed runs of past conversations, and records their feedback.

The whole file is checked before anything is written. Ids come from content, so a second import adds only what is new.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path

from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.ids import RunId, VersionId
from agent_self_improvement.contracts.improvement import OPERATOR
from agent_self_improvement.contracts.overrides import RequestOverrides
from agent_self_improvement.contracts.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.records import Record, digest, now
from agent_self_improvement.contracts.runs import Event, Feedback, Run, RunState, ToolCalled, ToolReturned
from agent_self_improvement.contracts.text import counted
from agent_self_improvement.contracts.transcripts import Exchange, Transcript, TranscriptReader
from agent_self_improvement.feedback.recorder import FeedbackRecorder, checked
from agent_self_improvement.storage import audit

NO_VERSION = VersionId.of("imported")
LESSONS = frozenset({"correction", "expected"})
"""The feedback that can enter a prompt."""
CONVERSATIONS_A_TRANSACTION = 200
"""Live runs get their turn to write in between."""

_CASE_ID = re.compile(r"case_\w+")


class ImportedRuns(Record):
    added: int
    duplicates: int
    expired: int
    """Older than `retention_days`, and so left out."""
    conversations: int
    feedback: int
    columns: dict[str, str]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class RunImporter:
    store: Store
    reader: TranscriptReader
    recorder: FeedbackRecorder
    retention_days: float | None

    def add(
        self,
        path: Path,
        columns: Mapping[str, str],
        scale: str | None,
        encoding: str | None,
        sheet: str | None,
        *,
        reviewed: bool,
    ) -> ImportedRuns:
        file = self.reader.read(path, columns=columns, scale=scale, encoding=encoding, sheet=sheet)
        for transcript in file.transcripts:
            _check(path, transcript)
        added, expired, remarks = 0, 0, list[tuple[str, Feedback]]()
        with self.store.read() as uow:
            transcripts = _not_erased(uow, [*_with_repeats_counted(file.transcripts)])
            _drop_the_agents_own_prompt(uow, transcripts)
        for start in range(0, len(transcripts), CONVERSATIONS_A_TRANSACTION):
            with self.store.write() as uow:
                before = added
                for transcript in transcripts[start : start + CONVERSATIONS_A_TRANSACTION]:
                    for run, exchange in zip(self._runs(uow, transcript), transcript.exchanges, strict=True):
                        if self._has_expired(run):
                            expired += 1
                            continue
                        added += _store(uow, run)
                        remarks += _new_feedback(uow, run, exchange, reviewed=reviewed)
                if added > before:
                    audit.record(uow, OPERATOR, "runs.imported", str(added - before))
        given = {feedback.id: (place, feedback) for place, feedback in remarks}
        notes = [*file.notes, *self._give([*given.values()])]
        if expired:
            notes.append(f"Left out: {counted(expired, 'run')} older than retention_days in asi.toml.")
        unowned = (it for each in transcripts if not each.user for turn in each.exchanges for it in turn.remarks)
        if not reviewed and any(LESSONS & remark.said.keys() for remark in unowned):
            notes.append("Left out corrections and right answers with no user. Read them, then give `reviewed=True`.")
        if erased := len(file.transcripts) - len(transcripts):
            notes.append(f"Left out: {counted(erased, 'conversation')} of users who have been erased.")
        return ImportedRuns(
            added=added,
            duplicates=sum(len(each.exchanges) for each in transcripts) - added - expired,
            expired=expired,
            conversations=len(transcripts),
            feedback=len(given),
            columns=file.columns,
            notes=tuple(notes),
        )

    def _runs(self, uow: UnitOfWork, transcript: Transcript) -> list[Run]:
        """A conversation with an id may have grown since its last import. If it has changed, it is another."""
        if transcript.name is not None:
            runs = _in_session(transcript, transcript.exchanges[:1])
            stored = {run.id for run in uow.runs.conversation(runs[0].session or "", transcript.user, len(runs))}
            is_known = all(self._has_expired(run) or uow.runs.state(run.id) for run in runs)
            if is_known or stored <= {run.id for run in runs}:
                return runs
        return _in_session(transcript, transcript.exchanges)

    def _has_expired(self, run: Run) -> bool:
        return self.retention_days is not None and now() - run.started_at > timedelta(days=self.retention_days)

    def _give(self, given: Sequence[tuple[str, Feedback]]) -> Iterator[str]:
        """Says what came of it, once for each kind of note."""
        kinds = defaultdict(list)
        for place, feedback in given:
            receipt = self.recorder.take(feedback.run_id, **feedback.model_dump(exclude={"id", "run_id", "created_at"}))
            for note in receipt.notes:
                kinds[_CASE_ID.sub("", note)].append((place, note))
        for (place, note), *others in kinds.values():
            more = f", and {len(others):,} like it" if others else ""
            yield f"{place.capitalize()}{more}: {note}"


def _check(path: Path, transcript: Transcript) -> None:
    for exchange in transcript.exchanges:
        for remark in exchange.remarks:
            try:
                checked(_run(RunId("unstored"), transcript, None, exchange), **remark.said, user=transcript.user)
            except InputError as error:
                raise error.at(f"{path}: {remark.place}") from None


def _with_repeats_counted(transcripts: Sequence[Transcript]) -> Iterator[Transcript]:
    """With no id and no time, rows that read the same are as many conversations, each with its own feedback."""
    seen = Counter[str]()
    for each in transcripts:
        key = digest(each.user, [*map(_content, each.exchanges)])
        is_identified = each.name is not None or any(exchange.at for exchange in each.exchanges)
        yield each if is_identified else replace(each, repeat=seen[key])
        seen[key] += not is_identified


def _drop_the_agents_own_prompt(uow: UnitOfWork, transcripts: Sequence[Transcript]) -> None:
    """A logged copy of it would stand before every candidate's prompt, and hide what an edit does."""
    prompts = {Blueprint(uow.versions.artifacts(version.id)).prompt.strip() for version in uow.versions.all()}
    longest_first = sorted(filter(None, prompts), key=len, reverse=True)
    for exchange in (each for transcript in transcripts for each in transcript.exchanges):
        own = next((prompt for prompt in longest_first if prompt in exchange.system), "")
        exchange.system = exchange.system.replace(own, "", 1).strip()


def _not_erased(uow: UnitOfWork, transcripts: Sequence[Transcript]) -> list[Transcript]:
    """An erased user's conversation is kept only if its times show that it came later."""
    erasures = {entry.subject: datetime.fromisoformat(entry.at) for entry in uow.audit.after(0, ["user.erased"])}

    def is_kept(transcript: Transcript) -> bool:
        erased_at = erasures.get(audit.tombstone(uow, transcript.user)) if erasures and transcript.user else None
        return erased_at is None or all(each.at and each.at > erased_at for each in transcript.exchanges)

    return [*filter(is_kept, transcripts)]


def _in_session(transcript: Transcript, known_by: Sequence[Exchange]) -> list[Run]:
    """The session's name has a hash in it, so that it meets neither a live session nor another file's."""
    last = digest(transcript.name, transcript.user, [*map(_content, known_by)])
    last = digest(last, transcript.repeat) if transcript.repeat else last
    is_single = transcript.name is None and len(transcript.exchanges) == 1
    session, runs = None if is_single else f"{transcript.name or 'imported'}#{last[:16]}", []
    for exchange in transcript.exchanges:
        last = RunId.of(last, _content(exchange))
        runs.append(_run(last, transcript, session, exchange))
    return runs


def _content(exchange: Exchange) -> tuple[object, ...]:
    return exchange.input, exchange.output, exchange.at and exchange.at.timestamp()


def _run(run_id: RunId, transcript: Transcript, session: str | None, exchange: Exchange) -> Run:
    at, events = min(exchange.at or now(), now()), list[Event]()
    for number, (call, result) in enumerate(exchange.calls):
        step = f"imported[{number}]"
        events.append(ToolCalled(step=step, at=at, call=call))
        events.append(ToolReturned(step=step, at=at, call_id=call.id, name=call.name, outcome="ran", result=result))
    return Run(
        id=run_id,
        input=exchange.input,
        output=exchange.output,
        user=transcript.user,
        session=session,
        version=None,
        version_id=NO_VERSION,
        imported=True,
        brief=RequestOverrides(system=exchange.system) if exchange.system else None,
        status="completed",
        started_at=at,
        ended_at=at,
        events=tuple(events),
    )


def _store(uow: UnitOfWork, run: Run) -> bool:
    """Whether it is new."""
    if is_new := uow.runs.state(run.id) is None:
        uow.runs.add(run, RunState("completed"))
        uow.runs.append(run.id, 0, run.events)
    return is_new


def _new_feedback(uow: UnitOfWork, run: Run, exchange: Exchange, *, reviewed: bool) -> list[tuple[str, Feedback]]:
    """Not what is stored already, which given again would undo whatever has been said since."""
    stored = {each.id for each in uow.runs.feedback(run.id)} if exchange.remarks else set()
    # Anyone may have written a row that names no user, so its lessons must not pass as the operator's.
    user, ignored = (None, ()) if reviewed else (run.user, () if run.user else LESSONS)
    kept = ((it.place, {name: it.said[name] for name in it.said if name not in ignored}) for it in exchange.remarks)
    given = ((place, checked(run, **said, user=user)) for place, said in kept if said)
    return [(place, feedback) for place, feedback in given if feedback.id not in stored]
