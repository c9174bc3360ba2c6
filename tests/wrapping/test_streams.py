"""A wrapped function that streams its answer."""

import asyncio
import gc
import inspect
import runpy
import threading
import time

import openai
import pytest
from openinference.instrumentation.openai import OpenAIInstrumentor
from opentelemetry.trace import NoOpTracerProvider

from agent_self_improvement import Agent, AsiError, pinned_prompt
from agent_self_improvement.testing import ScriptedModel

BODY = """
    try:
        yield pinned_prompt().text
        yield {"progress": 1}
        if text == "Fail":
            raise KeyError("broken")
        yield f" {text} {in_experiment()}"
    finally:
        closed.append(pinned_prompt().text)
"""
KINDS = {
    "generator": f"@improvable('Say')\ndef route(text):{BODY}",
    "async generator": f"@improvable('Say')\nasync def route(text):{BODY}",
    "returned generator": f"def pieces(text):{BODY}\n@improvable('Say')\ndef route(text):\n    return pieces(text)",
    "awaited": f"async def pieces(text):{BODY}\n@improvable('Say')\nasync def route(text):\n    return pieces(text)",
}
THROUGH_THE_SDK = """
import openai

@improvable("Help.")
def route(text):
    messages = [*pinned_prompt().messages, {"role": "user", "content": text}]
    for chunk in openai.OpenAI().chat.completions.create(model="gpt-4o", messages=messages, stream=True):
        if chunk.choices and chunk.choices[0].delta.content:
            yield chunk.choices[0].delta.content
"""


@pytest.fixture
def wrap(tmp_path, write_code):
    def make(source):
        head = "from agent_self_improvement import improvable, in_experiment, pinned_prompt\nclosed = []\n"
        write_code("mine.py", head + source)
        agent = Agent.create(tmp_path / "agent", "ollama:unused", entry="mine:route", embeddings=False)
        route = (names := runpy.run_path(tmp_path / "agent/mine.py"))["route"]
        return agent, route, names["closed"]

    return make


def read(stream, most=99):
    """As a program would. Its own code, between the pieces, is outside the run."""

    async def take(stream):
        stream, pieces = await stream if inspect.iscoroutine(stream) else stream, []
        is_async = inspect.isasyncgen(stream)
        while len(pieces) < most and (piece := await anext(stream, None) if is_async else next(stream, None)):
            pieces.append(piece)
            with pytest.raises(AsiError):
                pinned_prompt()
        await stream.aclose() if is_async else stream.close()
        return pieces

    return asyncio.run(take(stream))


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_stream_is_relayed_recorded_and_scored(wrap, kind):
    agent, route, closed = wrap(KINDS[kind])
    assert inspect.isgeneratorfunction(route) == (kind == "generator")
    assert inspect.isasyncgenfunction(route) == (kind == "async generator")
    assert read(route("this")) == ["Say", {"progress": 1}, " this False"]
    with pytest.raises(KeyError, match="broken"):
        read(route("Fail"))
    assert (read(route("less"), most=1), closed) == (["Say"], ["Say"] * 3)
    assert [(run.status, run.output) for run in agent.runs.list()] == [
        ("cancelled", ""),
        ("failed", ""),
        ("completed", "Say this False"),
    ]
    heard = []
    assert agent.run("that", on_text=lambda delta: heard.append(delta.text)).output == "Say that False"
    assert heard == ["Say", " that False"]
    assert agent.eval([{"input": "it", "expected": "Say it True"}]).score == 1


def test_a_stream_that_is_never_read_leaves_no_run_going(wrap):
    agent, route, _ = wrap(KINDS["returned generator"])
    route("this")
    gc.collect()
    deadline = time.monotonic() + 20
    while agent.runs.list()[0].status == "running" and time.monotonic() < deadline:
        time.sleep(0.01)
    assert agent.runs.list()[0].status == "cancelled"


def test_a_stream_without_text_fails_its_run_and_still_reaches_its_reader(wrap):
    agent, route, _ = wrap("@improvable\ndef route(text):\n    yield {'chunk': text}")
    assert ([*route("this")], agent.runs.list()[0].status) == ([{"chunk": "this"}], "failed")


def test_the_gateway_sends_a_piece_before_the_next_is_made(wrap, connect, monkeypatch):
    monkeypatch.setattr(threading, "first_was_heard", heard := threading.Event(), raising=False)
    source = "import threading\n@improvable\ndef route(text):\n    yield 'One'\n"
    agent, _, _ = wrap(source + "    yield f' {threading.first_was_heard.wait(20)}'")
    client = openai.OpenAI(base_url=str(connect(agent).base_url.join("/v1")), api_key=agent.tokens.create("shop"))
    hints = {"reasoning": {"effort": "none"}, "text": {"verbosity": "low"}, "metadata": {"team": "a"}}
    for event in client.responses.create(input="Hello", stream=True, **hints):
        if event.type == "response.output_text.delta":
            heard.set()
    assert event.response.output_text == "One True"


@pytest.mark.slow
def test_its_streamed_model_call_is_captured(wrap, serve, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", serve(ScriptedModel(["It is in Oslo"])).url)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    agent, route, _ = wrap(THROUGH_THE_SDK)
    OpenAIInstrumentor().instrument(tracer_provider=NoOpTracerProvider())
    try:
        assert [*route("Where?")] == ["It", " is", " in", " Oslo"]
    finally:
        OpenAIInstrumentor().uninstrument()
    (made,) = agent.runs.trajectory(agent.runs.list()[0].id).model_calls
    assert (made.captured, made.reply.text, made.usage.output_tokens > 0) == (True, "It is in Oslo", True)
