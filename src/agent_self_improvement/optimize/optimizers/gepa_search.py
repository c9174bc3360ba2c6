"""Has the `gepa` package rewrite the agent's texts. It sees learn cases only, and every call is under the budget."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, TypeVar

from agent_self_improvement.contracts.artifacts import ChangeSet
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.components.optimizers import Candidate, Search
from agent_self_improvement.contracts.errors import BudgetExhausted, InfrastructureError, InputError, missing_extra
from agent_self_improvement.contracts.evaluation import CaseResult
from agent_self_improvement.contracts.ids import CaseId
from agent_self_improvement.contracts.improvement import Draft, TextDraft, TextEdit, Workbench
from agent_self_improvement.contracts.llm import LlmReply, Message
from agent_self_improvement.experiments.paired_scores import require_working
from agent_self_improvement.optimize.workbench.prompting import schemas_involved, tagged
from agent_self_improvement.text.formatting import estimate_tokens

Result = TypeVar("Result")
Scoring = Callable[[TextDraft | None, Sequence[Case]], Awaitable[list[CaseResult]]]
"""Scores a draft, or with None the version as it is."""

FEWEST_CASES = 3
VALIDATIONS_IN_A_BUDGET = 8
MOST_RUNS_AS_A_PROPOSER = 400
LIMITS = (
    "Never quote the input of an example. An illustration of your own is fine. "
    "Keep every placeholder and locked section."
)
"""What the gates require. Left to itself, a strong writer pastes in the cases, and no rewrite would be tried."""


class GepaOptimizer:
    def __init__(self) -> None:
        _load_gepa()  # Before anything is spent.

    async def optimize(self, search: Search) -> Candidate | None:
        workbench, made = search.workbench(search.baseline), dict[tuple[TextEdit, ...], Candidate | None]()

        async def score(draft: TextDraft | None, cases: Sequence[Case]) -> list[CaseResult]:
            if draft and draft.edits not in made:
                made[draft.edits] = search.add(draft, search.baseline)
            candidate = made[draft.edits] if draft else search.baseline
            return await search.evaluate(candidate, cases) if candidate else []

        studied = {case.id for case in workbench.study_cases}
        others = [case for case in search.cases if case.id not in studied]
        calls, usd = search.calls_left, search.usd_left
        await score(None, others[:FEWEST_CASES])  # It shows what a case costs.
        size = max(FEWEST_CASES, search.baseline.runs_within(calls, usd) / VALIDATIONS_IN_A_BUDGET)
        best = await _evolve(workbench, workbench.study_cases, others[: int(min(len(others), size))], score, calls)
        return made[best.edits] if best else None


class GepaProposer:
    """One GEPA run as a move in another search. It keeps to the study cases, and to half of the calls."""

    is_optional = is_costly = True

    async def propose(self, workbench: Workbench) -> list[Draft]:
        async def score(draft: TextDraft | None, cases: Sequence[Case]) -> list[CaseResult]:
            return await workbench.score(draft.change if draft else ChangeSet(changes={}), cases)

        train, validation, calls = workbench.study_cases[::2], workbench.study_cases[1::2], workbench.calls_left / 2
        sample = await score(None, validation[:FEWEST_CASES])
        calls_each = fmean([max(result.evaluation.usage.calls, 1) for result in sample] or [1])
        best = await _evolve(workbench, train, validation, score, min(MOST_RUNS_AS_A_PROPOSER, calls / calls_each))
        return [best] if best else []


def _load_gepa() -> Callable[..., Any]:
    try:
        from gepa.api import optimize
    except ImportError:
        raise missing_extra("GEPA", "gepa") from None
    return optimize


async def _evolve(
    workbench: Workbench, train: Sequence[Case], validation: Sequence[Case], score: Scoring, runs: float
) -> TextDraft | None:
    optimize = _load_gepa()
    # An argument with no description is a part too, but GEPA would spend a turn on each.
    texts = {name: text for name, text in workbench.texts.items() if text or name.count("/") < 2}
    seed = {name: text for name, text in texts.items() if workbench.constraints.allows(name)}
    if not seed or min(len(train), len(validation)) < FEWEST_CASES:
        return None
    adapter = _Adapter(workbench, score, asyncio.get_running_loop())
    options: dict[str, Any] = {
        "seed_candidate": seed,
        "trainset": [*train],
        "valset": [*validation],
        "max_metric_calls": int(min(runs, 2**31)),
        "adapter": adapter,
        "reflection_lm": adapter.reflect,
        "logger": adapter,
        "stop_callbacks": lambda _: adapter.fault is not None,
        "raise_on_exception": False,
    }
    try:
        result: Any = await asyncio.to_thread(lambda: optimize(**options))
    finally:
        # Its thread cannot be killed, so it is made to fail.
        fault, adapter.fault = adapter.fault, InfrastructureError("The job has ended.")
    if fault and not isinstance(fault, BudgetExhausted):
        if result.best_idx == 0:
            raise fault
        workbench.note(f"GEPA stopped early, and handed over its best so far. {fault}")
    return adapter.draft(result.candidates[result.best_idx])


def _scored(results: Sequence[CaseResult]) -> list[CaseResult]:
    return [each for each in results if not each.evaluation.error]


@dataclass
class _Adapter:
    """What GEPA calls, from its own thread."""

    workbench: Workbench
    score: Scoring
    loop: asyncio.AbstractEventLoop
    fault: Exception | None = None
    """GEPA goes on after some errors, and a spent budget or a dead model must stop it."""
    propose_new_texts: None = None
    _rewriting: tuple[Mapping[str, str], str] = ({}, "")
    """The candidate and the part of GEPA's current turn."""
    _last_scores: dict[CaseId, float] = field(default_factory=dict)
    """GEPA needs a number for every case. One that could not be scored keeps its last, and is no loss."""

    def evaluate(self, batch: list[Case], candidate: dict[str, str], capture_traces: bool = False) -> Any:
        from gepa.core.adapter import EvaluationBatch

        results = self._wait(self._score(candidate, batch))
        self._last_scores |= {each.case.id: each.evaluation.score or 0 for each in _scored(results)}
        scores = [self._last_scores.get(each.case.id, 0) for each in results] or [0] * len(batch)
        return EvaluationBatch([None] * len(batch), scores, results if capture_traces else None)

    def make_reflective_dataset(
        self, candidate: dict[str, str], eval_batch: Any, components_to_update: list[str]
    ) -> Mapping[str, Sequence[Mapping[str, str]]]:
        (part,) = components_to_update
        self._rewriting = candidate, part
        results = _scored(eval_batch.trajectories)
        setting = self._wait(self._setting(candidate, part, results))
        room = self.workbench.constraints.writer_input_tokens // 2 - estimate_tokens(
            json.dumps(setting, ensure_ascii=False) + candidate[part]
        )
        runs = self.workbench.transcripts(results, room)
        return {part: [*filter(None, [setting]), *({"Run": run} for run in runs)]}

    def reflect(self, prompt: str | list[dict[str, Any]]) -> str:
        reply = self._wait(self._rewrite(Message(role="user", text=f"{prompt}\n\n{LIMITS}")))
        if reply.finish != "stop":
            raise InfrastructureError("The reply was cut short.")  # GEPA then goes on to its next turn.
        return reply.message.text

    def log(self, message: str) -> None:
        """GEPA's own account would print cases and prompts over the progress bar."""

    def draft(self, candidate: Mapping[str, str]) -> TextDraft | None:
        old = self.workbench.texts
        changed = {name: text for name, text in candidate.items() if text != old[name]}
        edits = [
            TextEdit(part=name, old=old[name], new=new, reason="GEPA rewrote it.") for name, new in changed.items()
        ]
        return self.workbench.edited(edits) if edits else None

    async def _setting(self, candidate: Mapping[str, str], part: str, results: Sequence[CaseResult]) -> dict[str, str]:
        """What our own writer reads beside the runs. GEPA alone would pass a tool's description off as the prompt."""
        texts = {name: text for name, text in {**self.workbench.texts, **candidate}.items() if text and name != part}
        setting = {
            f"The instructions to rewrite are only the part {part}. These other parts stay": tagged(texts),
            "Tools' arguments": schemas_involved(await self.workbench.tools(), results),
            "The judge's rubric": self.workbench.rubric,
        }
        return {title: body for title, body in setting.items() if body}

    async def _rewrite(self, request: Message) -> LlmReply:
        """Like our own writer, it is told why a rewrite cannot be used, and answers once more."""
        from gepa.strategies.instruction_proposal import InstructionProposalSignature

        candidate, part = self._rewriting
        reply = await self.workbench.ask([request], None)
        try:
            if reply.finish != "stop":
                raise InputError("It was cut short.")
            (text,) = InstructionProposalSignature.output_extractor(reply.message.text).values()
            self.draft({**candidate, part: text})
        except InputError as error:
            complaint = Message(role="user", text=f"That cannot be used. {error} Write it again, corrected.")
            return await self.workbench.ask([request, reply.message, complaint], None)
        return reply

    async def _score(self, candidate: Mapping[str, str], batch: Sequence[Case]) -> list[CaseResult]:
        """A rewrite that a gate refuses has no results, and so scores 0."""
        try:
            draft = self.draft(candidate)
        except InputError as error:
            self.workbench.note(f"Not tried: a rewrite by GEPA. {error}")
            return []
        results = await self.score(draft, batch)
        errors = [result.evaluation.error for result in results if result.evaluation.error]
        require_working(errors, len(results) - len(errors), final=len(errors) == len(results))
        return results

    def _wait(self, work: Coroutine[Any, Any, Result]) -> Result:
        if self.fault:
            work.close()
            raise self.fault
        try:
            return asyncio.run_coroutine_threadsafe(work, self.loop).result()
        except Exception as error:
            self.fault = error
            raise
