"""Tools: what the model may call."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar, overload

from pydantic import JsonValue

from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.llm import ToolSpec
from agent_self_improvement.contracts.text import as_text

Arguments = Mapping[str, JsonValue]
Function = TypeVar("Function", bound=Callable[..., Any])

_TRAITS = "__asi_tool__"


@dataclass(frozen=True)
class RunContext:
    """Given to a tool parameter annotated with this class. The model neither sees nor sets it."""

    run_id: RunId
    user: str | None
    session: str | None
    variables: Mapping[str, JsonValue]
    in_experiment: bool


@dataclass(frozen=True)
class ToolTraits:
    read_only: bool = False
    idempotent: bool = False
    stand_in: JsonValue = None

    @property
    def repeatable(self) -> bool:
        return self.read_only or self.idempotent

    @classmethod
    def of(cls, function: object) -> "ToolTraits":
        return getattr(function, _TRAITS, cls())


@overload
def tool(function: Function, /) -> Function: ...
@overload
def tool(
    *, read_only: bool = False, idempotent: bool = False, stand_in: JsonValue = None
) -> Callable[[Function], Function]: ...
def tool(
    function: Any = None, /, *, read_only: bool = False, idempotent: bool = False, stand_in: JsonValue = None
) -> Any:
    """Says more about a function that serves as a tool. The function itself is left as it is.

    Only a `read_only` tool really runs in `eval` and `improve`. Any other returns the case's recording,
    or else its `stand_in`. An `idempotent` tool may be called again when a crash hid its result.
    """

    def mark(function: Function) -> Function:
        setattr(function, _TRAITS, ToolTraits(read_only, idempotent, stand_in))
        return function

    return mark(function) if function else mark


class ToolRefusal(Exception):
    """The call was wrong. The message goes to the model, so that it can correct itself."""


class ToolDenied(ToolRefusal):
    """A guardrail stopped the call. The audit log records which one."""

    def __init__(self, guard: str, message: str) -> None:
        super().__init__(message)
        self.guard = guard


class Tool(Protocol):
    @property
    def spec(self) -> ToolSpec: ...

    @property
    def traits(self) -> ToolTraits: ...

    async def prepare(self) -> None:
        """Comes before each use of `spec`, for a tool that must fetch it. An outage shows only in `call`."""

    def validate(self, arguments: Arguments) -> None:
        """Raises ToolRefusal, and runs nothing."""

    async def call(self, arguments: Arguments, context: RunContext) -> str:
        """Raises ToolRefusal for a wrong call. Raises MachineryError for an outage."""


def tool_name(reference: str) -> str:
    """What the model calls the tool that `module:function` names."""
    return reference.rpartition(":")[2].rpartition(".")[2]


def comparable(arguments: Arguments, spec: ToolSpec | None) -> dict[str, object]:
    """Arguments in a form that is equal for equal calls: defaults filled in, and values loosened."""
    fields = spec.parameters.get("properties", {}) if spec else {}
    defaults = {name: field["default"] for name, field in fields.items() if "default" in field}
    return {name: loosen(value) for name, value in {**defaults, **arguments}.items() if value is not None}


def loosen(value: JsonValue) -> object:
    """Forgets letter case and outer space, and whether 5 was written as 5, 5.0 or "5"."""
    if isinstance(value, dict):
        return {name: loosen(item) for name, item in value.items()}
    if isinstance(value, list):
        return [loosen(item) for item in value]
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return None if value is None else as_text(value).strip().casefold()
