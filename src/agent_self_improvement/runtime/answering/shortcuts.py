"""When a classifier may answer in the model's place."""

from agent_self_improvement.contracts.artifacts import EXAMPLES, ExampleSet
from agent_self_improvement.contracts.components.context import Guess
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.runtime.execution import Execution


def may_take(execution: Execution, guess: Guess, settings: Settings, model: str) -> bool:
    blueprint, run = execution.blueprint, execution.run
    recipe = blueprint.get(EXAMPLES, ExampleSet)
    if not (settings.shortcuts and recipe and recipe.shortcut and recipe.proven_with == blueprint.setup_with(model)):
        return False
    # The classifier reads the input alone. Whatever else could change the answer needs the model.
    if blueprint.tools or execution.history or run.variables or run.images or (run.brief and run.brief.context):
        return False
    asks_under = (settings.confidence.threshold or 0) if execution.is_live else 0
    return guess.is_sure(max(recipe.shortcut, asks_under))
