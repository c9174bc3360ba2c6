"""The one port to every language model."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Protocol

from pydantic import JsonValue

from agent_self_improvement.contracts.budget import Budget, Usage
from agent_self_improvement.contracts.errors import InfrastructureError, ModelUnavailable, unpriced
from agent_self_improvement.contracts.ids import CaseId
from agent_self_improvement.contracts.images import TOKENS_AN_IMAGE, Images
from agent_self_improvement.contracts.records import Record, cached_in_slot, digest
from agent_self_improvement.text.formatting import BYTES_PER_TOKEN, as_text, estimate_tokens

JsonSchema = dict[str, Any]
FinishReason = Literal["stop", "length", "blocked"]
ReasoningEffort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
"""From least to most. A model gets the nearest one that it has."""

ANY_OBJECT: JsonSchema = {"type": "object", "additionalProperties": True}
TOKENS_AROUND_A_MESSAGE = 5
TOKENS_WITH_REASONING = 32_000
"""The output limit of a model that reasons. OpenAI advises leaving 25,000 for that."""


def object_schema(**properties: JsonSchema) -> JsonSchema:
    """An object with just these properties, in the strict form that every provider can enforce."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


class ToolSpec(Record):
    __slots__ = ("_estimated_tokens",)

    name: str
    description: str
    parameters: JsonSchema
    strict: bool = False
    """The provider must hold the arguments to the schema. Only an application's own tool can ask for that."""

    @property
    @cached_in_slot
    def estimated_tokens(self) -> int:
        return estimate_tokens(as_text(self.model_dump()))


class ToolCall(Record):
    name: str
    arguments: dict[str, JsonValue] = {}
    id: str = ""
    unreadable: str | None = None
    """What the model sent as arguments, when that was not a JSON object."""

    def __str__(self) -> str:
        listed = ", ".join(f"{name}={value!r}" for name, value in self.arguments.items())
        return f"{self.name}({self.unreadable or listed})"


class Message(Record):
    # A message is sent again with every later request, so what is derived from it is kept.
    __slots__ = ("_estimated_tokens", "_fingerprint")

    role: Literal["system", "user", "assistant", "tool"]
    text: str = ""
    images: Images = ()
    """Only a user's or a tool's message has any."""
    calls: tuple[ToolCall, ...] = ()
    answers: ToolCall | None = None
    """The call whose result a tool message holds."""
    opaque: JsonValue = None
    """What the provider must get back unchanged, such as thought signatures."""

    @property
    @cached_in_slot
    def estimated_tokens(self) -> int:
        said = estimate_tokens(self.text + "".join(map(str, self.calls)))
        return TOKENS_AROUND_A_MESSAGE + said + TOKENS_AN_IMAGE * len(self.images)

    @property
    @cached_in_slot
    def fingerprint(self) -> str:
        return digest(self)[:32]

    def with_images(self, read: Callable[[str], bytes]) -> "Message":
        """With the bytes of its images, which `read` gives for an id."""
        return self.model_copy(update={"images": tuple(image.loaded(read) for image in self.images)})


def example_call_id(example: int, position: int) -> str:
    """Nine letters and digits is the one form of id that every server accepts."""
    return f"ex{example:04}n{position:02}"


def ends_an_example(message: Message, following: Sequence[Message]) -> bool:
    """Whether it is the last result of an example that has calls and no reply.

    Where results are written as a user's turns, leave it out. Shown that a result leads to another call, a model
    repeats its own.
    """
    is_of_an_example = message.answers and re.fullmatch(r"ex\d{4}n\d\d", message.answers.id)
    return bool(is_of_an_example and following and following[0].role == "user")


class Controls(Record):
    """What only an application sets on a request."""

    top_p: float | None = None
    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    stop: tuple[str, ...] = ()
    tool_choice: Literal["auto", "none", "required"] = "auto"
    one_call: bool = False
    """A reply may call one tool at most."""
    strict_schema: bool = False
    """The provider must hold the reply to the output schema."""
    verbosity: Literal["low", "medium", "high"] | None = None
    seed: int | None = None
    metadata: dict[str, str] = {}
    prompt_cache_key: str | None = None
    """A model that has no use for this, or for the three above, is not sent it."""


NO_CONTROLS = Controls()
TUNING = "temperature", "top_p", "frequency_penalty", "presence_penalty", "seed", "reasoning_effort", "verbosity"


@dataclass(frozen=True)
class Delta:
    text: str
    restart: bool = False
    """The call is being retried: forget the text so far."""
    is_aside: bool = False
    """It is from a step before the last, and so no part of the answer."""


def ignore_text(delta: Delta) -> None:
    pass


@dataclass(frozen=True)
class CacheScope:
    """A reply is reused only for an identical request in the same scope."""

    name: str
    case_id: CaseId | None = None


@dataclass(frozen=True)
class LlmRequest:
    model: str
    messages: tuple[Message, ...]
    trace_id: str
    budget: Budget = field(default_factory=Budget)
    tools: tuple[ToolSpec, ...] = ()
    output_schema: JsonSchema | None = None
    choices: tuple[str, ...] = ()
    """A set that the caller declares. The embedded model holds its reply to one of these."""
    temperature: float = 0.0
    max_output_tokens: int | None = None
    """It includes reasoning. None asks for the model's default, and a provider's client always gets a number."""
    reasoning_effort: ReasoningEffort | None = None
    """None leaves it to the model."""
    controls: Controls = NO_CONTROLS
    fixed_characters: int | None = None
    """How much of the system message is the same in every run, and so worth a provider's caching. None is all."""
    cache: CacheScope | None = None
    """None, as in every live run, bypasses the cache."""
    on_text: Callable[[Delta], None] = ignore_text
    is_watched: bool = True
    """Whether anyone waits for the text as it comes. If not, a client may pass it on whole."""
    is_live: bool = False
    """It is a live run's, and so goes ahead of every job's."""

    @property
    def tuning(self) -> set[str]:
        """The settings in it that shape an answer, and without which one is still valid."""
        given = {"temperature": self.temperature, "reasoning_effort": self.reasoning_effort, **vars(self.controls)}
        return {name for name in TUNING if given[name] is not None}

    @property
    def estimated_tokens(self) -> int:
        return sum(tool.estimated_tokens for tool in self.tools) + sum(it.estimated_tokens for it in self.messages)


class LlmReply(Record):
    message: Message
    finish: FinishReason = "stop"
    usage: Usage
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    """The parts of `usage.input_tokens` that the provider's own prompt cache prices differently."""
    reasoning_tokens: int = 0
    """The part of `usage.output_tokens` that the provider counted as reasoning."""
    has_reasoned: bool = False
    refused: tuple[str, ...] = ()
    """The parts of the request that the server refused, and that the client did without."""
    dropped: tuple[str, ...] = ()
    """The request's `tuning` that the model did not get, as it does not take it."""


class RequestRejected(InfrastructureError):
    """The provider will not take the request as it is, and charged nothing."""


class ModelBusy(ModelUnavailable):
    """The provider is overloaded or is limiting our rate, which seldom passes within seconds."""


class BrokenReply(ModelUnavailable):
    """The reply did not end properly, and the provider said what it used."""

    def __init__(self, message: str, reply: LlmReply) -> None:
        super().__init__(message, may_be_billed=True)
        self.reply = reply


class LlmClient(Protocol):
    async def complete(self, request: LlmRequest) -> LlmReply:
        """Passes text to `request.on_text` as it arrives, and returns the whole reply."""


class Price(Protocol):
    def __call__(self, input_tokens: int, output_tokens: int, cache_read: int = 0, cache_write: int = 0) -> float:
        """US dollars."""


@dataclass(frozen=True)
class ModelTraits:
    """What is known of a model before it is called."""

    efforts: tuple[ReasoningEffort, ...] = ()
    """Those that differ on this model, from least to most. Empty if it is not known to reason."""
    reasons_by_default: bool = False
    temperature: Literal["always", "without_reasoning", "never"] = "always"
    """When a temperature has any effect."""
    thinking_budgets: Mapping[ReasoningEffort, int] = field(default_factory=dict, hash=False)
    """From least to most, for a model that is given a number of tokens to think in, and not an effort."""

    def effort_within(self, effort: ReasoningEffort, limit: int) -> ReasoningEffort:
        """A thinking budget must be under the output limit."""
        if (asked := self.thinking_budgets.get(effort)) is None:
            return effort
        fitting = [each for each, tokens in self.thinking_budgets.items() if tokens <= asked and tokens < limit]
        return fitting[-1] if fitting else "none"

    def reasons(self, effort: ReasoningEffort | None) -> bool:
        if effort is None or not self.efforts:
            return self.reasons_by_default
        return effort != "none" or "none" not in self.efforts

    def takes_temperature(self, effort: ReasoningEffort | None) -> bool:
        return self.temperature == "always" or (self.temperature == "without_reasoning" and not self.reasons(effort))


@dataclass(frozen=True)
class Endpoint:
    """A model as the operator's settings and its provider's defaults describe it."""

    model: str
    max_output_tokens: int
    concurrency: int
    timeout_seconds: float
    base_url: str | None = None
    api_key: str | None = field(default=None, repr=False)
    key_variable: str | None = None
    context_tokens: int | None = None
    native_tools: bool = True
    passes_raw_text: bool = False
    requests_per_minute: float | None = None
    price: Price | None = None
    is_limit_set: bool = False
    """The operator chose `max_output_tokens`, so it is never raised."""
    base_model: str | None = None
    variables: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)
    """Those of the provider's `variables` that are set."""
    read_traits: Callable[[], ModelTraits] = field(default=ModelTraits, repr=False, compare=False)
    limits_live_calls: bool = False
    """`concurrency` is all that the model can take. Otherwise it only holds jobs back."""

    @cached_property
    def traits(self) -> ModelTraits:
        """The first use may import a library."""
        return self.read_traits()

    def default_limit(self, effort: ReasoningEffort | None) -> int:
        """The output limit of a request that sets none."""
        if self.is_limit_set or not self.traits.reasons(effort):
            return self.max_output_tokens
        room = self.context_tokens // 2 if self.context_tokens else TOKENS_WITH_REASONING
        return max(self.max_output_tokens, min(room, TOKENS_WITH_REASONING))

    def least_limit(self, effort: ReasoningEffort | None) -> int:
        """How far the default may be lowered when dollars are short. It leaves a thinking budget whole."""
        full, traits = self.default_limit(effort), self.traits
        thinking = traits.thinking_budgets.get(traits.effort_within(effort, full), 0) if effort else 0
        return min(full, self.max_output_tokens + thinking)

    def output_limit(self, request: LlmRequest) -> int:
        return request.max_output_tokens or self.default_limit(request.reasoning_effort)

    @property
    def name(self) -> str:
        return self.model.partition(":")[2]

    def worst_cost(self, request: LlmRequest) -> float | None:
        """In dollars, at a token for each byte of the prompt. None when the model has no known price."""
        if self.price is None:
            return None
        read, written = round(request.estimated_tokens * BYTES_PER_TOKEN), request.max_output_tokens or 0
        return max(self.price(read, written), self.price(read, written, cache_write=read))

    def worst_cost_within(self, request: LlmRequest) -> float:
        """What to reserve from the request's budget. A limit in dollars cannot be kept without a price."""
        if request.budget.usd_left == math.inf:
            return 0.0
        if (worst := self.worst_cost(request)) is None:
            raise unpriced(self.model)
        return worst


@dataclass(frozen=True)
class Provider:
    """What a plugin registers to serve models named `provider:name`."""

    connect: Callable[[Endpoint], LlmClient]
    key_variables: tuple[str, ...] = ()
    needs_key: bool = False
    url_variable: str | None = None
    needs_url: bool = False
    variables: tuple[str, ...] = ()
    """Other environment variables that `connect` needs, which may be in `.env`."""
    traits: Callable[[str], ModelTraits] = lambda name: ModelTraits()
    """Of the model with this name. It needs no key and no network."""
    price_list: str | None = None
    """The provider's id in genai-prices."""
    free: bool = False
    native_tools: bool = True
    passes_raw_text: bool = False
    """Its server may pass on tool calls as text, and reasoning with no tag to open it."""
    context_tokens: int | None = None
    max_output_tokens: int = 4096
    concurrency: int | None = None
    variants: Mapping[str, "Provider"] = field(default_factory=dict, compare=False)
    """By name, the models whose defaults differ from these."""
    queues_calls: bool = False
    """Its server answers few calls at a time, and the rest would time out in its queue. So live calls wait here."""


class ModelCatalog(Protocol):
    def describe(self, model: str) -> Endpoint:
        """Needs no key and no network. Raises InputError for a name that no provider serves."""

    def connect(self, model: str) -> LlmClient:
        """The bare adapter. Raises SetupError when a key is missing."""
