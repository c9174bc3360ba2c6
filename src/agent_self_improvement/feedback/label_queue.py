"""Chooses runs for a person to label: informative ones for training, and random ones for the held-out test."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from statistics import median
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from agent_self_improvement.cases import split
from agent_self_improvement.cases.run_cases import history_of, latest_answered
from agent_self_improvement.contracts.cases import CaseContent, Split
from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.images import described_input
from agent_self_improvement.contracts.llm import Message
from agent_self_improvement.contracts.records import Record, digest
from agent_self_improvement.contracts.runs import Feedback, Run
from agent_self_improvement.contracts.settings import EvidenceSettings
from agent_self_improvement.evals.judging.rubric import RubricFile
from agent_self_improvement.text.formatting import counted
from agent_self_improvement.text.terms import terms_of

RUNS_CONSIDERED = 1000
MAX_COUNT = 200
ALIKE = 0.5
WORDS_OF_FREE_TEXT = 12


class LabelRequest(Record):
    run_id: RunId
    history: tuple[Message, ...]
    """The conversation's earlier turns."""
    input: str
    output: str
    kind: Literal["teaching", "random"]
    why: str
    wants: Literal["expected", "rating"]
    """Free text has no one right answer, so it gets a rating."""


@dataclass(frozen=True)
class LabelQueue:
    _store: Store
    _rubric: RubricFile

    def list(self, count: int = 10) -> Sequence[LabelRequest]:
        """Picks runs to label: informative ones for training, alternating with random ones for testing.

        A random pick is offered until it is labelled, because skipping it would bias the sample.

        Args:
            count: How many runs to pick.
        """
        if not 1 <= count <= MAX_COUNT:
            raise InputError(f"Ask for 1 to {MAX_COUNT} runs at a time.")
        with self._store.write() as uow:
            runs = latest_answered(uow, RUNS_CONSIDERED)
            wants = "rating" if self._is_free_text(uow, runs) else "expected"
            said = uow.runs.feedback_by_run([run.id for run in runs])
            done = {run_id for run_id, given in said.items() if any(_is_label(each, wants) for each in given)}
            drawn = _draw(uow, runs, done, math.ceil(count / 2), is_kept=wants == "expected")
            spared = done | {run.id for run in drawn}
            rest = [
                run
                for run in runs
                if run.id not in spared and not split.heldout_cases_like(described_input(run), uow.cases)
            ]
            known = [case.input for case in uow.cases.latest("learn", RUNS_CONSIDERED) if not case.is_open]
        ratings = {run_id: each.mark for run_id, given in said.items() for each in given if each.mark is not None}
        known += [run.input for run in runs if run.id in done]
        teaching = list(islice(_most_informative(rest, ratings, known), count - len(drawn)))
        if wants == "expected":
            self._assign_to_learn([run for run, _ in teaching])
        turns = zip_longest(
            ((run, "teaching", why) for run, why in teaching),
            ((run, "random", "picked at random") for run in drawn),
        )
        offered = [*filter(None, chain.from_iterable(turns))]
        with self._store.read() as uow:
            earlier = {run.id: history_of(uow, run) for run, _, _ in offered}
        return [
            LabelRequest.model_validate(
                {
                    "run_id": run.id,
                    "history": earlier[run.id],
                    "input": described_input(run),
                    "output": run.output,
                    "kind": kind,
                    "why": why,
                    "wants": wants,
                }
            )
            for run, kind, why in offered
        ]

    def _assign_to_learn(self, runs: Sequence[Run]) -> None:
        """Puts the inputs in the learn split. They were selected by their answers, so they would bias a test."""
        with self._store.write() as uow:
            split.place(
                [CaseContent(input=described_input(run)) for run in runs],
                uow.cases,
                EvidenceSettings(),
                can_hold_out=False,
            )

    def _is_free_text(self, uow: UnitOfWork, runs: Sequence[Run]) -> bool:
        if self._rubric.text:
            return True
        is_wordy = bool(runs) and median(len(run.output.split()) for run in runs) >= WORDS_OF_FREE_TEXT
        cases = (case for name in get_args(Split) for case in uow.cases.latest(name, RUNS_CONSIDERED))
        return is_wordy and all(case.is_open or case.insight for case in cases)


def _is_label(feedback: Feedback, wants: str) -> bool:
    return feedback.user is None and getattr(feedback, wants) is not None


def _draw(uow: UnitOfWork, runs: Sequence[Run], done: set[RunId], count: int, *, is_kept: bool) -> list[Run]:
    """Samples runs at random, labelled ones included. Sampling only the rest would miss the known mistakes."""
    earlier = uow.draws.all() if is_kept else {}
    pending = (uow.runs.get(run_id) for run_id, is_labelled in earlier.items() if not is_labelled)
    drawn = list(islice(filter(None, pending), count))
    salt = uow.state.get().id
    for run in sorted((run for run in runs if run.id not in earlier), key=lambda run: digest(salt, run.id)):
        if len(drawn) == count:
            break
        if is_kept:
            uow.draws.add(run.id, is_labelled=run.id in done)
        if run.id not in done:
            drawn.append(run)
    return drawn


def _most_informative(
    runs: Sequence[Run], ratings: dict[RunId, float], known: Sequence[str]
) -> Iterator[tuple[Run, str]]:
    """Ranks runs for active learning: likely wrong, unlike those labelled or picked, and similar to many others."""
    terms = {run.id: terms_of(run.input) for run in runs}
    unlabelled, labelled = _Texts([*terms.values()]), _Texts([terms_of(text) for text in known])
    novelty = {run_id: 1 - float(labelled.overlaps(own).max(initial=0)) for run_id, own in terms.items()}
    similar = {run_id: int((unlabelled.overlaps(own) >= ALIKE).sum()) - 1 for run_id, own in terms.items()}
    uncertainty = {run.id: 1 - ratings.get(run.id, 0.5 if run.confidence is None else run.confidence) for run in runs}
    left = [*runs]
    while left:
        best = max(left, key=lambda run: (0.1 + uncertainty[run.id]) * novelty[run.id] * math.log2(2 + similar[run.id]))
        if not novelty[best.id]:
            return
        reasons = {
            "rated low" if best.id in ratings else "low confidence": uncertainty[best.id] > 0.5,
            "unlike any labelled run": novelty[best.id] > ALIKE,
            f"like {counted(similar[best.id], 'other run')}": similar[best.id] > 0,
        }
        yield best, ", ".join(reason for reason, holds in reasons.items() if holds) or "not labelled yet"
        left.remove(best)
        for run_id, overlap in zip(terms, unlabelled.overlaps(terms[best.id]).tolist(), strict=True):
            novelty[run_id] = min(novelty[run_id], 1 - overlap)


class _Texts:
    """Compares one text with many at once, through an index of their terms."""

    def __init__(self, texts: Sequence[set[int]]) -> None:
        places = defaultdict(list)
        for place, terms in enumerate(texts):
            for term in terms:
                places[term].append(place)
        self._places = {term: np.array(found) for term, found in places.items()}
        self._sizes = np.array([len(terms) for terms in texts])

    def overlaps(self, terms: set[int]) -> NDArray[np.float64]:
        """The share of terms in common with each text. Two texts with no terms are the same."""
        shared = np.zeros(len(self._sizes))
        for term in terms & self._places.keys():
            shared[self._places[term]] += 1
        either = len(terms) + self._sizes - shared
        return np.where(either, shared / np.maximum(either, 1), 1.0)
