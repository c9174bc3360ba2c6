"""Real instrumentations send to a running server, told of it only by environment variables."""

import openai
import pydantic_ai
import pytest
from openinference.instrumentation import using_attributes
from openinference.instrumentation.openai import OpenAIInstrumentor as OpenInference
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor as Official
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor

from agent_self_improvement.testing import ScriptedModel, call
from tests.helpers.spans import conversations

pytestmark = pytest.mark.slow

CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
ORDER = {"type": "object", "properties": {"order": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "track", "description": "Finds a parcel.", "parameters": ORDER}}]
PLACES = {"7": "In Oslo", "8": "In Rome"}
WHOLE = [
    [(f"Where is order {order}", [(f"track(order='{order}')", place)], f"{place}."), ("Thanks", [], "Any time.")]
    for order, place in PLACES.items()
]


def answer(request):
    last = request.messages[-1]
    if last.role == "tool":
        return f"{last.text}."
    return "Any time." if last.text == "Thanks" else call("track", order=last.text[-1])


@pytest.fixture
def agent(make_agent, connect, serve, monkeypatch):
    agent = make_agent()
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", str(connect(agent).base_url))
    token = agent.tokens.create("shop", "application")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", f"Authorization=Bearer%20{token}")
    monkeypatch.setenv("OPENAI_BASE_URL", serve(ScriptedModel(answer)).url)
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    return agent


def exporting(processor):
    (provider := TracerProvider()).add_span_processor(processor(OTLPSpanExporter()))
    return provider


def talk(order):
    client, messages = openai.OpenAI(), [{"role": "system", "content": "You track parcels."}]
    for text in (f"Where is order {order}", "Thanks"):
        messages.append({"role": "user", "content": text})
        while messages[-1]["role"] != "assistant":
            reply = client.chat.completions.create(model="gpt-4o", messages=messages, tools=TOOLS).choices[0].message
            messages.append(reply.model_dump(exclude_none=True))
            messages += [
                {"role": "tool", "tool_call_id": it.id, "content": PLACES[order]} for it in reply.tool_calls or ()
            ]


def assert_whole(agent):
    assert conversations(agent) == WHOLE
    for run in agent.runs.list():
        assert (run.brief.system, [tool.name for tool in run.brief.tools]) == ("You track parcels.", ["track"])
        assert (run.usage.calls, run.usage.input_tokens > 0) == (1 if run.input == "Thanks" else 2, True)


@pytest.fixture
def instrument():
    used = []

    def start(instrumentor, provider):
        used.append(instrumentor)
        instrumentor.instrument(tracer_provider=provider)

    yield start
    for instrumentor in used:
        instrumentor.uninstrument()


def test_the_official_openai_instrumentation(agent, instrument, monkeypatch):
    monkeypatch.setenv(CONTENT, "span_only")
    instrument(Official(), exporting(SimpleSpanProcessor))
    for order in PLACES:
        talk(order)
    assert_whole(agent)


def test_without_its_switch_the_status_names_it(agent, instrument):
    instrument(Official(), exporting(SimpleSpanProcessor))
    talk("7")
    assert (agent.runs.list(), any(CONTENT in step for step in agent.status.next_steps)) == ([], True)


def test_openinference(agent, instrument, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
    instrument(OpenInference(), provider := exporting(BatchSpanProcessor))
    for order in PLACES:
        with using_attributes(session_id=f"chat {order}", user_id=f"user {order}"):
            talk(order)
    provider.shutdown()
    assert_whole(agent)
    assert {run.user for run in agent.runs.list()} == {"user 7", "user 8"}


def test_pydantic_ai(agent):
    helper = pydantic_ai.Agent("openai-chat:gpt-4o", instructions="You track parcels.")
    helper.instrument = pydantic_ai.InstrumentationSettings(tracer_provider=exporting(SimpleSpanProcessor))

    @helper.tool_plain
    def track(order: str) -> str:
        return PLACES[order]

    for order in PLACES:
        helper.run_sync("Thanks", message_history=helper.run_sync(f"Where is order {order}").all_messages())
    assert_whole(agent)
