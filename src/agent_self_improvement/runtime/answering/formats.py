"""Reads a reply as the label or the JSON that the cases lead one to expect. Only its spelling may change."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal

from pydantic import JsonValue

from agent_self_improvement.contracts.artifacts import ReplyFormat
from agent_self_improvement.contracts.llm import JsonSchema
from agent_self_improvement.text.formatting import as_text
from agent_self_improvement.text.spelling import readings, spelled_as

REMINDER = (
    "Unless your instructions say otherwise, answer again with the {what} alone. It may differ from every example."
)

_OPENING = re.compile(r"(?:\A|[\n:]|```(?:json)?|`)[ \t]*\Z", re.IGNORECASE)
_CLOSING = re.compile(r"[ \t.]*(?:\Z|[\r\n`])")
_KINDS = {bool: "boolean", int: "number", float: "number", type(None): "null"}


def read(reply: str, form: ReplyFormat, prompt: str) -> str | None:
    """The reply in the cases' spelling. None if it is no label or no JSON."""
    return _label(reply, form.labels, prompt) if form.shape is None else _json(reply, form.shape)


def reminder(form: ReplyFormat) -> str:
    return REMINDER.format(what="label" if form.shape is None else "JSON")


def _label(reply: str, labels: Sequence[str], prompt: str) -> str | None:
    """One that no case has is a label too, if the prompt names it or it is as short as the others."""
    own = [*readings(reply)][-1]
    if label := spelled_as(reply, labels):
        is_another = own != label and _names(prompt, own) and _names(prompt, label)  # Such as mW and MW.
        return reply if is_another else label
    is_short = any(len(own.split()) <= len(label.split()) for label in labels)
    return reply if is_short or _names(prompt.lower(), own.lower()) else None


def _names(prompt: str, label: str) -> bool:
    # Scripts that are written without spaces have no word boundary to look for.
    return re.search(rf"(?<!\w){re.escape(label)}(?!\w)", prompt, re.ASCII) is not None


def _json(reply: str, shape: JsonSchema) -> str | None:
    opening, closing = "[]" if shape.get("type") == "array" else "{}"
    whole = reply.strip()
    for text in (whole, _set_apart(whole, opening, closing)):
        with suppress(ValueError, RecursionError):
            json.loads(text)
            return _respelled(text, shape)
    return None


def _set_apart(reply: str, opening: str, closing: str) -> str:
    """From the first bracket to the last, so that two values are none. One inside a sentence is only quoted."""
    start, end = reply.find(opening), reply.rfind(closing) + 1
    return (
        reply[start:end] if 0 <= start < end and _OPENING.search(reply[:start]) and _CLOSING.match(reply, end) else ""
    )


def _respelled(text: str, shape: JsonSchema) -> str:
    """Left as it is where writing it out again would lose a digit or a repeated key."""

    def exactly(source: str) -> object:
        return json.loads(source, parse_float=Decimal, object_pairs_hook=tuple)

    value = json.loads(text)
    is_lossless = isinstance(value, dict | list) and exactly(as_text(value)) == exactly(text)
    return as_text(_fitted(value, shape)) if is_lossless else text


def _fitted(value: JsonValue, shape: JsonSchema) -> JsonValue:
    if isinstance(value, dict):
        fields = shape.get("properties", {})
        meant = {key: spelled_as(key, fields) or key for key in value}
        names = [*meant.values()]
        given = {name if names.count(name) == 1 else key: value[key] for key, name in meant.items()}
        return {name: _fitted(given[name], fields.get(name, {})) for name in {**fields, **given} if name in given}
    if isinstance(value, list):
        return [_fitted(item, shape.get("items", {})) for item in value]
    if not isinstance(value, str):
        return value
    if "enum" in shape:
        return spelled_as(value, filter(None, shape["enum"])) or value
    kinds = shape.get("type", "string")
    if "string" not in kinds:
        with suppress(ValueError, RecursionError):
            parsed: JsonValue = json.loads(value.lower())
            if _KINDS.get(type(parsed), "other") in kinds and json.dumps(parsed, allow_nan=False) == value.lower():
                return parsed
    return value
