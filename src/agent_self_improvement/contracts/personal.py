"""Takes contact details, card numbers and keys out of text that will reach other users."""

import re

from agent_self_improvement.contracts.text import REDACTED

FEWEST_DIGITS, FEWEST_IN_A_PHONE_NUMBER = 9, 7
PHONE_LENGTHS, CARD_LENGTHS = range(10, 13), range(13, 20)
CONTEXT_CHARACTERS = 40

_DETAIL = re.compile(
    r"(?P<email>(?<![\w.%+-])(?:\w')?[\w.%+-]+@[\w-]+(?:\.[\w-]+)*\.[^\W\d_]{2,})"
    r"|(?P<iban>\b[A-Z]{2}\d\d ?[A-Z\d]{4} ?\d{4}(?: ?[A-Z\d]{4}){1,5}(?: ?\d{1,3})?\b)"
    # A date is matched only so that it does not join the digits beside it.
    r"|(?<![A-Za-z\d_])(?:\d{4}-[01]\d-[0-3]\d|[0-3]?\d[./-][0-3]?\d[./-](?:19|20)\d\d)(?![.-]?\d)"
    r"|(?<![A-Za-z\d_])(?P<number>\+?(?:\(\d{1,5}\)|\d)(?:[ .\u00a0\u202f\u2010-\u2013-]?(?:\(\d{1,5}\)|\d))*)"
)
_LOCAL_PHONE = re.compile(r"[2-9]\d\d-(?!\d\d00)\d{4}")
_HARMLESS = re.compile(r"\d+\.\d+|\d{1,3}(?:\.\d{1,3}){3}|\d(?: \d\d?)+|[1-9]\d{0,2}(?:\D?\d{3})+\D?000")
"""A decimal, an IP address, counting, or round thousands."""
_CALLED_PERSONAL = re.compile(
    r"(?i)(?<![a-z])(?:(?:tele)?phone|tel|mobile|cell|fax|whatsapp|call|ring|card|account|ssn|passport)"
    r"(?:[\W_]+(?:me|us|on|at|is|number|no))*[\W_]*$"
)
_CALLED_ORDINARY = re.compile(
    r"(?i)(?:(?<![a-z])(?:order|invoice|ticket|booking|tracking|ref|reference|receipt|transaction|parcel|sku|isbn"
    r"|serial|amount|total|price|balance|usd|eur|gbp)(?:[\W_]*(?:id|number|no|code|is|of))*[\W_]{0,4}"
    r"|[#$£€¥₹] ?|(?-i:\b[A-Z]{2,}-))$"
)
_CURRENCY = re.compile(r"(?i)(?:,\d\d)? ?(?:[$£€¥₹]|(?:usd|eur|euros?|gbp|dollars?|pounds?)\b)")
_START = r"(?:(?<![A-Za-z\d])|(?<=\\[nrt]))"
"""A key may follow a letter of a script with no spaces, or a line break that JSON has escaped."""
_KEY = re.compile(
    r"(?s:-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----.*?(?:-----END [A-Z ]*-----|$))"
    rf"|{_START}(?:eyJ[\w-]{{8,}}\.[\w-]{{8,}}\.[\w-]*|(?:AKIA|ASIA)[A-Z\d]{{16}}\b|AIza[\w-]{{35}}"
    r"|(?:[spr]k|key|asi|hf|npm|gh[opsu]|github_pat|glpat|xox[a-z]|whsec|gsk|xai|pplx|nvapi|tvly|r8)"
    r"[-_](?=[\w-]{0,200}\d)[\w-]{16,})"
    r"|(?<=:)[^\s:/@]{3,200}(?=@[\w.-]+(?::\d|/))"
    r"|(?<=hooks\.slack\.com/services/)[\w/]+"
    r"|(?P<name>(?i:(?:(?:api|access|secret|licen[cs]e)[ _-]?key|token|secret|password|bearer)(?: is)?)[\"':= ]{1,4})"
    r"(?=[^\s\"']{0,200}\d)[^\s\"',;]{7,}[^\s\"',;.)]",
    re.ASCII,
)
_RANDOM = re.compile(
    r"(?<![\w-])(?=[\w-]*?(?<![A-Za-z\d])(?=[A-Za-z]*\d)(?=[A-Z\d]*[a-z])(?=[a-z\d]*[A-Z])[A-Za-z\d]{28})[\w-]+"
)
"""It may be a key, and may as well be a document's id."""
_NAME = r"[A-ZÀ-Þ][^\W\d_]+(?:['-][^\W\d_]+)*"
_FULL_NAME = re.compile(rf"\b{_NAME}(?: {_NAME})*")
_INTRODUCTION = re.compile(
    rf"\b(?i:my name is|my name's|name:) ({_FULL_NAME.pattern})|\b(?:I am|I'm|[Tt]his is) ({_NAME}(?: {_NAME})+)"
)


def without_personal_details(text: str, keep: str = "") -> str:
    """Amounts, dates and order ids stay. So do the addresses and numbers that `keep` holds in any spelling."""
    kept = {*map(_identity, _DETAIL.finditer(keep))}
    keyless = _RANDOM.sub(lambda found: found[0] if found[0] in keep else REDACTED, without_keys(text, keep))
    return _DETAIL.sub(
        lambda found: REDACTED if _is_personal(found) and _identity(found) not in kept else found[0], keyless
    )


def without_keys(text: str, keep: str = "") -> str:
    """Those of a known shape, and whatever the text calls a key, a token or a password."""
    return _KEY.sub(lambda found: found[0] if found[0] in keep else (found["name"] or "") + REDACTED, text)


def names_in(text: str) -> set[str]:
    """Those that the text itself shows to be names: the writer introduces one, or an email address spells it."""
    names = {name for found in _INTRODUCTION.finditer(text) for name in found.groups() if name}
    mailboxes = [found["email"].casefold().partition("@")[0] for found in _DETAIL.finditer(text) if found["email"]]
    spelled = {word for mailbox in mailboxes for word in re.findall(r"[^\W\d_]{3,}", mailbox)}
    for found in _FULL_NAME.finditer(text) if spelled else ():
        parts = found[0].split()
        if len(parts) > 1:
            first = next((place for place, part in enumerate(parts) if part.casefold() in spelled), len(parts))
            names.add(" ".join(parts[first:]))
    return {part for name in names for part in name.split()}


def _identity(found: re.Match[str]) -> str:
    return found["email"].casefold() if found["email"] else re.sub(r"\D", "", found[0])


def _is_personal(found: re.Match[str]) -> bool:
    if not (number := found["number"]):
        return bool(found["email"] or found["iban"])
    digits = _identity(found)
    if len(digits) < FEWEST_IN_A_PHONE_NUMBER:
        return False
    before = found.string[max(0, found.start() - CONTEXT_CHARACTERS) : found.start()]
    if _HARMLESS.fullmatch(number) and not number.replace(" ", "").isdigit():
        return False
    if _is_a_card(digits) or _CALLED_PERSONAL.search(before):
        return True
    if _HARMLESS.fullmatch(number) or _CALLED_ORDINARY.search(before) or _CURRENCY.match(found.string, found.end()):
        return False
    if number.isdigit():
        is_long = len(digits) >= FEWEST_DIGITS
        return len(digits) in PHONE_LENGTHS or (is_long and digits.startswith("0"))
    return number.startswith("+") or len(digits) >= FEWEST_DIGITS or bool(_LOCAL_PHONE.fullmatch(number))


def _is_a_card(digits: str) -> bool:
    """By its length, its issuer's first digit and the Luhn check."""
    if len(digits) not in CARD_LENGTHS or not 2 <= int(digits[0]) <= 6:
        return False
    return sum(sum(divmod(int(digit) * (1 + place % 2), 10)) for place, digit in enumerate(digits[::-1])) % 10 == 0
