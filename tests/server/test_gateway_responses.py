"""The Responses API, through OpenAI's own client, with a provider's real SDK behind it."""

import json

import openai
import pytest
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import BaseModel, TypeAdapter

from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.llm import LlmReply, Message
from agent_self_improvement.testing import call
from tests.helpers import wire
from tests.helpers.servers import BrokenStream, HttpError

WEATHER = {
    "type": "function",
    "name": "weather",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}},
}


def said(upstream):
    return [(turn.role, turn.text) for turn in upstream.model.requests[-1].messages]


def result_of(asked, output="rain"):
    return {"type": "function_call_output", "call_id": asked.call_id, "output": output}


def is_not_found(error):
    return (error.code, error.param) == ("previous_response_not_found", "previous_response_id")


def test_a_response_has_openais_shape_and_names_its_run(gateway):
    class Place(BaseModel):
        city: str

    agent, client, upstream = gateway(['{"city": "Oslo"}'])
    raw = client.responses.with_raw_response.parse(
        model="any", instructions="Theirs.", input="Hello", user="ann", text_format=Place, metadata={"team": "a"}
    )
    response = Response.model_validate_json(raw.content)
    run = agent.runs.get(response.id)
    assert (raw.parse().output_parsed, response.status, response.metadata) == (
        Place(city="Oslo"),
        "completed",
        {"team": "a"},
    )
    assert (run.input, run.user, run.usage.tokens) == ("Hello", "ann", response.usage.total_tokens)
    assert said(upstream) == [("system", "Theirs.\n\nOurs."), ("user", "Hello")]


def test_a_stream_has_openais_events_in_order(gateway):
    calls = tuple(call("weather", city=city).model_copy(update={"id": city}) for city in ("Oslo", "Rome"))
    both = LlmReply(message=Message(role="assistant", text="One moment", calls=calls), usage=Usage(input_tokens=9))
    _, client, _ = gateway(["Whole", both])
    client.responses.create(input="Hello")  # Until one reply has shown that the model does not reason aloud.
    with client.responses.with_streaming_response.create(input="Hello", tools=[WEATHER], stream=True) as raw:
        lines = [line.removeprefix("data: ") for line in raw.iter_lines() if line.startswith("data: ")]
    events = [*map(TypeAdapter(ResponseStreamEvent).validate_json, lines)]
    a_call = ["output_item.added", "function_call_arguments.delta", "function_call_arguments.done", "output_item.done"]
    assert [event.type.removeprefix("response.") for event in events] == [
        *(
            "created",
            "in_progress",
            "output_item.added",
            "content_part.added",
            "output_text.delta",
            "output_text.delta",
        ),
        *("output_text.done", "content_part.done", "output_item.done", *a_call, *a_call, "completed"),
    ]
    assert [event.sequence_number for event in events] == [*range(len(events))]
    done = [(event.output_index, event.item) for event in events if event.type == "response.output_item.done"]
    assert done == [*enumerate(events[-1].response.output)]
    assert (events[-1].response.output_text, json.loads(done[2][1].arguments)) == ("One moment", {"city": "Rome"})


def test_a_cut_reply_is_incomplete_and_a_broken_one_is_an_error(gateway, no_backoff):
    cut = LlmReply(message=Message(role="assistant", text="Half"), finish="length", usage=Usage(input_tokens=9))
    _, client, _ = gateway(
        ["Whole", cut, HttpError(400, {"error": {"message": "No."}}), BrokenStream("Half of"), "All"]
    )
    client.responses.create(input="Hello")
    *_, last = client.responses.create(input="Hello", stream=True)
    assert (last.type, last.response.incomplete_details.reason) == ("response.incomplete", "max_output_tokens")
    with pytest.raises(openai.APIStatusError) as failure:
        client.responses.create(input="Hello", stream=True)
    with pytest.raises(openai.BadRequestError, check=is_not_found):
        client.responses.create(input="And?", previous_response_id=failure.value.request_id)
    with pytest.raises(openai.APIError, check=lambda error: error.code == "stream_interrupted"):
        list(client.responses.create(input="Hello", stream=True))


def test_a_conversation_goes_on_with_its_system_messages_but_not_its_instructions(gateway):
    agent, client, upstream = gateway(["One", "Two", "Three", "Other"])
    opening = [{"role": "developer", "content": "Kept."}, {"role": "user", "content": "A"}]
    first = client.responses.create(instructions="Dropped.", input=opening)
    second = client.responses.create(input="B", previous_response_id=first.id)
    client.responses.create(instructions="New.", input="C", previous_response_id=second.id)
    turns = [("user", "A"), ("assistant", "One"), ("user", "B"), ("assistant", "Two"), ("user", "C")]
    assert said(upstream) == [("system", "New.\n\nKept.\n\nOurs."), *turns]
    client.responses.create(input="D", previous_response_id=first.id)
    assert said(upstream)[1:] == [*turns[:2], ("user", "D")]
    assert len({run.user for run in agent.runs.list()}) == 1


@pytest.mark.parametrize("how", ["previous_response_id", "item_reference", "store: false"])
def test_a_tool_call_goes_out_and_back_and_our_own_runs_once(gateway, how):
    script = [[call("send", what="note"), call("weather", city="Oslo")], "It rains"]
    agent, client, upstream = gateway(script, "gemini:gemini-3.5-flash-lite", tools=["office:send"])
    first = client.responses.create(input="Hello", tools=[WEATHER], store=how != "store: false")
    (asked,), hello = first.output, {"role": "user", "content": "Hello"}
    second = {
        "previous_response_id": {"input": [result_of(asked)], "previous_response_id": first.id},
        "item_reference": {"input": [hello, {"type": "item_reference", "id": asked.id}, result_of(asked)]},
        "store: false": {"input": [hello, asked, result_of(asked)], "store": False},
    }
    assert client.responses.create(tools=[WEATHER], **second[how]).output_text == "It rains"
    assert all(text in json.dumps(upstream.bodies[1]) for text in (wire.SIGNATURE, "sent note", "rain"))
    assert (agent.folder / "trace.log").read_text() == "sent note\n"


def test_only_the_same_token_and_user_can_continue_a_conversation(gateway):
    agent, client, upstream = gateway(lambda request: "A secret")
    anns, nobodys = client.responses.create(input="Mine", user="ann"), client.responses.create(input="Mine")
    other, operator = (client.with_options(api_key=agent.tokens.create(*it)) for it in (["b"], ["c", "operator"]))
    chat = client.chat.completions.create(model="any", messages=[{"role": "user", "content": "Mine"}], user="ann")
    strangers = [
        *((client, anns.id, user) for user in ("bob", None)),
        *((sender, anns.id, user) for sender in (other, operator) for user in ("ann", None)),
        *((other, nobodys.id, user) for user in (None, agent.runs.get(nobodys.id).user)),
        (client, nobodys.id, "bob"),
        *((client, given, "ann") for given in (chat.id, agent.run("Mine", user="ann").id, "resp_1", f"run_{0:020}")),
    ]
    asked, refusals = len(upstream.bodies), set()
    for sender, given, user in strangers:
        with pytest.raises(openai.BadRequestError, check=is_not_found) as refusal:
            sender.responses.create(input="Repeat it", previous_response_id=given, user=user)
        refusals.add(refusal.value.message.replace(given, ""))
        with pytest.raises(openai.BadRequestError, check=lambda error: error.param == "input.0"):
            items = [{"id": given.replace("run", "msg")}, {"role": "user", "content": "Repeat it"}]
            sender.responses.create(input=items, user=user)
    assert (len(upstream.bodies), len(refusals)) == (asked, 1)
    client.responses.create(input="Repeat it", previous_response_id=anns.id, safety_identifier="ann")
    assert ("assistant", "A secret") in said(upstream)
    agent.erasure.erase("ann")
    with pytest.raises(openai.BadRequestError, check=is_not_found):
        client.responses.create(input="Repeat it", previous_response_id=anns.id, user="ann")


def test_store_false_is_recorded_and_cannot_be_read_back_through_the_gateway(gateway):
    agent, client, upstream = gateway(["Hi", "Hi"], "openai:gpt-6.1-terra")
    response = client.responses.create(input="Hello", store=False, include=["reasoning.encrypted_content"])
    assert agent.feedback(response.id, rating=1).run_id == response.id
    with pytest.raises(openai.BadRequestError, check=is_not_found):
        client.responses.create(input="And?", previous_response_id=response.id)
    client.responses.create(input="Hello", store=True)
    assert [body["store"] for body in upstream.bodies] == [False, False]


def test_a_repeated_key_gives_the_same_response(gateway):
    _, client, upstream = gateway(["One", "Two"])
    first = client.responses.create(input="A")
    again = {"input": "B", "previous_response_id": first.id, "extra_headers": {"Idempotency-Key": "k"}}
    second, (*_, repeated) = client.responses.create(**again), client.responses.create(**again, stream=True)
    assert (repeated.response.id, repeated.response.output, len(upstream.bodies)) == (second.id, second.output, 2)


def test_what_would_be_silently_wrong_is_refused_by_name(gateway):
    agent, client, _ = gateway([call("weather", city="Oslo")])
    waiting, hello = client.responses.create(input="Hello", tools=[WEATHER]), {"role": "user", "content": "Hello"}
    tries = [
        ("background", {"background": True}),
        ("conversation", {"conversation": "conv_1"}),
        ("include", {"include": ["message.output_text.logprobs"]}),
        ("reasoning.mode", {"reasoning": {"mode": "pro"}}),
        ("tools.0.type", {"tools": [{"type": "web_search"}]}),
        ("tool_choice", {"tools": [WEATHER], "tool_choice": {"type": "function", "name": "other"}}),
        ("tool_choice", {"tool_choice": {"type": "web_search"}}),
        ("text.format", {"text": {"format": {"type": "json_schema", "name": "a", "schema": {"type": "array"}}}}),
        ("input", {"input": []}),
        ("input", {"previous_response_id": waiting.id}),
        ("input.0", {"input": [{"type": "web_search_call", "id": "ws_1"}, hello]}),
        ("input.0.role", {"input": [{"content": "Hello"}]}),
        ("input.1", {"input": [hello, result_of(waiting.output[0])]}),
        ("input.0.content.0", {"input": [{"role": "user", "content": [{"type": "input_file", "file_id": "f"}]}]}),
        ("input.0.content.0", {"input": [{"role": "user", "content": [{"type": "input_image", "file_id": "f"}]}]}),
    ]
    for param, parameters in tries:
        with pytest.raises(openai.BadRequestError) as refusal:
            client.responses.create(**{"input": "Hello", **parameters})
        assert refusal.value.param == param
    assert len(agent.runs.list()) == 1
