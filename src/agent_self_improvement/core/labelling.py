"""Answering from a closed set of labels: without the model when a classifier is sure, and mending its reply if not."""

import re

from agent_self_improvement.contracts.artifacts import EXAMPLES, ExampleSet
from agent_self_improvement.contracts.context import Guess
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.contracts.text import bare, pick
from agent_self_improvement.core.execution import Execution


def may_take_shortcut(execution: Execution, guess: Guess, settings: Settings) -> bool:
    recipe = execution.blueprint.get(EXAMPLES, ExampleSet)
    if not (settings.shortcuts and recipe and recipe.shortcut):
        return False
    # The classifier reads the input alone. Whatever else could change the answer needs the model.
    if execution.blueprint.tools or execution.history or execution.run.variables:
        return False
    asks_under = 0 if execution.rehearsal else settings.confidence.threshold or 0
    return guess.confidence >= max(recipe.shortcut, asks_under)


def mended(reply: str, guess: Guess, prompt: str) -> str:
    """The label that the reply means, or else the likeliest. One that only the prompt knows is left as it is."""
    if label := pick(reply, guess.labels) or next((each for each in guess.labels if bare(each) == bare(reply)), None):
        return label
    if reply.strip() and _names(prompt, reply.strip()):
        return reply.strip()
    return next((label for label in (*guess.shortlist, *guess.labels) if _names(reply, label)), guess.shortlist[0])


def _names(text: str, label: str) -> bool:
    return re.search(rf"(?<!\w){re.escape(label)}(?!\w)", text, re.IGNORECASE) is not None
