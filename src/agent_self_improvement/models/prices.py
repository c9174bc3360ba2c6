"""What a model charges. An unknown price stays unknown: it is never taken for zero."""

from agent_self_improvement.contracts.llm import Price, Provider
from agent_self_improvement.contracts.settings import ModelOptions

CACHE_WRITE_MARKUP = 1.25
"""What the providers that charge for it ask for a write to their shortest-lived cache."""


def price_of(name: str, provider: Provider, options: ModelOptions) -> Price | None:
    if own := _as_set(options, CACHE_WRITE_MARKUP if provider.price_list else 1):
        return own
    if provider.free:
        return _flat(0, 0, 0, 0)
    return _listed(name, provider.price_list) if provider.price_list else None


def price_by_name(name: str, provider: str, options: ModelOptions) -> Price | None:
    """For a provider that has no plugin here, and that a user's own SDK called."""
    return _as_set(options, CACHE_WRITE_MARKUP) or _listed(options.base_model or name, provider)


def listed_context(name: str) -> int | None:
    """The size of the model's context, in tokens, where the price list gives it."""
    import genai_prices

    try:
        return genai_prices.calc_price(genai_prices.Usage(), name).model.context_window
    except LookupError:
        return None


def _as_set(options: ModelOptions, write_markup: float) -> Price | None:
    read, cached = options.usd_per_million_input, options.usd_per_million_cached_input
    if read is None or options.usd_per_million_output is None:
        return None
    return _flat(read, options.usd_per_million_output, read if cached is None else cached, read * write_markup)


def _flat(per_input: float, per_output: float, per_cache_read: float, per_cache_write: float) -> Price:
    """Each is for a million tokens."""

    def price(input_tokens: int, output_tokens: int, cache_read: int = 0, cache_write: int = 0) -> float:
        uncached = max(0, input_tokens - cache_read - cache_write)
        cached = cache_read * per_cache_read + cache_write * per_cache_write
        return (uncached * per_input + cached + output_tokens * per_output) / 1e6

    return price


def _listed(name: str, price_list: str) -> Price | None:
    import genai_prices

    def price(input_tokens: int, output_tokens: int, cache_read: int = 0, cache_write: int = 0) -> float:
        usage = genai_prices.Usage(
            input_tokens=max(input_tokens, cache_read + cache_write),
            output_tokens=output_tokens,
            cache_read_tokens=cache_read,
            cache_write_tokens=cache_write,
        )
        return float(genai_prices.calc_price(usage, name, provider_id=price_list).total_price)

    try:
        price(1, 1)
    except LookupError:
        return None
    return price
