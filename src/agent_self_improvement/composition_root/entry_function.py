"""Builds the part that answers with a user's function, and prices the models that the function calls."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any

from agent_self_improvement.contracts.errors import AsiError
from agent_self_improvement.contracts.llm import ModelCatalog, Price
from agent_self_improvement.contracts.settings import ModelOptions, Settings
from agent_self_improvement.models.prices import listed_context, price_by_name
from agent_self_improvement.runtime.functions.captured_calls import CapturedCalls
from agent_self_improvement.runtime.functions.wrapped_function import WrappedFunction
from agent_self_improvement.user_code.entry import Declared
from agent_self_improvement.user_code.entry_calls import as_entry


def build_entry(
    function: Callable[..., Any],
    declared: Declared,
    settings: Settings,
    catalog: ModelCatalog,
    seconds: float | None = None,
) -> WrappedFunction:
    return WrappedFunction(as_entry(function), declared, build_captured_calls(settings, catalog), seconds)


def build_captured_calls(settings: Settings, catalog: ModelCatalog) -> CapturedCalls:
    return CapturedCalls(cache(partial(_pricing, settings, catalog)), cache(partial(_context, settings)))


def _pricing(settings: Settings, catalog: ModelCatalog, provider: str, name: str) -> tuple[str, Price | None]:
    """A span names the SDK's maker, whoever served the request. So a model of that name in the settings comes first."""
    known = (model for model in (settings.model, *settings.models) if model.partition(":")[2] == name)
    model = next(known, f"{provider or 'unknown'}:{name or 'unknown'}")
    with suppress(AsiError):
        return model, catalog.describe(model).price
    return model, price_by_name(name, model.partition(":")[0], settings.models.get(model) or ModelOptions())


def _context(settings: Settings, model: str) -> int | None:
    options = settings.models.get(model) or ModelOptions()
    return options.context_tokens or listed_context(options.base_model or model.partition(":")[2])
