"""Tells a row's format from its fields, and hands the row to that format's reader."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from agent_self_improvement.capture import otlp
from agent_self_improvement.capture.messages import Fields, listed
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.tables.rows import parsed_cell
from agent_self_improvement.traces.log_files.exports import api_calls, langfuse, langsmith
from agent_self_improvement.traces.log_files.exports.common import Export, is_a_list, normalised, snake_case

LANGFUSE_TRACE_FIELDS = ({"bookmarked"}, {"html_path"}, {"observations"}, {"scores"}, {"name", "tags", "session_id"})
"""A plain log may have an id, a timestamp and an input too, so a trace must also have one of these sets."""
ENVELOPES = ("data", "runs", "traces", "observations", "scores", "feedback")


def format_of(row: Mapping[str, Any]) -> str | None:
    """None for a row of an ordinary log."""
    names = {*map(snake_case, row)}
    if kind := format_named(names):
        return kind
    request, response = (parsed_cell(row.get(name)) for name in ("request", "response"))
    if "request" in names and (isinstance(request, dict | list) or isinstance(response, dict)):
        return "requests"
    inner = row.get("trace") or next((row[name][0] for name in ENVELOPES if is_a_list(row.get(name))), None)
    return "envelope" if isinstance(inner, dict) and format_of(inner) else None


def format_named(names: Collection[str]) -> str | None:
    """The formats that can be told from their columns alone."""
    names = {*map(snake_case, names)}
    if names & {*map(snake_case, otlp.ROOTS)} - {"batches"} or names == {"batches"}:
        return "otlp"
    if "run_type" in names and names & {"inputs", "outputs"}:
        return "langsmith_run"
    if names >= {"run_id", "key"} and names & {"score", "value"}:
        return "langsmith_score"
    if names >= {"trace_id", "type", "start_time"}:
        return "langfuse_observation"
    if names >= {"trace_id", "name"} and names & {"value", "string_value"}:
        return "langfuse_score"
    is_a_trace = names >= {"id", "timestamp", "input"} and any(names >= fields for fields in LANGFUSE_TRACE_FIELDS)
    return "langfuse_trace" if is_a_trace else None


def read_row(export: Export, place: str, row: Mapping[str, Any]) -> None:
    kind = format_of(row) or ("requests" if "request" in row else None)
    if kind is None:
        raise InputError(f"{place} is not like the traces before it. Remove it, or import it from its own file.")
    try:
        _READERS[kind](export, place, normalised(row) if kind.startswith(("langfuse", "langsmith")) else row)
    except InputError as error:
        raise error if str(error).startswith(place) else error.at(place) from None


def _read_otlp(export: Export, place: str, row: Fields) -> None:
    export.spans += otlp.read_document(row)
    export.is_otlp = True


def _read_envelope(export: Export, place: str, row: Fields) -> None:
    """A page of an API's reply, or one trace or session as it is downloaded."""
    inner = [*listed([row.get("trace")]), *(each for name in ENVELOPES for each in listed(row.get(name)))]
    for number, each in enumerate(inner, 1):
        read_row(export, f"{place}, entry {number}", each)


_READERS: dict[str, Callable[[Export, str, Fields], None]] = {
    "otlp": _read_otlp,
    "envelope": _read_envelope,
    "requests": api_calls.read_call,
    "langfuse_trace": langfuse.read_trace,
    "langfuse_observation": langfuse.read_observation,
    "langfuse_score": langfuse.read_score,
    "langsmith_run": langsmith.read_run,
    "langsmith_score": langsmith.read_score,
}
