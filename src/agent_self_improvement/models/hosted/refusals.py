"""Reads from a server's error which part of a request it does not take.

A profile goes by a model's name, which says nothing of a deployment or of a model that is newer than the library.
"""

import logging
import re
from collections.abc import Collection
from dataclasses import dataclass, field

from pydantic_ai import exceptions as ai

from agent_self_improvement.contracts.llm import LlmRequest
from agent_self_improvement.contracts.records import digest

SCHEMA, REQUIRED_CALL, USER_AFTER_TOOL = "response_format", "tool_choice", "user_after_tool"
MOST_REMEMBERED = 1000

_SAME_NAMES = ("temperature", "top_p", "frequency_penalty", "presence_penalty", "seed", "parallel_tool_calls")
_NAMED_IN_ERRORS = {
    **{name: name for name in (*_SAME_NAMES, "verbosity", "prompt_cache_key", "metadata", REQUIRED_CALL)},
    "stop": r"stop(_?sequences)?",
    "reasoning_effort": r"reasoning[._]effort|thinking",
    "max_tokens": "max_completion_tokens",
    SCHEMA: "response_format|json_schema",
    USER_AFTER_TOOL: r"user\W+after role\W+tool",
}
_REFUSAL = re.compile(
    "unsupported|not support|unrecognized|unknown|unexpected|not permitted|not allowed|deprecated|unavailable", re.I
)


def refused_part(error: ai.ModelRequestRejectedError, sent: Collection[str]) -> str | None:
    """Of the parts that were sent, the first that the error names. The rest of it may only quote the request."""
    if isinstance(error, ai.ModelFeatureUnsupportedError):
        return error.feature if error.feature in sent else None
    if isinstance(error, ai.ModelSchemaTooComplexError):
        return SCHEMA if SCHEMA in sent else None
    said = str(error.body)
    if getattr(error, "status_code", None) not in (400, 422) or error.in_stream or not _REFUSAL.search(said):
        return None
    matches = {name: re.search(rf"\b({_NAMED_IN_ERRORS[name]})\b", said, re.I) for name in sent}
    places = {name: match.start() for name, match in matches.items() if match}
    return min(places, key=places.__getitem__, default=None)


@dataclass
class Remembered:
    """What one server has refused. It may refuse only one value, or one setting beside another.

    So a refusal holds only for later requests with the same settings, and no caller's request changes another's.
    """

    _by_settings: dict[str, frozenset[str]] = field(default_factory=dict)
    _reported: set[str] = field(default_factory=set)

    def of(self, request: LlmRequest) -> set[str]:
        return set(self._by_settings.get(_settings_of(request), ())) if self._by_settings else set()

    def note(self, request: LlmRequest, refused: set[str]) -> None:
        if not refused:
            return
        if len(self._by_settings) >= MOST_REMEMBERED:
            self._by_settings.clear()
        self._by_settings[_settings_of(request)] = frozenset(refused)
        if news := (refused & request.tuning) - self._reported:
            self._reported |= news
            message = "%s refused %s in %s, and answered with its own default."
            logging.getLogger(__name__).warning(message, request.model, " and ".join(sorted(news)), request.trace_id)


def _settings_of(request: LlmRequest) -> str:
    # These two differ in each request, and never change an answer.
    controls = request.controls.model_dump(exclude={"metadata", "prompt_cache_key"})
    return digest(request.temperature, request.reasoning_effort, controls, bool(request.tools), request.output_schema)
