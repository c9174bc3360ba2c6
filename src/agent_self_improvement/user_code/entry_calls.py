"""Calls a user's agent function with a run's input and variables, as the types that it asks for."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, get_type_hints

from pydantic import JsonValue, PydanticUserError, TypeAdapter, ValidationError

from agent_self_improvement.contracts.errors import AgentFailure, InputError, SetupError
from agent_self_improvement.contracts.llm import Delta
from agent_self_improvement.contracts.records import explain
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.text.formatting import well_formed
from agent_self_improvement.user_code.calling import call_user_code
from agent_self_improvement.user_code.entry import EntryCall, Pinned, Streamed, pinning
from agent_self_improvement.user_code.propagation import propagate_experiments
from agent_self_improvement.user_code.streams import drain, is_stream


def entry_parameters(function: Callable[..., Any]) -> tuple[str, list[str]]:
    """The name of the input, and those of the other arguments that can be given by name."""
    name = getattr(function, "__name__", "The function")
    found = [it for it in inspect.signature(function).parameters.values() if it.name not in ("self", "cls")]
    if not found or found[0].kind in (found[0].KEYWORD_ONLY, found[0].VAR_KEYWORD):
        raise InputError(f"{name} must take the input as its first argument.")
    return found[0].name, [it.name for it in found[1:] if it.kind in (it.POSITIONAL_OR_KEYWORD, it.KEYWORD_ONLY)]


def as_entry(function: Callable[..., Any]) -> EntryCall:
    """A run's variables, its user and its session go to the function's arguments of those names."""
    (first, others), parameters = entry_parameters(function), inspect.signature(function).parameters
    needed = {name for name in others if parameters[name].default is inspect.Parameter.empty}
    adapters = _adapters(function)

    async def call(run: Run, view: Pinned) -> object:
        if "self" in parameters:
            raise SetupError("The entry is a method of a class. Name an instance's, as in module:instance.method.")
        who = {name: value for name in ("user", "session") if (value := getattr(run, name)) or name in needed}
        filled = {name: value for name, value in run.variables.items() if value != "" or name in needed}
        given = {
            name: _convert(adapters.get(name), value, name) for name, value in (filled | who).items() if name in others
        }
        if missing := sorted(needed - given.keys()):
            raise SetupError(
                f"Your function needs {', '.join(missing)}. Give each in `variables=` or as a column of the case "
                "file, or give it a default.",
                code="missing_variable",
                names=missing,
            )
        if view.in_experiment:
            propagate_experiments()
        with calling(function, view):
            value = await call_user_code(function, _convert(adapters.get(first), run.input, first), **given)
            return await _read_stream(value, view) if is_stream(value) else value

    return call


async def _read_stream(stream: Any, view: Pinned) -> Streamed:
    pieces: list[object] = []

    def hear(piece: object) -> None:
        pieces.append(piece)
        if isinstance(piece, str):
            view.on_text(Delta(well_formed(piece)))

    await drain(stream, hear)
    return Streamed.of(pieces)


@contextmanager
def calling(function: Callable[..., Any], view: Pinned) -> Iterator[None]:
    """Inside, the function reads this version's texts, and its spans go to this run."""
    from agent_self_improvement.capture.hooks import capturing  # OpenTelemetry is slow to import.

    with pinning(replace(view, function=getattr(function, "__name__", ""))), capturing(view.sink):
        yield


def as_variables(function: Callable[..., Any]) -> Callable[[Mapping[str, Any]], dict[str, JsonValue]]:
    """Picks the arguments that can be stored as a run's variables. A connection or a client cannot."""
    others, adapters = entry_parameters(function)[1], _adapters(function)

    def variables(given: Mapping[str, Any]) -> dict[str, JsonValue]:
        values = {name: _as_scalar(adapters.get(name), given[name]) for name in others if name in given}
        return {name: value for name, value in values.items() if _is_json(value)}

    return variables


def _as_scalar(kind: TypeAdapter[Any] | None, value: Any) -> Any:
    """A date, an enum or the like as JSON, if its annotation reads that back as the same value."""
    if kind is not None and not _is_json(value):
        with suppress(ValueError):
            dumped = kind.dump_python(value, mode="json", warnings=False)
            if isinstance(dumped, str | int | float) and kind.validate_python(dumped) == value:
                return dumped
    return value


def _is_json(value: object) -> bool:
    if isinstance(value, dict):
        return all(isinstance(key, str) and _is_json(item) for key, item in value.items())
    if isinstance(value, list):
        return all(map(_is_json, value))
    return value is None or isinstance(value, str | int | float)


def _adapters(function: Callable[..., Any]) -> dict[str, TypeAdapter[Any]]:
    """A type adapter for each parameter, from its annotation or else from a numeric or boolean default."""
    defaults = {name: type(it.default) for name, it in inspect.signature(function).parameters.items()}
    hints: dict[str, Any] = {name: kind for name, kind in defaults.items() if kind in (bool, int, float)}
    with suppress(NameError, TypeError):
        hints |= get_type_hints(function)
    adapters = {}
    for name in hints.keys() & defaults.keys():
        with suppress(PydanticUserError):  # Such as a connection, which no case can give.
            adapters[name] = TypeAdapter(hints[name])
    return adapters


def _convert(kind: TypeAdapter[Any] | None, value: JsonValue, name: str) -> object:
    """Converts to the parameter's type. Values arrive as text from case files and flags, or as stored JSON."""
    if kind is None or value is None:
        return value
    try:
        return kind.validate_python(value)
    except ValidationError as error:
        with suppress(ValidationError):
            if isinstance(value, str):
                return kind.validate_json(value)
        raise AgentFailure(f"The value for your function's `{name}` does not fit its type: {explain(error)}.") from None
