"""Lets the user's own function answer a run. It counts as one model call, whose tokens are estimated."""

import asyncio
import traceback
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic_core import to_jsonable_python

from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.entry import MAIN, EntryCall, Pinned, Prompt
from agent_self_improvement.contracts.errors import AgentFailure, EntryRaised, InfrastructureError, SetupError
from agent_self_improvement.contracts.llm import Endpoint, LlmReply, LlmRequest, Message
from agent_self_improvement.contracts.prompts import PromptComposer
from agent_self_improvement.contracts.text import as_text, well_formed
from agent_self_improvement.runtime.execution import Attempt

OUR_CODE = Path(__file__).parents[1]
OUTAGE_STATUSES = (401, 402, 403, 404, 408, 429)
OUTAGE_WORDS = ("Timeout", "Connect")
"""Each SDK has classes of its own for these, and shares only the words in their names."""
DIED = (
    "Its process stopped while your function was running. The function may have had effects, so it was not called "
    "again. `asi runs resume` calls it."
)


@dataclass(frozen=True)
class WrappedFunction:
    call: EntryCall
    declared: Mapping[str, str]
    """The prompts as its code gives them. They stand in for any that the version lacks."""
    seconds: float | None = None

    async def reply(
        self, attempt: Attempt, request: LlmRequest, endpoint: Endpoint, composer: PromptComposer
    ) -> LlmReply:
        prompts = self._prompts(attempt, request, composer)
        async with request.budget.reserving(endpoint.worst_cost_within(request)):
            text = ""
            try:
                value = await self._outcome(attempt, Pinned(prompts, not attempt.execution.is_live))
                attempt.is_text = type(value) is str
                text = as_answer(value)
            finally:
                answer = Message(role="assistant", text=text)
                usage = _estimate(request, answer, endpoint)
                request.budget.charge(usage)
        return LlmReply(message=answer, usage=usage)

    def _prompts(self, attempt: Attempt, request: LlmRequest, composer: PromptComposer) -> dict[str, Prompt]:
        blueprint, run = attempt.execution.blueprint, attempt.execution.run
        run_id, opening = run.id if attempt.execution.is_live else None, request.messages[:-1]
        texts = {name: blueprint.named_prompt(name, self.declared.get(name, "")) for name in self.declared}
        texts |= {name: blueprint.named_prompt(name) for name in blueprint.prompts}
        named = {name: Prompt.plain(composer.fill(text, run.variables), run_id) for name, text in texts.items()}
        spoken = [turn for turn in opening if turn.text and turn.role != "tool"]
        chat = [{"role": turn.role, "content": turn.text} for turn in spoken]
        return named | {MAIN: Prompt(composer.as_one_text(spoken), chat, run_id)}

    async def _outcome(self, attempt: Attempt, pinned: Pinned) -> object:
        try:
            async with asyncio.timeout(self.seconds) as deadline:
                return await self.call(attempt.execution.run, pinned)
        except SetupError:
            raise
        except (Exception, SystemExit) as error:
            if deadline.expired():
                raise InfrastructureError(
                    f"Your function gave no answer in {self.seconds:g} s. Raise limits.model_seconds in asi.toml."
                ) from None
            kind = InfrastructureError if any(map(_is_outage, _causes(error))) else EntryRaised
            raise kind(_account(error)) from error


def as_answer(value: object) -> str:
    """Text as it is, and anything else as JSON."""
    if isinstance(value, Iterator) or hasattr(value, "__anext__"):
        raise SetupError("Your function returns a stream. Wrap one that joins the pieces, and returns the answer.")
    if value is None:
        raise AgentFailure("Your function returned None. Return the answer.")
    try:
        return well_formed(as_text(to_jsonable_python(value, fallback=str)))
    except ValueError as error:
        raise AgentFailure(f"What your function returned cannot be stored ({error}). Return text or JSON.") from None


def _estimate(request: LlmRequest, answer: Message, endpoint: Endpoint) -> Usage:
    read, written = request.estimated_tokens, answer.estimated_tokens
    usd = endpoint.price(read, written) if endpoint.price else None
    return Usage(calls=1, input_tokens=read, output_tokens=written, usd=usd)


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
