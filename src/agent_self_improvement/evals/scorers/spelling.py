"""Compares texts by what they say. Signs, symbols and accents count, and how they are encoded does not."""

import unicodedata

import regex

from agent_self_improvement.text.words import WORD, folded

SIGN = r"(?<![[\p{L}\p{M}\p{N})\]%°\-]--[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}\p{Line_Break=SA}]])-"
"""A minus that joins nothing. After a number or a word that spaces could have ended, it is a range or a hyphen."""
GROUPED = r"[1-9]\d{0,2}(?:(?:,\d{3})+|(?:,\d\d)+,\d{3})(?!,?\d)"

_LOOKALIKES = {
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2212\ufe63", "-"),
    **dict.fromkeys("\u2018\u2019", "'"),
    **dict.fromkeys("\u201c\u201d", '"'),
    "\u066b": ".",
    "\u066c": ",",
    "\u066a": "%",
    "\u2044": "/",
}
_SIGN_BEFORE_CURRENCY = regex.compile(rf"{SIGN}(\p{{Sc}})(?=\d)", regex.V1)
_GROUPED = regex.compile(rf"(?<![\d.,]){GROUPED}")
_FRACTION = r"(?<![\w.])\.\d+"
_TERM = regex.compile(
    rf"(?:{SIGN})?(?:\d+(?:(?:[.,/:-]|e[-+]?)\d+)*|{_FRACTION})"
    rf"|{WORD}(?:(?:[+#]++|-)(?![\w-]))?|(?=[[\p{{S}}%]--[`^|~]])\X",
    regex.V1,
)
_NUMBER_OR_NAME = (
    rf"(?:{SIGN})?(?:\d+:\d+|(?<!\d[,/])\d++[,/]\d++(?![.,/]\d)|\d+(?:\.\d+)*(?:e[-+]?\d+)?|{_FRACTION})"
    r"|\b\p{Latin}[+#]++(?![\p{Latin}\d])"
)
_ATOM = regex.compile(rf"{_NUMBER_OR_NAME}|\X", regex.V1)
# Many scripts with no letter case have no spaces, or join particles to a word, as Korean and Arabic do.
_WORD_OR_ATOM = regex.compile(rf"{_NUMBER_OR_NAME}|(?:\p{{LC}}\p{{M}}*)+|\X", regex.V1)
_NO_CENTS = regex.compile(r"\A(-?\d+)\.00?\Z")


class _Plain(dict[int, str]):
    """A table for `str.translate` that fills itself. NFKC would go too far, as it makes 22 of 2²."""

    def __missing__(self, code: int) -> str:
        char = chr(code)
        if char.isdecimal():
            char = str(int(char))
        elif unicodedata.category(char) == "Zs":
            char = " "
        elif unicodedata.decomposition(char).startswith(("<wide>", "<narrow>", "<noBreak>")):
            char = unicodedata.normalize("NFKC", char)
        return self.setdefault(code, _LOOKALIKES.get(char, char))


_PLAIN = _Plain()


def plain(text: str) -> str:
    """With one form of each digit, dash, quote, space and accented letter."""
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n").translate(_PLAIN))


def caseless(text: str) -> str:
    return plain(folded(text)).strip()


def terms(text: str) -> list[str]:
    """Words, whole numbers with their signs, symbols and emoji."""
    return _split(_TERM, caseless(text))


def says(text: str, answer: str) -> bool:
    """Like `holds`, but it ignores letter case, and cuts no word in two: "known" is not in "unknown"."""
    return holds(caseless(text), caseless(answer), _WORD_OR_ATOM)


def holds(text: str, part: str, unit: regex.Pattern[str] = _ATOM) -> bool:
    """Whether the part is in the text without cutting a number or a character in two: 4 is not in -4, 14 or 4.5."""
    whole, wanted = ("\0".join(["", *_split(unit, plain(each)), ""]) for each in (text, part))
    return wanted in whole or not part


def _split(pattern: regex.Pattern[str], text: str) -> list[str]:
    text = _GROUPED.sub(lambda found: found[0].replace(",", ""), _SIGN_BEFORE_CURRENCY.sub(r"\1-", text))
    return [_NO_CENTS.sub(r"\1", each) if "." in each else each for each in pattern.findall(text)]
