"""Copies the spans that are started inside a call of a user's function.

A span processor would need a provider, and a program can set only one. It would also miss what a sampler drops, and
what is over a span's limits. So the tracers' own methods are wrapped. No provider is set and no instrumentation is
turned on, so a program's exporters get just what they got before.
"""

import functools
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from opentelemetry import logs, trace

from agent_self_improvement._util.patching import Call, wrap
from agent_self_improvement.capture.spans import Span, SpanSink
from agent_self_improvement.contracts.records import now

COPY = "_asi_copy"


@dataclass(frozen=True)
class _Listener:
    sink: SpanSink
    thread: threading.Thread | None = None
    """One that the function started. If it outlives the call, it may take other calls' work, as from a queue."""


_listener: ContextVar[_Listener | None] = ContextVar("listener", default=None)
_installing = threading.Lock()


@contextmanager
def capturing(sink: SpanSink | None) -> Iterator[None]:
    if sink is None:
        yield
        return
    with _installing:
        _install()
    token = _listener.set(_Listener(sink))
    try:
        yield
    finally:
        _listener.reset(token)


@functools.cache
def _install() -> None:
    wrap(threading.Thread, "start", _start_thread)
    wrap(ThreadPoolExecutor, "submit", _submit)
    wrap(trace.NoOpTracer, "start_span", _start_span)  # Every tracer of a program with no provider ends here.
    wrap(logs.NoOpLogger, "emit", _emit)
    with suppress(ImportError):
        from opentelemetry.sdk.logs import Logger
        from opentelemetry.sdk.trace import Tracer

        wrap(Tracer, "start_span", _start_span)
        wrap(Logger, "emit", _emit)


def _start_thread(start: Call, thread: Any, /) -> Any:
    if listener := _listener.get():
        thread.run = functools.partial(_heard_by, replace(listener, thread=thread), thread.run)
    return start(thread)


def _submit(submit: Call, pool: object, task: Call, /, *args: Any, **kwargs: Any) -> Any:
    return submit(pool, functools.partial(_heard_by, _listener.get(), task), *args, **kwargs)


def _heard_by(listener: _Listener | None, work: Call, /, *args: Any, **kwargs: Any) -> Any:
    token = _listener.set(listener)
    try:
        return work(*args, **kwargs)
    finally:
        _listener.reset(token)


class _Unexported(trace.NonRecordingSpan):
    """Instrumentations describe only a span that says it is recording. This one goes to no exporter."""

    def is_recording(self) -> bool:
        return getattr(self, COPY).ended_at is None


def _start_span(start: Call, tracer: object, /, *args: Any, **kwargs: Any) -> Any:
    if (listener := _listener.get()) is None:
        return start(tracer, *args, **kwargs)
    given = dict(zip(("name", "context", "kind", "attributes", "links", "start_time"), args, strict=False)) | kwargs
    copy = Span(
        dict(given.get("attributes") or {}),
        name=str(given.get("name")),
        parent=getattr(trace.get_current_span(given.get("context")), COPY, None),
        started_at=_moment(given.get("start_time")),
        is_shared=listener.thread.is_alive if listener.thread else None,
    )
    listener.sink.on_start(copy)
    span = start(tracer, *args, **kwargs)
    if not listener.sink.is_open:
        return span
    if isinstance(span, trace.NonRecordingSpan):
        span = _Unexported(span.get_span_context())
    listener.sink.spans.append(copy)
    setattr(span, COPY, copy)
    for name, note in _NOTES.items():
        setattr(span, name, functools.partial(_note_and_call, note, copy, getattr(span, name)))
    return span


def _note_and_call(note: Call, copy: Span, method: Call, /, *args: Any, **kwargs: Any) -> Any:
    if copy.ended_at is None:
        note(copy, *args, **kwargs)
    return method(*args, **kwargs)


def _set_attribute(copy: Span, key: str, value: object) -> None:
    copy.attributes[key] = value


def _set_attributes(copy: Span, attributes: Mapping[str, object]) -> None:
    copy.attributes.update(attributes)


def _add_event(copy: Span, name: str, attributes: Mapping[str, object] | None = None, *_: Any, **__: Any) -> None:
    copy.events.append((name, dict(attributes or {})))


def _record_exception(copy: Span, exception: BaseException, *_: Any, **__: Any) -> None:
    _add_event(copy, "exception", {"exception.type": type(exception).__name__, "exception.message": str(exception)})


def _set_status(copy: Span, status: trace.Status | trace.StatusCode, description: str | None = None) -> None:
    code, told = (status.status_code, status.description) if isinstance(status, trace.Status) else (status, description)
    copy.error = told or "" if code is trace.StatusCode.ERROR else None


def _end(copy: Span, end_time: int | None = None) -> None:
    copy.ended_at = _moment(end_time)


_NOTES: dict[str, Call] = {
    "set_attribute": _set_attribute,
    "set_attributes": _set_attributes,
    "add_event": _add_event,
    "record_exception": _record_exception,
    "set_status": _set_status,
    "end": _end,
}


def _emit(emit: Call, logger: object, /, *args: Any, **kwargs: Any) -> Any:
    """The older conventions send each message as a log record, in the context of its span."""
    if _listener.get():
        record = args[0] if args else kwargs.get("record")
        context, name, attributes, body = (
            getattr(record, key, kwargs.get(key)) for key in ("context", "event_name", "attributes", "body")
        )
        fields = {**(attributes or {}), **(body if isinstance(body, Mapping) else {})}
        if copy := getattr(trace.get_current_span(context), COPY, None):
            copy.events.append((name or fields.get("event.name", ""), fields))
    return emit(logger, *args, **kwargs)


def _moment(nanoseconds: int | None) -> datetime:
    return datetime.fromtimestamp(nanoseconds / 1e9, UTC) if nanoseconds else now()
