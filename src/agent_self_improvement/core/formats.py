"""Holds a reply to its learned format: by the provider where that can be done, and by mending it afterwards."""

import difflib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic import JsonValue
from pydantic_core import from_json

from agent_self_improvement.contracts.artifacts import ReplyFormat
from agent_self_improvement.contracts.llm import Endpoint, JsonSchema, LlmRequest
from agent_self_improvement.contracts.text import as_text, bare, find_json
from agent_self_improvement.core.labelling import label_in

CLOSE_SPELLING = 0.8


def enforced(request: LlmRequest, form: ReplyFormat, endpoint: Endpoint) -> LlmRequest:
    """Few providers take a schema together with tools, or one for anything but an object."""
    if request.tools:
        return request
    is_object = form.shape is not None and form.shape.get("type") == "object"
    return replace(
        request, choices=form.labels * endpoint.takes_choices, output_schema=form.shape if is_object else None
    )


def opened(form: ReplyFormat) -> ReplyFormat:
    """Without its closed sets, for when memory may hold an answer that no case has."""
    return ReplyFormat(shape=form.shape and _without_enums(form.shape))


def mended(reply: str, form: ReplyFormat) -> str:
    """Changes only the form. A reply that cannot be read is left as it is, and nothing is made up."""
    if form.shape is None:
        return _nearest(reply, form.labels) or reply
    found = find_json(reply, "[" if form.shape.get("type") == "array" else "{")
    return reply if found is None else as_text(_fitted(found, form.shape))


def _fitted(value: JsonValue, shape: JsonSchema) -> JsonValue:
    kinds = shape.get("type", ())
    if isinstance(value, dict) and "properties" in shape:
        given = {bare(name): item for name, item in value.items()}
        fields = shape["properties"].items()
        return {name: _fitted(given[bare(name)], field) for name, field in fields if bare(name) in given} or value
    if isinstance(value, list):
        return [_fitted(item, shape.get("items", {})) for item in value]
    if isinstance(value, str) and "enum" in shape:
        return _nearest(value, [*filter(None, shape["enum"])]) or value
    if isinstance(value, str) and kinds and "string" not in kinds:
        with suppress(ValueError):
            parsed: JsonValue = from_json(value.lower(), allow_inf_nan=False)
            return parsed
    return value


def _nearest(text: str, labels: Sequence[str]) -> str | None:
    by_spelling = {bare(label): label for label in labels}
    close = difflib.get_close_matches(bare(text), by_spelling, n=1, cutoff=CLOSE_SPELLING)
    misspelled = (by_spelling[each] for each in close if each[:2] == bare(text)[:2])  # "unpaid" is no slip for "paid".
    return label_in(text, labels) or next(misspelled, None)


def _without_enums(shape: JsonSchema) -> JsonSchema:
    kept: dict[str, Any] = {key: value for key, value in shape.items() if key != "enum"}
    if "items" in shape:
        kept["items"] = _without_enums(shape["items"])
    if "properties" in shape:
        kept["properties"] = {name: _without_enums(field) for name, field in shape["properties"].items()}
    return kept
