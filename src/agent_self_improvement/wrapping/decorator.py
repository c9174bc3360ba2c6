"""`@improvable`: each call of a user's own agent function becomes a recorded run, on the active version."""

import asyncio
import functools
import inspect
import re
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import aclosing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, overload
from uuid import UUID

from pydantic import JsonValue
from pydantic_core import to_jsonable_python

from agent_self_improvement._util import loop
from agent_self_improvement._util.logs import WORK
from agent_self_improvement._util.once import locked_cached_property
from agent_self_improvement.contracts.artifacts import NAME_PATTERN
from agent_self_improvement.contracts.errors import InputError, NoAgent
from agent_self_improvement.contracts.side_effects import current_origin
from agent_self_improvement.text.formatting import as_text
from agent_self_improvement.tools.references import tool_name
from agent_self_improvement.user_code.declared_tools import DeclaredTools, descriptions_in
from agent_self_improvement.user_code.entry import DECLARED, MAIN, Declared, Pinned, Prompt, pinned, pinning
from agent_self_improvement.user_code.entry_calls import as_variables, entry_parameters
from agent_self_improvement.user_code.streams import ascoped, is_stream, scoped
from agent_self_improvement.wrapping.direct_calls import DirectCall

if TYPE_CHECKING:
    from agent_self_improvement.composition_root.runtime import Runtime

Function = TypeVar("Function", bound=Callable[..., Any])


@overload
def improvable(function: Function, /) -> Function: ...


@overload
def improvable(
    prompt: str = "", /, *, folder: str | Path | None = None, tools: DeclaredTools | str | None = None, **prompts: str
) -> Callable[[Function], Function]: ...


def improvable(
    prompt: Any = "", /, *, folder: str | Path | None = None, tools: DeclaredTools | str | None = None, **prompts: str
) -> Any:
    """Marks your own agent function, so that its calls are recorded and its prompts can be improved.

    The function's first argument is the input. Name the function in the setting `entry`, and read its prompts with
    `pinned_prompt`. It may be async, and it may stream by yielding pieces of text.

    Args:
        prompt: The main prompt of version 1.
        folder: The agent's folder or an exported version, relative to the function's file. By default it is searched
            for from that file upwards.
        tools: Tools whose descriptions can be improved: a list of JSON definitions, read with `pinned_tools`, or texts
            by `TOOL` and `TOOL/ARGUMENT`, read with `pinned_description`. Plain text is a prompt named `tools`.
        **prompts: Further prompts of version 1, by name.

    Example:
        ```python
        @improvable("Route the ticket to a team.")
        def route(ticket: str) -> str:
            return ask_my_model(system=pinned_prompt().text, user=ticket)
        ```
    """
    if callable(prompt):
        return improvable()(prompt)
    if isinstance(tools, str):
        prompts, tools = {**prompts, "tools": tools}, None
    for name, text in {**prompts, "prompt": prompt}.items():
        if not (isinstance(text, str) and re.fullmatch(NAME_PATTERN, name)):
            raise InputError(f"@improvable takes each prompt as text under a plain name, and {name!r} is not that.")
    descriptions = {} if tools is None else descriptions_in(tools)
    declared = Declared({MAIN: prompt, **prompts}, descriptions, None if isinstance(tools, Mapping) else tools)
    return lambda function: _wrap(_Wrapped(function, declared, folder))


def _wrap(wrapped: "_Wrapped") -> Callable[..., Any]:
    function = wrapped.function

    def call(*args: Any, **kwargs: Any) -> Any:
        if (outer := _outer_call()) is not None:
            with pinning(view := wrapped.inside(outer)):
                return _kept_pinned(function(*args, **kwargs), view)
        # The function stays on the caller's thread, where its connections and thread-locals are.
        turn = wrapped.begin(args, kwargs)
        turn.wait_for_prompts()
        with turn.reporting(), turn.calling():
            value = function(*args, **kwargs)
        return turn.relay(value) if is_stream(value) else turn.finish(value)

    async def acall(*args: Any, **kwargs: Any) -> Any:
        if (outer := _outer_call()) is not None:
            with pinning(view := wrapped.inside(outer)):
                return _kept_pinned(await _awaited(function(*args, **kwargs)), view)
        turn = await asyncio.to_thread(wrapped.begin, args, kwargs)
        await turn.await_prompts()
        async with turn.areporting():
            with turn.calling():
                value = await _awaited(function(*args, **kwargs))
        return turn.relay(value) if is_stream(value) else await turn.afinish(value)

    # Frameworks look at a function's kind to tell how to call it, so each kind keeps its own.
    def stream(*args: Any, **kwargs: Any) -> Iterator[Any]:
        yield from call(*args, **kwargs)

    async def astream(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        async with aclosing(await acall(*args, **kwargs)) as pieces:
            async for piece in pieces:
                yield piece

    kinds: dict[Callable[[object], bool], Callable[..., Any]] = {
        inspect.iscoroutinefunction: acall,
        inspect.isgeneratorfunction: stream,
        inspect.isasyncgenfunction: astream,
    }
    chosen = functools.wraps(function)(next((kinds[is_kind] for is_kind in kinds if is_kind(function)), call))
    setattr(chosen, DECLARED, wrapped.declared)
    return chosen


async def _awaited(value: Any) -> Any:
    return await value if inspect.iscoroutine(value) else value


def _kept_pinned(value: Any, view: Pinned) -> Any:
    """A stream's code runs after the call has returned."""
    if inspect.isasyncgen(value):
        return ascoped(value, lambda: pinning(view))
    return scoped(value, lambda: pinning(view)) if inspect.isgenerator(value) else value


def _outer_call() -> Pinned | None:
    """A thread or a process that an experiment started has no prompts, but must not begin a live run."""
    return pinned.get() or (Pinned({}, in_experiment=True) if current_origin().in_experiment else None)


@dataclass
class _Wrapped:
    function: Callable[..., Any]
    declared: Declared
    folder: str | Path | None

    def __post_init__(self) -> None:
        self._input, _ = entry_parameters(self.function)

    def inside(self, outer: Pinned) -> Pinned:
        """Called within another function's run, it is only a helper, and has its own starting prompts."""
        return outer if outer.function == self.function.__name__ else self._starting(in_experiment=outer.in_experiment)

    def _starting(self, *, in_experiment: bool) -> Pinned:
        prompts = {name: Prompt.plain(text) for name, text in self.declared.prompts.items()}
        return Pinned(prompts, in_experiment, self.function.__name__, self.declared.descriptions, self.declared.tools)

    def begin(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> DirectCall:
        from agent_self_improvement._util.run_inputs import task_from

        turn, given = DirectCall(self.function), inspect.signature(self.function).bind(*args, **kwargs).arguments
        text = as_text(to_jsonable_python(given.get(self._input, ""), fallback=str))
        if (runtime := self._runtime) is None or runtime.entry is None or not text.strip():
            turn.pinned.set_result(self._starting(in_experiment=False))
            turn.run.set_result(None)
            return turn
        loop.require_free_to_wait()
        values = self._variables(given)
        who = {name: str(given[name]) for name in ("user", "session") if _is_a_name(given.get(name))}
        task = task_from(text, {name: values[name] for name in values.keys() - {"user", "session"}}, **who)
        turn.run = loop.start(runtime.runner.run(task, entry=replace(runtime.entry, call=turn.entry)))
        return turn

    @functools.cached_property
    def _variables(self) -> Callable[[Mapping[str, Any]], dict[str, JsonValue]]:
        return as_variables(self.function)  # Not when it is decorated, as its annotations may name later classes.

    @locked_cached_property
    def _runtime(self) -> "Runtime | None":
        from agent_self_improvement.agent_folder.folder import AgentFolder
        from agent_self_improvement.composition_root.entry_function import build_entry
        from agent_self_improvement.composition_root.opening import ready
        from agent_self_improvement.composition_root.runtime import Runtime
        from agent_self_improvement.user_code.declared_prompts import unused_edits

        source, name = Path(inspect.getfile(inspect.unwrap(self.function))).resolve(), self.function.__name__
        try:
            home = AgentFolder.find((source.parent if source.exists() else Path()) / (self.folder or ""))
            if tool_name((settings := home.read_settings()).entry or "") != name:
                raise NoAgent(f'{home.settings_file} does not name it. Set entry = "{source.stem}:{name}" there.')
        except NoAgent as error:
            if self.folder:
                raise
            WORK.warning("%s runs on its starting prompts, unrecorded. %s", name, error)
            return None
        runtime = Runtime(home, settings, {})
        # Loading the entry by its name would run its module again.
        runtime.entry = build_entry(self.function, self.declared, settings, runtime.catalog)
        _ = ready(runtime).runner
        with runtime.store.read() as uow:
            for message in unused_edits(uow, self.declared) if not home.is_export else ():
                WORK.warning("%s: %s", name, message)
        return runtime


def _is_a_name(value: object) -> bool:
    """A database's or an HTTP client's `session` is shared by all callers, and must not join their conversations."""
    return isinstance(value, str | int | UUID) and value != ""
