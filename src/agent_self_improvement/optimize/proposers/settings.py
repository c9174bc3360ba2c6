"""Proposes other model settings: room for a reply, steadier sampling, less reasoning, or an allowed cheaper model."""

from collections.abc import Iterator

from agent_self_improvement.contracts.artifacts import EXAMPLES, SETTINGS, ChangeSet, ExampleSet, ModelSettings
from agent_self_improvement.contracts.improvement import Draft, Workbench
from agent_self_improvement.text.formatting import estimate_tokens

MOST_OUTPUT_TOKENS, MOST_CONTEXT_TOKENS = 16_000, 32_000


class SettingsProposer:
    async def propose(self, workbench: Workbench) -> list[Draft]:
        if not workbench.constraints.model_settings:
            return []
        settings = workbench.blueprint.settings
        return [
            Draft(change=ChangeSet(changes={SETTINGS: settings.model_copy(update=update)}), rationale=rationale)
            for rationale, update in (*_remedies(workbench, settings), *_moves(workbench, settings))
        ]


def _remedies(workbench: Workbench, settings: ModelSettings) -> Iterator[tuple[str, dict[str, object]]]:
    blueprint, longer = workbench.blueprint, 2 * workbench.constraints.output_tokens
    if "cut short" in workbench.diagnosis.causes and longer <= MOST_OUTPUT_TOKENS:
        yield f"Allow replies of {longer:,} tokens.", {"max_output_tokens": longer}
    if settings.temperature and workbench.constraints.takes_temperature and workbench.diagnosis.causes:
        yield "Sample at a temperature of 0.", {"temperature": 0.0}
    if (recipe := blueprint.get(EXAMPLES, ExampleSet)) and blueprint.examples:
        tokens = sum(estimate_tokens(case.input + case.wanted) for case in blueprint.examples)
        needed = 2 * recipe.count * tokens // len(blueprint.examples)
        if settings.context_budget < needed <= MOST_CONTEXT_TOKENS:
            yield f"Give examples {needed:,} tokens, so that they fit.", {"context_budget": needed}


def _moves(workbench: Workbench, settings: ModelSettings) -> Iterator[tuple[str, dict[str, object]]]:
    for effort in workbench.constraints.lower_efforts:
        yield f"Set the reasoning effort to {effort}.", {"reasoning_effort": effort}
    for model in workbench.constraints.other_models:
        yield f"Move to {model}.", {"model": model, "first_model": None}
        if not workbench.blueprint.tools and settings.first_model != model:
            yield f"Let {model} answer when it says the same twice.", {"first_model": model}
