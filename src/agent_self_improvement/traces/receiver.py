"""Turns received spans into runs. They come late, twice and out of order, so each batch rereads what it touches."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from agent_self_improvement.capture.conventions import SESSION_NAMES, USER_NAMES
from agent_self_improvement.capture.conversations import Conversations, read_conversations
from agent_self_improvement.capture.transcripts import Traced, Transcript
from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.contracts.settings import TraceSettings
from agent_self_improvement.contracts.stored.spans import SECONDS_KEPT, SpanLink, SpanRecord
from agent_self_improvement.traces import logged_runs
from agent_self_improvement.traces.logged_runs import LoggedRuns

_OF_INTEREST = ("gen_ai.", "llm.", "openinference.", *USER_NAMES, *SESSION_NAMES)


class Received(Record):
    without_content: int = 0
    """How many of the model calls have no messages, and so made no run."""
    advice: str = ""
    """The switch that would capture them."""


@dataclass(frozen=True)
class TraceReceiver:
    _store: Store
    _runs: LoggedRuns
    _settings: TraceSettings

    def receive(self, records: Sequence[SpanRecord]) -> Received:
        """Stores the conversations in these spans as runs, and completes those that earlier spans began."""
        services = self._settings.services
        records = [it for it in records if not services or it.service in services]
        traces = {it.trace for it in records if it.is_log or any(key.startswith(_OF_INTEREST) for key in it.attributes)}
        with self._store.read() as uow:
            traces |= uow.spans.known({it.trace for it in records} - traces)
        if not traces:
            return Received()
        with self._store.write() as uow:
            uow.spans.drop_before(time.time() - SECONDS_KEPT)
            uow.spans.add([it for it in records if it.trace in traces])
            found, stored = _read_around(uow, traces)
            self._write(uow, found, stored)
        empty = [found.without_content[it.key] for it in records if it.key in found.without_content]
        return Received(without_content=len(empty), advice=empty[0]) if empty else Received()

    def _write(self, uow: UnitOfWork, found: Conversations, stored: Sequence[tuple[SpanRecord, RunId | None]]) -> None:
        before = {record.key: run_id for record, run_id in stored if run_id}
        links = {key: SpanLink(advice=advice) for key, advice in found.without_content.items()}
        ids, earlier = _run_ids(found.transcripts, before), {*before.values()}
        logged_runs.drop_own_prompt(uow, found.transcripts)
        kept, unwanted = {*map(id, logged_runs.not_erased(uow, found.transcripts))}, set[RunId]()
        for transcript in found.transcripts:
            own = [ids[traced.key] for traced in _traced(transcript)]
            runs = self._build(uow, transcript, own) if id(transcript) in kept else []
            unwanted.update(() if runs else own)
            settled = {run.id for run in runs if not _save(uow, run, is_open=run.id in earlier)}
            links |= {key: link for key, link in _links(transcript, own).items() if link.run_id not in settled}
        uow.spans.relink({record.trace for record, _ in stored}, links)
        for key, run_id in before.items():  # A late span may show that two runs were one.
            if (link := links.get(key)) and link.run_id and link.run_id not in (run_id, *unwanted):
                for feedback in uow.runs.feedback(run_id) if run_id not in ids.values() else ():
                    uow.runs.add_feedback(feedback.model_copy(update={"run_id": link.run_id}))
        uow.spans.drop_of(unwanted)
        uow.runs.delete_families((earlier - {*ids.values()}) | (unwanted & earlier))

    def _build(self, uow: UnitOfWork, transcript: Transcript, ids: Sequence[RunId]) -> list[Run]:
        session = logged_runs.traced_session(transcript, filter(None, map(uow.runs.get, ids)))
        pairs = zip(ids, transcript.exchanges, strict=True)
        runs = (self._runs.build(run_id, transcript.user, session, exchange) for run_id, exchange in pairs)
        return [run for run in runs if not self._runs.has_expired(run)]


def _save(uow: UnitOfWork, run: Run, *, is_open: bool) -> bool:
    """Returns False for a run whose spans are no longer kept, which a part of them must not replace."""
    if (old := uow.runs.get(run.id)) is None:
        logged_runs.add(uow, run)
    elif not is_open and len(run.events) <= len(old.events):
        return False
    elif old != run:
        logged_runs.replace(uow, run)
    return True


def _read_around(uow: UnitOfWork, traces: set[str]) -> tuple[Conversations, list[tuple[SpanRecord, RunId | None]]]:
    """Reads the traces, with the stored conversations that they are part of or could join."""
    stored = uow.spans.around(traces)
    found = read_conversations(record for record, _ in stored)
    parts = [part for transcript in found.transcripts for part in _parts(transcript)]
    follows, leads = Counter(part[0].follows or "" for part in parts), Counter(part[-1].leads or "" for part in parts)
    if more := uow.spans.neighbours(follows, leads) - {record.trace for record, _ in stored}:
        stored += uow.spans.around(more)
        found = read_conversations(record for record, _ in stored)
    return found, stored


def _traced(transcript: Transcript) -> list[Traced]:
    return [exchange.traced for exchange in transcript.exchanges if exchange.traced]


def _parts(transcript: Transcript) -> list[list[Traced]]:
    """The exchanges that must be read together. A session's name joins them without that."""
    return [[each] for each in _traced(transcript)] if transcript.name else [_traced(transcript)]


def _run_ids(transcripts: Sequence[Transcript], before: Mapping[str, RunId]) -> dict[str, RunId]:
    """By each exchange's key. A run keeps its id when a late span changes where its exchange starts."""
    exchanges = [traced for transcript in transcripts for traced in _traced(transcript)]
    ids, taken = dict[str, RunId](), set[RunId]()

    def assign(traced: Traced, options: Iterator[RunId | None]) -> None:
        if traced.key not in ids and (run_id := next((it for it in options if it and it not in taken), None)):
            ids[traced.key] = run_id
            taken.add(run_id)

    for traced in exchanges:
        assign(traced, map(before.get, traced.spans))
    for traced in exchanges:
        assign(traced, map(RunId.of_trace, (traced.key, *traced.spans)))
    return ids


def _links(transcript: Transcript, ids: Sequence[RunId]) -> dict[str, SpanLink]:
    run_of, links = dict(zip((it.key for it in _traced(transcript)), ids, strict=True)), {}
    for part in _parts(transcript):
        first, last = part[0].spans[0], part[-1].spans[-1]
        for traced in part:
            for key in traced.spans:
                follows, leads = traced.follows if key == first else None, traced.leads if key == last else None
                links[key] = SpanLink(run_of[traced.key], first, follows, leads)
    return links
