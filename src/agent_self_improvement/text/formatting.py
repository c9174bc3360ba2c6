"""Small rules about text that several families must agree on."""

import json
import math
import re
import unicodedata
from collections.abc import Iterable
from itertools import pairwise

import regex
from pydantic import JsonValue
from pydantic_core import from_json, to_json

from agent_self_improvement.text.json_in_text import Piece, pieces

REDACTED = "[redacted]"
BYTES_PER_TOKEN = 3.5
LONG_SECRET = 10

_LETTER = r"[\p{L}\p{N}]"
_UNSPACED = rf"[{_LETTER}&&[\p{{Ideographic}}\p{{scx=Hiragana}}\p{{scx=Katakana}}\p{{Line_Break=Complex_Context}}]]"
"""The letters of scripts that put no space between words, such as Chinese, Japanese, Thai, Khmer and Burmese."""
_SPACED = rf"[{_LETTER}--{_UNSPACED}]"
WORD = rf"(?V1:{_UNSPACED}\p{{M}}*|{_SPACED}[{_SPACED}\p{{M}}]*)"
"""A pattern for `regex`. A vowel sign or an accent belongs to its word. With no spaces, each letter is a word."""
_WORD = regex.compile(WORD, regex.V1)
_JOINED = regex.compile(rf"((?:[{_UNSPACED}\p{{Hangul}}]\p{{M}}*)+)", regex.V1)
# Tag characters tell one flag from another. The dot is what folding leaves of a Turkish capital.
_INVISIBLE = regex.compile(r"[\p{Default_Ignorable_Code_Point}--[\U000e0020-\U000e007f]]|(?<=i)\u0307", regex.V1)
_TOKEN = regex.compile(rf"(?:(?<![{_SPACED})])-)?\d+(?:[.,]\d+)*(?!{_SPACED})|{WORD}|\S", regex.V1)
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_DEPTH_OF_A_RECORD = 100


class _WithoutMarks(dict[int, int | None]):
    """A table for `str.translate` that fills itself."""

    def __missing__(self, code: int) -> int | None:
        return self.setdefault(code, None if unicodedata.category(chr(code))[0] in "PZC" else code)


_WITHOUT_MARKS = _WithoutMarks()


def folded(text: str) -> str:
    """Without letter case, invisible characters, or the difference between two encodings of one character."""
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", unicodedata.normalize("NFD", text).casefold()))


def words(text: str) -> list[str]:
    return _WORD.findall(folded(unicodedata.normalize("NFKC", text)))


def keywords(text: str) -> list[str]:
    """Words to search by. Where spaces do not end them, as in Chinese or Korean, overlapping pairs of letters."""
    found: list[str] = []
    for place, part in enumerate(_JOINED.split(folded(unicodedata.normalize("NFKC", text)))):
        if place % 2:
            letters = regex.findall(r"\P{M}\p{M}*", part)
            found += [*map("".join, pairwise(letters))] or letters
        else:
            found += _WORD.findall(part)
    return found


def tokens(text: str) -> list[regex.Match[str]]:
    """Numbers, words and marks, each with its place in the text."""
    return list(_TOKEN.finditer(text))


def bare(text: str) -> str:
    """What is left of a text without its letter case, spacing and punctuation."""
    return unicodedata.normalize("NFKC", text).casefold().translate(_WITHOUT_MARKS)


def pick(text: str, choices: Iterable[str]) -> str | None:
    """The one choice that a reply names, whatever its letter case, and with any quotes or full stop round it."""

    def plain(each: str) -> str:
        return folded(each).strip(" \t\r\n\"'`*").rstrip(".!")

    matches = {choice for choice in choices if plain(choice) == plain(text)}
    return text if text in matches else matches.pop() if len(matches) == 1 else None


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


def find_json(reply: str, opening: str = "{") -> JsonValue:
    """The object (or, for "[", the list) that a reply gives as its answer. None if that one is broken.

    One that is set apart goes before one inside a sentence, and a later one before a draft.
    """

    def prominence(piece: Piece) -> tuple[bool, ...]:
        return piece.is_fenced, not piece.may_be_a_footnote, piece.has_own_lines, not piece.text[1:-1].isdigit()

    fitting = [piece for piece in pieces(reply) if piece.text.startswith(opening)]
    return max(reversed(fitting), key=prominence).value if fitting else None


def redact(text: str, secrets: Iterable[str]) -> str:
    """A short secret goes only where it stands alone, as its characters may also turn up inside an id or a word."""
    for secret in (each for each in secrets if each in text):
        alone = rf"(?:(?<![A-Za-z\d\\])|(?<=\\[nrt])|(?<=\\\\)){re.escape(secret)}(?![A-Za-z\d])"
        text = text.replace(secret, REDACTED) if len(secret) >= LONG_SECRET else re.sub(alone, REDACTED, text)
    return text
