"""Requests that real servers refuse, against loopback servers that refuse them too."""

import asyncio
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from agent_self_improvement.contracts.llm import (
    BrokenReply,
    Controls,
    LlmRequest,
    Message,
    RequestRejected,
    ToolCall,
    ToolSpec,
    object_schema,
)
from agent_self_improvement.models.hosted.schemas import as_plain_object
from agent_self_improvement.testing import call
from agent_self_improvement.testing.suites.llm import WEATHER
from tests.helpers import refusals
from tests.helpers.hosted import ANTHROPIC, AZURE, BEDROCK, COMPATIBLE, GEMINI, OPENAI
from tests.helpers.servers import HttpError

HELLO = (Message(role="user", text="Hello"),)
REQUIRED = Controls(tool_choice="required")


@pytest.mark.parametrize(("name", "refused"), [(COMPATIBLE, 2), (AZURE, 1), ("openai:ft-of-next-year", 1)])
def test_a_reasoning_model_under_another_name_refuses_each_field_only_once(hosted, name, refused):
    agent, server = hosted(name, ["One", "Two"], [refusals.openai_reasoning_model])
    runs = agent.run("Hello"), agent.run("Hello")
    assert [(run.output, run.usage.calls) for run in runs] == [("One", 1), ("Two", 1)]
    assert len(server.bodies) == 2 + refused
    assert all(request.max_output_tokens for request in server.model.requests)


def test_a_compatible_server_gets_tools_and_a_temperature_whatever_its_model_is_called(send):
    reply, (body,) = send("openai-compatible:gpt-6.1-terra", [call("weather", city="Oslo")], tools=(WEATHER,))
    assert (len(reply.message.calls), body["temperature"], "max_tokens" in body) == (1, 0, True)


def test_a_model_that_does_not_reason_does_without_an_effort_and_a_verbosity(send):
    fields = {"reasoning_effort": "low", "controls": Controls(verbosity="low")}
    reply, bodies = send("openai:gpt-4o", rules=[refusals.openai_plain_model], **fields)
    assert (reply.refused, bodies[-1]["temperature"]) == (("reasoning_effort", "verbosity"), 0)


@pytest.mark.parametrize(
    "said",
    [
        "temperature: range: 0..1",
        "Unsupported parameter: 'logit_bias'.",
        "Unknown model, or thinking is not supported.",
    ],
)
def test_no_other_rejection_changes_the_request(hosted, said):
    agent, server = hosted(COMPATIBLE, lambda request: HttpError(400, {"error": {"message": said}}))
    assert said.rstrip(".") in agent.run("Hello").error
    assert len(server.bodies) == 1


def test_an_error_that_quotes_the_request_loses_it_only_the_field_at_fault(send):
    def quoting(body):
        return (400, {"error": {"message": f"seed is not permitted, in {body}"}}) if "seed" in body else None

    reply, bodies = send(COMPATIBLE, rules=[quoting], controls=Controls(seed=7, top_p=0.5))
    assert (reply.refused, bodies[-1]["top_p"]) == (("seed",), 0.5)


@pytest.mark.parametrize(
    ("odd", "is_refused", "field"),
    [
        ({"temperature": 1.7}, lambda body: body.get("temperature", 0) > 1, "temperature"),
        ({"controls": Controls(seed=-1)}, lambda body: body.get("seed", 0) < 0, "seed"),
        ({"tools": (WEATHER,)}, lambda body: "tools" in body and "reasoning_effort" in body, "reasoning_effort"),
    ],
    ids=["a temperature", "a seed", "an effort beside tools"],
)
def test_one_requests_refusal_is_reported_and_changes_no_other(connect, caplog, odd, is_refused, field):
    error = 400, {"error": {"message": f"Unsupported value for {field}."}}
    client, server = connect(COMPATIBLE, lambda request: "Hi", [lambda body: error if is_refused(body) else None])
    usual = LlmRequest(COMPATIBLE, HELLO, "run_1", reasoning_effort="low", controls=Controls(seed=7))

    async def in_turn():
        return [(await client.complete(it)).refused for it in (replace(usual, **odd), usual, replace(usual, **odd))]

    assert asyncio.run(in_turn()) == [(field,), (), (field,)]
    assert [field in body for body in server.bodies] == [True, False, True, False]
    assert [field in record.getMessage() for record in caplog.records if record.levelname == "WARNING"] == [True]


def test_only_mistral_gets_a_reply_put_between_a_tools_result_and_a_user(send):
    asked = ToolCall(id="ex0000n00", name="weather", arguments={"city": "Oslo"})
    example = Message(role="assistant", calls=(asked,)), Message(role="tool", text="ok", answers=asked)
    chat = Message(role="user", text="Oslo?"), *example, Message(role="user", text="Lima?")
    _, bodies = send(COMPATIBLE, messages=chat, rules=[refusals.mistral], tools=(WEATHER,), controls=Controls(seed=7))
    assert [turn["role"] for turn in bodies[0]["messages"]] == ["user", "assistant", "tool", "user"]
    assert [turn["role"] for turn in bodies[-1]["messages"]] == ["user", "assistant", "tool", "assistant", "user"]


@pytest.mark.parametrize("name", ["anthropic:claude-sonnet-5-5", "anthropic:claude-of-next-year"])
def test_a_model_that_cannot_be_forced_to_call_a_tool_is_told_to(send, name):
    fields = {"rules": [refusals.newest_claude], "tools": (WEATHER,), "controls": REQUIRED}
    reply, bodies = send(name, [call("weather", city="Oslo")], **fields)
    assert len(reply.message.calls) == 1 and "calling one of the tools" in str(bodies[-1]["system"])
    with pytest.raises(BrokenReply):
        send(name, ["It is cold."], **fields)


def test_responses_gets_its_least_output_limit(send):
    assert send(OPENAI, max_output_tokens=1)[0].message.text == "Hi"


@pytest.mark.parametrize(("limit", "budget"), [(None, 16_384), (4096, 2048), (500, None)])
def test_an_older_claudes_thinking_fits_in_the_output_limit(send, limit, budget):
    _, (body,) = send(ANTHROPIC, reasoning_effort="max", max_output_tokens=limit)
    assert body.get("thinking", {}).get("budget_tokens") == budget


@pytest.mark.parametrize("name", [OPENAI, ANTHROPIC, BEDROCK])
@pytest.mark.parametrize(
    "field",
    [{}, {"type": "array", "items": {}}, {"type": "object", "additionalProperties": {"type": "number"}}],
    ids=["always null", "always empty", "a dict of floats"],
)
def test_a_schema_that_no_strict_mode_holds_reaches_the_model_whole(send, name, field):
    reply, (body,) = send(name, ["{}"], output_schema=object_schema(rates=field))
    if name == OPENAI:
        assert body["text"]["format"]["schema"]["properties"]["rates"].items() >= field.items()
    else:
        assert not body.keys() & {"output_config", "outputConfig"} and "rates" in str(body["system"])
    assert reply.refused == ()


def test_any_other_schema_is_enforced(send):
    schema = object_schema(city={"type": "string"})
    assert send(OPENAI, output_schema=schema)[1][0]["text"]["format"]["strict"]
    assert send(ANTHROPIC, output_schema=schema)[1][0]["output_config"]["format"]["schema"] == schema


def test_a_server_with_no_schemas_gets_it_in_the_prompt_unless_it_must_be_strict(send):
    fields = {"rules": [refusals.deepseek], "output_schema": object_schema(city={"type": "string"})}
    _, (_, body) = send(COMPATIBLE, **fields)
    assert body["response_format"] == {"type": "json_object"} and "city" in body["messages"][0]["content"]
    with pytest.raises(RequestRejected):
        send(COMPATIBLE, controls=Controls(strict_schema=True), **fields)


@pytest.mark.parametrize("name", [OPENAI, ANTHROPIC, BEDROCK])
def test_a_strict_schema_that_cannot_be_enforced_is_refused(send, name):
    with pytest.raises(RequestRejected):
        send(name, ["{}"], output_schema=object_schema(rates={}), controls=Controls(strict_schema=True))


@pytest.mark.parametrize(
    ("name", "fields", "dropped"),
    [
        (COMPATIBLE, {"reasoning_effort": "low", "controls": Controls(seed=7, top_p=0.5)}, ()),
        (ANTHROPIC, {"controls": Controls(seed=7, top_p=0.5)}, ("seed",)),
        (ANTHROPIC, {"reasoning_effort": "low"}, ("temperature",)),
        (ANTHROPIC, {"reasoning_effort": "low", "max_output_tokens": 500}, ("reasoning_effort",)),
    ],
)
def test_a_reply_names_what_the_models_profile_left_out(send, name, fields, dropped):
    assert send(name, **fields)[0].dropped == dropped


def test_gemini_validates_calls_and_openai_leaves_optional_arguments_optional(send):
    assert send(GEMINI, tools=(WEATHER,))[1][0]["toolConfig"]["functionCallingConfig"]["mode"] == "VALIDATED"
    assert not send(OPENAI, tools=(WEATHER,))[1][0]["tools"][0]["strict"]


BY_ID_OR_EMAIL = {
    "type": "object",
    "oneOf": [{"$ref": "#/$defs/ById"}, object_schema(by={"const": "email"}, email={"type": "string"})],
    "$defs": {"ById": object_schema(by={"const": "id"}, id={"type": "integer"})},
}


@pytest.mark.parametrize(("name", "key"), [(ANTHROPIC, "input_schema"), (OPENAI, "parameters")])
def test_a_tool_with_a_union_at_its_top_is_sent_as_one_object(send, name, key):
    _, (body,) = send(name, tools=(ToolSpec(name="find", description="Finds.", parameters=BY_ID_OR_EMAIL),))
    sent = body["tools"][0][key]
    assert ([*sent["properties"]], sent["required"]) == (["by", "id", "email"], ["by"])
    assert sent["description"] == "Give by and id, or by and email."


NAMES = st.sampled_from("abc")
FIELDS = st.dictionaries(NAMES, st.sampled_from([{"type": "string"}, {"type": "integer"}]))
OBJECTS = FIELDS.map(lambda fields: object_schema(**fields))
COMBINED = st.recursive(
    OBJECTS,
    lambda inner: st.dictionaries(
        st.sampled_from(sorted(refusals.UNIONS)), st.lists(inner, min_size=1, max_size=3), min_size=1, max_size=1
    ),
    max_leaves=5,
)


@settings(max_examples=40)
@given(COMBINED, st.dictionaries(NAMES, st.sampled_from(["x", 1])))
def test_a_merged_schema_allows_what_a_union_of_closed_objects_does(schema, arguments):
    merged = as_plain_object(schema)
    assert not refusals.UNIONS & merged.keys()
    assert Draft202012Validator(merged).is_valid(arguments) >= Draft202012Validator(schema).is_valid(arguments)


@pytest.mark.parametrize(("name", "temperature"), [(ANTHROPIC, 0), ("anthropic:claude-sonnet-5-5", None)])
def test_a_claude_that_takes_a_temperature_gets_it_on_the_api_version_that_does(hosted, name, temperature):
    agent, server = hosted(name, ["Hi"])
    agent.run("Hello")
    assert server.bodies[0].get("temperature") == temperature
    assert (server.headers[0]["anthropic-version"] == "2023-06-01") == (temperature == 0)
