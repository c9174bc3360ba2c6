"""What a model charges. An unknown price stays unknown: it is never taken for zero."""

from agent_self_improvement.contracts.llm import Price, Provider
from agent_self_improvement.contracts.settings import ModelOptions


def price_of(name: str, provider: Provider, options: ModelOptions) -> Price | None:
    if options.usd_per_million_input is not None and options.usd_per_million_output is not None:
        return _flat(options.usd_per_million_input, options.usd_per_million_output)
    if provider.free:
        return _flat(0, 0)
    return _listed(name, provider.price_list) if provider.price_list else None


def price_by_name(name: str, provider: str, options: ModelOptions) -> Price | None:
    """For a provider that has no plugin here, and that a user's own SDK called."""
    if options.usd_per_million_input is not None and options.usd_per_million_output is not None:
        return _flat(options.usd_per_million_input, options.usd_per_million_output)
    return _listed(name, provider)


def _flat(per_million_in: float, per_million_out: float) -> Price:
    def price(input_tokens: int, output_tokens: int, cache_read: int = 0, cache_write: int = 0) -> float:
        return (input_tokens * per_million_in + output_tokens * per_million_out) / 1e6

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
