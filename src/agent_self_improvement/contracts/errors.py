"""Every error that the product raises on purpose.

A message names the cause and the fix. Where the fix is an argument or a method, the message writes it as Python in
backticks, such as `max_calls=`. The command line and the server translate that into their own terms.
"""

import difflib
import math
from collections.abc import Iterable


class AsiError(Exception):
    """The base class of the product's errors.

    Attributes:
        code: A stable name for what went wrong, such as `"not_found"`. Match on this, since messages may be reworded.
        facts: The values behind the message, such as the `choices` for an unknown name. All can be written as JSON.
    """

    code = "error"

    def __init__(self, message: str = "", *, code: str | None = None, **facts: object) -> None:
        super().__init__(message)
        self.code = code or self.code
        self.facts = facts


class InputError(AsiError):
    """The request is wrong, and nothing was changed."""

    code = "invalid_input"

    def at(self, place: object) -> "InputError":
        """Returns the same error, with the file or line where it arose in front of its message."""
        return InputError(f"{place}: {self}", code=self.code, **self.facts)


class NotFound(InputError):
    code = "not_found"


class InvalidField(InputError):
    code = "invalid_field"

    def __init__(self, field: str, fault: str) -> None:
        super().__init__(f"{field}: {fault}", field=field)
        self.field = field


class InvalidStep(InputError):
    code = "invalid_step"

    def __init__(self, step: str, fault: str, place: str = "") -> None:
        super().__init__(f"Step {step!r}{place}: {fault}", step=step)
        self.step, self.fault = step, fault


class NoAgent(InputError):
    """The folder holds no agent."""

    code = "no_agent"


class Conflict(InputError):
    """The change was already made, or the state has changed since the caller read it."""

    code = "conflict"


class StoreError(AsiError):
    code = "store_error"


class StoreUnreachable(StoreError):
    """The database's server is down or frozen. Waiting may help."""


class Overloaded(AsiError):
    """Nothing was done. The same request may be accepted after `retry_after` seconds."""

    code = "overloaded"

    def __init__(self, cause: str, retry_after: float) -> None:
        self.retry_after = max(1, math.ceil(retry_after))
        super().__init__(f"{cause} Try again in {self.retry_after} s.", retry_after=self.retry_after)


class SetupError(AsiError):
    """Something that every call needs is missing, such as an API key. Trying other cases cannot help."""

    code = "setup_error"


class BudgetExhausted(AsiError):
    code = "budget_exhausted"


class InfrastructureError(AsiError):
    """A fault outside the agent. It is reported as an error, and is never scored or learned from."""

    code = "infrastructure_error"


class ModelUnavailable(InfrastructureError):
    """The model did not answer. The same request may succeed later."""

    code = "model_unavailable"

    def __init__(self, message: str, retry_after: float | None = None, *, may_be_billed: bool = False) -> None:
        """`may_be_billed` means that the provider accepted the request before it failed."""
        super().__init__(message)
        self.retry_after, self.may_be_billed = retry_after, may_be_billed


class AgentFailure(AsiError):
    """A failure that the version itself caused, such as an endless loop. It counts against the version's score."""

    code = "agent_failure"


class NoAnswer(AgentFailure):
    """The model's reply held neither an answer nor a complete tool call."""

    code = "no_answer"


class Blocked(AgentFailure):
    """The provider's moderation stopped the prompt or the reply."""


class EntryRaised(AgentFailure):
    """The user's own agent function raised. After its first line, the message is their traceback."""

    code = "function_raised"


class CommandCrashed(AgentFailure):
    """The agent's command failed, ran out of time or flooded its output."""

    code = "command_crashed"


class BreakerOpen(AgentFailure):
    code = "breaker_open"

    def __init__(self, breaker: str, message: str) -> None:
        super().__init__(message, breaker=breaker)
        self.breaker = breaker
        self.is_logged = False


class ContextOverflow(AgentFailure):
    code = "context_overflow"

    def __init__(self, model: str, detail: str) -> None:
        super().__init__(
            f"The prompt is over the context limit of {model} ({detail}). "
            "Shorten the input or the backstory, or use a model with a larger context.",
            model=model,
        )


def in_words(error: Exception) -> str:
    """Describes an error to a person. Another library's error needs its class name to make sense."""
    return str(error) if isinstance(error, AsiError) else repr(error)


def unknown(kind: str, name: str, choices: Iterable[str]) -> InputError:
    known = sorted(choices)
    close = difflib.get_close_matches(name.casefold(), known, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    message = f"Unknown {kind} {name!r}.{hint} Choices: {', '.join(known) or 'none'}."
    return InputError(message, code="unknown_name", kind=kind, name=name, choices=known)


def missing_extra(feature: str, extra: str) -> SetupError:
    message = f"{feature} needs the {extra!r} extra. In the project's checkout, run: pip install '.[{extra}]'"
    return SetupError(message, code="missing_extra", extra=extra)


def unpriced(model: str) -> InputError:
    return InputError(
        f"{model} has no known price, so a limit in dollars cannot be kept. Limit calls instead, or set "
        f'usd_per_million_input and usd_per_million_output under [models."{model}"] in asi.toml.',
        code="unpriced_model",
        model=model,
    )
