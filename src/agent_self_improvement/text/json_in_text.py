"""Finds the JSON in a model's reply, among prose, quotations, footnotes and code fences."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NoReturn

from pydantic import JsonValue

MOST_UNCLOSED = 20
"""Each costs a pass over the rest of the reply."""

_OPENING = re.compile(r"""\{\s*(?:["'\u201c}]|\w+\s*:|/[/*])|\[\s*(?:[\[\]{"']|true|false|null|(?P<number>-?\d))""")
_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*+"|\\.|(?P<open>[{\[])|(?P<close>[}\]])', re.DOTALL)
_FRESH_START = re.compile(r'```|[^\s,\[](?<!":)[ \t\r]*+\n\s*+(?<=\n)(?=[{\[])')
_FOOTNOTE = re.compile(r"\[[\d\s,-]+]")


@dataclass(frozen=True)
class Piece:
    """An outermost object or list. What is nested in it is never a piece, even when this one is broken."""

    text: str
    is_closed: bool
    is_fenced: bool
    has_own_lines: bool

    @property
    def value(self) -> JsonValue:
        """None if it is not valid JSON."""
        try:
            return strict_json(self.text)
        except ValueError:
            return None

    @property
    def may_be_a_footnote(self) -> bool:
        return not self.is_fenced and _FOOTNOTE.fullmatch(self.text) is not None


def strict_json(text: str) -> JsonValue:
    """Raises ValueError for anything but JSON, which has no NaN."""

    def refuse(constant: str) -> NoReturn:
        raise ValueError(f"{constant} is not JSON")

    try:
        value: JsonValue = json.loads(text, parse_constant=refuse)
    except RecursionError:
        raise ValueError("it is nested too deep") from None
    return value


def pieces(reply: str) -> Iterator[Piece]:
    end = unclosed = 0
    while found := _OPENING.search(reply, end):
        start = found.start()
        closing = _closing(reply, start)
        unclosed += closing is None
        if closing is None and unclosed > MOST_UNCLOSED:
            end = len(reply)
        elif closing is None and found["number"]:  # An interval, such as [0, 1).
            end = found.end()
            continue
        else:
            end = closing or (fresh.end() if (fresh := _FRESH_START.search(reply, start)) else len(reply))
        before, after = reply[max(start - 40, 0) : start], reply[end : end + 40]
        yield Piece(
            reply[start:end],
            is_closed=closing is not None,
            is_fenced=re.search(r"```\w*\s*\Z", before) is not None and after.lstrip().startswith("```"),
            has_own_lines=not (before.rpartition("\n")[2] + after.partition("\n")[0]).strip(),
        )


def _closing(reply: str, start: int) -> int | None:
    depth = 0
    for found in _BRACKET.finditer(reply, start):
        depth += bool(found["open"]) - bool(found["close"])
        if not depth:
            return found.end()
    return None


def find_json(reply: str, opening: str = "{") -> JsonValue:
    """The object (or, for "[", the list) that a reply gives as its answer. None if that one is broken.

    One that is set apart goes before one inside a sentence, and a later one before a draft.
    """

    def prominence(piece: Piece) -> tuple[bool, ...]:
        return piece.is_fenced, not piece.may_be_a_footnote, piece.has_own_lines, not piece.text[1:-1].isdigit()

    fitting = [piece for piece in pieces(reply) if piece.text.startswith(opening)]
    return max(reversed(fitting), key=prominence).value if fitting else None
