"""Reads from a server's error which part of a request it does not take.

A profile goes by a model's name, which says nothing of a deployment or of a model that is newer than the library.
"""

import re
from collections.abc import Collection

from pydantic_ai import exceptions as ai

SCHEMA, REQUIRED_CALL, USER_AFTER_TOOL = "response_format", "tool_choice", "user_after_tool"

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
