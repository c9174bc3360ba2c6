"""OpenTelemetry spans under the GenAI conventions, read from a run's log once the work is done.

It is off unless the program has set a tracer provider, or the standard variables name an OTLP endpoint.
"""

import json
import logging
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

from agent_self_improvement.contracts import runs
from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.errors import missing_extra
from agent_self_improvement.contracts.personal import without_keys
from agent_self_improvement.contracts.records import now, reworded_json

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider

SCOPE = "agent_self_improvement"
CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
PROVIDERS = {"gemini": "gcp.gemini"}
FAILED_CALLS = ("refused", "denied", "outage")


@dataclass(frozen=True)
class _Span:
    operation: str
    subject: str
    start: datetime
    end: datetime
    attributes: Mapping[str, Any]
    content: Mapping[str, str]
    error: str | None = None


@dataclass
class Tracer:
    agent: str
    environment: Mapping[str, str]

    def __call__(self, run: runs.Run) -> None:
        try:
            if provider := self._global_provider() or self._own_provider:
                resumed = [n for n, event in enumerate(run.events) if isinstance(event, runs.RunResumed)]
                events = run.events[max(resumed, default=0) :]
                self._emit(provider, self._root(run, events), list(_calls(events)))
        except Exception as error:
            logging.getLogger(SCOPE).warning("The run was not traced: %r", error)

    def _emit(self, provider: "TracerProvider", root: _Span, children: Sequence[_Span]) -> None:
        from opentelemetry import trace

        tracer, parent = provider.get_tracer(SCOPE), None
        shows_content = self.environment.get(CONTENT, "").lower() in ("true", "span_only", "span_and_event")
        for each in (root, *children):
            span = tracer.start_span(
                f"{each.operation} {each.subject}",
                parent,
                trace.SpanKind.CLIENT if each.operation == "chat" else trace.SpanKind.INTERNAL,
                {"gen_ai.operation.name": each.operation, **each.attributes, **(each.content if shows_content else {})},
                start_time=_nanoseconds(each.start),
            )
            if each.error:
                span.set_attribute("error.type", each.error)
                span.set_status(trace.StatusCode.ERROR)
            span.end(_nanoseconds(each.end))
            parent = parent or trace.set_span_in_context(span)

    def _root(self, run: runs.Run, events: Sequence[runs.Event]) -> _Span:
        model = next((event.model for event in run.events if isinstance(event, runs.PromptBuilt)), "")
        attributes = {
            "gen_ai.agent.name": self.agent,
            "gen_ai.agent.version": str(run.version or "candidate"),
            "asi.run.id": run.id,
            "asi.run.status": run.status,
            **({"gen_ai.conversation.id": run.session} if run.session else {}),
            **_model(model),
            **_usage(sum((event.usage for event in events if isinstance(event, runs.PaidCall)), Usage())),
        }
        content = {
            "gen_ai.input.messages": _said("user", run.input),
            "gen_ai.output.messages": _said("assistant", run.output),
        }
        start = events[0].at if events and isinstance(events[0], runs.RunResumed) else run.started_at
        error = (run.failure or "_OTHER") if run.status == "failed" else None
        return _Span("invoke_agent", self.agent, start, run.ended_at or now(), attributes, content, error)

    def _global_provider(self) -> "TracerProvider | None":
        if "opentelemetry.trace" not in sys.modules:  # Nobody can have set one without importing it.
            return None
        from opentelemetry.trace import ProxyTracerProvider, get_tracer_provider

        provider = get_tracer_provider()
        return None if isinstance(provider, ProxyTracerProvider) else provider

    @cached_property
    def _own_provider(self) -> "TracerProvider | None":
        general = self.environment.get("OTEL_EXPORTER_OTLP_ENDPOINT", "").rstrip("/")
        endpoint = self.environment.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or (general and f"{general}/v1/traces")
        if not endpoint or self.environment.get("OTEL_TRACES_EXPORTER") == "none":
            return None
        try:
            from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
            from opentelemetry.sdk.resources import Resource
            from opentelemetry.sdk.trace import TracerProvider
            from opentelemetry.sdk.trace.export import BatchSpanProcessor
        except ImportError:
            logging.getLogger(SCOPE).warning("%s", missing_extra("Sending traces", "tracing"))
            return None
        name = self.environment.get("OTEL_SERVICE_NAME", self.agent)
        provider = TracerProvider(resource=Resource.create({"service.name": name}))
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(endpoint)))
        return provider


def _calls(events: Sequence[runs.Event]) -> Iterator[_Span]:
    """A call began when its step last logged something."""
    last: dict[str, datetime] = {}
    models, asked = dict[str, str](), dict[str, runs.ToolCalled]()
    for event in events:
        start, model = last.get(event.step, events[0].at), models.get(event.step, "")
        last[event.step] = event.at
        match event:
            case runs.PromptBuilt():
                models[event.step] = event.model
            case runs.ToolCalled():
                asked[event.step] = event
            case runs.PaidReply():
                model = event.model or model
                facts = {**_model(model), **_usage(event.usage), "gen_ai.response.finish_reasons": [event.finish]}
                content = {"gen_ai.output.messages": _said("assistant", event.message.text)}
                yield _Span("chat", model.partition(":")[2], start, event.at, facts, content)
            case runs.CallFailed():
                facts = {**_model(event.model), **_usage(event.usage)}
                yield _Span("chat", event.model.partition(":")[2], start, event.at, facts, {}, "_OTHER")
            case runs.ToolReturned() if event.outcome != "passed_on":
                facts = {"gen_ai.tool.name": event.name, "gen_ai.tool.call.id": event.call_id}
                arguments = asked[event.step].call.arguments if event.step in asked else {}
                content = {
                    "gen_ai.tool.call.arguments": json.dumps(reworded_json(arguments, without_keys)),
                    "gen_ai.tool.call.result": without_keys(event.result),
                }
                error = event.outcome if event.outcome in FAILED_CALLS else None
                yield _Span("execute_tool", event.name, start, event.at, facts, content, error)


def _model(model: str) -> dict[str, str]:
    provider, _, name = model.partition(":")
    return {"gen_ai.provider.name": PROVIDERS.get(provider, provider), "gen_ai.request.model": name} if name else {}


def _usage(usage: Usage) -> dict[str, int]:
    return {"gen_ai.usage.input_tokens": usage.input_tokens, "gen_ai.usage.output_tokens": usage.output_tokens}


def _said(role: str, text: str) -> str:
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": without_keys(text)}]}], ensure_ascii=False)


def _nanoseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1e6) * 1000
