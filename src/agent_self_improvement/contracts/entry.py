"""A user's own agent function, which answers in the model's place, and what it reads from the pinned version."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from agent_self_improvement.contracts.errors import SetupError, unknown
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.contracts.side_effects import agent_call

MAIN = "main"
DECLARED = "__asi_prompts__"
"""The attribute in which `@improvable` leaves a function's starting prompts, by name."""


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


EntryCall = Callable[[Run, Pinned], Awaitable[object]]
"""Calls the function for a run, with `pinned` set."""

pinned: ContextVar[Pinned | None] = ContextVar("pinned", default=None)


def pinned_prompt(name: str = MAIN) -> Prompt:
    """Returns a prompt of the version that is answering. Call it inside an `improvable` function.

    Args:
        name: A name given to `improvable`. The default is the main prompt, which includes the few-shot examples.
    """
    if (current := pinned.get()) is None:
        raise SetupError(
            "pinned_prompt() was called outside a run. Mark your agent function with @improvable. "
            "If it starts threads of its own, read the prompt first and pass it to them."
        )
    if name not in current.prompts:
        raise SetupError(f"{unknown('prompt', name, current.prompts)} Declare it as @improvable({name}=TEXT).")
    return current.prompts[name]


@contextmanager
def pinning(view: Pinned) -> Iterator[None]:
    token = pinned.set(view)
    try:
        with agent_call(in_experiment=view.in_experiment):
            yield
    finally:
        pinned.reset(token)


def declared_prompts(function: object) -> dict[str, str]:
    return dict(getattr(function, DECLARED, {}))
