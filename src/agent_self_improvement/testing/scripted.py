"""A model that does as a test says."""

import re
from collections.abc import Callable, Iterable
from functools import partial

from pydantic import JsonValue

from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.llm import Delta, LlmReply, LlmRequest, Message, ToolCall

Line = str | ToolCall | list[ToolCall] | LlmReply | Exception


def call(name: str, /, **arguments: JsonValue) -> ToolCall:
    """Builds a tool call for a script, as in `call("order_status", order="A1")`."""
    return ToolCall(name=name, arguments=arguments)


class ScriptedModel:
    """A model for tests, which replies from a script and keeps the requests that it got.

    Args:
        script: A list of replies to give in turn, or a function from a request to a reply. A reply is text, one or more
            tool calls, a whole `LlmReply`, or an exception to raise.

    Attributes:
        requests: Every request so far.

    Example:
        ```python
        model = ScriptedModel(["Hello, Ann."])
        agent = Agent.create("greeter", "test:model", clients={"test:model": model})
        assert agent.run("Hi").output == "Hello, Ann."
        ```
    """

    def __init__(self, script: Callable[[LlmRequest], Line] | Iterable[Line]) -> None:
        self._script = script if callable(script) else partial(_next_line, list(script))
        self.requests: list[LlmRequest] = []

    async def complete(self, request: LlmRequest) -> LlmReply:
        self.requests.append(request)
        line = self._script(request)
        if isinstance(line, Exception):
            raise line
        reply = line if isinstance(line, LlmReply) else _reply(line, request)
        for word in re.findall(r"\s*\S+|\s+", reply.message.text):
            request.on_text(Delta(word))
        return reply


def _next_line(lines: list[Line], request: LlmRequest) -> Line:
    return lines.pop(0) if lines else AssertionError("The script has no more lines.")


def _reply(line: str | ToolCall | list[ToolCall], request: LlmRequest) -> LlmReply:
    if isinstance(line, str):
        message = Message(role="assistant", text=line)
    else:
        calls = enumerate(line if isinstance(line, list) else [line])
        numbered = (asked.model_copy(update={"id": f"call_{len(request.messages)}_{n}"}) for n, asked in calls)
        message = Message(role="assistant", calls=tuple(numbered))
    usage = Usage(calls=1, input_tokens=request.estimated_tokens, output_tokens=message.estimated_tokens)
    return LlmReply(message=message, usage=usage)
