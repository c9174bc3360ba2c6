"""Makes completed runs of past conversations, and records their feedback.

The whole file is checked before anything is written. Ids come from content, so a second import adds only what is new.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from agent_self_improvement.capture.transcripts import (
    LoggedExchange,
    Remark,
    Transcript,
    TranscriptFile,
)
from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.proposals import OPERATOR
from agent_self_improvement.contracts.records import Record, digest
from agent_self_improvement.contracts.runs import Feedback, Run
from agent_self_improvement.feedback.recorder import FeedbackRecorder, checked
from agent_self_improvement.storage import audit
from agent_self_improvement.text.formatting import counted
from agent_self_improvement.traces import logged_runs
from agent_self_improvement.traces.log_files.reader import read_log
from agent_self_improvement.traces.logged_runs import LoggedRuns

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
    recorder: FeedbackRecorder
    logged: LoggedRuns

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
        file = read_log(path, columns, scale, encoding, sheet)
        _check(path, file)
        with self.store.read() as uow:
            transcripts = logged_runs.not_erased(uow, [*_with_repeats_counted(file.transcripts)])
            logged_runs.drop_own_prompt(uow, transcripts)
            late = [(uow.runs.get(RunId.of_trace(trace)), said) for trace, said in file.late_remarks.items()]
            remarks = [it for run, said in late if run for it in _new_feedback(uow, run, said, reviewed=reviewed)]
        if not file.transcripts and not any(run for run, _ in late):
            raise InputError(
                f"{path} holds only scores, and their traces are not here. Import the traces first.",
                code="no_conversations",
            )
        counts = Counter[str]()
        for start in range(0, len(transcripts), CONVERSATIONS_A_TRANSACTION):
            remarks += self._store(transcripts[start : start + CONVERSATIONS_A_TRANSACTION], counts, reviewed=reviewed)
        given = {feedback.id: (place, feedback) for place, feedback in remarks}
        notes = [*file.notes, *self._give([*given.values()])]
        if counts["expired"]:
            notes.append(f"Left out: {counted(counts['expired'], 'run')} older than retention_days in asi.toml.")
        if orphans := sum(run is None for run, _ in late):
            notes.append(f"Left out: the scores of {counted(orphans, 'trace')} with no run here.")
        unowned = (it for each in transcripts if not each.user for turn in each.exchanges for it in turn.remarks)
        if not reviewed and any(LESSONS & remark.said.keys() for remark in unowned):
            notes.append("Left out corrections and right answers with no user. Read them, then give `reviewed=True`.")
        if erased := len(file.transcripts) - len(transcripts):
            notes.append(f"Left out: {counted(erased, 'conversation')} of users who have been erased.")
        return ImportedRuns(
            added=counts["added"],
            duplicates=counts["known"],
            expired=counts["expired"],
            conversations=len(transcripts),
            feedback=len(given),
            columns=file.columns,
            notes=tuple(notes),
        )

    def _store(
        self, transcripts: Sequence[Transcript], counts: Counter[str], *, reviewed: bool
    ) -> list[tuple[str, Feedback]]:
        """Stores the runs in one transaction, counts them, and returns the feedback that is still to be given."""
        before, remarks = counts["added"], list[tuple[str, Feedback]]()
        with self.store.write() as uow:
            for transcript in transcripts:
                for run, exchange in zip(self._runs(uow, transcript), transcript.exchanges, strict=True):
                    if self.logged.has_expired(run):
                        counts["expired"] += 1
                        continue
                    counts["added" if _save(uow, run) else "known"] += 1
                    remarks += _new_feedback(uow, run, exchange.remarks, reviewed=reviewed)
            if counts["added"] > before:
                audit.record(uow, OPERATOR, "runs.imported", str(counts["added"] - before))
        return remarks

    def _runs(self, uow: UnitOfWork, transcript: Transcript) -> list[Run]:
        """A conversation with an id may have grown since its last import. If it has changed, it is another."""
        if ids := [RunId.of_trace(each.traced.key) for each in transcript.exchanges if each.traced]:
            session, pairs = logged_runs.traced_session(transcript, ()), zip(ids, transcript.exchanges, strict=True)
            return [self.logged.build(run_id, transcript.user, session, exchange) for run_id, exchange in pairs]
        if transcript.name is not None:
            runs = self._in_session(transcript, transcript.exchanges[:1])
            stored = {run.id for run in uow.runs.conversation(runs[0].session or "", transcript.user, len(runs))}
            is_known = all(self.logged.has_expired(run) or uow.runs.state(run.id) for run in runs)
            if is_known or stored <= {run.id for run in runs}:
                return runs
        return self._in_session(transcript, transcript.exchanges)

    def _in_session(self, transcript: Transcript, known_by: Sequence[LoggedExchange]) -> list[Run]:
        """The session's name has a hash in it, so that it meets neither a live session nor another file's."""
        last = digest(transcript.name, transcript.user, [*map(_content, known_by)])
        last = digest(last, transcript.repeat) if transcript.repeat else last
        is_single = transcript.name is None and len(transcript.exchanges) == 1
        session, runs = None if is_single else f"{transcript.name or 'imported'}#{last[:16]}", []
        for exchange in transcript.exchanges:
            last = RunId.of(last, _content(exchange))
            runs.append(self.logged.build(last, transcript.user, session, exchange))
        return runs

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


def _check(path: Path, file: TranscriptFile) -> None:
    remarks = [(each.user, it) for each in file.transcripts for exchange in each.exchanges for it in exchange.remarks]
    for user, remark in (*remarks, *((None, it) for said in file.late_remarks.values() for it in said)):
        run = Run(id=RunId("unstored"), input="", user=user, version=None, version_id=logged_runs.NO_VERSION)
        try:
            checked(run, **remark.said, user=user)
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


def _content(exchange: LoggedExchange) -> tuple[object, ...]:
    return exchange.input, exchange.output, exchange.at and exchange.at.timestamp()


def _save(uow: UnitOfWork, run: Run) -> bool:
    """Returns whether it is new. A fuller export of the same trace completes its run."""
    if uow.runs.state(run.id) is None:
        logged_runs.add(uow, run)
        return True
    if (old := uow.runs.get(run.id)) and (len(run.events) > len(old.events) or (run.session and not old.session)):
        # An export of observations may lack what the export of their traces said.
        known = {"user": old.user or run.user, "session": old.session or run.session}
        logged_runs.replace(uow, max(old, run, key=lambda each: len(each.events)).model_copy(update=known))
    return False


def _new_feedback(
    uow: UnitOfWork, run: Run, remarks: Sequence[Remark], *, reviewed: bool
) -> list[tuple[str, Feedback]]:
    """Not what is stored already, which given again would undo whatever has been said since."""
    stored = {each.id for each in uow.runs.feedback(run.id)} if remarks else set()
    # Anyone may have written a row that names no user, so its lessons must not pass as the operator's.
    user, ignored = (None, ()) if reviewed else (run.user, () if run.user else LESSONS)
    kept = ((it.place, {name: it.said[name] for name in it.said if name not in ignored}) for it in remarks)
    given = ((place, checked(run, **said, user=user)) for place, said in kept if said)
    return [(place, feedback) for place, feedback in given if feedback.id not in stored]
