"""A user's own agent function, which answers in the model's place, and what it reads from the pinned version."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from agent_self_improvement.capture.spans import SpanSink
from agent_self_improvement.contracts.errors import SetupError, unknown
from agent_self_improvement.contracts.llm import Delta, ignore_text
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.contracts.side_effects import agent_call
from agent_self_improvement.user_code.declared_tools import ToolDefinition, redescribed

MAIN = "main"
DECLARED = "__asi_declared__"
"""The attribute in which `@improvable` leaves what a function declares."""


@dataclass(frozen=True)
class Declared:
    """The texts as a function's code gives them. They stand in for any that the version lacks."""

    prompts: Mapping[str, str] = field(default_factory=dict)
    descriptions: Mapping[str, str] = field(default_factory=dict)
    """By `TOOL` or `TOOL/ARGUMENT`."""
    tools: Sequence[ToolDefinition] | None = None
    """The whole definitions, if the descriptions came in those."""


@dataclass(frozen=True)
class Prompt:
    """All that goes before the user's message, in both of the forms that libraries take."""

    text: str
    """As one text, for a system message or `instructions`."""
    messages: list[Any]
    """As `{"role", "content"}` chat messages, with the examples as earlier turns. Small models follow these best."""
    run_id: str | None = None
    """To give feedback on. None where there is no agent, and in an experiment."""

    @classmethod
    def plain(cls, text: str, run_id: str | None = None) -> "Prompt":
        return cls(text, [{"role": "system", "content": text}] if text.strip() else [], run_id)


@dataclass(frozen=True, eq=False)
class Pinned:
    """What one call of the function can see."""

    prompts: Mapping[str, Prompt]
    in_experiment: bool = False
    function: str = ""
    """Its name, which tells it from another marked function that it calls."""
    descriptions: Mapping[str, str] = field(default_factory=dict)
    tools: Sequence[ToolDefinition] | None = None
    sink: SpanSink | None = None
    """Where the spans of its own calls go."""
    on_text: Callable[[Delta], None] = ignore_text
    """Where its answer goes piece by piece, if it streams."""
    prompts_read: set[str] = field(default_factory=set)


class Streamed(str):
    """The text that a function yielded. Its reader has had it already, so no repair could reach them."""

    @classmethod
    def of(cls, pieces: Iterable[object]) -> "Streamed":
        """Other pieces, such as progress events, are no part of the answer."""
        return cls("".join(piece for piece in pieces if isinstance(piece, str)))


EntryCall = Callable[[Run, Pinned], Awaitable[object]]
"""Calls the function for a run, with `pinned` set."""

pinned: ContextVar[Pinned | None] = ContextVar("pinned", default=None)


def pinned_prompt(name: str = MAIN) -> Prompt:
    """Returns a prompt of the version that is answering. Call it inside an `improvable` function.

    Args:
        name: A name given to `improvable`. The default is the main prompt, which includes the few-shot examples.
    """
    current = _current("pinned_prompt")
    if name not in current.prompts:
        raise SetupError(f"{unknown('prompt', name, current.prompts)} Declare it as @improvable({name}=TEXT).")
    current.prompts_read.add(name)
    return current.prompts[name]


def pinned_tools() -> list[Any]:
    """Returns the tool definitions that were given to `improvable`, with the descriptions of the version that answers.

    Example:
        ```python
        client.chat.completions.create(model=MODEL, messages=messages, tools=pinned_tools())
        ```
    """
    if (current := _current("pinned_tools")).tools is None:
        raise SetupError("No tool definitions are declared. Give them as a list, in @improvable(tools=[...]).")
    return redescribed(current.tools, current.descriptions)


def pinned_description(name: str) -> str:
    """Returns one description of the version that is answering, for a framework that builds the tool definitions.

    Args:
        name: `TOOL` or `TOOL/ARGUMENT`, as declared in the `tools` of `improvable`.
    """
    if name not in (descriptions := _current("pinned_description").descriptions):
        raise SetupError(
            f"{unknown('description', name, descriptions)} Declare it as @improvable(tools={{{name!r}: TEXT}})."
        )
    return descriptions[name]


def _current(reader: str) -> Pinned:
    if (current := pinned.get()) is None:
        raise SetupError(
            f"{reader}() was called outside a run. Mark your agent function with @improvable. "
            "If it starts threads of its own, read the text first and pass it to them."
        )
    return current


@contextmanager
def pinning(view: Pinned) -> Iterator[None]:
    token = pinned.set(view)
    try:
        with agent_call(in_experiment=view.in_experiment):
            yield
    finally:
        pinned.reset(token)


def declared_by(function: object) -> Declared:
    return getattr(function, DECLARED, Declared())
