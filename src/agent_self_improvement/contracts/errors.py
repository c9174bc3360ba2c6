"""Every error that the product raises on purpose. A message names the cause and the fix."""

import difflib
import math
from collections.abc import Iterable


class AsiError(Exception):
    pass


class InputError(AsiError):
    """What was asked for is wrong, and nothing was changed."""


class NotFound(InputError):
    pass


class InvalidField(InputError):
    def __init__(self, field: str, fault: str) -> None:
        super().__init__(f"{field}: {fault}")
        self.field = field


class NoAgent(InputError):
    """The folder holds none."""


class Conflict(InputError):
    """It was so already, or things have moved on since the asker looked."""


class StoreError(AsiError):
    pass


class Overloaded(AsiError):
    """Nothing was done, and the same request may be let in later."""

    def __init__(self, cause: str, retry_after: float) -> None:
        self.retry_after = max(1, math.ceil(retry_after))
        super().__init__(f"{cause} Try again in {self.retry_after} s.")


class SetupError(AsiError):
    """Something that every call needs is missing, such as a key. Trying other cases cannot help."""


class BudgetExhausted(AsiError):
    pass


class InfrastructureError(AsiError):
    """A fault outside the agent. It is reported as an error, and is never a score or a lesson."""


class ModelUnavailable(InfrastructureError):
    """The same request may succeed later."""

    def __init__(self, message: str, retry_after: float | None = None, *, may_be_billed: bool = False) -> None:
        """`may_be_billed` is for a request that the provider took on, as against one that it turned away."""
        super().__init__(message)
        self.retry_after, self.may_be_billed = retry_after, may_be_billed


class AgentFailure(AsiError):
    """A failure that the version itself caused, such as an endless loop. It counts against it."""


class NoAnswer(AgentFailure):
    """The model's reply held neither an answer nor a whole tool call."""


class EntryRaised(AgentFailure):
    """The user's own agent function raised. After its first line, the message is their traceback."""


class BreakerOpen(AgentFailure):
    def __init__(self, breaker: str, message: str) -> None:
        super().__init__(message)
        self.breaker = breaker
        self.is_logged = False


class InvalidStep(InputError):
    def __init__(self, step: str, fault: str, place: str = "") -> None:
        super().__init__(f"Step {step!r}{place}: {fault}")
        self.step, self.fault = step, fault


class ContextOverflow(AgentFailure):
    def __init__(self, model: str, detail: str) -> None:
        super().__init__(
            f"The prompt is over the context limit of {model} ({detail}). "
            "Shorten the input or the backstory, or use a model with a larger context."
        )


def in_words(error: Exception) -> str:
    """Ours are written for people. Any other needs its class to make sense."""
    return str(error) if isinstance(error, AsiError) else repr(error)


def unknown(kind: str, name: str, choices: Iterable[str]) -> InputError:
    known = sorted(choices)
    close = difflib.get_close_matches(name.casefold(), known, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} Choices: {', '.join(known) or 'none'}.")


def missing_extra(feature: str, extra: str) -> SetupError:
    return SetupError(f"{feature} needs the {extra!r} extra. In the project's checkout, run: pip install '.[{extra}]'")


def unpriced(model: str) -> InputError:
    return InputError(
        f"{model} has no known price, so a limit in dollars cannot be kept. Limit calls instead, or set "
        f'usd_per_million_input and usd_per_million_output under [models."{model}"] in asi.toml.'
    )
