"""Every surface says when a reply was cut, and fails when there is no answer."""

import json
import sys

import openai
import pytest
from mcp import Client, StdioServerParameters

from agent_self_improvement.testing import ScriptedModel
from tests.helpers.cli import Cli
from tests.helpers.hosted import COMPATIBLE, create, events, reply, rewritten

CUT, EMPTY = reply("Your refund is 12", "length"), reply("", "length")
HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture
def agent_saying(tmp_path, serve):
    return lambda *lines, **settings: create(tmp_path, COMPATIBLE, serve(ScriptedModel(lines)), **settings)


@pytest.fixture
def gateway(connect):
    def chat(agent):
        url = str(connect(agent).base_url.join("/v1"))
        return openai.OpenAI(base_url=url, api_key=agent.tokens.create("shop")).chat.completions.create

    return chat


@pytest.mark.slow
def test_the_command_line(agent_saying, tmp_path):
    agent_saying(CUT, CUT, EMPTY)
    asi = Cli(tmp_path)
    assert "cut short" in asi("run", "Hello")[1]
    assert asi.json("run", "Hello")["cut_short"] is True
    assert "no answer" in asi("run", "Hello", status=1)[1]


@pytest.mark.slow
def test_the_api(agent_saying, connect):
    api = connect(agent_saying(CUT, EMPTY, "Whole"))
    made = [api.post("/api/runs", json={"input": "Hello"}).json() for _ in range(3)]
    for runs in (made, api.get("/api/runs").json()[::-1]):
        told = [(run["status"], run["cut_short"]) for run in runs]
        assert told == [("completed", True), ("failed", True), ("completed", False)]


def test_the_gateway(agent_saying, gateway):
    ask = gateway(agent_saying(CUT, CUT, EMPTY, EMPTY, ""))
    assert ask(model="asi", messages=HELLO).choices[0].finish_reason == "length"
    assert list(ask(model="asi", messages=HELLO, stream=True))[-1].choices[0].finish_reason == "length"
    for stream in (False, True):
        with pytest.raises(openai.InternalServerError) as raised:
            ask(model="asi", messages=HELLO, stream=stream)
        assert raised.value.code == "no_answer"
    assert ask(model="asi", messages=HELLO, stop="\n").choices[0].message.content == ""


def test_the_gateway_never_says_stop_of_a_broken_reply_or_streams_reasoning(agent_saying, gateway):
    aborted = rewritten(events(COMPATIBLE, reply("Your refund is 12")), "stop", "abort")
    ask = gateway(agent_saying(aborted, "Not billing.\n</think>\n\nshipping", limits={"attempts": 1}))
    with pytest.raises(openai.APIError, match="broke off"):
        list(ask(model="asi", messages=HELLO, stream=True))
    chunks = ask(model="asi", messages=HELLO, stream=True)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "shipping"


def test_the_gateway_takes_a_reply_back_with_what_a_proxy_added_to_it(agent_saying, gateway):
    ask = gateway(agent_saying("ok"))
    added = {"provider_specific_fields": {"refusal": None}, "reasoning_content": "Greet them.", "images": []}
    asked = {"id": "a", "function": {"name": "f", "arguments": "{}"}, "provider_specific_fields": {"x": 1}}
    turns = [
        {"role": "assistant", "content": None, "tool_calls": [asked], **added},
        {"role": "tool", "tool_call_id": "a", "content": "Done"},
        {"role": "assistant", "content": "Hello!", **added},
    ]
    assert ask(model="asi", messages=[*HELLO, *turns, *HELLO]).choices[0].message.content == "ok"
    with pytest.raises(openai.BadRequestError, match="function_call"):
        ask(model="asi", messages=[*HELLO, {"role": "assistant", "function_call": asked["function"]}, *HELLO])


@pytest.mark.slow
async def test_mcp(agent_saying, tmp_path):
    agent_saying(CUT).run("Hello", user="ann")
    command = ["-m", "agent_self_improvement", "-C", str(tmp_path), "mcp", "--user", "ann"]
    async with Client(StdioServerParameters(command=sys.executable, args=command)) as client:
        (listed,) = (await client.call_tool("list_runs", {})).content
    assert json.loads(listed.text)["cut_short"] is True
