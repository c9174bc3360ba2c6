"""Reads LangSmith's runs and feedback."""

from collections.abc import Iterator

from agent_self_improvement.capture.messages import Fields, fields_of, first, listed, text_of
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.traces.log_files.exports.common import (
    Export,
    identity,
    moment_of,
    step_attributes,
    without_blanks,
)
from agent_self_improvement.traces.log_files.scores import LoggedScore

KINDS = {"llm": "LLM", "tool": "TOOL", "chain": "CHAIN", "retriever": "RETRIEVER", "embedding": "EMBEDDING"}


def read_run(export: Export, place: str, row: Fields, parent: str = "", trace: str = "") -> None:
    own, extra = text_of(row.get("id")) or digest(row)[:32], fields_of(row.get("extra"))
    trace, parent = text_of(row.get("trace_id")) or trace, text_of(row.get("parent_run_id")) or parent
    trace = trace or parent or own
    # The run's own `session_id` is its project. A conversation's id is in its metadata.
    metadata = {**fields_of(row.get("metadata")), **fields_of(extra.get("metadata"))}
    attributes = step_attributes(KINDS.get(text_of(row.get("run_type")), "PROMPT"), row, "inputs", "outputs")
    attributes |= identity({**metadata, "thread_id": row.get("thread_id") or metadata.get("thread_id")})
    if row.get("run_type") == "llm":
        asked = fields_of(extra.get("invocation_params"))
        attributes |= without_blanks(
            {
                "gen_ai.request.model": metadata.get("ls_model_name") or first(asked, "model", "model_name"),
                "gen_ai.provider.name": metadata.get("ls_provider"),
                "gen_ai.tool.definitions": asked.get("tools"),
                "gen_ai.usage.input_tokens": row.get("prompt_tokens"),
                "gen_ai.usage.output_tokens": row.get("completion_tokens"),
            }
        )
    times = moment_of(row.get("start_time"), place), moment_of(row.get("end_time"), place)
    export.add(place, trace, own, parent or None, attributes, *times, text_of(row.get("error")) or None)
    for name, stats in fields_of(row.get("feedback_stats")).items():
        export.scores += _averages(place, trace, name, fields_of(stats))
    for each in listed(first(row, "feedback", "feedbacks")):
        read_score(export, place, {**each, "trace_id": trace})
    for child in listed(row.get("child_runs")):
        read_run(export, place, child, own, trace)


def read_score(export: Export, place: str, row: Fields) -> None:
    value, trace = text_of(first(row, "score", "value")), text_of(first(row, "trace_id", "run_id"))
    export.scores.append(LoggedScore(place, text_of(row.get("key")), value, text_of(row.get("comment")), trace))


def _averages(place: str, trace: str, name: str, stats: Fields) -> Iterator[LoggedScore]:
    comments = stats.get("comments") if isinstance(stats.get("comments"), list) else None
    value = stats["avg"] if stats.get("avg") is not None else next(iter(fields_of(stats.get("values"))), "")
    yield LoggedScore(place, name, text_of(value), " ".join(filter(None, map(text_of, comments or ()))), trace)
