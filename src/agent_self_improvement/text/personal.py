"""Takes contact details, card numbers, keys and known secrets out of text that will reach other users."""

import re
from collections.abc import Iterable
from contextlib import suppress

REDACTED = "[redacted]"
LONG_SECRET = 10

FEWEST_DIGITS, FEWEST_IN_A_PHONE_NUMBER = 9, 7
PHONE_LENGTHS, CARD_LENGTHS = range(10, 14), range(13, 20)
CODES_WITH_NO_LEADING_ZERO = ("1", "7", "30", "39", "52", "55", "57", "86", "90", "91")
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


def email_addresses(text: str) -> list[str]:
    return [found["email"] for found in _DETAIL.finditer(text) if found["email"]]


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
        return len(digits) >= FEWEST_DIGITS if digits.startswith("0") else _is_a_mobile_number(digits)
    return number.startswith("+") or len(digits) >= FEWEST_DIGITS or bool(_LOCAL_PHONE.fullmatch(number))


def _is_a_mobile_number(digits: str) -> bool:
    """It may be a mobile number, with its country's code or in a country that writes no leading zero."""
    if len(digits) not in PHONE_LENGTHS:
        return False
    import phonenumbers  # It is slow to import, and few texts get this far.

    mobile = phonenumbers.PhoneNumberType.MOBILE, phonenumbers.PhoneNumberType.FIXED_LINE_OR_MOBILE
    # Ten digits are too few to hold a country's code too, but for a few small countries.
    for code in (*CODES_WITH_NO_LEADING_ZERO, *[""] * (len(digits) > PHONE_LENGTHS[0])):
        with suppress(phonenumbers.NumberParseException):
            if phonenumbers.number_type(phonenumbers.parse(f"+{code}{digits}")) in mobile:
                return True
    return False


def _is_a_card(digits: str) -> bool:
    """By its length, its issuer's first digit and the Luhn check."""
    if len(digits) not in CARD_LENGTHS or not 2 <= int(digits[0]) <= 6:
        return False
    return sum(sum(divmod(int(digit) * (1 + place % 2), 10)) for place, digit in enumerate(digits[::-1])) % 10 == 0


def redact(text: str, secrets: Iterable[str]) -> str:
    """A short secret goes only where it stands alone, as its characters may also turn up inside an id or a word."""
    for secret in (each for each in secrets if each in text):
        alone = rf"(?:(?<![A-Za-z\d\\])|(?<=\\[nrt])|(?<=\\\\)){re.escape(secret)}(?![A-Za-z\d])"
        text = text.replace(secret, REDACTED) if len(secret) >= LONG_SECRET else re.sub(alone, REDACTED, text)
    return text
