"""Lets the user's own function answer a run, and counts the model calls that it makes."""

import asyncio
import math
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic_core import to_jsonable_python

from agent_self_improvement.capture.spans import SpanSink
from agent_self_improvement.contracts.artifacts import DESCRIPTION_PREFIX, ToolDescription
from agent_self_improvement.contracts.budget import Budget, Usage
from agent_self_improvement.contracts.components.prompts import PromptComposer
from agent_self_improvement.contracts.errors import (
    AgentFailure,
    EntryRaised,
    InfrastructureError,
    InputError,
    SetupError,
    in_words,
    unpriced,
)
from agent_self_improvement.contracts.events import (
    CallFailed,
    CommandRan,
    Event,
    FunctionReturned,
    ModelRequested,
    PaidCall,
)
from agent_self_improvement.contracts.llm import Endpoint, LlmRequest, Message
from agent_self_improvement.contracts.records import now
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.contracts.side_effects import standing_in
from agent_self_improvement.runtime.execution import Attempt
from agent_self_improvement.runtime.functions.budget import FunctionBudget
from agent_self_improvement.runtime.functions.captured_calls import CapturedCalls
from agent_self_improvement.runtime.functions.environment_calls import EnvironmentCalls
from agent_self_improvement.runtime.limits.spending import spending
from agent_self_improvement.runtime.model_caller import ModelCaller
from agent_self_improvement.text.formatting import as_text, well_formed
from agent_self_improvement.text.front_matter import body_of
from agent_self_improvement.tools.environments.instance import EnvironmentInstance
from agent_self_improvement.user_code.entry import MAIN, Declared, EntryCall, Pinned, Prompt, Streamed

OUR_CODE = Path(__file__).parents[2]
OUTAGE_STATUSES = (401, 402, 403, 404, 408, 429)
OUTAGE_WORDS = ("Timeout", "Connect")
"""Each SDK has classes of its own for these, and shares only the words in their names."""
DIED = (
    "Its process stopped while your function was running. The function may have had effects, so it was not called "
    "again. `asi runs resume` calls it."
)
HOW_TO_CAPTURE = (
    "For the OpenAI SDK, pip install openinference-instrumentation-openai, and add to your function's file:\n"
    "    from openinference.instrumentation.openai import OpenAIInstrumentor\n"
    "    from opentelemetry.trace import NoOpTracerProvider\n"
    "    OpenAIInstrumentor().instrument(tracer_provider=NoOpTracerProvider())\n"
    "That sends nothing anywhere. docs/agents/functions.md gives the lines for other SDKs."
)
NOT_CAPTURED = (
    "Your function ran, and no model call was captured. Each such run counts as one call, and its cost is unknown. "
    + HOW_TO_CAPTURE
)
NO_MESSAGES = (
    "Your function's model calls were captured without their messages, so the optimiser cannot read them. "
    + HOW_TO_CAPTURE
)


@dataclass(frozen=True)
class WrappedFunction:
    call: EntryCall
    declared: Declared
    captured: CapturedCalls
    seconds: float | None = None
    budget: FunctionBudget = field(default_factory=FunctionBudget)

    async def answer(self, attempt: Attempt, request: LlmRequest, models: ModelCaller, composer: PromptComposer) -> str:
        endpoint = models.endpoint(attempt.blueprint)
        call = _Call(self, attempt, request, endpoint, self._pinned(attempt, request, composer))
        await attempt.event_log.proceed()
        with spending(attempt, models.breakers, endpoint, request) as budget:
            await (call.live(budget) if attempt.execution.is_live else call.in_experiment(budget))
        if call.error:
            raise call.error
        return call.text

    def _pinned(self, attempt: Attempt, request: LlmRequest, composer: PromptComposer) -> Pinned:
        held = attempt.blueprint.named(ToolDescription).items()
        descriptions = {name.removeprefix(DESCRIPTION_PREFIX): part.text for name, part in held}
        return Pinned(
            self._prompts(attempt, request, composer),
            in_experiment=not attempt.execution.is_live,
            descriptions={**self.declared.descriptions, **descriptions},
            tools=self.declared.tools,
            on_text=request.on_text,
        )

    def _prompts(self, attempt: Attempt, request: LlmRequest, composer: PromptComposer) -> dict[str, Prompt]:
        blueprint, run = attempt.execution.blueprint, attempt.execution.run
        run_id, opening = run.id if attempt.execution.is_live else None, request.messages[:-1]
        texts = {name: blueprint.named_prompt(name, text) for name, text in self.declared.prompts.items()}
        texts |= {name: blueprint.named_prompt(name) for name in blueprint.prompts}
        texts |= {path: body_of(text) for path, text in blueprint.files.items()}
        named = {name: Prompt.plain(composer.fill(text, run.variables), run_id) for name, text in texts.items()}
        spoken = [turn for turn in opening if turn.text and turn.role != "tool"]
        chat = [{"role": turn.role, "content": turn.text} for turn in spoken]
        return named | {MAIN: Prompt(composer.as_one_text(spoken), chat, run_id)}


@dataclass
class _Call:
    """One call of the function. However it ends, what it spent is logged and charged before the error is raised."""

    function: WrappedFunction
    attempt: Attempt
    request: LlmRequest
    endpoint: Endpoint
    pinned: Pinned
    text: str = ""
    error: BaseException | None = None

    async def live(self, budget: Budget) -> None:
        async with budget.reserving(0):
            usage = _total(await self._run(SpanSink()))
            if usage.usd is None and self.endpoint.price:  # A breaker on dollars must still see it.
                usage = usage.model_copy(update={"usd": self.endpoint.price(usage.input_tokens, usage.output_tokens)})
            budget.charge(usage)
            self.attempt.execution.allowance.charge(usage)

    async def in_experiment(self, budget: Budget) -> None:
        counts_dollars, seen = budget.usd_left < math.inf, self.function.budget
        async with seen.holding(budget, self.function.captured) as hold:
            if counts_dollars and budget.spent.usd is None:
                raise _cannot_count_dollars()
            paid = await self._run(SpanSink(on_start=hold.on_start))
            hold.is_abandoned = self.error is not None
            seen.charge(hold, [each.usage for each in paid])
        self.attempt.execution.allowance.charge(_total(paid))
        if isinstance(self.error, asyncio.CancelledError | SetupError):
            return
        if hold.refusal:  # Whatever the function made of being stopped, that is no score.
            self.error = hold.exhausted()
        elif counts_dollars and (unknown := next((each for each in paid if each.usage.usd is None), None)):
            is_measured = unknown.usage.tokens and _was_captured(self.attempt.event_log.events)
            self.error = unpriced(unknown.model) if is_measured else _cannot_count_dollars(self.error)

    async def _run(self, sink: SpanSink) -> list[PaidCall]:
        """Returns the events that it is charged for."""
        attempt, began = self.attempt, now()
        backend = attempt.execution.tool_backend
        stand_ins = EnvironmentCalls(backend) if isinstance(backend, EnvironmentInstance) else None
        try:
            with standing_in(stand_ins):
                value = await self._outcome(replace(self.pinned, sink=sink))
            attempt.is_text, self.text = type(value) is str, as_answer(value)
        except BaseException as error:
            self.error = error
        sink.is_open = False
        if stand_ins and stand_ins.failure and not isinstance(self.error, asyncio.CancelledError):
            self.error = stand_ins.failure
        spans = stand_ins.added_to(sink.spans.copy()) if stand_ins else sink.spans.copy()
        paid, usage = self.function.captured.log(attempt, spans), Usage()
        answer = Message(role="assistant", text=self.text)
        self.function.budget.is_captured |= bool(paid)
        if not paid:
            # All that is known is the prompt that it was given, and its answer.
            attempt.log_request(self.request, at=began)
            failed_early = self.error is not None and self.function.budget.is_captured
            read, written = self.request.estimated_tokens, answer.estimated_tokens
            usage = (
                Usage(calls=1) if failed_early else Usage(calls=1, input_tokens=read, output_tokens=written, usd=None)
            )
        ending: FunctionReturned | CallFailed
        if self.error is None:
            names = tuple(sorted(self.pinned.prompts_read))
            ending = FunctionReturned(step=attempt.path, message=answer, finish="stop", usage=usage, prompts_read=names)
        elif paid:
            return paid
        else:
            told = in_words(self.error) if isinstance(self.error, Exception) else "Abandoned."
            ending = CallFailed(step=attempt.path, usage=usage, error=told.partition("\n")[0])
        attempt.event_log.record(ending)
        return paid or [ending]

    async def _outcome(self, pinned: Pinned) -> object:
        seconds = self.function.seconds
        try:
            async with asyncio.timeout(seconds) as deadline:
                return await self.function.call(self.attempt.run, pinned)
        except SetupError:
            raise
        except (Exception, SystemExit) as error:
            if deadline.expired():
                raise InfrastructureError(
                    f"Your function gave no answer in {seconds:g} s. Raise limits.model_seconds in asi.toml."
                ) from None
            kind = InfrastructureError if any(map(_is_outage, _causes(error))) else EntryRaised
            raise kind(_account(error)) from error


def capture_notice(run: Run) -> str | None:
    """What to tell the user, if their function answered and too little of its work was seen."""
    kinds = {*map(type, run.events)}
    if FunctionReturned not in kinds or CommandRan in kinds:
        return None
    if not _was_captured(run.events):
        return NOT_CAPTURED
    return None if any(isinstance(event, ModelRequested) and event.messages for event in run.events) else NO_MESSAGES


def _was_captured(events: Sequence[Event]) -> bool:
    return any(isinstance(event, ModelRequested) and event.captured for event in events)


def _total(paid: Sequence[PaidCall]) -> Usage:
    return sum((each.usage for each in paid), Usage())


def _cannot_count_dollars(error: BaseException | None = None) -> InputError:
    failure = f"\n{in_words(error)}" if isinstance(error, Exception) else ""
    return InputError(
        "A limit in dollars cannot be kept, as your function ran and no model call was captured with its tokens. "
        f"Use `max_calls=` in place of `max_usd=`, or have the calls captured. {HOW_TO_CAPTURE}{failure}",
        code="calls_not_captured",
    )


def as_answer(value: object) -> str:
    """Text as it is, and anything else as JSON."""
    if isinstance(value, Iterator) or hasattr(value, "__anext__"):
        raise SetupError("Your function returns another library's stream. Loop over that, and yield its text.")
    if isinstance(value, Streamed) and not value:
        raise AgentFailure("Your function yielded no text. Yield each piece of the answer as a str.")
    if value is None:
        raise AgentFailure("Your function returned None. Return the answer.")
    try:
        return well_formed(as_text(to_jsonable_python(value, fallback=str)))
    except ValueError as error:
        raise AgentFailure(f"What your function returned cannot be stored ({error}). Return text or JSON.") from None


def _causes(error: BaseException) -> Iterator[BaseException]:
    seen: list[BaseException] = []
    cause: BaseException | None = error
    while cause is not None and cause not in seen:
        seen.append(cause)
        yield cause
        cause = cause.__cause__


def _is_outage(error: BaseException) -> bool:
    """A rate limit or a bad key in the function's own SDK says nothing of the version."""
    status = getattr(error, "status_code", None) or getattr(getattr(error, "response", None), "status_code", None)
    if isinstance(status, int):
        return status in OUTAGE_STATUSES or status >= 500
    return any(word in kind.__name__ for kind in type(error).__mro__ for word in OUTAGE_WORDS)


def _account(error: BaseException) -> str:
    """The traceback from the user's first frame on."""
    report = traceback.TracebackException.from_exception(error)
    ours = [n for n, frame in enumerate(report.stack) if frame.name in ("_settle", "call_user_code", "_outcome")]
    theirs = report.stack[max(ours, default=-1) + 1 :]
    report.stack = traceback.StackSummary.from_list([f for f in theirs if OUR_CODE not in Path(f.filename).parents])
    summary = "".join(report.format_exception_only()).strip().partition("\n")[0]
    return well_formed(f"Your function raised {summary}\n{''.join(report.format(chain=False)).rstrip()}")
