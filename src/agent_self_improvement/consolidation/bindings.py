"""Works out where each argument of a tool call came from, so that a step can fill it with no model."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from pydantic import JsonValue
from pydantic_core import from_json

from agent_self_improvement.text.formatting import as_text
from agent_self_improvement.text.personal import without_personal_details
from agent_self_improvement.text.words import words
from agent_self_improvement.traces.episodes import Episode

MAX_DEPTH, MAX_WIDTH = 4, 50
RESERVED = ("input", "previous", "error", "steps", "true", "false", "none", "not")


class UnboundArgument(Exception):
    """An argument's values are neither constant nor copied from one source, so only a model can choose them."""


def identifier(tool: str) -> str:
    return re.sub(r"\W", "_", tool, flags=re.ASCII)


def step_name(episode: Episode, position: int) -> str:
    return f"call_{position + 1}_{identifier(episode.tools[position])[:40]}"


def bind(episodes: Sequence[Episode], position: int) -> dict[str, JsonValue]:
    """Argument templates that reproduce the call at `position` in every episode."""
    given = [episode.actions[position].call.arguments for episode in episodes]
    if any(each.keys() != given[0].keys() for each in given):
        raise UnboundArgument
    sources = [dict(_sources(episode, position)) for episode in episodes]
    return {name: _binding([each[name] for each in given], sources, episodes) for name in sorted(given[0])}


def _binding(values: Sequence[JsonValue], sources: Sequence[dict[str, str]], episodes: Sequence[Episode]) -> JsonValue:
    exact = [*map(_exact, values)]
    if len({*exact}) == 1:  # To match a source that never varied could be chance.
        return _constant(values[0], sources, episodes)
    for expression in sources[0]:
        if [each.get(expression) for each in sources] == exact:
            return f"{{{{ {expression} }}}}"
    raise UnboundArgument


def _constant(value: JsonValue, sources: Sequence[dict[str, str]], episodes: Sequence[Episode]) -> JsonValue:
    """Accepts a constant only if the agent chose it: no template, personal detail, or text from a request or tool."""
    if value is None or isinstance(value, bool):
        return value
    text = as_text(value)
    said = (f"{episode.run.input} {as_text([*episode.run.variables.values()])}" for episode in episodes)
    was_said = any(f" {' '.join(words(text))} " in f" {' '.join(words(each))} " for each in said)
    was_returned = any(_exact(value) in each.values() for each in sources)
    if was_said or was_returned or any(mark in text for mark in ("{{", "{%", "{#")):
        raise UnboundArgument
    if without_personal_details(text) != text:
        raise UnboundArgument
    return value


def _sources(episode: Episode, position: int) -> Iterator[tuple[str, str]]:
    """Each expression that a step at this position could read, with its value."""
    run = episode.run
    yield from _text("input", run.input)
    for name, value in sorted(run.variables.items()):
        if name.isidentifier() and name.casefold() not in RESERVED:
            yield from _parts(name, value)
    for earlier in range(position):
        yield from _text(f"steps.{step_name(episode, earlier)}", episode.actions[earlier].result)


def _text(expression: str, text: str) -> Iterator[tuple[str, str]]:
    yield expression, _exact(text)
    with suppress(ValueError):
        yield from _parts(f"({expression} | fromjson)", from_json(text, allow_inf_nan=False))


def _parts(expression: str, value: JsonValue, depth: int = 0) -> Iterator[tuple[str, str]]:
    yield expression, _exact(value)
    if depth < MAX_DEPTH and isinstance(value, dict):
        for key in [key for key in value if key.isidentifier() and key.isascii()][:MAX_WIDTH]:
            yield from _parts(f'{expression}["{key}"]', value[key], depth + 1)
    elif depth < MAX_DEPTH and isinstance(value, list):
        for index, item in enumerate(value[:MAX_WIDTH]):
            yield from _parts(f"{expression}[{index}]", item, depth + 1)


def _exact(value: JsonValue) -> str:
    """Unlike Python's equality, it tells 1 from true."""
    return json.dumps(value, sort_keys=True)
