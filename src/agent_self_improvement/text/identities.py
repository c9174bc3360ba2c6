"""Finds people's names and street addresses in a message, by the ways in which people give them."""

from functools import cache

import regex

from agent_self_improvement.text.personal import email_addresses, without_personal_details

_compiled = cache(regex.compile)
"""On first use, as these patterns would add a tenth of a second to the start of every command."""

_NOT_A_NAME = (
    "A|An|And|At|But|Can|Could|Dear|Do|For|From|Hello|Hey|Hi|How|I|If|In|Is|It|My|No|On|Or|Our|Please|So|Sorry|Thank"
    "|Thanks|That|The|This|To|We|What|When|Where|Why|Yes|You|Your|Regards|Cheers|Best|Refund|Send|Cancel|Charge|Call|Contact|Email|Phone|Card"
    "|Mr|Mrs|Ms|Miss|Mx|Dr|Prof|Sir|Madam|All|There|Team|Support|Customer|Service|Order|Sent"
    "|Monday|Tuesday|Wednesday|Thursday|Friday|Saturday|Sunday"
)
_WORD = rf"(?!(?:{_NOT_A_NAME})\b)\p{{Lu}}(?:['\u2019]\p{{Lu}})?[\p{{Ll}}\p{{M}}]+(?:-?\p{{Lu}}[\p{{Ll}}\p{{M}}]+)?"
_NEXT = rf"(?: (?:\p{{Lu}}\. |(?:van|von|der|de|del|da|di|la|bin|al) ){{0,2}}{_WORD})"
_NAME, _FULL_NAME = rf"{_WORD}{_NEXT}{{0,3}}\b", rf"{_WORD}{_NEXT}{{1,3}}\b"
_GIVEN = (
    r"(?m)"
    rf"\b(?i:my name is|my name's|me llamo|je m'appelle|ich hei(?:ß|ss)e|mein name ist|mi chiamo|меня зовут) ({_NAME})"
    rf"|\b(?i:name|customer|from|sender|patient|cardholder|signed): *({_NAME})"
    rf"|\b(?:I am|I['\u2019]m) ({_NAME})|\b(?i:this is|it['\u2019]s|on behalf of|customer|patient) ({_FULL_NAME})"
    rf"|\b(?:Mrs?|Ms|Miss|Mx|Dr|Prof|Herr|Frau|Mme|Sra?)\.? ((?:van |von |de )?{_NAME})"
    rf"|\b(?i:my (?:wife|husband|partner|son|daughter|mother|father|sister|brother|friend|colleague)),? ({_NAME})"
    rf"|\b(?i:regards|sincerely|faithfully|cheers|thanks|thank you|best|wishes|yours)[,.!]?\s{{1,4}}({_NAME})\.?[ \r]*$"
    rf"|(?:^|[.?!] )(?:--?|[\u2013\u2014]) ?({_NAME})\.?\s*\Z|\b({_FULL_NAME}) here\b"
)
_GREETED = rf"\b(?i:dear|hi|hello|hey|thanks|thank you|sorry),? ({_NAME})"
_CAPITALISED = rf"\b{_FULL_NAME}"

_NUMBER = r"\b\d{1,5}[A-Za-z]?(?:[-/]\d{1,4})?"
_TITLED = r"(?:\p{Lu}[\p{L}'\u2019.-]{0,30}|\d{1,3}(?:st|nd|rd|th))"
_PLAIN = r"(?!(?:a|an|and|at|by|down|for|from|in|my|of|on|our|per|the|this|to|up|your)\b)\p{L}{2,30}"
_STREET = (
    rf"{_NUMBER},? (?:{_TITLED} ){{1,4}}(?:(?i:st|rd|ave|ln|blvd|street|road|avenue|lane|boulevard|terrace|crescent)"
    r"|Dr|Drive|Way|Close|Court|Ct|Place|Pl|Square|Sq|Gardens|Grove|Hill|Row|Mews|Walk|Circle|Parkway|Highway)\b"
    rf"|{_NUMBER},? (?:{_PLAIN} ){{1,2}}(?i:street|road|avenue|lane|boulevard|terrace|crescent)\b"
    rf"|{_NUMBER},? (?i:rue|avenue|boulevard|chemin|allée|impasse|quai)(?: (?:de|du|des|la|le))* (?:[dl]')?{_TITLED}"
    rf"(?: {_TITLED}){{0,2}}"
    rf"|\b(?:Calle|Avenida|Carrer|Rua|Via|Viale|Piazza|ul\.|ул\.|улица)"
    rf"(?: (?:de|del|da|do|la|{_TITLED})){{1,4}},? {_NUMBER}\b"
    rf"|\b\p{{Lu}}[\p{{L}}-]{{2,40}} ?(?i:stra(?:ß|ss)e|str\.|weg|platz|allee|gasse|straat|laan|gracht|gatan|vej)"
    rf" {_NUMBER}\b"
    r"|\b(?i:p\.? ?o\.? box) \d+"
)
_UK_POSTCODE = r"\b[A-Z]{1,2}\d[A-Z\d]? \d[ABD-HJLNP-UW-Z]{2}\b"
_FLAT = r"\b(?i:flat|apt\.?|apartment|unit|suite) #?\d{1,4}[A-Za-z]?\b"
_ADDRESS = (
    rf"(?:{_FLAT},? )?(?:{_STREET})(?:\.?,? {_FLAT})?"
    rf"(?:\.?(?:,\s|\n)(?:\d{{4,5}} )?{_NAME}){{0,2}}"
    rf"(?:,? (?:{_UK_POSTCODE}|(?:[A-Z]{{2}} )?\d{{5,6}}(?:-\d{{4}})?\b))?"
)


def addresses_in(text: str) -> set[str]:
    """Each with its town and postcode, and also without them, as an answer may repeat it."""
    whole = _compiled(_ADDRESS).findall(text)
    return {*whole, *(street for each in whole for street in regex.findall(_STREET, each))}


def names_in(text: str) -> set[str]:
    """Those that the writer introduces, signs with or gives a title, and those that an email address spells."""
    names = {name for found in _compiled(_GIVEN).finditer(text) for name in found.groups() if name}
    mailboxes = (address.casefold().partition("@")[0] for address in email_addresses(text))
    spelled = {word for mailbox in mailboxes for word in regex.findall(r"\p{L}{3,}", mailbox)}
    return names | {name for name in _compiled(_CAPITALISED).findall(text) if spelled & {*name.casefold().split()}}


def names_greeted_in(reply: str) -> set[str]:
    return {*_compiled(_GREETED).findall(reply)}


def likely_names_in(text: str) -> set[str]:
    """A message that gives a contact detail is about a person, so capitalised words in a row may be their name."""
    rest = _compiled(_ADDRESS).sub(",", text)
    return {*_compiled(_CAPITALISED).findall(rest)} if without_personal_details(rest) != text else set()
