"""Receives OpenTelemetry's protocol over HTTP."""

import json
import zlib
from functools import cache
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from starlette.concurrency import run_in_threadpool

from agent_self_improvement._util.logs import WORK
from agent_self_improvement.agent import Agent
from agent_self_improvement.capture import otlp
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.server.common import TheAgent
from agent_self_improvement.server.guard import MOST_BYTES

PROTOBUF, JSON = "application/x-protobuf", "application/json"
BODY: dict[str, Any] = {"requestBody": {"content": {kind: {"schema": {}} for kind in (PROTOBUF, JSON)}}}

router = APIRouter(tags=["traces"], default_response_class=Response)


@router.post("/traces", openapi_extra=BODY)
async def receive_traces(request: Request, agent: TheAgent) -> Response:
    """Stores the conversations in a batch of spans as runs. Any token may send them."""
    return await _receive(request, agent, "traces")


@router.post("/logs", openapi_extra=BODY)
async def receive_logs(request: Request, agent: TheAgent) -> Response:
    """Takes the messages that an instrumentation sends as log records. Other records are ignored."""
    return await _receive(request, agent, "logs")


@router.post("/metrics", include_in_schema=False)
async def ignore_metrics(request: Request) -> Response:
    """The one endpoint variable sends metrics here too, and a refusal would fill the application's log."""
    return _reply(_media_type(request))


async def _receive(request: Request, agent: Agent, signal: otlp.Signal) -> Response:
    kind, body = _media_type(request), await request.body()

    def store() -> Response:
        plain = _decompressed(body, request.headers.get("content-encoding", "").strip().lower())
        try:
            records = otlp.read_json(plain) if kind == JSON else otlp.read_protobuf(plain, signal)
        except InputError as error:
            if error.code == "too_large":
                raise HTTPException(413, str(error)) from None
            raise
        received = agent.traces.receive(records)
        if not received.without_content:
            return _reply(kind)
        _warn_once(message := f"A model call came with no messages, so it made no run. {received.advice}")
        return _reply(kind, received.without_content, message)

    return await run_in_threadpool(store)


def _media_type(request: Request) -> str:
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if kind not in (PROTOBUF, JSON):
        raise HTTPException(415, f"Send {PROTOBUF} or {JSON}. Set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf.")
    return kind


def _decompressed(body: bytes, encoding: str) -> bytes:
    if encoding in ("", "identity"):
        return body
    if encoding not in ("gzip", "deflate"):
        raise HTTPException(415, "That compression is not supported. Set OTEL_EXPORTER_OTLP_COMPRESSION=gzip.")
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # Either header.
    try:
        plain = inflater.decompress(body, MOST_BYTES + 1)
    except zlib.error:
        plain = b""
    if len(plain) > MOST_BYTES:
        raise HTTPException(
            413, f"A request may unpack to {MOST_BYTES // 10**6} MB at most. Lower OTEL_BSP_MAX_EXPORT_BATCH_SIZE."
        )
    if not inflater.eof or inflater.unused_data:
        raise InputError(f"The body is not one whole {encoding} stream. Correct Content-Encoding.", code="invalid_otlp")
    return plain


def _reply(kind: str, rejected: int = 0, message: str = "") -> Response:
    """In the request's own format. OTLP calls a reply with a message a partial success."""
    partial = {"partialSuccess": {"rejectedSpans": str(rejected), "errorMessage": message}} if rejected else {}
    return Response(json.dumps(partial) if kind == JSON else otlp.protobuf_reply(partial), media_type=kind)


@cache
def _warn_once(message: str) -> None:
    WORK.warning("%s", message)
