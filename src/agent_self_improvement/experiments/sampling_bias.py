"""Tells from the answers themselves when a set of cases cannot show what a change would break."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from agent_self_improvement.cases.fairness import FEWEST_LABELS
from agent_self_improvement.context.answers import MOST_UNSEEN_LABELS, unseen_share
from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.components.commands import COMMAND_SCORER
from agent_self_improvement.contracts.evaluation import CaseResult
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.llm import ToolCall
from agent_self_improvement.evals.dataset import Dataset
from agent_self_improvement.evals.evaluator import Evaluator
from agent_self_improvement.experiments import statistics
from agent_self_improvement.experiments.successive_halving import CLEAR_LEAD, ENOUGH_TO_SETTLE, ROUNDS
from agent_self_improvement.text.formatting import shorten
from agent_self_improvement.text.json_in_text import find_json
from agent_self_improvement.text.words import has_phrase, words

LOWEST_CREDIBLE_SCORE = 0.1
MOSTLY = 2 / 3
RUNS_COMPARED = 100


@dataclass(frozen=True)
class BiasCheck:
    """Each check gives the reason why the cases prove nothing, or None. It scores more only while unsure."""

    evaluator: Evaluator
    baseline: Blueprint
    cases: Dataset
    sample: Sequence[Case]
    """Learn cases in the order of the screening, so that the first results are cached."""
    studied: Collection[str]
    """They flatter the candidate. Without them the baseline would lose its successes, which a writer is shown too."""
    job: Job

    async def flaw(self, candidate: Blueprint) -> str | None:
        if flaw := await self.picked_mistakes():
            return flaw
        constant, unseen = None, [case for case in self.sample if case.id not in self.studied]
        for size in ROUNDS:
            if (constant := _unbeaten_constant(await self._scored(candidate, unseen[:size]), self.cases.learn)) is None:
                return None
        return f"always answering {constant!r} does as well on them"

    async def picked_mistakes(self) -> str | None:
        known = {case.input for case in self.cases.everything}
        with self.evaluator.store.read() as uow:
            runs = uow.runs.latest_served(RUNS_COMPARED)
        traffic = [r.output for r in runs if r.version_id == self.baseline.id and r.output and r.input not in known]
        scorer = self.evaluator.settings.scorer
        closed = [case for case in self.cases.learn if not case.is_open]
        form, flaw = _AnswerForm(closed, self.baseline.prompt, scorer == "exact"), None
        for size in (size for size in ROUNDS if size <= ENOUGH_TO_SETTLE):
            if scored := await self._scored(self.baseline, self.sample[:size]):
                results = _BaselineResults(scored, form, traffic, scorer.startswith(COMMAND_SCORER))
                if results.are_credible:
                    return None
                flaw = results.flaw
        return flaw

    async def _scored(self, blueprint: Blueprint, sample: Sequence[Case]) -> list[CaseResult]:
        self.job.progress.stage("Checking that the cases can prove a change", len(sample))
        results = await self.evaluator.grade_all(blueprint, sample, self.job)
        return [result for result in results if result.evaluation.score is not None]


@dataclass(frozen=True)
class _AnswerForm:
    """What an answer to these cases looks like, be it right or wrong."""

    cases: Sequence[Case]
    prompt: str
    is_exact: bool
    """The scorer takes the whole reply, so an answer inside a sentence is none."""

    def is_kept_by(self, replies: Sequence[tuple[str, Sequence[ToolCall]]]) -> bool:
        """A stock reply that neither the prompt nor a case knows, such as "no idea", is no answer."""
        said = ["; ".join(map(str, calls)) or text for text, calls in replies]
        stock = {text for text, count in Counter(said).items() if 2 * count > len(said) and not self._is_known(text)}
        return (
            fmean(self._fits(*reply) and text not in stock for reply, text in zip(replies, said, strict=True)) >= MOSTLY
        )

    def _fits(self, text: str, calls: Sequence[ToolCall]) -> bool:
        if calls and self._signatures:
            return _signature(calls) in self._signatures
        if not self._answers:
            return bool(text) and not self._signatures
        if self._is_known(text):
            return True
        if self._keys:
            return any(_keys(find_json(text, opening)) in self._keys for opening in "{[")
        if self.is_exact and not self._is_short(text):
            return False
        if all(map(_is_number, self._answers)):
            return any(map(str.isdigit, text))
        return bool(text) and unseen_share(self._answers) > MOST_UNSEEN_LABELS

    def _is_known(self, text: str) -> bool:
        """The prompt may offer a label that no case has. That is just what a list of mistakes looks like."""
        said, known = words(text), set(self._answers)
        if any(said == words(answer) if self.is_exact else has_phrase(text, answer) for answer in known):
            return True
        return (
            self._is_short(text)
            and has_phrase(self.prompt, text)
            and any(has_phrase(self.prompt, each) for each in known)
        )

    def _is_short(self, text: str) -> bool:
        return len(text.split()) <= max((len(answer.split()) for answer in self._answers), default=0)

    @cached_property
    def _answers(self) -> list[str]:
        return [case.expected_text for case in self.cases if case.expected is not None]

    @cached_property
    def _keys(self) -> set[frozenset[str] | None]:
        return {_keys(case.expected_json) for case in self.cases} - {None}

    @cached_property
    def _signatures(self) -> set[frozenset[tuple[str, ...]]]:
        return {_signature(case.expected_calls) for case in self.cases if case.expected_calls}


@dataclass(frozen=True)
class _BaselineResults:
    """A version that knows how to answer is right now and then. If it never is, its right answers were left out."""

    results: Sequence[CaseResult]
    form: _AnswerForm
    traffic: Sequence[str]
    """Its latest replies to other inputs."""
    is_checked_by_a_command: bool = False

    @property
    def are_credible(self) -> bool:
        """More cases would not change that."""
        return not self._can_answer or statistics.e_value(s - self._floor for s in self._scores) >= CLEAR_LEAD

    @property
    def flaw(self) -> str | None:
        if self.are_credible or fmean(self._scores) >= self._floor:
            return None
        scores = "scores" if self.is_checked_by_a_command else "gives well-formed answers, yet scores"
        return (
            f"they look picked for being mistakes. The active version {scores} "
            f"{fmean(self._scores):.0%} on {len(self._scores)} of them, so they cannot show what a change breaks"
        )

    @cached_property
    def _scores(self) -> list[float]:
        return [result.evaluation.score or 0 for result in self.results]

    @cached_property
    def _can_answer(self) -> bool:
        """One that cannot follow the format has nothing to lose, and its 0% is honest."""
        if self.is_checked_by_a_command:
            return True  # Only the command knows the format, and it refuses a wrong answer in the same way.
        own = [(result.evaluation.output, result.evaluation.calls) for result in self.results]
        if len(self.traffic) >= FEWEST_LABELS and self.form.is_kept_by([(text, ()) for text in self.traffic]):
            return True
        return self.form.is_kept_by(own)

    @cached_property
    def _floor(self) -> float:
        """Half of what the same replies would score if they were dealt to the cases at random."""
        if self.is_checked_by_a_command:
            return LOWEST_CREDIBLE_SCORE  # It judges the files too, so a reply's text says nothing of its score.
        wanted = Counter(_plain(result.case.wanted) for result in self.results)
        chance = fmean(wanted[_plain(result.evaluation.answer)] for result in self.results) / len(self.results)
        return max(LOWEST_CREDIBLE_SCORE, chance / 2)


def _unbeaten_constant(results: Sequence[CaseResult], cases: Sequence[Case]) -> str | None:
    """The answer that does as well as the candidate when given every time: the commonest right one, or its own."""
    usual = _commonest(case.wanted for case in cases if _has_a_fixed_answer(case))
    own = _commonest(_work(result) for result in results)
    scorers: list[tuple[str | None, Callable[[CaseResult], float]]] = [
        (usual, lambda result: result.case.wanted == usual),
        (own, lambda result: (result.evaluation.score or 0) * (_work(result) == own)),
    ]
    for constant, score in scorers:
        leads = [(result.evaluation.score or 0) - score(result) for result in results]
        if constant is not None and not _beats(leads, sum(map(score, results))):
            return shorten(constant, 60)
    return None


def _work(result: CaseResult) -> str:
    """A command may say "Done" every time, and do its work in files."""
    trajectory = result.evaluation.trajectory
    changes = (change for run in (trajectory.command_runs if trajectory else ()) for change in run.changes)
    return " ".join([result.evaluation.answer, *(f"{change.path} {change.diff}" for change in changes)])


def _beats(leads: Sequence[float], constant_total: float) -> bool:
    """Clearly, or by twice its score: a few cases can show no more."""
    return statistics.e_value(leads) >= CLEAR_LEAD or sum(leads) >= constant_total


def _has_a_fixed_answer(case: Case) -> bool:
    """What satisfies a rubric depends on the input."""
    is_checked = any(not check.type.endswith("rubric") for check in case.checks) and not case.rubric
    return case.expected is not None or case.expected_calls is not None or is_checked


def _commonest(texts: Iterable[str]) -> str | None:
    return next((text for text, count in Counter(texts).most_common(1) if count > 1), None)


def _plain(text: str) -> str:
    return " ".join(words(text))


def _signature(calls: Sequence[ToolCall]) -> frozenset[tuple[str, ...]]:
    return frozenset((call.name, *sorted(call.arguments)) for call in calls)


def _keys(value: object) -> frozenset[str] | None:
    return frozenset(value) if isinstance(value, dict) else frozenset() if isinstance(value, list) else None


def _is_number(text: str) -> bool:
    return re.fullmatch(r"\W*\d[\d.,/ ]*%?", text) is not None
