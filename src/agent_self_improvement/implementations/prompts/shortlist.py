"""Cuts a prompt's long list of labels down to those that an input may have."""

import re

from agent_self_improvement.contracts.context import Guess

LONG_LIST = 10


def with_shortlist(prompt: str, guess: Guess) -> str:
    """Only list items go: a label in a sentence stays, and so does one that no case has."""
    unlikely = sorted({*guess.labels} - {*guess.shortlist}, key=len, reverse=True)
    if len(unlikely) < LONG_LIST:
        return prompt
    label = rf"""[`"'*]*(?:{"|".join(map(re.escape, unlikely))})[`"'*]*"""
    on_its_own_line = rf"^[ \t]*(?:[-*•]|\d+[.)])?[ \t]*{label}(?:[ \t]*(?::|[-\u2013\u2014] ).*)?[ \t]*(?:\n|\Z)"
    before_a_comma = rf"(?:^|(?<=[,:]))[ \t]*{label}[ \t]*,"
    after_the_last_comma = rf",[ \t]*{label}(?=\.?[ \t]*$)"
    shortened, removed = re.subn(before_a_comma, "", prompt, flags=re.MULTILINE)
    shortened, more = re.subn(f"{on_its_own_line}|{after_the_last_comma}", "", shortened, flags=re.MULTILINE)
    return shortened if removed + more >= LONG_LIST else prompt
