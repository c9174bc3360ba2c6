"""Has the `gepa` package rewrite the backstory. It sees learn cases only, and every call goes through the workbench."""

import asyncio
from collections.abc import Coroutine, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from agent_self_improvement.contracts.artifacts import BACKSTORY, ChangeSet, SystemMessage
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.errors import InfrastructureError, missing_extra
from agent_self_improvement.contracts.evaluation import CaseResult
from agent_self_improvement.contracts.improvement import Draft, Workbench
from agent_self_improvement.contracts.llm import Message
from agent_self_improvement.contracts.text import counted

Result = TypeVar("Result")

FEWEST_CASES, MOST_TO_VALIDATE_ON = 6, 20
MOST_RUNS = 400
SHARE_OF_THE_CALLS = 0.5


class GepaProposer:
    is_optional = is_costly = True

    async def propose(self, workbench: Workbench) -> list[Draft]:
        try:
            from gepa.api import optimize
        except ImportError:
            raise missing_extra("The gepa proposer", "gepa") from None
        # A backstory is not withdrawn with its sources as a rule is, so no end user's words may shape it.
        cases = [case for case in workbench.study_cases if case.is_the_operators]
        if len(cases) < FEWEST_CASES:
            return []
        adapter, aside = _Adapter(workbench, asyncio.get_running_loop()), min(len(cases) // 2, MOST_TO_VALIDATE_ON)
        options: dict[str, Any] = {
            "seed_candidate": {BACKSTORY: workbench.blueprint.backstory},
            "trainset": cases[aside:],
            "valset": cases[:aside],
            "max_metric_calls": int(min(MOST_RUNS, workbench.calls_left * SHARE_OF_THE_CALLS)),
            "adapter": adapter,
            "reflection_lm": adapter.reflect,
            "logger": adapter,
            "stop_callbacks": lambda _: adapter.fault is not None,
        }
        try:
            result: Any = await asyncio.to_thread(lambda: optimize(**options))
        finally:
            fault, adapter.fault = (
                adapter.fault,
                InfrastructureError("The job has ended."),
            )  # Its thread cannot be killed.
        if result.best_idx == 0:
            if fault:
                raise fault
            return []
        rationale = f"Rewrite the backstory, as the best of {counted(result.num_candidates, 'candidate')} by GEPA."
        return [Draft(change=_change(result.candidates[result.best_idx]), rationale=rationale)]


@dataclass
class _Adapter:
    """What GEPA calls, from its own thread."""

    workbench: Workbench
    loop: asyncio.AbstractEventLoop
    fault: Exception | None = None
    """GEPA goes on after some errors, and a spent budget or a dead model must stop it."""
    propose_new_texts: None = None

    def evaluate(self, batch: list[Case], candidate: dict[str, str], capture_traces: bool = False) -> Any:
        from gepa.core.adapter import EvaluationBatch

        results = self._wait(self._score(candidate, batch))
        answers, scores = zip(*((each.evaluation.answer, each.evaluation.score or 0) for each in results), strict=True)
        return EvaluationBatch([*answers], [*scores], results if capture_traces else None)

    def make_reflective_dataset(
        self, candidate: dict[str, str], eval_batch: Any, components_to_update: list[str]
    ) -> Mapping[str, Sequence[Mapping[str, str]]]:
        return {BACKSTORY: [_record(result) for result in eval_batch.trajectories]}

    def reflect(self, prompt: str | list[dict[str, Any]]) -> str:
        reply = self._wait(self.workbench.ask([Message(role="user", text=str(prompt))], None))
        if reply.finish != "stop":
            self.fault = InfrastructureError(
                "its model's reply was cut short. A stronger proposer_model may do better."
            )
            raise self.fault
        return reply.message.text

    def log(self, message: str) -> None:
        """GEPA's own account would print cases and prompts over the progress bar."""

    async def _score(self, candidate: Mapping[str, str], batch: Sequence[Case]) -> list[CaseResult]:
        results = await self.workbench.score(_change(candidate), batch)
        if error := next(filter(None, (result.evaluation.error for result in results)), None):
            raise InfrastructureError(error)  # GEPA would take it for a zero.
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


def _change(candidate: Mapping[str, str]) -> ChangeSet:
    return ChangeSet(changes={BACKSTORY: SystemMessage(text=candidate[BACKSTORY])})


def _record(result: CaseResult) -> dict[str, str]:
    case, evaluation = result.case, result.evaluation
    feedback = "Right." if evaluation.passed else f"Wrong. Expected: {case.wanted}. {evaluation.reason}"
    return {"Inputs": case.input, "Generated Outputs": evaluation.answer, "Feedback": feedback}
