"""Reads what a model can do from its profile in pydantic-ai, and applies the operator's corrections."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, get_args

from agent_self_improvement.contracts.llm import ModelTraits, ReasoningEffort
from agent_self_improvement.contracts.settings import ModelOptions

USUAL_EFFORTS: tuple[ReasoningEffort, ...] = ("low", "medium", "high")


def from_profile(profile: Mapping[str, Any] | None) -> ModelTraits:
    profile = profile or {}
    always_reasons = bool(profile.get("thinking_always_enabled"))
    traits = ModelTraits(reasons_by_default=always_reasons or bool(profile.get("thinking_enabled_by_default")))
    if profile.get("supports_thinking"):
        listed = profile.get("openai_reasoning_efforts") or {*USUAL_EFFORTS, *([] if always_reasons else ["none"])}
        traits = replace(traits, efforts=tuple(each for each in get_args(ReasoningEffort) if each in listed))
    if profile.get("anthropic_supports_adaptive_thinking") is False:
        from pydantic_ai.profiles.anthropic import ANTHROPIC_THINKING_BUDGET_MAP as BUDGETS

        traits = replace(
            traits, thinking_budgets={it: BUDGETS[it] for it in get_args(ReasoningEffort) if it in BUDGETS}
        )
    # Gemini ignores the temperature from the release in which it stopped taking penalties.
    is_ignored = profile.get("google_supports_penalties") is False
    if is_ignored or profile.get("anthropic_disallows_sampling_settings"):
        return replace(traits, temperature="never")
    if profile.get("openai_supports_reasoning") or profile.get("anthropic_restricts_sampling_with_thinking"):
        return replace(traits, temperature="without_reasoning")
    return traits


def corrected(traits: ModelTraits, options: ModelOptions) -> ModelTraits:
    if options.reasons is not None:
        efforts = (traits.efforts or ("none", *USUAL_EFFORTS)) if options.reasons else ()
        traits = replace(traits, efforts=efforts, reasons_by_default=options.reasons)
    if options.takes_temperature is not None:
        traits = replace(traits, temperature="always" if options.takes_temperature else "never")
    return traits


def efforts_below(traits: ModelTraits, effort: ReasoningEffort | None) -> tuple[ReasoningEffort, ...]:
    """A model that reasons by default is taken to do so at `medium`."""
    order = get_args(ReasoningEffort)
    ceiling = order.index(effort or "medium") if traits.reasons(effort) else 0
    return tuple(each for each in traits.efforts if order.index(each) < ceiling)
