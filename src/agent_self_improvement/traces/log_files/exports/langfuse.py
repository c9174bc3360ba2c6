"""Reads Langfuse's traces, observations and scores."""

from agent_self_improvement.capture.messages import Fields, fields_of, first, listed, text_of
from agent_self_improvement.traces.log_files.exports.common import (
    Export,
    identity,
    is_a_list,
    moment_of,
    normalised,
    step_attributes,
    without_blanks,
)
from agent_self_improvement.traces.log_files.messages import JUDGEMENTS
from agent_self_improvement.traces.log_files.scores import LoggedScore

KINDS = {"GENERATION": "LLM", "SPAN": "CHAIN", "EVENT": "PROMPT"}
"""Its other types have the names that OpenInference gives them."""
NOT_SCORES = {"tags", "trace_tags", "observations", "tool_call_names", "tool_calls", "input", "output", "comments"}
FEEDBACK = (*JUDGEMENTS, "feedback")
TOP = "trace"
"""The id of the span that stands for a Langfuse trace itself."""


def read_trace(export: Export, place: str, row: Fields) -> None:
    trace, at = text_of(row["id"]), moment_of(row.get("timestamp"), place)
    export.add(place, trace, TOP, None, step_attributes("CHAIN", row, "input", "output") | identity(row), at, at, None)
    role_of = export.rows.headings.role  # Someone may have added a column of ratings, or kept them in the metadata.
    own = {**fields_of(row.get("metadata")), **row}
    said = {name: it for name, it in own.items() if role_of(name) in FEEDBACK and not isinstance(it, list | dict)}
    export.judgements[trace] = place, export.rows.details(said)
    for each in listed(row.get("observations")):
        read_observation(export, place, normalised(each) | {"trace_id": trace})
    _read_scores(export, place, trace, row)


def read_observation(export: Export, place: str, row: Fields) -> None:
    trace, kind = text_of(row["trace_id"]), text_of(row.get("type")).upper()
    attributes = step_attributes(KINDS.get(kind, kind), row, "input", "output") | identity(row)
    if kind == "GENERATION":
        usage = {**fields_of(row.get("usage")), **fields_of(row.get("usage_details"))}
        attributes |= without_blanks(
            {
                "gen_ai.request.model": first(row, "model", "provided_model_name"),
                "gen_ai.usage.input_tokens": usage.get("input") or first(row, "input_usage", "prompt_tokens"),
                "gen_ai.usage.output_tokens": usage.get("output") or first(row, "output_usage", "completion_tokens"),
            }
        )
    error = text_of(row.get("status_message")) if row.get("level") == "ERROR" else None
    times = moment_of(row.get("start_time"), place), moment_of(row.get("end_time"), place)
    parent = text_of(row.get("parent_observation_id")) or TOP
    export.add(place, trace, text_of(row.get("id")), parent, attributes, *times, error)
    _read_scores(export, place, trace, row)


def _read_scores(export: Export, place: str, trace: str, row: Fields) -> None:
    """The API nests a trace's scores. A table's export gives each name a column, with a list of values."""
    for each in listed(row.get("scores")):
        read_score(export, place, normalised(each) | {"trace_id": trace})
    for name, values in {**row, **fields_of(row.get("scores"))}.items():
        if name not in {*NOT_SCORES, "scores"} and is_a_list(values) and not isinstance(values[-1], dict | list):
            export.scores.append(LoggedScore(place, name, text_of(values[-1]), trace=trace))
    remarks = (text_of(each.get("content")) for each in listed(row.get("comments")))
    export.scores += [LoggedScore(place, "comment", "", text, trace) for text in remarks if text]


def read_score(export: Export, place: str, row: Fields) -> None:
    is_named = row.get("data_type") in ("CATEGORICAL", "TEXT") or row.get("value") is None
    value = row.get("string_value") or row.get("value") if is_named else row.get("value")
    name, comment, trace, session = (text_of(row.get(it)) for it in ("name", "comment", "trace_id", "session_id"))
    export.scores.append(LoggedScore(place, name, text_of(value), comment, trace, session))
