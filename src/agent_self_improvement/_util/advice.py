"""Translates the advice in a message from Python into the terms of another surface.

The inner layers write advice as Python in backticks: "Raise `max_calls=`." A message is translated when it is shown,
not when it is written, because one that the command line stored may be read on the page.
"""

import ast
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

ADVICE = re.compile(r"`(?:(?P<call>agent\.[\w.]+\([^`]*\))|(?P<argument>\w+)=(?P<value>[^`]*))`")
MESSAGE_KEYS = {"error", "reason", "reasons", "notes", "next_steps", "recommendation", "summary", "detail"}
MESSAGE_KEYS |= {"cause", "stopped", "statements", "live", "explanation"}
USER_DATA_KEYS = {"variables", "arguments", "output", "expected"}


@dataclass(frozen=True)
class AdviceTranslator:
    """Translates for one surface. Advice that is not in `names` is left as it is."""

    names: Mapping[str, str]
    """What the surface calls each argument and each method call."""
    with_value: Callable[[str, object], str]
    """Writes an argument, in the surface's name for it, with a suggested value."""

    def __call__(self, message: str) -> str:
        return ADVICE.sub(self._translate, message)

    def in_json(self, data: Any, *, is_message: bool = False) -> Any:
        """Translates the product's messages in a JSON value, and leaves all other text alone."""
        if isinstance(data, dict):
            return {
                key: value if key in USER_DATA_KEYS else self.in_json(value, is_message=key in MESSAGE_KEYS)
                for key, value in data.items()
            }
        if isinstance(data, list | tuple):
            return [self.in_json(item, is_message=is_message) for item in data]
        return self(data) if is_message and isinstance(data, str) else data

    def _translate(self, advice: re.Match[str]) -> str:
        name = self.names.get(advice["call"] or advice["argument"])
        if name is None:
            return advice[0]
        if advice["value"] in (None, "", "True"):
            return name
        try:
            return self.with_value(name, ast.literal_eval(advice["value"]))
        except (ValueError, SyntaxError):
            return advice[0]
