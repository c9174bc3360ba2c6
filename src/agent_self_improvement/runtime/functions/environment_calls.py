"""The calls that a user's own agent function makes to an environment, during one turn."""

import inspect
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from pydantic_core import to_jsonable_python

from agent_self_improvement.capture.conventions import OPERATION, is_tool_call, read_tool_call
from agent_self_improvement.capture.spans import CapturedToolCall, Span
from agent_self_improvement.contracts.errors import InfrastructureError
from agent_self_improvement.contracts.llm import ToolCall
from agent_self_improvement.contracts.records import now
from agent_self_improvement.contracts.tools import ToolRefusal
from agent_self_improvement.text.formatting import as_text
from agent_self_improvement.tools.environments.instance import EnvironmentInstance
from agent_self_improvement.tools.function_tool import as_result, as_tool_errors


@dataclass
class EnvironmentCalls:
    """The function gets each tool's own value or exception, as it would from the real tool."""

    instance: EnvironmentInstance
    made: list[CapturedToolCall] = field(default_factory=list)
    failure: InfrastructureError | None = None
    """The environment's own. The function may catch it and go on, and its answer must still get no score."""

    def has(self, name: str) -> bool:
        return name in self.instance.definition.tools

    def call(self, name: str, arguments: dict[str, Any]) -> Any:
        with self._recording(name, arguments) as result:
            result.value = self.instance.call(name, self._keywords(name, arguments))
        return result.value

    async def acall(self, name: str, arguments: dict[str, Any]) -> Any:
        with self._recording(name, arguments) as result:
            result.value = await self.instance.acall(name, self._keywords(name, arguments))
        return result.value

    @property
    def methods(self) -> SimpleNamespace:
        return SimpleNamespace(**{name: self._method(name) for name in self.instance.definition.tools})

    def added_to(self, spans: Sequence[Span]) -> list[Span]:
        """The function's spans, with one for each call that its framework has not reported already."""
        reported = Counter(read_tool_call(span).call.name for span in spans if is_tool_call(span))
        added = []
        for use in self.made:
            reported[use.call.name] -= 1
            if reported[use.call.name] < 0:
                added.append(_as_span(use))
        return [*spans, *added]

    def _method(self, name: str) -> Any:
        definition = self.instance.definition
        names = definition.tools[name].spec.parameters.get("properties", ())
        is_async = inspect.iscoroutinefunction(getattr(definition.kind, name, getattr(definition.kind, "call", None)))
        call = self.acall if is_async else self.call
        return lambda *args, **kwargs: call(name, dict(zip(names, args, strict=False)) | kwargs)

    def _keywords(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """Read as the expected calls are, so that "7" and 7 leave the same state."""
        return self.instance.keywords(name, _as_json(arguments))

    @contextmanager
    def _recording(self, name: str, arguments: dict[str, Any]) -> Iterator[SimpleNamespace]:
        call, began, result = ToolCall(name=name, arguments=_as_json(arguments)), now(), SimpleNamespace()
        try:
            yield result
        except Exception as error:
            self.made.append(CapturedToolCall(began, now(), call, "", self._sorted(name, error)))
            raise
        self.made.append(CapturedToolCall(began, now(), call, as_result(result.value)))

    def _sorted(self, name: str, error: Exception) -> str:
        try:
            with as_tool_errors(name):
                raise error
        except InfrastructureError as failure:
            self.failure = failure
            return str(failure)
        except ToolRefusal as refusal:
            return str(refusal)


def _as_span(use: CapturedToolCall) -> Span:
    attributes = {
        OPERATION: "execute_tool",
        "gen_ai.tool.name": use.call.name,
        "gen_ai.tool.call.arguments": as_text(use.call.arguments),
        "gen_ai.tool.call.result": use.result,
    }
    return Span(attributes, started_at=use.started_at, ended_at=use.ended_at, error=use.error)


def _as_json(arguments: dict[str, Any]) -> dict[str, Any]:
    return {name: to_jsonable_python(value, fallback=str) for name, value in arguments.items()}
