"""Takes contact and payment details out of text that will reach other users."""

import re

from agent_self_improvement.contracts.text import REDACTED

FEWEST_DIGITS, FEWEST_AFTER_A_PLUS = 9, 7

_DETAIL = re.compile(
    r"(?P<email>(?<![\w.%+-])[\w.%+-]+@[\w-]+(?:\.[\w-]+)*\.[^\W\d_]{2,})"
    # A date is matched only so that it does not join the digits beside it.
    r"|(?<!\w)(?:\d{4}-[01]\d-[0-3]\d|[0-3]?\d[.-][0-3]?\d[.-](?:19|20)\d\d)(?![.-]?\d)"
    r"|(?<!\w)(?P<number>\+?(?:\(\d{1,5}\)|\d)(?:[ .\u00a0\u2010-\u2013-]?(?:\(\d{1,5}\)|\d))*)"
)
_LOCAL_PHONE = re.compile(r"[2-9]\d\d-(?!\d\d00)\d{4}")
_HARMLESS = re.compile(r"\d+\.\d+|\d{1,3}(?:\.\d{1,3}){3}|\d(?: \d\d?)+")
"""A decimal, an IP address, or counting."""


def without_personal_details(text: str, keep: str = "") -> str:
    """Replaces email addresses, and phone and card numbers, but for those that `keep` holds in any spelling."""
    kept = {None, *map(_identity, _DETAIL.finditer(keep))}
    return _DETAIL.sub(lambda found: found[0] if _identity(found) in kept else REDACTED, text)


def _identity(found: re.Match[str]) -> str | None:
    """None for what is not personal."""
    if found["email"]:
        return found["email"].casefold()
    number = found["number"] or ""
    digits = re.sub(r"\D", "", number)
    is_long = len(digits) >= (FEWEST_AFTER_A_PLUS if number.startswith("+") else FEWEST_DIGITS)
    return digits if _LOCAL_PHONE.fullmatch(number) or (is_long and not _HARMLESS.fullmatch(number)) else None
