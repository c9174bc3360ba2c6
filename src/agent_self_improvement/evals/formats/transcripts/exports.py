"""Turns the rows of Langfuse's and LangSmith's exports, and of request logs, into spans and scores."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import Any, TypeGuard

from agent_self_improvement.capture import otlp, payloads
from agent_self_improvement.capture.messages import Fields, decoded, fields_of, first, listed, text_of
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.spans import UNDATED, SpanRecord
from agent_self_improvement.evals.formats.rows import parsed_cell
from agent_self_improvement.evals.formats.transcripts import scales
from agent_self_improvement.evals.formats.transcripts.headings import Headings
from agent_self_improvement.evals.formats.transcripts.messages import JUDGEMENTS, RowReader
from agent_self_improvement.evals.formats.transcripts.scores import Score

LANGSMITH_KINDS = {"llm": "LLM", "tool": "TOOL", "chain": "CHAIN", "retriever": "RETRIEVER", "embedding": "EMBEDDING"}
LANGFUSE_KINDS = {"GENERATION": "LLM", "SPAN": "CHAIN", "EVENT": "PROMPT"}
"""Its other types have the names that OpenInference gives them."""
LANGFUSE_TRACE_FIELDS = {"bookmarked", "html_path", "observations", "release", "scores", "environment", "project_id"}
NOT_SCORES = {"tags", "trace_tags", "observations", "tool_call_names", "tool_calls", "input", "output", "comments"}
ENVELOPES = ("data", "runs", "traces", "observations", "scores", "feedback")
TOP = "trace"
"""The id of the span that stands for a Langfuse trace itself."""


def format_of(row: Mapping[str, Any]) -> str | None:
    """None for a row of an ordinary log."""
    names = {*map(_snake, row)}
    if kind := format_named(names):
        return kind
    request, response = (parsed_cell(row.get(name)) for name in ("request", "response"))
    if "request" in names and (isinstance(request, dict | list) or isinstance(response, dict)):
        return "requests"
    inner = row.get("trace") or next((row[name][0] for name in ENVELOPES if _is_a_list(row.get(name))), None)
    return "envelope" if isinstance(inner, dict) and format_of(inner) else None


def format_named(names: Collection[str]) -> str | None:
    """The formats that can be told from their columns alone."""
    names = {*map(_snake, names)}
    if names & {*map(_snake, otlp.ROOTS)} - {"batches"} or names == {"batches"}:
        return "otlp"
    if "run_type" in names and names & {"inputs", "outputs"}:
        return "langsmith_run"
    if names >= {"run_id", "key"} and names & {"score", "value"}:
        return "langsmith_score"
    if names >= {"trace_id", "type", "start_time"}:
        return "langfuse_observation"
    if names >= {"trace_id", "name"} and names & {"value", "string_value"}:
        return "langfuse_score"
    return "langfuse_trace" if names >= {"id", "timestamp", "input"} and names & LANGFUSE_TRACE_FIELDS else None


@dataclass
class ExportReader:
    headings: Headings
    spans: list[SpanRecord] = field(default_factory=list)
    scores: list[Score] = field(default_factory=list)
    judgements: dict[str, tuple[str, dict[str, str]]] = field(default_factory=dict)
    """By trace, the place of a request's row and the feedback in it."""
    formats: dict[str, None] = field(default_factory=dict)
    _repeats: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        self.rows = RowReader(self.headings)

    def read(self, place: str, row: Mapping[str, Any]) -> None:
        kind = format_of(row) or ("requests" if "request" in row else None)
        if kind is None:
            raise InputError(f"{place} is not like the traces before it. Remove it, or import it from its own file.")
        self.formats[kind.partition("_")[0]] = None
        is_renamed = kind.startswith(("langfuse", "langsmith"))
        fields = {_snake(name): _cell(value) for name, value in row.items()} if is_renamed else row
        try:
            getattr(self, f"_read_{kind}")(place, fields)
        except InputError as error:
            raise error if str(error).startswith(place) else error.at(place) from None

    def _read_otlp(self, place: str, row: Fields) -> None:
        self.spans += otlp.read_document(row)

    def _read_envelope(self, place: str, row: Fields) -> None:
        """A page of an API's reply, or one trace or session as it is downloaded."""
        inner = [*listed([row.get("trace")]), *(each for name in ENVELOPES for each in listed(row.get(name)))]
        for number, each in enumerate(inner, 1):
            self.read(f"{place}, entry {number}", each)

    def _read_requests(self, place: str, row: Fields) -> None:
        request, response = (_body(parsed_cell(row.get(name))) for name in ("request", "response"))
        asked, replied = fields_of(request), fields_of(response)
        own = {name: parsed_cell(value) for name, value in row.items() if name not in ("request", "response")}
        details = self.rows.details({"metadata": asked.get("metadata") or {}}) | self.rows.details(own)
        error = payloads.error_in(response) or payloads.error_in(own)
        attributes = payloads.model_attributes(request, response)
        attributes["gen_ai.input.messages"] = attributes["gen_ai.input.messages"] or payloads.read_input(request)
        attributes["gen_ai.output.messages"] = attributes["gen_ai.output.messages"] or payloads.read_output(response)
        is_answered = attributes["gen_ai.output.messages"] or error is not None
        attributes["user.id"] = details.get("user") or first(asked, "user", "safety_identifier")
        attributes["session.id"] = details.get("conversation")
        time = details.get("time") or first(replied, "created", "created_at")
        # With no id and no time, rows that read the same are as many requests.
        trace = digest(request, response, time, attributes["user.id"], attributes["session.id"])[:32]
        self._repeats[trace] += not (time or replied.get("id"))
        trace += f"-{self._repeats[trace]}"
        at = _moment(time, place)
        self._add(place, trace, "request", None, attributes if is_answered else {}, at, at, error)
        self.judgements[trace] = place, {role: text for role, text in details.items() if role in JUDGEMENTS}

    def _read_langfuse_trace(self, place: str, row: Fields) -> None:
        trace, at = text_of(row["id"]), _moment(row.get("timestamp"), place)
        self._add(place, trace, TOP, None, _step("CHAIN", row, "input", "output") | _identity(row), at, at, None)
        for each in listed(row.get("observations")):
            self._read_langfuse_observation(place, _renamed(each) | {"trace_id": trace})
        self._read_langfuse_scores(place, trace, row)

    def _read_langfuse_observation(self, place: str, row: Fields) -> None:
        trace, kind = text_of(row["trace_id"]), text_of(row.get("type")).upper()
        attributes = _step(LANGFUSE_KINDS.get(kind, kind), row, "input", "output") | _identity(row)
        if kind == "GENERATION":
            usage = {**fields_of(row.get("usage")), **fields_of(row.get("usage_details"))}
            attributes |= _given(
                {
                    "gen_ai.request.model": first(row, "model", "provided_model_name"),
                    "gen_ai.usage.input_tokens": usage.get("input") or first(row, "input_usage", "prompt_tokens"),
                    "gen_ai.usage.output_tokens": usage.get("output")
                    or first(row, "output_usage", "completion_tokens"),
                }
            )
        error = text_of(row.get("status_message")) if row.get("level") == "ERROR" else None
        times = _moment(row.get("start_time"), place), _moment(row.get("end_time"), place)
        parent = text_of(row.get("parent_observation_id")) or TOP
        self._add(place, trace, text_of(row.get("id")), parent, attributes, *times, error)
        self._read_langfuse_scores(place, trace, row)

    def _read_langfuse_scores(self, place: str, trace: str, row: Fields) -> None:
        """The API nests a trace's scores. A table's export gives each name a column, with a list of values."""
        for each in listed(row.get("scores")):
            self._read_langfuse_score(place, _renamed(each) | {"trace_id": trace})
        for name, values in {**row, **fields_of(row.get("scores"))}.items():
            if name not in {*NOT_SCORES, "scores"} and _is_a_list(values) and not isinstance(values[-1], dict | list):
                self.scores.append(Score(place, name, text_of(values[-1]), trace=trace))
        remarks = (text_of(each.get("content")) for each in listed(row.get("comments")))
        self.scores += [Score(place, "comment", "", text, trace) for text in remarks if text]

    def _read_langfuse_score(self, place: str, row: Fields) -> None:
        is_named = row.get("data_type") in ("CATEGORICAL", "TEXT") or row.get("value") is None
        value = row.get("string_value") or row.get("value") if is_named else row.get("value")
        name, comment, trace, session = (text_of(row.get(it)) for it in ("name", "comment", "trace_id", "session_id"))
        self.scores.append(Score(place, name, text_of(value), comment, trace, session))

    def _read_langsmith_run(self, place: str, row: Fields, parent: str = "", trace: str = "") -> None:
        own, extra = text_of(row.get("id")) or digest(row)[:32], fields_of(row.get("extra"))
        trace, parent = text_of(row.get("trace_id")) or trace, text_of(row.get("parent_run_id")) or parent
        trace = trace or parent or own
        # The run's own `session_id` is its project. A conversation's id is in its metadata.
        metadata = {**fields_of(row.get("metadata")), **fields_of(extra.get("metadata"))}
        attributes = _step(LANGSMITH_KINDS.get(text_of(row.get("run_type")), "PROMPT"), row, "inputs", "outputs")
        attributes |= _identity({**metadata, "thread_id": row.get("thread_id") or metadata.get("thread_id")})
        if row.get("run_type") == "llm":
            asked = fields_of(extra.get("invocation_params"))
            attributes |= _given(
                {
                    "gen_ai.request.model": metadata.get("ls_model_name") or first(asked, "model", "model_name"),
                    "gen_ai.provider.name": metadata.get("ls_provider"),
                    "gen_ai.tool.definitions": asked.get("tools"),
                    "gen_ai.usage.input_tokens": row.get("prompt_tokens"),
                    "gen_ai.usage.output_tokens": row.get("completion_tokens"),
                }
            )
        times = _moment(row.get("start_time"), place), _moment(row.get("end_time"), place)
        self._add(place, trace, own, parent or None, attributes, *times, text_of(row.get("error")) or None)
        for name, stats in fields_of(row.get("feedback_stats")).items():
            self.scores += _averages(place, trace, name, fields_of(stats))
        for each in listed(first(row, "feedback", "feedbacks")):
            self._read_langsmith_score(place, {**each, "trace_id": trace})
        for child in listed(row.get("child_runs")):
            self._read_langsmith_run(place, child, own, trace)

    def _read_langsmith_score(self, place: str, row: Fields) -> None:
        value, trace = text_of(first(row, "score", "value")), text_of(first(row, "trace_id", "run_id"))
        self.scores.append(Score(place, text_of(row.get("key")), value, text_of(row.get("comment")), trace))

    def _add(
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


def _step(kind: str, row: Fields, given: str, returned: str) -> dict[str, Any]:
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


def _averages(place: str, trace: str, name: str, stats: Fields) -> Iterator[Score]:
    comments = stats.get("comments") if isinstance(stats.get("comments"), list) else None
    value = stats["avg"] if stats.get("avg") is not None else next(iter(fields_of(stats.get("values"))), "")
    yield Score(place, name, text_of(value), " ".join(filter(None, map(text_of, comments or ()))), trace)


def _identity(row: Fields) -> dict[str, Any]:
    session = first(row, "thread_id", "session_id", "conversation_id")
    return _given({"user.id": first(row, "user_id", "user"), "session.id": session})


def _given(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value}


def _body(value: object) -> object:
    """A proxy or a batch job logs the payload beside its URL or status."""
    return fields_of(fields_of(value).get("body")) or value


def _moment(value: object, place: str) -> datetime:
    return scales.times({text_of(value): place})[text_of(value)] if value else UNDATED


def _cell(value: Any) -> Any:
    """A CSV export writes every value as JSON or as text, and nothing as an empty cell."""
    if not isinstance(value, str):
        return value
    if value in ("", "null", "\\N"):
        return None
    inner = decoded(value) if value.startswith(("{", "[", '"')) else None
    return value if inner is None else inner


def _renamed(row: Fields) -> dict[str, Any]:
    return {_snake(name): _cell(value) for name, value in row.items()}


@lru_cache(maxsize=1000)
def _snake(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _is_a_list(value: object) -> TypeGuard[list[Any]]:
    return isinstance(value, list) and bool(value)
