"""OpenTelemetry spans under the GenAI conventions, read from a run's trajectory once the work is done.

It is off unless the program has set a tracer provider, or the standard variables name an OTLP endpoint.
"""

import json
import logging
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from agent_self_improvement._util.once import locked_cached_property
from agent_self_improvement.contracts import events, runs
from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.errors import missing_extra
from agent_self_improvement.contracts.records import now, reworded_json
from agent_self_improvement.contracts.trajectory import ModelCall, ToolUse, Trajectory
from agent_self_improvement.text.personal import without_keys

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider

SCOPE = "agent_self_improvement"
CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
PROVIDERS = {"gemini": "gcp.gemini"}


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
                # What came before the last resume was traced then.
                resumed = (event.at for event in run.events if isinstance(event, events.RunResumed))
                since, trajectory = max(resumed, default=run.started_at), run.trajectory
                self._emit(provider, self._root(run, trajectory, since), list(_calls(trajectory, since)))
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

    def _root(self, run: runs.Run, trajectory: Trajectory, since: datetime) -> _Span:
        model = next((event.model for event in run.events if isinstance(event, events.PromptBuilt)), "")
        paid = (call.usage for call in trajectory.model_calls if call.ended_at and call.ended_at >= since)
        attributes = {
            "gen_ai.agent.name": self.agent,
            "gen_ai.agent.version": str(run.version or "candidate"),
            "asi.run.id": run.id,
            "asi.run.status": run.status,
            **({"gen_ai.conversation.id": run.session} if run.session else {}),
            **_model(model),
            **_usage(sum(paid, Usage())),
        }
        content = {
            "gen_ai.input.messages": _said("user", run.input),
            "gen_ai.output.messages": _said("assistant", run.output),
        }
        error = (run.failure or "_OTHER") if run.status == "failed" else None
        return _Span("invoke_agent", self.agent, since, run.ended_at or now(), attributes, content, error)

    def _global_provider(self) -> "TracerProvider | None":
        if "opentelemetry.trace" not in sys.modules:  # Nobody can have set one without importing it.
            return None
        from opentelemetry.trace import ProxyTracerProvider, get_tracer_provider

        provider = get_tracer_provider()
        return None if isinstance(provider, ProxyTracerProvider) else provider

    @locked_cached_property
    def _own_provider(self) -> "TracerProvider | None":
        general = self.environment.get("OTEL_EXPORTER_OTLP_ENDPOINT", "").rstrip("/")
        endpoint = self.environment.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or (general and f"{general}/v1/traces")
        if not endpoint or self.environment.get("OTEL_TRACES_EXPORTER") == "none":
            return None
        try:
            from agent_self_improvement.reports.tracing.otlp_export import create_provider
        except ImportError:
            logging.getLogger(SCOPE).warning("%s", missing_extra("Sending traces", "tracing"))
            return None
        return create_provider(endpoint, self.agent, self.environment)


def _calls(trajectory: Trajectory, since: datetime) -> Iterator[_Span]:
    for entry in trajectory.entries:
        if entry.ended_at is None or entry.ended_at < since:
            continue
        if isinstance(entry, ModelCall | ToolUse) and entry.captured:
            continue  # Its SDK has its own span, and the program chose where that goes and what it holds.
        start = max(entry.started_at, since)
        if isinstance(entry, ModelCall):
            yield _chat(entry, start, entry.ended_at)
        elif isinstance(entry, ToolUse) and entry.outcome != "passed_on":
            yield _tool(entry, start, entry.ended_at)


def _chat(call: ModelCall, start: datetime, end: datetime) -> _Span:
    name, attributes = call.model.partition(":")[2], {**_model(call.model), **_usage(call.usage)}
    if call.reply is None:
        return _Span("chat", name, start, end, attributes, {}, "_OTHER")
    content = {"gen_ai.output.messages": _said("assistant", call.reply.text)}
    return _Span("chat", name, start, end, {**attributes, "gen_ai.response.finish_reasons": [call.finish]}, content)


def _tool(use: ToolUse, start: datetime, end: datetime) -> _Span:
    attributes = {"gen_ai.tool.name": use.call.name, "gen_ai.tool.call.id": use.call.id}
    content = {
        "gen_ai.tool.call.arguments": json.dumps(reworded_json(use.call.arguments, without_keys)),
        "gen_ai.tool.call.result": without_keys(use.result),
    }
    return _Span("execute_tool", use.call.name, start, end, attributes, content, use.outcome if use.failed else None)


def _model(model: str) -> dict[str, str]:
    provider, _, name = model.partition(":")
    return {"gen_ai.provider.name": PROVIDERS.get(provider, provider), "gen_ai.request.model": name} if name else {}


def _usage(usage: Usage) -> dict[str, int]:
    return {"gen_ai.usage.input_tokens": usage.input_tokens, "gen_ai.usage.output_tokens": usage.output_tokens}


def _said(role: str, text: str) -> str:
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": without_keys(text)}]}], ensure_ascii=False)


def _nanoseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1e6) * 1000
