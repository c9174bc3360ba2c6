"""Tells the operator what shortcuts would save, measured on learn cases with no model call."""

from collections.abc import Sequence

from agent_self_improvement.context.answers import SURE, labels_of, rest_on_input
from agent_self_improvement.contracts.artifacts import EXAMPLES, Blueprint, ExampleSet
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.components.context import ContextQuery, ContextSelector
from agent_self_improvement.contracts.errors import SetupError
from agent_self_improvement.evals.dataset import one_of_each_group
from agent_self_improvement.optimize.services import SearchServices
from agent_self_improvement.optimize.training_data import showable

CASES_POLLED = 500


def shortcut_advice(active: Blueprint, learn: Sequence[Case], services: SearchServices) -> list[str]:
    settings, recipe = services.settings, active.get(EXAMPLES, ExampleSet)
    if settings.shortcuts:
        setup = active.setup_with(services.endpoint(active).model)
        has_lapsed = recipe and recipe.shortcut and recipe.proven_with != setup
        return ["The shortcut was not proven with this prompt and model, so the model answers."] if has_lapsed else []
    if settings.is_wrapped or active.files or active.tools or not settings.embeddings:
        return []
    pool = showable(learn, services.validator, with_end_users=settings.feedback.share_cases)
    if not (labels_of(pool) and rest_on_input(pool)):
        return []
    polled = one_of_each_group(pool, lambda case: case.id)[:CASES_POLLED]
    try:
        marks = _marks_when_sure(polled, pool, services.selector)
    except SetupError:  # There is no embedding model.
        return []
    if not marks:
        return []
    return [
        f"Shortcuts could save {len(marks) / len(polled):.0%} of the model's calls. A classifier was sure of "
        f"{len(marks):,} of {len(polled):,} learn cases, each left out of its fit, and right on "
        f"{sum(marks):,} of those. To test it in the model's place, set `shortcuts = true` in asi.toml "
        "and run `asi improve`."
    ]


def _marks_when_sure(polled: Sequence[Case], pool: Sequence[Case], selector: ContextSelector) -> list[bool]:
    recipe = ExampleSet(cases=tuple(case.ref for case in pool), count=1, ranking="labels")
    blueprint = Blueprint({EXAMPLES: recipe}, tuple(pool))
    guesses = (selector.select(ContextQuery(blueprint, case.input, (), 0, under_test=case)).guess for case in polled)
    return [
        guess.shortlist[0] == case.expected_text
        for case, guess in zip(polled, guesses, strict=True)
        if guess and guess.is_sure(SURE)
    ]
