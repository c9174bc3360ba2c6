"""The terms by which a text is indexed and searched."""

import hashlib

from agent_self_improvement.text.words import keywords, words

_COMMON = frozenset(
    words(
        "a about am an and any are as at be been but by can could did do does for from had has have he her his how i "
        "if in is it its me my no not of on or our please she should so that the their them then there they this to "
        "us was we were what when where which who why will with would you your s t"
    )
)


def terms_of(text: str) -> set[int]:
    """Stemmed words as numbers, so that the index holds no text and any text is a valid query."""
    stems = (_stem(word).encode(errors="replace") for word in keywords(text) if word not in _COMMON)
    return {int.from_bytes(hashlib.blake2b(stem, digest_size=6).digest()) for stem in stems}


def _stem(word: str) -> str:
    for suffix in ("s", "ing", "ed", "ie", "e", "y", "i"):
        if word.endswith(suffix) and len(word) - len(suffix) >= 3:
            word = word.removesuffix(suffix)
    return word
