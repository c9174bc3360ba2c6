"""What clients send beside their messages reaches a provider that can honour it, and upsets no other."""

import json

import pytest
from pydantic import BaseModel

from agent_self_improvement.testing import call
from tests.helpers import hosted, refusals
from tests.helpers.hosted import ANTHROPIC, COMPATIBLE, GEMINI, OPENAI

HELLO = [{"role": "user", "content": "Hello"}]
SHARED = {"metadata": {"order": "ann-7"}, "prompt_cache_key": "shop-ann", "prompt_cache_retention": "24h"}
CHAT = {"reasoning_effort": "low", "verbosity": "low", "seed": 7, "frequency_penalty": 0.5, **SHARED}
RESPONSES = {"reasoning": {"effort": "low", "summary": "auto"}, "text": {"verbosity": "low"}, **SHARED}


def test_openai_gets_the_same_hints_from_either_api(gateway):
    _, client, upstream = gateway(["Hi"] * 2, OPENAI)
    client.chat.completions.create(model="any", messages=HELLO, **CHAT)
    client.responses.create(input="Hello", truncation="auto", **RESPONSES)
    for body in upstream.bodies:
        assert (body["reasoning"]["effort"], body["text"]["verbosity"]) == ("low", "low")
        assert (body["metadata"], body["prompt_cache_key"]) == ({"order": "ann-7"}, "shop-ann")
    assert len(upstream.bodies) == 2


@pytest.mark.parametrize("model", [COMPATIBLE, GEMINI, ANTHROPIC])
def test_another_provider_gets_what_it_has_a_use_for(gateway, model):
    agent, client, upstream = gateway(["Hi"], model)
    reply = client.chat.completions.create(model="any", messages=HELLO, **CHAT)
    sent = upstream.bodies[-1]
    seed, penalty = sent.get("generationConfig", sent).get("seed"), sent.get("frequency_penalty")
    assert (seed, penalty) == {COMPATIBLE: (7, 0.5), GEMINI: (7, None), ANTHROPIC: (None, None)}[model]
    assert "ann" not in json.dumps(sent)
    assert agent.runs.get(reply.id).brief.controls.metadata == {"order": "ann-7"}


def test_usage_has_the_providers_cached_and_reasoning_tokens(gateway):
    _, client, _ = gateway([hosted.reply("Hi", written=5, cache_read_tokens=12, has_reasoned=True)] * 2, OPENAI)
    chat, response = client.chat.completions.create(model="any", messages=HELLO), client.responses.create(input="Hello")
    assert chat.usage.prompt_tokens_details.cached_tokens == response.usage.input_tokens_details.cached_tokens == 12
    assert (
        chat.usage.completion_tokens_details.reasoning_tokens
        == response.usage.output_tokens_details.reasoning_tokens
        == 5
    )


def test_a_case_keeps_what_shapes_the_answer_and_no_metadata(gateway):
    agent, client, _ = gateway(["Hi"])
    agent.feedback(client.responses.create(input="Hello", **RESPONSES).id, expected="Hello!")
    (case,) = agent.cases.list()
    assert (case.brief.reasoning_effort, "ann" in case.brief.model_dump_json()) == ("low", False)


def test_what_a_proxy_added_to_earlier_turns_is_ignored(gateway):
    _, client, upstream = gateway(["ok"])
    cached = {"type": "text", "text": "Hello", "cache_control": {"type": "ephemeral"}}
    added = {"reasoning_content": "They greet me.", "provider_specific_fields": {"refusal": None}}
    turns = [{"role": "user", "content": [cached]}, {"role": "assistant", "content": "Hello!", **added}, *HELLO]
    client.chat.completions.create(model="any", messages=turns)
    assert upstream.bodies[0]["messages"][1:] == [*HELLO, {"role": "assistant", "content": "Hello!"}, *HELLO]


def test_with_no_user_message_the_last_system_message_is_the_input(gateway):
    agent, client, _ = gateway(["A poem"])
    turns = [{"role": "system", "content": text} for text in ("Be brief.", "Write a poem.")]
    run = agent.runs.get(client.chat.completions.create(model="any", messages=turns).id)
    assert (run.brief.system, run.input) == ("Be brief.", "Write a poem.")


def test_tool_choice_may_narrow_the_tools(gateway):
    _, client, upstream = gateway(["Hi"] * 2)
    flat = [{"type": "function", "name": name} for name in "abc"]
    nested = [{"type": "function", "function": {"name": name}} for name in "abc"]
    choice = {"type": "allowed_tools", "mode": "auto", "tools": flat[1:]}
    client.responses.create(input="Hello", tools=flat, tool_choice=choice)
    choice = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": nested[1:]}}
    client.chat.completions.create(model="any", messages=HELLO, tools=nested, tool_choice=choice)
    assert [[tool.name for tool in request.tools] for request in upstream.model.requests] == [["b", "c"]] * 2


@pytest.mark.parametrize("strict", [False, True])
def test_a_format_is_as_strict_as_was_asked(gateway, strict):
    _, client, upstream = gateway(["{}"] * 2, OPENAI)
    schema = {"type": "object", "properties": {"city": {"type": "string"}}}
    form = {"name": "place", "schema": schema, "strict": strict}
    client.responses.create(input="Hello", text={"format": {"type": "json_schema", **form}})
    client.chat.completions.create(
        model="any", messages=HELLO, response_format={"type": "json_schema", "json_schema": form}
    )
    assert [bool(body["text"]["format"]["strict"]) for body in upstream.bodies] == [strict] * 2


def test_a_forced_call_works_on_a_claude_that_refuses_to_be_forced(gateway):
    """LangChain gets its structured output this way."""
    _, client, upstream = gateway([call("Place", city="Oslo")], "anthropic:claude-sonnet-5-5")
    upstream.rules.append(refusals.newest_claude)
    tool = {"type": "function", "function": {"name": "Place"}}
    reply = client.chat.completions.create(model="any", messages=HELLO, tools=[tool], tool_choice=tool)
    assert reply.choices[0].message.tool_calls[0].function.arguments == '{"city": "Oslo"}'
    assert upstream.bodies[-1].get("tool_choice", {"type": "auto"})["type"] == "auto"


def test_a_field_with_free_keys_is_not_emptied_for_anthropic(gateway):
    class Prices(BaseModel):
        by_item: dict[str, float]

    _, client, upstream = gateway(['{"by_item": {"tea": 2}}'], ANTHROPIC)
    form = {"type": "json_schema", "name": "prices", "schema": Prices.model_json_schema()}
    assert client.responses.create(input="Hello", text={"format": form}).output_text == '{"by_item": {"tea": 2}}'
    sent = json.dumps(upstream.bodies[-1]).replace("\\", "")
    assert '"additionalProperties": {"type": "number"}' in sent
    assert '"additionalProperties": false' not in sent


def test_a_token_limit_under_the_least_that_responses_takes_is_answered(gateway):
    _, client, upstream = gateway(["Yes"], OPENAI)
    assert client.chat.completions.create(model="any", messages=HELLO, max_tokens=1).choices[0].message.content == "Yes"
    assert upstream.bodies[-1]["max_output_tokens"] == 16
