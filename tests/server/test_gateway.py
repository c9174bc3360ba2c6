"""The gateway, through OpenAI's own clients, with a provider's real SDK behind it."""

import json
import shutil
import subprocess
from pathlib import Path

import openai
import pytest
from pydantic import BaseModel

from agent_self_improvement.testing import call
from tests.helpers import desk, wire
from tests.helpers.hosted import reply as scripted
from tests.helpers.servers import BrokenStream, HttpError

FRONTEND = Path(__file__).parents[2] / "frontend"
WEATHER = {
    "type": "function",
    "function": {"name": "weather", "parameters": {"type": "object", "properties": {"city": {"type": "string"}}}},
}
HELLO = [{"role": "user", "content": "Hello"}]


def ask(client, messages=HELLO, **parameters):
    return client.chat.completions.create(model="anything", messages=messages, **parameters)


def test_the_clients_system_message_and_whole_history_come_through(gateway):
    agent, client, upstream = gateway(["Hi there"])
    history = [{"role": role, "content": f"{number} " * 2000} for number in range(5) for role in ("user", "assistant")]
    system = {"role": "developer", "content": [{"type": "text", "text": "Documents: {{ input }}"}]}
    reply = ask(
        client, [system, *history, *HELLO], user="ann", temperature=0.3, top_p=0.5, stop="END", max_tokens=9, n=1
    )
    (sent,) = upstream.bodies
    assert sent["messages"] == [{"role": "system", "content": "Documents: {{ input }}\n\nOurs."}, *history, *HELLO]
    assert [sent[name] for name in ("temperature", "top_p", "stop", "max_tokens")] == [0.3, 0.5, ["END"], 9]
    run = agent.runs.get(reply.id)
    assert (reply.choices[0].message.content, reply.choices[0].finish_reason) == ("Hi there", "stop")
    assert (run.input, run.user, run.usage.tokens) == ("Hello", "ann", reply.usage.total_tokens)
    assert [model.id for model in client.models.list()] == [agent.folder.name]


def test_the_reply_and_the_run_name_a_parameter_that_the_model_refused(gateway):
    agent, client, upstream = gateway(lambda request: "Hi")
    refusal = 400, {"error": {"message": "Unsupported parameter: temperature"}}
    upstream.rules.append(lambda body: refusal if "temperature" in body else None)
    *_, last_chunk = ask(client, temperature=0.3, seed=7, stream=True)
    replies = ask(client, temperature=0.3), last_chunk, client.responses.create(model="a", input="Hi", temperature=0)
    assert [reply.dropped_parameters for reply in replies] == [["temperature"]] * 3
    unasked = ask(client)
    assert (unasked.model_extra, agent.runs.get(unasked.id).dropped_settings) == ({}, ("temperature",))


def test_it_streams_with_usage(gateway):
    agent, client, _ = gateway(["One two three"])
    *chunks, last = ask(client, stream=True, stream_options={"include_usage": True})
    assert [chunk.choices[0].delta.content for chunk in chunks] == ["", "One", " two", " three", None]
    assert (chunks[-1].choices[0].finish_reason, last.choices) == ("stop", [])
    assert last.usage.total_tokens == agent.runs.get(last.id).usage.tokens > 0


@pytest.mark.slow
@pytest.mark.parametrize("streamed", [False, True])
def test_the_clients_tools_go_out_and_back_and_our_own_run_once(gateway, streamed):
    script = [[call("send", what="note"), call("weather", city="Oslo")], "It rains"]
    agent, client, upstream = gateway(script, "gemini:gemini-3.5-flash-lite", tools=["office:send"])
    if streamed:
        with client.chat.completions.stream(model="any", messages=HELLO, tools=[WEATHER]) as stream:
            (choice,) = stream.get_final_completion().choices
    else:
        (choice,) = ask(client, tools=[WEATHER]).choices
    (asked,) = choice.message.tool_calls
    assert (choice.finish_reason, asked.function.name, json.loads(asked.function.arguments)) == (
        "tool_calls",
        "weather",
        {"city": "Oslo"},
    )
    result = {"role": "tool", "tool_call_id": asked.id, "content": "rain"}
    assert ask(client, [*HELLO, choice.message, result], tools=[WEATHER]).choices[0].message.content == "It rains"
    sent = json.dumps(upstream.bodies[1])
    assert all(text in sent for text in (wire.SIGNATURE, "sent note", "rain"))
    assert ((agent.folder / "trace.log").read_text(), len({run.user for run in agent.runs.list()})) == (
        "sent note\n",
        1,
    )


@pytest.mark.parametrize(
    "stranger", ["user", "token", "token that names the user", "nobody, after one who names a user"]
)
def test_a_calls_id_gives_nobody_else_what_our_own_tools_said(gateway, stranger):
    script = [[call("send", what="note"), call("weather", city="Oslo")], "It rains"]
    agent, client, upstream = gateway(script, tools=["office:send"])
    user = "ann" if "names" in stranger else None
    (choice,) = ask(client, tools=[WEATHER], user=user).choices
    turns = [
        *HELLO,
        choice.message,
        {"role": "tool", "tool_call_id": choice.message.tool_calls[0].id, "content": "rain"},
    ]
    if stranger == "user":
        ask(client, turns, tools=[WEATHER], user="bob")
    elif stranger == "nobody, after one who names a user":
        assert agent.runs.get(ask(client, turns, tools=[WEATHER]).id).user != "ann"
    else:
        ask(client.with_options(api_key=agent.tokens.create("another")), turns, tools=[WEATHER], user=user)
    assert "sent note" not in json.dumps(upstream.bodies[1])


def test_tool_choice_and_calls_from_elsewhere_are_honoured(gateway):
    _, client, upstream = gateway([[call("weather", city="Oslo"), call("weather", city="Rome")], "Dry"])
    other = {"type": "function", "function": {"name": "other"}}
    chosen = {"type": "function", "function": {"name": "weather"}}
    assert (
        len(
            ask(client, tools=[WEATHER, other], tool_choice=chosen, parallel_tool_calls=False)
            .choices[0]
            .message.tool_calls
        )
        == 1
    )
    foreign = {
        "role": "assistant",
        "tool_calls": [{"id": "x", "type": "function", "function": {"name": "weather", "arguments": "{}"}}],
    }
    ask(
        client,
        [*HELLO, foreign, {"role": "tool", "tool_call_id": "x", "content": "dry"}],
        tools=[WEATHER],
        tool_choice="none",
    )
    first, second = upstream.bodies
    assert (first["tool_choice"], len(first["tools"]), second["tool_choice"]) == ("required", 1, "none")
    assert second["messages"][-1] == {"role": "tool", "tool_call_id": "x", "content": "dry"}


def test_response_format_reaches_the_model(gateway):
    class Place(BaseModel):
        city: str

    _, client, upstream = gateway(['{"city": "Oslo"}'] * 2)
    assert (
        client.chat.completions.parse(model="any", messages=HELLO, response_format=Place).choices[0].message.parsed.city
        == "Oslo"
    )
    ask(client, response_format={"type": "json_object"})
    shaped, free = (body["response_format"] for body in upstream.bodies)
    assert ([*shaped["json_schema"]["schema"]["properties"]], free) == (["city"], {"type": "json_object"})


def test_what_cannot_be_honoured_is_refused_by_name_and_nothing_runs(gateway):
    agent, client, _ = gateway(tools=["office:send"])
    picture = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]
    tries = {
        "n": {"n": 2},
        "logprobs": {"logprobs": True},
        "made_up": {"extra_body": {"made_up": 1}},
        "tool_choice": {"tool_choice": "required"},
        "messages.0.content.0": {"messages": picture},
        "messages": {"messages": [*HELLO, {"role": "assistant", "content": "Well,"}]},
        "messages.1": {"messages": [*HELLO, {"role": "tool", "tool_call_id": "x", "content": ""}]},
        None: {"tools": [{"type": "function", "function": {"name": "send"}}]},
    }
    for param, parameters in tries.items():
        with pytest.raises(openai.BadRequestError) as refusal:
            ask(client, **parameters)
        assert (refusal.value.param, refusal.value.type) == (param, "invalid_request_error")
    with pytest.raises(openai.AuthenticationError, check=lambda error: error.code == "invalid_api_key"):
        ask(client.with_options(api_key="wrong"))
    with pytest.raises(openai.NotFoundError, match="chat/completions"):
        client.embeddings.create(model="any", input="Hello")
    assert agent.runs.list() == []


def test_what_cannot_be_stored_is_refused_however_deep_in_the_request(gateway):
    agent, client, _ = gateway()
    half_a_character = [{"role": "user", "content": [{"type": "text", "text": "\ud800"}]}]
    deep = {"name": "look", "parameters": {"examples": json.loads("[" * 150 + "]" * 150)}}
    bodies = [
        ("/chat/completions", {"messages": half_a_character}),
        ("/chat/completions", {"messages": HELLO, "tools": [{"type": "function", "function": deep}]}),
        ("/responses", {"input": half_a_character}),
        ("/responses", {"input": "Hi", "tools": [{"type": "function", **deep}]}),
    ]
    for path, body in bodies:
        with pytest.raises(openai.BadRequestError, match="body: it is nested too deeply, or holds text"):
            client.post(path, cast_to=object, content=json.dumps(body).encode())
    assert agent.runs.list() == []


@pytest.mark.parametrize("said", ["That image is broken.", "The maximum context length is 8192 tokens."])
def test_requests_that_the_provider_refuses_do_not_stop_other_users(gateway, no_backoff, said):
    _, client, _ = gateway([HttpError(400, {"error": {"message": said}}), "Fine"], breakers={"failures": 1})
    with pytest.raises(openai.BadRequestError):
        ask(client)
    assert ask(client).choices[0].message.content == "Fine"


def test_a_failure_is_an_error_that_the_client_does_not_retry(gateway, no_backoff):
    script = [HttpError(400, {"error": {"message": "No."}})] * 2 + ["Whole", BrokenStream("Half of"), "All of it"]
    agent, client, _ = gateway(script, models={"openai-compatible:scripted": {"context_tokens": 6000}})
    for streamed in (False, True):
        with pytest.raises(openai.BadRequestError, match="run_", check=lambda error: error.code == "request_rejected"):
            ask(client, stream=streamed)
    ask(client)  # Until one reply has shown that the model does not reason aloud, nothing is streamed.
    with pytest.raises(openai.APIError, match="began again"):
        list(ask(client, stream=True))
    with pytest.raises(openai.BadRequestError, check=lambda error: error.code == "context_length_exceeded"):
        ask(client, [{"role": "user", "content": "Long " * 9000}])
    assert len(agent.runs.list()) == 5


@pytest.mark.slow
def test_a_case_keeps_its_system_message_and_traffic_improves_the_agent(gateway):
    agent, client, upstream = gateway(feedback={"share_cases": True})
    for number, case in enumerate(desk.cases(60)):
        reply = ask(
            client,
            [{"role": "system", "content": "Route it."}, {"role": "user", "content": case["input"]}],
            user=f"u{number}",
        )
        agent.feedback(reply.id, expected=case["expected"])
    assert {case.brief.system for case in agent.cases.list()} == {"Route it."}
    upstream.bodies.clear()
    assert agent.improve().verdict == "approved"
    assert all(body["messages"][0]["content"].startswith("Route it.\n\nOurs.") for body in upstream.bodies)
    reply = ask(client, [{"role": "user", "content": "A note about sales"}])
    assert (reply.choices[0].message.content, reply.system_fingerprint) == ("sales_team", "version_2")


def test_an_answer_from_one_users_documents_reaches_no_other(gateway):
    agent, client, upstream = gateway(lambda request: "Unsure")
    agent.feedback(
        ask(client, [{"role": "system", "content": "Ann has 5."}, *HELLO], user="ann").id, expected="You have 5"
    )
    ask(client, [{"role": "system", "content": "Bo has 7."}, *HELLO], user="bo")
    assert "have 5" not in json.dumps(upstream.bodies[-1])
    assert [case.is_personal for case in agent.cases.list()] == [True]


NODE = """
import OpenAI from "openai";
const client = new OpenAI({ baseURL: process.argv[1], apiKey: process.argv[2] });
const chat = client.chat.completions;
const asked = { model: "any", messages: [{ role: "user", content: "Hello" }] };
const streamed = await chat.stream({ ...asked, stream_options: { include_usage: true } }).finalChatCompletion();
const weather = { name: "weather", parameters: { type: "object" }, parse: JSON.parse };
const tools = [{ type: "function", function: { ...weather, function: ({ city }) => `rain in ${city}` } }];
console.log(JSON.stringify([
  streamed.choices[0].message.content,
  streamed.usage.total_tokens > 0,
  await chat.runTools({ ...asked, tools }).finalContent(),
  await chat.create({ ...asked, n: 2 }).catch((error) => [error.status, error.param]),
  (await client.models.list()).data.length,
]));
"""


@pytest.mark.slow
def test_the_node_client_works(gateway, needs):
    needs(shutil.which("node") and (FRONTEND / "node_modules/openai").is_dir(), "It needs Node, and `make page`.")
    _, client, upstream = gateway(["Hi there", call("weather", city="Oslo"), "It rains"])
    command = ["node", "--input-type=module", "-e", NODE, str(client.base_url), client.api_key]
    done = subprocess.run(command, cwd=FRONTEND, capture_output=True, text=True, timeout=60)
    assert json.loads(done.stdout or "null") == ["Hi there", True, "It rains", [400, "n"], 1], done.stderr
    assert upstream.bodies[-1]["messages"][-1]["content"] == "rain in Oslo"


@pytest.mark.parametrize(
    ("upstream", "parameters", "error"),
    [
        (HttpError(400, {"error": {"message": "Flagged", "code": "invalid_prompt"}}), {}, (400, "content_filter")),
        (scripted(finish="blocked"), {}, (400, "content_filter")),
        (scripted(finish="length"), {"max_tokens": 16}, (502, "no_answer")),
    ],
)
def test_what_one_client_sends_does_not_open_the_breaker_for_the_rest(gateway, upstream, parameters, error):
    _, client, _ = gateway([upstream, "Hi there"], breakers={"failures": 1})
    with pytest.raises(openai.APIStatusError) as raised:
        ask(client, **parameters)
    assert (raised.value.status_code, raised.value.code) == error
    assert ask(client).choices[0].message.content == "Hi there"
