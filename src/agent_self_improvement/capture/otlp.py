"""Reads OTLP, as protobuf or as JSON. It keeps only the attributes that describe a conversation."""

import base64
import json
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from itertools import islice
from typing import Any, Literal

from agent_self_improvement.capture.conventions import SESSION_NAMES, USER_NAMES
from agent_self_improvement.capture.messages import text_of
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.stored.spans import SpanRecord

Signal = Literal["traces", "logs"]
Json = dict[str, Any]

OWN_SCOPE = "agent_self_improvement"
"""Our own spans describe runs that are stored already."""
KEPT = ("gen_ai.", "llm.", "openinference.", "tool.", "tool_call.", "input.", "output.", "error.", "exception.")
DEEPEST = 30
"""A deeper value could not be read back from the store."""
ROOTS = ("resourceSpans", "resource_spans", "resourceLogs", "resource_logs", "batches")
MOST_SPANS = 10_000
"""In one request. A file may have more."""


def read_json(body: bytes) -> list[SpanRecord]:
    try:
        return read_document(json.loads(body), MOST_SPANS)
    except (ValueError, RecursionError):
        raise _not_otlp("it is not JSON") from None


def read_protobuf(body: bytes, signal: Signal) -> list[SpanRecord]:
    from google.protobuf.json_format import MessageToDict
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    request = ExportTraceServiceRequest() if signal == "traces" else ExportLogsServiceRequest()
    try:
        request.ParseFromString(body)
    except DecodeError:
        raise _not_otlp("it is not protobuf") from None
    # Counted first, since converting a million tiny spans would take minutes.
    if isinstance(request, ExportTraceServiceRequest):
        count = sum(len(scope.spans) for each in request.resource_spans for scope in each.scope_spans)
    else:
        count = sum(len(scope.log_records) for each in request.resource_logs for scope in each.scope_logs)
    if count > MOST_SPANS:
        raise _too_many(MOST_SPANS)
    return read_document(MessageToDict(request))


def protobuf_reply(reply: Json) -> bytes:
    from google.protobuf.json_format import ParseDict
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

    return bytes(ParseDict(reply, ExportTraceServiceResponse()).SerializeToString())


def read_document(document: Any, most: int | None = None) -> list[SpanRecord]:
    """One export request, of spans or of log records."""
    if not isinstance(document, dict) or (document and not document.keys() & {*ROOTS}):
        raise _not_otlp("it has no resourceSpans")
    try:
        records = [*islice(_records(document), most and most + 1)]
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError, OSError, RecursionError):
        raise _not_otlp("a span lacks its ids, or has a field of the wrong type") from None
    if most and len(records) > most:
        raise _too_many(most)
    return records


def _too_many(most: int) -> InputError:
    return InputError(f"A request may have {most:,} spans. Lower OTEL_BSP_MAX_EXPORT_BATCH_SIZE.", code="too_large")


def _not_otlp(cause: str) -> InputError:
    return InputError(
        f"This is not OTLP: {cause}. Send what an OTLP/HTTP exporter sends, as protobuf or JSON.", code="invalid_otlp"
    )


def _records(document: Json) -> Iterator[SpanRecord]:
    for resource in (each for name in ROOTS for each in document.get(name) or ()):
        shared = _attributes((resource.get("resource") or {}).get("attributes"))
        service = text_of(shared.get("service.name"))
        for scope in _field(resource, "scope_spans") or _field(resource, "scope_logs") or ():
            if (name := (scope.get("scope") or {}).get("name", "")) == OWN_SCOPE:
                continue
            yield from (_span(span, service, name) for span in scope.get("spans") or ())
            yield from filter(None, (_log(record, service) for record in _field(scope, "log_records") or ()))


def _span(span: Json, service: str, scope: str) -> SpanRecord:
    status, parent = span.get("status") or {}, _field(span, "parent_span_id")
    started_at = _moment(_field(span, "start_time_unix_nano"))
    events = ((text_of(it.get("name")), _attributes(it.get("attributes"))) for it in span.get("events") or ())
    return SpanRecord(
        trace=_id(_field(span, "trace_id")),
        id=_id(_field(span, "span_id")),
        parent=_id(parent) if parent else None,
        name=text_of(span.get("name")),
        service=service,
        scope=text_of(scope),
        started_at=started_at,
        ended_at=max(started_at, _moment(_field(span, "end_time_unix_nano"))),
        attributes={name: value for name, value in _attributes(span.get("attributes")).items() if _is_kept(name)},
        events=tuple((name, fields) for name, fields in events if name.startswith(("gen_ai.", "exception"))),
        error=text_of(status.get("message")) if status.get("code") in (2, "STATUS_CODE_ERROR") else None,
    )


def _log(record: Json, service: str) -> SpanRecord | None:
    """The older conventions send each message as a log record that names its span."""
    body, fields = _value(record.get("body")), _attributes(record.get("attributes"))
    name, span = text_of(_field(record, "event_name") or fields.get("event.name")), _field(record, "span_id")
    if not (span and name.startswith("gen_ai.")):
        return None
    time = _field(record, "time_unix_nano") or _field(record, "observed_time_unix_nano")
    return SpanRecord(
        trace=_id(_field(record, "trace_id")),
        id=digest(span, time, name, body)[:16],
        parent=_id(span),
        service=service,
        started_at=_moment(time),
        ended_at=_moment(time),
        events=((name, fields | (body if isinstance(body, dict) else {})),),
        is_log=True,
    )


def _is_kept(name: str) -> bool:
    return name.startswith(KEPT) or name in USER_NAMES or name in SESSION_NAMES


def _field(holder: Mapping[str, Any], name: str) -> Any:
    """The specification spells names in camel case. Protobuf's own converters may keep the underscores."""
    head, *rest = name.split("_")
    return holder.get(head + "".join(map(str.title, rest)), holder.get(name))


def _id(text: str) -> str:
    """The specification asks for hex. Protobuf's own converters write base64, which is padded at these lengths."""
    if not 0 < len(text) <= 64:
        raise ValueError(text)
    return (base64.b64decode(text) if text.endswith("=") else bytes.fromhex(text)).hex()


def _moment(nanoseconds: str | int | None) -> datetime:
    return datetime.fromtimestamp(int(nanoseconds or 0) / 1e9, UTC)


def _attributes(pairs: list[Json] | None) -> Json:
    return {text_of(pair.get("key")): _value(pair.get("value")) for pair in pairs or ()}


def _value(holder: Json | None, depth: int = 0) -> Any:
    if not holder or depth > DEEPEST:
        return None
    kind, value = next(iter(holder.items()))
    if kind.startswith("array"):
        return [_value(each, depth + 1) for each in value.get("values") or ()]
    if kind.startswith("kvlist"):
        return {text_of(it.get("key")): _value(it.get("value"), depth + 1) for it in value.get("values") or ()}
    if kind.startswith("int"):
        return int(value)
    return value if isinstance(value, bool | int | float | None) else text_of(value)
