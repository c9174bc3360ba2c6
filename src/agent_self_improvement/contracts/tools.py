"""Tools: what the model may call."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar, overload

from pydantic import JsonValue

from agent_self_improvement.contracts.artifacts import Blueprint, CodeTool, Workflow
from agent_self_improvement.contracts.budget import Budget
from agent_self_improvement.contracts.errors import InfrastructureError
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.llm import ToolSpec
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.runs import Assignment, Run
from agent_self_improvement.contracts.side_effects import DEFAULT_STAND_IN, guarded
from agent_self_improvement.contracts.stored.questions import HumanInputRequest

Arguments = Mapping[str, JsonValue]
Function = TypeVar("Function", bound=Callable[..., Any])

_TRAITS = "__asi_tool__"


class Host(Protocol):
    """The kernel, as one tool call sees it.

    A wait unwinds the call, which later starts again from its top. So only a repeatable tool may wait.
    """

    @property
    def blueprint(self) -> Blueprint: ...

    @property
    def workflow(self) -> Workflow:
        """The one that this run is walking."""

    @property
    def inputs(self) -> list[str]:
        """What users have said to this run's family, in this conversation. Each image is there by name."""

    @property
    def has_heard_outsiders(self) -> bool:
        """Whether an end user's words, or an outside tool's output, may have steered the run."""

    @property
    def recalled(self) -> Collection[str]:
        """The ids of the facts that have entered this run's prompts."""

    @property
    def memory_pin(self) -> tuple[int | None, str | None]:
        """The run's revision of memory, and the origin that it must be blind to."""

    @property
    def has_spawned(self) -> bool:
        """Whether this call has already started its children, before a wait or a crash."""

    async def ask(self, prompt: HumanInputRequest) -> str: ...

    def spawn(self, assignments: Sequence[Assignment]) -> None: ...

    async def join(self) -> list[Run]:
        """Runs this call's children side by side, until all have ended."""

    def follow(self, version: int | None) -> None:
        """Moves the run to the active version, unless it is on this one already."""


@dataclass(frozen=True)
class RunContext:
    """What a tool can know about the run that called it.

    To receive it, annotate one of the tool's parameters with this class. The model neither sees nor sets it.

    Attributes:
        run_id: The run's id.
        user: The end user, if the run has one.
        session: The conversation's id, if the run has one.
        variables: The run's variables.
        in_experiment: Whether this is an evaluation instead of a live run.
        permissions: The tools that the run may use.
        budget: The run's limits and what it has spent.

    Example:
        ```python
        def my_orders(context: RunContext) -> list[str]:
            return orders_of(context.user)
        ```
    """

    run_id: RunId
    user: str | None
    session: str | None
    variables: Mapping[str, JsonValue]
    in_experiment: bool
    call_id: str = ""
    """The same each time that this call is tried, so it serves as an idempotency key."""
    permissions: frozenset[str] = frozenset()
    budget: Budget = field(default_factory=Budget)
    _host: Host | None = None

    @property
    def host(self) -> Host:
        if self._host is None:
            raise InfrastructureError("This RunContext belongs to no run, so it can neither wait nor spawn.")
        return self._host

    async def ask(self, question: str, options: Sequence[str] = ()) -> str:
        """Asks a person, and waits for the answer. The tool must be async, and marked `idempotent` or `read_only`.

        Args:
            question: What to ask.
            options: Answers to suggest.
        """
        return await self.host.ask(HumanInputRequest(question=question, options=tuple(options)))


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

    @staticmethod
    def marks(function: object) -> bool:
        """Whether `@tool` was put on the function."""
        return hasattr(function, _TRAITS)


@overload
def tool(function: Function, /) -> Function: ...
@overload
def tool(
    *, read_only: bool = False, idempotent: bool = False, stand_in: JsonValue = None
) -> Callable[[Function], Function]: ...
def tool(
    function: Any = None, /, *, read_only: bool = False, idempotent: bool = False, stand_in: JsonValue = None
) -> Any:
    """Declares how a tool may be run. A plain function is a tool too, and is assumed to have side effects.

    In an evaluation only a read-only tool really runs, also when your own agent function calls it. Any other returns
    the result that the case recorded, or else its stand-in. An environment's tool of the same name answers for either.

    Args:
        read_only: The tool has no side effects.
        idempotent: The tool may be called again if a crash lost its result.
        stand_in: What the tool returns in an evaluation when the case has no recorded result.

    Example:
        ```python
        @tool(read_only=True)
        def order_status(order: str) -> str:
            return orders[order].status
        ```
    """

    def mark(function: Any) -> Any:
        if inspect.isfunction(function):
            function = guarded(function, DEFAULT_STAND_IN if stand_in is None else stand_in, read_only=read_only)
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

    async def check(self) -> None:
        """Raises InfrastructureError if a call would meet an outage, without making one."""

    def validate(self, arguments: Arguments) -> None:
        """Raises ToolRefusal, and runs nothing."""

    async def call(self, arguments: Arguments, context: RunContext) -> str:
        """Raises ToolRefusal for a wrong call. Raises InfrastructureError for an outage."""


class ToolRegistry(Protocol):
    @property
    def built_in(self) -> Collection[str]: ...

    def load(self, reference: str) -> Tool:
        """A built-in name, `module:function` or `mcp:SERVER.TOOL`. Raises InputError when it leads nowhere."""

    def wrap(self, function: Callable[..., Any]) -> Tool:
        """A tool that no reference leads to."""

    def load_written(self, artifact: CodeTool) -> Tool:
        """Raises InputError when the code does not define the function."""


class CodeResult(Record):
    printed: str
    value: JsonValue = None
    """That of the last expression."""
    error: str | None = None
    reached_out: bool = False
    """It tried to use a file, the environment or the network."""

    def require_success(self) -> None:
        if self.reached_out:
            said = self.error or "The sandbox has no files, environment or network."
            raise ToolDenied("sandbox", self.printed + said)
        if self.error:
            raise ToolRefusal(self.printed + self.error)


class Sandbox(Protocol):
    async def run(self, code: str, inputs: Mapping[str, JsonValue] | None = None) -> CodeResult: ...
