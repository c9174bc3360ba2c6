"""Reads numbers as people and models write them, to their exact values."""

import unicodedata
from decimal import Decimal
from fractions import Fraction

import regex

from agent_self_improvement.evals.scorers.spelling import GROUPED, SIGN, plain
from agent_self_improvement.text.words import folded

MOST_DIGITS = 4000
SCALES = {"thousand": 3, "lakh": 5, "million": 6, "crore": 7, "billion": 9, "trillion": 12}
SCALES |= dict.fromkeys("万萬만", 4) | dict.fromkeys("亿億억", 8)

_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺", "0123456789-+")
_DIGITS = (
    r"(?:[1-9]\d{0,2}(?:(?:\.\d{3})+,\d+|(?:\.\d{3}){2,}(?!\.?\d)|(?:[ ']\d{3})+(?![\d/])(?:[.,]\d+)?)"
    rf"|{GROUPED}(?:\.\d+)?|(?<!\d,)\d++,\d++(?![.,]\d)|\d+(?:\.\d+)?|(?<![\p{{Latin}}\d.])\.\d+)"
)
_EXPONENT = r"\^ ?[{(]?(?P<NAME>[-+]?\d+(?:[./]\d+)?)[})]?"
_REWRITES = [
    (regex.compile(pattern, regex.V1), replacement)
    for pattern, replacement in (
        (r"\{([,.])}", r"\1"),
        (r"\\[!]|\\left|\\right|\\(?=[$%])|(?<=-)\*\*", ""),
        (r"\\[,;: ]", " "),
        (r"(?<=-)(?:[a-z]{1,2}\$|rs\.?|usd|eur|gbp|inr|jpy|cny|chf|cad|aud) ?(?=\d)", "$"),
        (r"\\(?:text|math)[a-z]*\{([^{}]*)}", r"\1"),
        (r"\\[dtc]?frac ?(\d)(\d)", r"\\frac{\1}{\2}"),
        (r"(?<=\d)(?=\\[dtc]?frac|[¼-¾⅐-⅞])", " "),
        (r"\\[dtc]?frac ?\{ ?(-?[\d.,]+) ?} ?\{ ?(-?[\d.,]+) ?}", r"\1/\2"),
        (r"[⁻⁺]?[⁰¹²³⁴-⁹]+", lambda found: "^" + found[0].translate(_SUPERSCRIPTS)),
        (r"[¼-¾⅐-⅞]", lambda found: plain(unicodedata.normalize("NFKC", found[0]))),
        (
            r"(?<![\w\u2014])\u2014(?=\d)|(?<!\d ?)\b(?i:minus|negative|минус|마이너스|ناقص|माइनस) (?=\p{Sc}?\d)"
            r"|(?:[负負]|零下|マイナス)(?=\d)",
            " -",
        ),
        (r"(?<=[={$] ?)- (?=\d)", "-"),
    )
]
_NUMBER = regex.compile(
    r"(?:[\^_] ?(?:\{[^{}]{0,40}}|\(-?\d+\)|-?\d+))(?<=[\p{L})}][\^_].{1,43})(*SKIP)(*FAIL)|"  # As in m^2 and x_1.
    rf"(?P<minus>{SIGN})?(?:\p{{Sc}} ?(?P<minus>-)?)?"
    rf"(?:(?:(?P<whole>\d++) ++(?=\d+/\d))?(?<![\d/])(?P<digits>{_DIGITS}) ?/ ?(?P<under>-?{_DIGITS})(?![/\d])"
    rf"|(?P<digits>{_DIGITS}))"
    rf"(?:e(?P<tens>[-+]?\d+)| ?(?:[x\u00d7*·⋅]|\\times|\\cdot) ?10{_EXPONENT.replace('NAME', 'tens')}"
    rf"|{_EXPONENT.replace('NAME', 'power')})?"
    rf"(?: ?(?P<scale>{'|'.join(SCALES)})(?!\p{{Latin}})(?P<rest>(?<!\p{{Latin}})\d+(?:[万萬만]\d*)?)?)?(?: ?%)?",
    regex.V1,
)
_SYMBOLIC_BEFORE = regex.compile(r"(?<=(?:\\sqrt(?:\[\d])?|sqrt|√) ?[{(]?|}\{|[\p{L})}]/)")
_SYMBOLIC_AFTER = regex.compile(r" ?(?:\\pi\b|π)|}\{")
_BOXED = regex.compile(r"\\boxed ?(\{(?:[^{}]++|(?1))*+})")
_FOOTNOTE = regex.compile(r"\[\^?\d{1,2}]")


def only_number(text: str) -> Fraction | None:
    """The value of a text that is one number and nothing else."""
    found = _NUMBER.fullmatch(regex.sub(r"\A\+|\A\$(?=.*\$\Z)| ?\p{Sc}\Z", "", _tidied(text).strip()).strip())
    return _value(found) if found else None


def final_number(reply: str) -> tuple[str, Fraction | None] | None:
    """The boxed number, or else the last, and its value. One that is part of a formula, as in √2, has none."""
    text = _tidied(reply)
    boxed = _BOXED.match(text, max(text.rfind("\\boxed"), 0))
    for part in (boxed[1] if boxed else "", _FOOTNOTE.sub("", text), text):
        if numbers := list(_NUMBER.finditer(part)):
            last = numbers[-1]
            is_symbolic = _SYMBOLIC_BEFORE.match(part, last.start()) or _SYMBOLIC_AFTER.match(part, last.end())
            return last[0], None if is_symbolic else _value(last)
    return None


def _tidied(text: str) -> str:
    text = plain(folded(text))
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text


def _value(found: regex.Match[str]) -> Fraction | None:
    try:
        tens, power = int(found["tens"] or 0) + SCALES.get(found["scale"], 0), int(found["power"] or 1)
        if abs(tens) + len(found["under"] or found["digits"]) * abs(power) + len(found[0]) > MOST_DIGITS:
            return None
        value, under = _decimal(found["digits"]), _decimal(found["under"] or "1")
        value = int(found["whole"] or 0) + (value / under**power if found["under"] else value**power)
    except (ValueError, ArithmeticError):
        return None
    value = value * Fraction(10) ** tens + (only_number(found["rest"]) or 0 if found["rest"] else 0)
    return -value if found["minus"] else value


def _decimal(digits: str) -> Fraction:
    """A lone comma before three digits groups thousands, and a lone point starts decimals."""
    has_decimal_comma = "," in digits and not regex.fullmatch(rf"-?{GROUPED}(?:\.\d+)?", digits)
    grouping = "." if has_decimal_comma or digits.count(".") > 1 else ","
    return Fraction(Decimal(regex.sub(rf"[ '{grouping}]", "", digits).replace(",", ".")))
