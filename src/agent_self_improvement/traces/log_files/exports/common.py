"""What the readers of exports share: where their results go, and how a row's cells are read."""

import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import Any, TypeGuard

from agent_self_improvement.capture import payloads
from agent_self_improvement.capture.messages import Fields, decoded, fields_of, first, text_of
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.stored.spans import UNDATED, SpanRecord
from agent_self_improvement.traces.log_files import scales
from agent_self_improvement.traces.log_files.messages import RowReader
from agent_self_improvement.traces.log_files.scores import LoggedScore


@dataclass
class Export:
    rows: RowReader
    spans: list[SpanRecord] = field(default_factory=list)
    scores: list[LoggedScore] = field(default_factory=list)
    judgements: dict[str, tuple[str, dict[str, str]]] = field(default_factory=dict)
    """By trace, the place of its row and the feedback in that row's own columns."""
    repeats: Counter[str] = field(default_factory=Counter)
    is_otlp: bool = False

    def add(
        self,
        place: str,
        trace: str,
        own: str,
        parent: str | None,
        attributes: dict[str, Any],
        start: datetime,
        end: datetime,
        error: str | None,
    ) -> None:
        if not (trace and own):
            raise InputError("it has no id. Export it again with its id and its trace's.")
        times = {"started_at": start, "ended_at": max(start, end)}
        self.spans.append(
            SpanRecord(trace=trace, id=own, parent=parent, attributes=attributes, error=error, place=place, **times)
        )


def step_attributes(kind: str, row: Fields, given: str, returned: str) -> dict[str, Any]:
    request, response = row.get(given), row.get(returned)
    if kind == "LLM":
        return payloads.model_attributes(request, response)
    attributes = {"openinference.span.kind": kind, "input.value": request, "output.value": response}
    return attributes | _tool(row.get("name"), request, response) if kind == "TOOL" else attributes


def _tool(name: object, request: object, response: object) -> dict[str, Any]:
    """Both products wrap a tool's arguments and its result, in a way that depends on how it was traced."""
    arguments, result = fields_of(request), fields_of(response)
    if arguments.keys() == {"args", "kwargs"}:
        request = arguments["kwargs"]
    elif arguments.keys() == {"input"}:
        request = fields_of(arguments["input"]) or arguments
    if result.keys() == {"output"}:
        result = fields_of(response := result["output"])
    message = fields_of(result.get("kwargs")) or result
    return {
        "tool.name": name,
        "tool.id": message.get("tool_call_id"),
        "input.value": request,
        "output.value": message.get("content") if "tool_call_id" in message else response,
    }


def identity(row: Fields) -> dict[str, Any]:
    session = first(row, "thread_id", "session_id", "conversation_id")
    return without_blanks({"user.id": first(row, "user_id", "user"), "session.id": session})


def without_blanks(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value}


def moment_of(value: object, place: str) -> datetime:
    return scales.times({text_of(value): place})[text_of(value)] if value else UNDATED


def _cell(value: Any) -> Any:
    """A CSV export writes every value as JSON or as text, and nothing as an empty cell."""
    if not isinstance(value, str):
        return value
    if value in ("", "null", "\\N"):
        return None
    inner = decoded(value) if value.startswith(("{", "[", '"')) else None
    return value if inner is None else inner


def normalised(row: Fields) -> dict[str, Any]:
    return {snake_case(name): _cell(value) for name, value in row.items()}


@lru_cache(maxsize=1000)
def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def is_a_list(value: object) -> TypeGuard[list[Any]]:
    return isinstance(value, list) and bool(value)
