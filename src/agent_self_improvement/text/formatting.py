"""Formats values for people to read, and measures them."""

import json
import math
import re

from pydantic import JsonValue
from pydantic_core import from_json, to_json

BYTES_PER_TOKEN = 3.5
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_DEPTH_OF_A_RECORD = 100


def as_text(value: JsonValue) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def shorten(text: str, limit: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def printable(text: str) -> str:
    """Shows the control characters that a terminal would obey."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def well_formed(text: str) -> str:
    """Replaces half a surrogate pair, which Python and JSON can hold and UTF-8 cannot."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def stored_size(value: JsonValue) -> int:
    """Raises ValueError for a value that could not be stored, or read back from inside a record."""
    text = to_json(value)
    if not isinstance(value, str):
        from_json(b"[" * _DEPTH_OF_A_RECORD + text + b"]" * _DEPTH_OF_A_RECORD)
    return len(text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def points(gain: float) -> str:
    """A difference in score, in points out of 100. One that rounding would hide keeps its first digit."""
    return f"{gain * 100:+.1g}" if 1e-4 < abs(gain) < 0.005 else f"{round(gain * 100):+d}"


def estimate_tokens(text: str) -> int:
    return math.ceil(len(text.encode()) / BYTES_PER_TOKEN)
