"""Tells when a text is a label in another spelling. Every sign, digit, symbol and letter counts."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

_PAIRS = ('""', "''", "``", "**", "()", "[]", "“”", "„“", "\u2018\u2019", "«»", "「」", "【】")
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_MINUS = re.compile(r"\u2212|\u2013(?=\d)")
_BETWEEN_WORDS = re.compile(r"\s+|(?<=[^\W_])_(?=[^\W_])|(?<=[^\W\d_])-(?=[^\W\d_])")
# After a digit, an exclamation mark is a factorial.
_FULL_STOP = re.compile(r"(?:(?<=[^.])[.。।]|(?<=[^\W\d_])!)\Z")
_MOST_LAYERS = 6


def spelled_as(text: str, labels: Iterable[str]) -> str | None:
    """The label that the text is, but for letter case, word separators, quotes, brackets or a full stop.

    None if there is no such label, or more than one.
    """
    known = set(labels)
    for reading in readings(text):
        if reading in known:
            return reading
        spelling = _plain(reading)
        if alike := [label for label in known if _plain(label) == spelling]:
            return alike[0] if len(alike) == 1 else None
    return None


def readings(text: str) -> Iterator[str]:
    """The text, and then what is left as each pair of quotes or brackets, or a full stop, is taken off."""
    yield text
    for _ in range(_MOST_LAYERS):
        if not (inner := _unwrapped(text)):
            return
        yield (text := inner)


def _unwrapped(text: str) -> str | None:
    if text != text.strip():
        return text.strip()
    narrow = text.translate(_FULL_WIDTH)
    if narrow[:1] + narrow[-1:] in _PAIRS:
        return text[1:-1]
    return text[:-1] if _FULL_STOP.search(narrow) else None


def _plain(text: str) -> str:
    # NFKC would make x² into x2, and casefold would make Maße into Masse.
    lower = unicodedata.normalize("NFC", text).translate(_FULL_WIDTH).lower()
    return _BETWEEN_WORDS.sub(" ", _MINUS.sub("-", lower))
