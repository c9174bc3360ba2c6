"""Lays a request out for one model, going by its profile and by what its server has refused."""

from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, cast

from pydantic_ai import messages as ai
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings, ThinkingLevel
from pydantic_ai.tools import ToolDefinition

from agent_self_improvement.contracts.llm import ANY_OBJECT, Endpoint, LlmRequest, Message, RequestRejected
from agent_self_improvement.models.hosted import refusals
from agent_self_improvement.models.hosted.messages import to_provider, with_results_answered
from agent_self_improvement.models.hosted.schemas import as_plain_object, can_be_strict
from agent_self_improvement.text.formatting import estimate_tokens

TRACE_HEADER = "X-Client-Request-Id"
ANTHROPIC_WITH_SAMPLING = {"anthropic-version": "2023-06-01"}
"""The SDK's own, later version of the API refuses a temperature for every model."""
SDK_TIMEOUT_SECONDS = 600
TOKENS_A_TIMEOUT = 8000
"""Reasoning is often silent, so each this many tokens of the output limit get one time-out's wait."""
FEWEST_CACHED_TOKENS = 1024
FEWEST_RESPONSES_TOKENS = 16
CALL_A_TOOL = "Respond by calling one of the tools, and not with text alone."


@dataclass
class HostedRequest:
    request: LlmRequest
    model: Model
    endpoint: Endpoint
    is_responses_api: bool
    refused: Collection[str]
    sent: set[str] = field(default_factory=set, init=False)
    """The parts in it that it could do without."""

    def __post_init__(self) -> None:
        self._profile = cast(dict[str, Any], self.model.profile)
        self._limit = self.endpoint.output_limit(self.request)
        self.seconds = self.endpoint.timeout_seconds * max(1, self._limit / TOKENS_A_TIMEOUT)
        self.settings = self._settings()
        messages, instructions = self._prompt()
        self.messages = to_provider(messages, self.model.system)
        self.parameters = ModelRequestParameters(
            function_tools=self._tools(), instruction_parts=instructions or None, **self._output()
        )

    @property
    def must_call(self) -> bool:
        return bool(self.request.tools) and self.request.controls.tool_choice == "required"

    @property
    def dropped(self) -> set[str]:
        """What its profile or its server does not take. A budget that does not fit means no thinking at all."""
        effort, traits = self.request.reasoning_effort, self.endpoint.traits
        thinks = self._profile.get("supports_thinking") or self._profile.get("thinking_always_enabled")
        is_effort_lost = (not thinks or self._thinking() is False) and effort != "none"
        is_effort_lost |= effort == "none" and traits.reasons(effort)
        return self.request.tuning - (self.sent - ({"reasoning_effort"} if is_effort_lost else set()))

    def _may_send(self, part: str) -> bool:
        if part not in self.refused:
            self.sent.add(part)
        return part in self.sent

    def _settings(self) -> ModelSettings:
        request, unsupported = self.request, self.model.unsupported_settings
        settings: dict[str, Any] = {"extra_headers": {TRACE_HEADER: request.trace_id}}
        if getattr(getattr(self.model, "client", None), "max_retries", None) != 0:
            settings["max_retries"] = 0
        for part, (name, value) in self._optional_settings().items():
            if value is not None and name not in unsupported and self._may_send(part):
                settings[name] = value
        if "temperature" in settings and self.model.system == "anthropic":
            settings["extra_headers"] |= ANTHROPIC_WITH_SAMPLING
        if self._may_send("max_tokens"):
            settings["max_tokens"] = max(self._limit, FEWEST_RESPONSES_TOKENS if self.is_responses_api else 1)
        else:
            settings["extra_body"] = {"max_completion_tokens": self._limit}
        if request.tools and request.controls.tool_choice == "none":
            settings["tool_choice"] = "none"
        if self.seconds > SDK_TIMEOUT_SECONDS:  # Or the SDK would give up first.
            settings["timeout"] = self.seconds
        if self._is_worth_caching():
            # Writing to a cache costs extra, and only a tool loop is likely to send the same conversation again.
            settings["cache"] = {"messages": bool(request.tools)}
        return cast(ModelSettings, {name: value for name, value in settings.items() if name not in unsupported})

    def _optional_settings(self) -> dict[str, tuple[str, object]]:
        """By the part's name, pydantic-ai's name for it and its value. We enforce `stop` and `one_call` ourselves."""
        request, controls, thinking = self.request, self.request.controls, self._thinking()
        # Anthropic refuses a stop sequence of white space.
        stops = [stop for stop in controls.stop if stop.strip() or not self._is_claude]
        takes_stops = self._profile.get("bedrock_supports_stop_sequences", True)
        settings: dict[str, tuple[str, object]] = {
            "reasoning_effort": ("thinking", thinking),
            "seed": ("seed", controls.seed),
            "stop": ("stop_sequences", stops if stops and takes_stops else None),
            "parallel_tool_calls": ("parallel_tool_calls", False if request.tools and controls.one_call else None),
            refusals.REQUIRED_CALL: ("tool_choice", "required" if self.must_call else None),
        }
        if self.endpoint.traits.takes_temperature("none" if thinking is False else request.reasoning_effort):
            settings["temperature"] = "temperature", request.temperature
            for name in ("top_p", "frequency_penalty", "presence_penalty"):
                settings[name] = name, getattr(controls, name)
        if self.is_responses_api:  # Other servers may refuse a field that they do not know, in any words.
            settings |= {
                "verbosity": ("openai_text_verbosity", controls.verbosity),
                "prompt_cache_key": ("openai_prompt_cache_key", controls.prompt_cache_key),
                "metadata": ("extra_body", {"metadata": controls.metadata} if controls.metadata else None),
            }
        return settings

    def _thinking(self) -> ThinkingLevel | None:
        effort = self.request.reasoning_effort
        if effort is None:
            return None
        effort = self.endpoint.traits.effort_within(effort, self._limit)
        return False if effort == "none" else effort

    @property
    def _is_claude(self) -> bool:
        return "anthropic_supports_adaptive_thinking" in self._profile

    def _fixed_text(self) -> str:
        first = self.request.messages[0]
        return first.text[: self.request.fixed_characters] if first.role == "system" else ""

    def _is_worth_caching(self) -> bool:
        if not self._profile.get("supports_cache"):
            return False
        tokens = self.request.estimated_tokens if self.request.tools else estimate_tokens(self._fixed_text())
        return tokens >= FEWEST_CACHED_TOKENS

    def _prompt(self) -> tuple[list[Message], list[ai.InstructionPart]]:
        messages, instructions = list(self.request.messages), []
        if "cache" in self.settings and messages[0].role == "system":
            # A cache is matched only at the end of a block, so what varies goes in a block of its own.
            fixed = self._fixed_text()
            varying = messages.pop(0).text[len(fixed) :]
            instructions = [ai.InstructionPart(fixed), ai.InstructionPart(varying.lstrip(), dynamic=True)]
        if self.must_call and refusals.REQUIRED_CALL in self.refused:
            instructions.append(ai.InstructionPart(CALL_A_TOOL, dynamic=True))
        has_user_after_tool = ("tool", "user") in pairwise(message.role for message in messages)
        if has_user_after_tool and not self._may_send(refusals.USER_AFTER_TOOL):
            messages = list(with_results_answered(messages))
        return messages, [part for part in instructions if part.content.strip()]

    def _tools(self) -> list[ToolDefinition]:
        # OpenAI's strict mode makes the model fill in every optional argument. Gemini's only checks the call.
        by_default = None if self.model.system.startswith("google") else False
        return [
            ToolDefinition(
                name=tool.name,
                description=tool.description,
                parameters_json_schema=as_plain_object(tool.parameters),
                strict=tool.strict or by_default,
            )
            for tool in self.request.tools
        ]

    def _output(self) -> dict[str, Any]:
        schema, must_be_strict = self.request.output_schema, self.request.controls.strict_schema
        if schema is None:
            return {}
        fits_strict_mode = can_be_strict(schema)
        is_always_strict = self._is_claude or self.model.system == "bedrock"
        is_native = (
            self._profile.get("supports_json_schema_output")
            and schema != ANY_OBJECT
            and (fits_strict_mode or not is_always_strict)
            and (must_be_strict or self._may_send(refusals.SCHEMA))
        )
        strict = (must_be_strict or None) if fits_strict_mode and is_native else False
        if must_be_strict and not strict:
            raise RequestRejected(
                f"{self.endpoint.model} cannot be held to this schema. Send it with strict set to false, or give "
                "each value a type and each object its fields, and use a model that enforces schemas."
            )
        return {
            "output_mode": "native" if is_native else "prompted",
            "output_object": OutputObjectDefinition(schema, name="reply", strict=strict),
        }
