"""Answering from a closed set of labels: without the model when a classifier is sure, and mending its reply if not."""

import re
from collections.abc import Sequence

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
    run = execution.run
    if execution.blueprint.tools or execution.history or run.variables or (run.brief and run.brief.context):
        return False
    asks_under = 0 if execution.rehearsal else settings.confidence.threshold or 0
    return guess.confidence >= max(recipe.shortcut, asks_under)


def mended(reply: str, guess: Guess, prompt: str) -> str:
    """The label that the reply means, or else the likeliest. One that only the prompt knows is left as it is."""
    if reply.strip() and not _spelled_as(reply, guess.labels) and _names(prompt, reply.strip()):
        return reply.strip()
    named = _spelled_as(reply, guess.labels) or label_in(reply, guess.shortlist) or label_in(reply, guess.labels)
    return named or guess.shortlist[0]


def label_in(reply: str, labels: Sequence[str]) -> str | None:
    """The label that the reply is, however it is spelled, or else the first that it names."""
    named = [label for label in labels if _names(reply, label) and not _denies(reply, label)]
    whole = (label for label in named if not any(other != label and _names(other, label) for other in named))
    return _spelled_as(reply, labels) or min(
        whole, key=lambda label: reply.casefold().find(label.casefold()), default=None
    )


def _denies(text: str, label: str) -> bool:
    return re.search(rf"(?:\b(?:not|no|non|never)|n't)\W+{re.escape(label)}", text, re.IGNORECASE) is not None


def _spelled_as(reply: str, labels: Sequence[str]) -> str | None:
    return pick(reply, labels) or next((label for label in labels if bare(label) == bare(reply) != ""), None)


def _names(text: str, label: str) -> bool:
    return re.search(rf"(?<!\w){re.escape(label)}(?!\w)", text, re.IGNORECASE) is not None
