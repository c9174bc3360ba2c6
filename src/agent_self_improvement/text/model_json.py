"""Reads the JSON object that a judge or a proposer was asked for."""

import json
from collections.abc import Collection, Iterable
from typing import Any

from agent_self_improvement.text.json_in_text import Piece, pieces


def own_object(reply: str, keys: Collection[str], shown: Iterable[str] = ()) -> dict[str, Any] | None:
    """The last object that names one of these keys and is no quotation from what the model was `shown`.

    If that one cannot be read, there is none: a draft before it does not count. Its keys are put in lower case.
    """
    quotable = [_repaired(piece, keys) for text in shown for piece in _naming(text, keys)]
    for piece in reversed(_naming(reply, keys)):
        found = _repaired(piece, keys)
        if found is None:
            return None
        is_quoted = found in quotable and reply.strip().removeprefix("```json").strip("`\r\n ") != piece.text
        if found.keys() & set(keys) and not is_quoted:
            return found
    return None


def _naming(text: str, keys: Collection[str]) -> list[Piece]:
    return [piece for piece in pieces(text) if _mentions(piece.text, keys)]


def _mentions(text: str, keys: Collection[str]) -> int:
    return sum(map(text.lower().count, keys))


def _repaired(piece: Piece, keys: Collection[str]) -> dict[str, Any] | None:
    """Mends quotes, commas and line breaks. It completes nothing that was cut off, and drops no rival value."""
    value: Any = piece.value
    if value is None and piece.is_closed:
        import json_repair

        try:
            value = json_repair.loads(piece.text)
        except (ValueError, RecursionError):
            return None
    if _mentions(json.dumps(value), keys) < _mentions(piece.text, keys):
        return None
    value = value[0] if isinstance(value, list) and len(value) == 1 else value
    return {key.strip().lower(): item for key, item in value.items()} if isinstance(value, dict) else None
