"""What other systems read: spans, JUnit, a summary, and the example workflow."""

import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from xml.etree import ElementTree

import pytest
from opentelemetry import trace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from agent_self_improvement import Agent
from agent_self_improvement.contracts.errors import InfrastructureError
from agent_self_improvement.testing import call
from tests.helpers import desk
from tests.helpers.cli import Cli


@pytest.fixture
def provider(monkeypatch):
    provider = TracerProvider()
    provider.exported = InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(provider.exported))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    return provider


@pytest.mark.parametrize("content", ["", "true"])
def test_a_run_is_a_tree_of_spans_under_the_callers(office, provider, monkeypatch, content):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", content)
    agent, _ = office([call("send", what="parrot"), "Sent the parrot"])
    with provider.get_tracer("theirs").start_as_current_span("request") as theirs:
        run = agent.run("Send the parrot", session="monday")
    root, *children, _ = provider.exported.get_finished_spans()
    assert [span.name for span in (root, *children)] == [
        "invoke_agent agent",
        "chat agent",
        "execute_tool send",
        "chat agent",
    ]
    assert (root.parent, {span.parent.span_id for span in children}) == (theirs.context, {root.context.span_id})
    assert all(root.start_time <= span.start_time <= span.end_time <= root.end_time for span in children)
    assert sum(span.attributes.get("gen_ai.usage.input_tokens", 0) for span in children) == run.usage.input_tokens
    assert (root.attributes["gen_ai.conversation.id"], root.attributes["asi.run.id"]) == ("monday", run.id)
    assert ("parrot" in json.dumps([dict(span.attributes) for span in (root, *children)])) == bool(content)


def test_a_failure_is_marked_and_an_experiment_is_not_traced(make_agent, provider):
    agent = make_agent(script=["Fine", InfrastructureError("It is down.")])
    agent.eval(desk.cases(1))
    agent.run("Hello")
    (span,) = provider.exported.get_finished_spans()
    assert (span.status.is_ok, span.attributes["error.type"]) == (False, "InfrastructureError")


def test_the_command_sends_spans_with_the_key_and_attributes_in_dotenv(tmp_path, serve):
    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if has_key := self.headers["Authorization"] == "Basic a2V5=":
                received.append(ExportTraceServiceRequest.FromString(gzip.decompress(body)))
            self.send_response_only(200 if has_key else 401)
            self.end_headers()

    received = []
    Agent.create(tmp_path, "openai-compatible:tiny", base_url=serve().url, embeddings=False)
    with HTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.handle_request, daemon=True).start()
        (tmp_path / ".env").write_text(
            f"OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:{collector.server_port}\n"
            "OTEL_EXPORTER_OTLP_HEADERS=Authorization=Basic%20a2V5=\n"
            "OTEL_EXPORTER_OTLP_TRACES_COMPRESSION=gzip\n"
            "OTEL_RESOURCE_ATTRIBUTES=team=billing\n"
        )
        Cli(tmp_path)("run", "Hello")
    assert [span.name for span in received[0].resource_spans[0].scope_spans[0].spans][1:] == ["chat tiny"]
    attributes = received[0].resource_spans[0].resource.attributes
    assert ("team", "billing") in [(each.key, each.value.string_value) for each in attributes]


def test_eval_writes_junit_and_markdown_from_an_exported_version(tmp_path, serve):
    agent = Agent.create(
        tmp_path, "openai-compatible:x", base_url=serve().url, backstory=desk.knowing("billing"), embeddings=False
    )
    agent.exports.version(tmp_path / "exported")
    cases = [*desk.cases(2), {"input": "<b>|\x1b @ann", "expected": "]]>"}, {"input": "Unanswered"}]
    (tmp_path / "cases.json").write_text(json.dumps(cases))
    reports = "--junit", "out/junit.xml", "--markdown", "summary.md"
    Cli(tmp_path)("eval", "cases.json", "-C", "exported", "--min-score", 0.8, *reports, status=1)
    suite = ElementTree.parse(tmp_path / "out/junit.xml").find("testsuite")
    assert [suite.get(count) for count in ("tests", "failures", "errors")] == ["5", "3", "1"]
    summary = (tmp_path / "summary.md").read_text()
    assert summary.startswith("## Version 1: 33.3% on 3 cases\n\n**Failed.**") and "| ` <b>\\|" in summary
