"""Scores a live run's answer, and below the operator's threshold puts a person's answer in its place."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, replace

from agent_self_improvement.contracts.errors import AsiError
from agent_self_improvement.contracts.events import ConfidenceScored, Sampled
from agent_self_improvement.contracts.images import described_input
from agent_self_improvement.contracts.llm import Delta, LlmRequest, Message, ignore_text
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.contracts.settings import ConfidenceSettings
from agent_self_improvement.contracts.stored.confidence import Forecast
from agent_self_improvement.contracts.stored.memory import Fact
from agent_self_improvement.contracts.stored.questions import HumanInputRequest
from agent_self_improvement.memory.guidance import GuidanceMemory
from agent_self_improvement.memory.recall import MemoryScope, Recall, answer_key
from agent_self_improvement.runtime.confidence.fit import Fit
from agent_self_improvement.runtime.confidence.outcomes import Outcomes
from agent_self_improvement.runtime.confidence.signals import SignalReader, is_same
from agent_self_improvement.runtime.durability import waits
from agent_self_improvement.runtime.durability.interrupts import side_by_side
from agent_self_improvement.runtime.execution import Attempt, Execution
from agent_self_improvement.runtime.model_caller import ModelCaller
from agent_self_improvement.text.formatting import shorten

QUOTED_CHARACTERS = 1000


@dataclass(frozen=True)
class Guidance:
    settings: ConfidenceSettings
    models: ModelCaller
    recall: Recall
    signals: SignalReader
    outcomes: Outcomes
    past_guidance: GuidanceMemory

    def may_ask(self, execution: Execution) -> bool:
        return self.settings.threshold is not None and _answers_a_person(execution)

    async def settle(self, attempt: Attempt, request: LlmRequest, draft: str) -> str:
        """The run's output. `draft` is what the model said to `request`."""
        execution = attempt.execution
        if self.settings.is_scoring and _answers_a_person(execution) and attempt.logged.scored is None:
            await self._sample(attempt, request)
            await self._score(attempt, draft)
        # The log decides, so a run that has asked takes its answer even if the settings have changed since.
        scored, output = attempt.logged.scored, draft
        if scored and scored.then != "answer":
            taught = self._taught(execution) if scored.then == "recall" else None
            output = taught.value if taught else await self._ask(attempt, scored, draft)
        if not attempt.streams:
            execution.on_text(Delta(output))
        return output

    async def _sample(self, attempt: Attempt, request: LlmRequest) -> None:
        """Asks for the last reply again, with the tools' results as they were. No tool that it calls is run."""
        again = replace(request, temperature=max(request.temperature, self.settings.temperature), on_text=ignore_text)

        async def sample(_: int) -> None:
            with suppress(AsiError):  # The answer is worth more than its score.
                reply = await self.models.call(attempt, again)
                attempt.event_log.record(
                    Sampled(step=attempt.path, message=reply.message, finish=reply.finish, usage=reply.usage)
                )

        await side_by_side(sample, range(len(attempt.logged.samples), self.settings.samples), self.settings.samples)

    async def _score(self, attempt: Attempt, draft: str) -> None:
        samples = [sample.message for sample in attempt.logged.samples]
        scored = await asyncio.to_thread(self._weigh, attempt, draft, samples)
        if scored.signals is None:
            attempt.event_log.record(scored)
        else:
            forecast = Forecast(run_id=attempt.execution.run.id, signals=scored.signals)
            await attempt.event_log.proceed(scored, also=lambda uow: uow.forecasts.save(forecast))

    def _weigh(self, attempt: Attempt, draft: str, samples: list[Message]) -> ConfidenceScored:
        if not samples:
            return ConfidenceScored(step=attempt.path)
        signals = self.signals.read(attempt.execution.run.input, draft, samples)
        fit = Fit.to(self.outcomes.latest())
        confidence = round(float(fit.chances([signals])[0]), 3)
        is_sure = confidence >= (self.settings.threshold or 0)
        return ConfidenceScored(
            step=attempt.path,
            confidence=confidence,
            signals=signals,
            is_calibrated=fit.is_calibrated,
            then="answer" if is_sure else "recall" if self._taught(attempt.execution) else "ask",
        )

    def _taught(self, execution: Execution) -> Fact | None:
        """The operator's right answer comes first, as it may have been given to correct the teaching."""
        run = execution.run
        if execution.history:
            return None
        known = self.recall.exactly("answer", _question_in(run), MemoryScope(run.user, run.session))
        if known and known.source == "operator":
            return known
        return self.past_guidance.find(_question_in(run), run.id, run.user, run.session)

    async def _ask(self, attempt: Attempt, scored: ConfidenceScored, draft: str) -> str:
        execution, run = attempt.execution, attempt.execution.run
        options: list[str] = []
        for text in (draft, *(sample.message.text for sample in attempt.logged.samples if sample.is_an_answer)):
            if text.strip() and not any(is_same(text, option) for option in options):
                options.append(text.strip())
        prompt = HumanInputRequest(kind="unsure", question=_wording(execution, scored), options=tuple(options))
        answer = waits.ask(attempt, "unsure", prompt)
        await attempt.event_log.proceed(also=lambda uow: uow.forecasts.flag(run.id))
        if not (execution.history or run.calls):  # Or else the same words may have another answer next time.
            await asyncio.to_thread(
                self.past_guidance.keep, _question_in(run), answer, run.id, run, described_input(run)
            )
        return answer


def _answers_a_person(execution: Execution) -> bool:
    """A child answers its parent, whose own answer is scored."""
    return execution.is_live and execution.parent is None


def _question_in(run: Run) -> str:
    return f"{run.workflow}: {answer_key(run)}" if run.workflow else answer_key(run)


def _wording(execution: Execution, scored: ConfidenceScored) -> str:
    turns = [("The agent had said", turn.text) for turn in execution.history[-1:]] + [
        ("Input", described_input(execution.run))
    ]
    quoted = (f"{label}: {shorten(text, QUOTED_CHARACTERS)}" for label, text in turns)
    return "\n".join([f"The agent is unsure: {scored}. What should it answer?", *quoted])
