"""Reads ratings and times. What one cell leaves open, the rest of its file must settle."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from warnings import catch_warnings

from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.text.formatting import shorten
from agent_self_improvement.text.words import bare

Cells = Mapping[str, str]
"""Each distinct text, with the place where it first stands."""

_GOOD = "up thumbsup thumbup upvote true yes y good like liked positive helpful 👍"
_BAD = "down thumbsdown thumbdown downvote false no n bad dislike disliked negative unhelpful nothelpful 👎"
_THUMBS = dict.fromkeys(_GOOD.split(), True) | dict.fromkeys(_BAD.split(), False)
_SKIN_TONE_OR_STYLE = re.compile("[\U0001f3fb-\U0001f3ff\ufe0f]")
_NUMBER = re.compile(r"[+-]?(\d{1,20}([.,]\d*)?|[.,]\d+)([eE][+-]?\d\d?)?")
_SCALE = re.compile(r"(-?\d{1,9})(?:-|\.\.)(\d{1,9})")
_DAY_AND_MONTH = re.compile(r"(?<![\d./:-])(\d\d?)([./-])(\d\d?)\2\d\d")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_YEARS = range(1990, 2200)


def thumb(text: str) -> bool | None:
    return _THUMBS.get(bare(_SKIN_TONE_OR_STYLE.sub("", text)))


def number(text: str) -> float | None:
    plain = text.strip().replace("\u2212", "-")
    return float(plain.replace(",", ".")) if _NUMBER.fullmatch(plain) else None


def yes_or_no(text: str, place: str, role: str) -> bool:
    found = {0.0: False, 1.0: True, None: thumb(text)}.get(number(text))
    if found is None:
        raise InputError(
            f"{place} has {shorten(text, 40)!r} for {role}, which takes yes or no, good or bad. "
            f"Correct it, or leave that column out with `columns={{{role!r}: ''}}`."
        )
    return found


def ratings(cells: Cells, scale: str | None, notes: list[str]) -> dict[str, float | None]:
    """From 0 to 1. None is no vote."""
    read: dict[str, float | None] = {text: float(up) for text in cells if (up := thumb(text)) is not None}
    numbers = {text: value for text in cells if (value := number(text)) is not None}
    for text in (text for text in cells if text not in read and text not in numbers):
        raise InputError(
            f"{cells[text]} has the rating {shorten(text, 40)!r}. Write a number, up or down, or true or false."
        )
    values = set(numbers.values())
    if scale is None and -1 in values and values <= {-1, 0, 1}:
        if 0 in values:
            notes.append("Ratings are read as -1 and +1, so 0 is no vote. If it is neutral, give `scale='-1..1'`.")
        return read | {text: (value + 1) / 2 if value else None for text, value in numbers.items()}
    if scale is None and max(values, default=0) == 5 and min(values) >= 1:
        notes.append("Ratings are read as 1 to 5.")
        scale = "1-5"
    low, high = _ends(scale or "0-1")
    for text in (text for text, value in numbers.items() if not low <= value <= high):
        cause = f"is off the scale {scale}" if scale else "is on no scale that the file makes clear"
        raise InputError(
            f"{cells[text]} has the rating {text}, which {cause}. Give one, as in `scale='1-5'`.", code="unknown_scale"
        )
    return read | {text: (value - low) / (high - low) for text, value in numbers.items()}


def _ends(scale: str) -> tuple[int, int]:
    found = _SCALE.fullmatch(scale.replace(" ", ""))
    if not found or int(found[1]) >= int(found[2]):
        raise InputError(f"{scale!r} is no scale. Give the worst rating and the best, as in `scale='1-5'`.")
    return int(found[1]), int(found[2])


def times(cells: Cells) -> dict[str, datetime]:
    """One with no zone is UTC."""
    pairs = {text: (int(found[1]), int(found[3])) for text in cells if (found := _DAY_AND_MONTH.search(text))}
    day_first, month_first = (any(pair[side] > 12 for pair in pairs.values()) for side in (0, 1))
    advice = "Write times as 2026-01-31 14:30, or leave them out with `columns={'time': ''}`."
    read = {}
    for text, place in cells.items():
        if text in pairs and day_first == month_first and len(set(pairs[text])) == 2 and max(pairs[text]) <= 12:
            raise InputError(f"{place} has the time {text!r}, where either the day or the month may be first. {advice}")
        moment = _moment(text, day_first=day_first and text in pairs)
        if moment is None or moment.year not in _YEARS:
            raise InputError(f"{place} has the time {shorten(text, 40)!r}, which cannot be read. {advice}")
        read[text] = moment.replace(tzinfo=moment.tzinfo or UTC)
    return read


def _moment(text: str, *, day_first: bool) -> datetime | None:
    from dateutil import parser

    with suppress(ValueError, OverflowError, OSError, Warning):
        if (count := number(text)) is not None and not re.fullmatch(r"\d{8}|\d{14}", text):
            if count < 100_000:
                return _SPREADSHEET_EPOCH + timedelta(seconds=round(count * 86_400))
            while count > 1e10:  # Unix time, in thousandths or finer.
                count /= 1000
            return datetime.fromtimestamp(count, UTC)
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        with catch_warnings(action="error"):  # It only warns of a zone that it does not know.
            moment: datetime = parser.parse(text, default=datetime(1, 1, 1, tzinfo=UTC), dayfirst=day_first)
            return moment.astimezone(UTC)
    return None
