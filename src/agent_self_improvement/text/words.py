"""Splits a text into words, and compares texts whatever their letter case, in any script."""

import unicodedata
from collections.abc import Iterable
from itertools import pairwise

import regex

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


def same_name(first: str, second: str) -> bool:
    """Two names that are only punctuation must match exactly."""
    return (bare(first) or first) == (bare(second) or second)


def has_phrase(text: str, phrase: str) -> bool:
    """Whether the text holds the phrase, as whole words."""
    said = " ".join(words(phrase))
    return bool(said) and f" {said} " in f" {' '.join(words(text))} "


def pick(text: str, choices: Iterable[str]) -> str | None:
    """The one choice that a reply names, whatever its letter case, and with any quotes or full stop round it."""

    def plain(each: str) -> str:
        return folded(each).strip(" \t\r\n\"'`*").rstrip(".!")

    matches = {choice for choice in choices if plain(choice) == plain(text)}
    return text if text in matches else matches.pop() if len(matches) == 1 else None
