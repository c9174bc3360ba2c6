"""Goes through every run once, and keeps a short summary of each conversation with the trouble that it shows."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise

from agent_self_improvement.contracts.components.persistence import Store
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.runs import Feedback, Run, owner_of
from agent_self_improvement.contracts.stored.insights import Symptom
from agent_self_improvement.evals.signals import Finding, findings_in
from agent_self_improvement.insights import symptoms

RUNS_A_PAGE = 500
OPENING_CHARACTERS = 300
"""As much of a message as is compared with the next."""


@dataclass(slots=True, eq=False)
class Conversation:
    """One that goes on under a new version counts as another, so that each belongs to one version."""

    version: int
    owner: str | None
    ended_at: datetime
    run_ids: list[RunId] = field(default_factory=list)
    findings: list[tuple[Finding, RunId]] = field(default_factory=list)
    symptoms: dict[Symptom, RunId] = field(default_factory=dict)
    complaint: str = ""
    is_liked: bool = False

    @property
    def id(self) -> RunId:
        return self.run_ids[-1]


@dataclass(slots=True)
class _Turn:
    at: datetime
    run_id: RunId
    opening: str


def scan(store: Store) -> list[Conversation]:
    """Returns the conversations, newest first."""
    version_at = _versions_by_time(store)
    found: dict[object, tuple[Conversation, list[_Turn]]] = {}
    for run, feedback in _runs(store):
        version = run.version or version_at(run.started_at)
        key = (run.session, run.user, version) if run.session else run.id
        if key not in found:
            found[key] = Conversation(version, owner_of(run), run.started_at), []
        conversation, turns = found[key]
        turns.append(_Turn(run.started_at, run.id, run.input[:OPENING_CHARACTERS] if run.session else ""))
        conversation.findings += ((finding, run.id) for finding in dict.fromkeys(findings_in(run)))
        _note_feedback(conversation, run, feedback)
    for conversation, turns in found.values():
        turns.sort(key=lambda turn: turn.at)  # Traces arrive out of order.
        conversation.run_ids, conversation.ended_at = [turn.run_id for turn in turns], turns[-1].at
        for turn, following in pairwise(turns):
            if symptom := symptoms.in_next_message(turn.opening, following.opening):
                conversation.symptoms.setdefault(symptom, turn.run_id)
    return sorted((conversation for conversation, _ in found.values()), key=lambda each: each.ended_at)[::-1]


def _note_feedback(conversation: Conversation, run: Run, feedback: Sequence[Feedback]) -> None:
    if not feedback:
        return
    reception = symptoms.reception_of(run, feedback)
    conversation.is_liked |= reception.is_liked
    if symptom := symptoms.in_feedback(run, feedback):
        conversation.symptoms.setdefault(symptom, run.id)
        conversation.complaint = conversation.complaint or reception.comment


def _runs(store: Store) -> Iterator[tuple[Run, Sequence[Feedback]]]:
    """A page at a time, so that memory holds only the summaries and no transaction stays open."""
    after = 0
    while True:
        with store.read() as uow:
            if not (page := uow.runs.answered(after, RUNS_A_PAGE)):
                return
            feedback = uow.runs.feedback_by_run([run.id for run in page.values()])
        yield from ((run, feedback[run.id]) for run in page.values() if not run.workflow)
        after = max(page)


def _versions_by_time(store: Store) -> Callable[[datetime], int]:
    with store.read() as uow:
        moves = uow.versions.activations()
    times = [move.at for move in moves]
    return lambda moment: moves[max(bisect_right(times, moment) - 1, 0)].version
