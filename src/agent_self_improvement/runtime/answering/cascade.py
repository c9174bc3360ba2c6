"""Lets a cheaper model answer when it is sure, which it shows by saying the same thing twice."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from agent_self_improvement.contracts.llm import Endpoint, LlmRequest, Message, ignore_text

SECOND_OPINION_TEMPERATURE = 0.8


async def sure_answer(request: LlmRequest, cheaper: Endpoint, ask: Callable[[LlmRequest], Awaitable[Message]]) -> str:
    """Empty when the two differ."""
    limit = request.max_output_tokens
    longest = limit and min(limit, cheaper.default_limit(request.reasoning_effort))
    first = replace(request, model=cheaper.model, max_output_tokens=longest, on_text=ignore_text)
    second = replace(first, temperature=min(first.temperature + SECOND_OPINION_TEMPERATURE, 1))
    if first.cache:  # Or at a temperature of 1, the cache would give one reply twice.
        second = replace(second, cache=replace(first.cache, name=f"{first.cache.name}/again"))
    answer, again = (await ask(first)).text, (await ask(second)).text
    return answer if answer.casefold().split() == again.casefold().split() else ""
