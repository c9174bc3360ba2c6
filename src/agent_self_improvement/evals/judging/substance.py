"""Tells from their text whether two answers say the same. Each rule treats the two alike."""

import re

from pydantic_core import from_json

from agent_self_improvement.contracts.evaluation import Evaluation
from agent_self_improvement.contracts.records import digest

# Only where a word ends, so that 3.5 stays apart from 35, and 1,000 from 1 000.
_PUNCTUATION = re.compile(r"[.,;:!]+(?=\s|$)")
_NUMBER = re.compile(r"-?\d+(?:[.,]\d+)*")


def read_alike(one: Evaluation, other: Evaluation) -> bool:
    """Whether they make the same calls, and their texts differ at most in letter case, spacing and punctuation."""
    return _calls(one) == _calls(other) and _plain(one.output) == _plain(other.output)


def could_be_rewordings(one: Evaluation, other: Evaluation) -> bool:
    """Whether they make the same calls and give the same numbers, which a model could overlook."""
    return _calls(one) == _calls(other) and {*_NUMBER.findall(one.output)} == {*_NUMBER.findall(other.output)}


def _calls(answer: Evaluation) -> str:
    return digest([(call.name, call.arguments) for call in answer.calls])


def _plain(text: str) -> object:
    """A program reads JSON and code, so there the case and the indentation count."""
    if text.lstrip().startswith(("{", "[")):
        try:
            return digest(from_json(text))
        except ValueError:
            return text.strip()
    if "```" in text or re.search(r"\n[ \t]+\S", text):
        return text.strip()
    return _PUNCTUATION.sub("", text).casefold().split()
