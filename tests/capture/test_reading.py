"""Spans, as plain attributes, read as calls."""

import json
from datetime import timedelta

import pytest

from agent_self_improvement.capture.calls import read_calls
from agent_self_improvement.capture.spans import Span
from agent_self_improvement.contracts.records import now

CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m"}
ASKED = {"id": "c1", "function": {"name": "track", "arguments": '{"order": "A1"}'}}
PART = {"type": "tool_call", "id": "c1", "name": "track", "arguments": {"order": "A1"}}
FLAT = {"id": "c1", "function.name": "track", "function.arguments": '{"order": "A1"}'}
START = now()


def span(second, attributes, events=(), **more):
    return Span(attributes, list(events), started_at=START + timedelta(seconds=second), **more)


def said(role, *parts):
    return {"role": role, "parts": [{"type": "text", "content": it} if isinstance(it, str) else it for it in parts]}


def as_attributes():
    turns = [said("user", "Hi"), said("assistant", PART)]
    result = said("user", {"type": "tool_call_response", "id": "c1", "response": "Oslo"})
    return [
        span(0, CHAT | {"gen_ai.input.messages": json.dumps(turns[:1]), "gen_ai.output.messages": turns[1:]}),
        span(1, CHAT | {"gen_ai.input.messages": json.dumps([*turns, result])}),
    ]


def as_events():
    user, asked = ("gen_ai.user.message", {"content": "Hi"}), {"tool_calls": [ASKED]}
    result = "gen_ai.tool.message", {"id": "c1", "content": "Oslo"}
    return [
        span(0, CHAT, [user, ("gen_ai.choice", {"message": json.dumps(asked)})]),
        span(1, CHAT, [user, ("gen_ai.assistant.message", asked), result]),
    ]


def as_openinference():
    def flat(side, *turns):
        names = (f"llm.{side}_messages.{n}.message." for n in range(len(turns)))
        return {name + key: value for name, turn in zip(names, turns, strict=True) for key, value in turn.items()}

    kind, user = {"openinference.span.kind": "LLM"}, {"role": "user", "content": "Hi"}
    asked = {"role": "assistant", **{f"tool_calls.0.tool_call.{key}": value for key, value in FLAT.items()}}
    return [
        span(0, kind | flat("input", user) | flat("output", asked)),
        span(1, kind | flat("input", user, asked, {"role": "tool", "tool_call_id": "c1", "content": "Oslo"})),
    ]


@pytest.mark.parametrize("spans", [as_attributes, as_events, as_openinference])
def test_each_convention_gives_the_same_calls(spans):
    first, use, second = read_calls(spans())
    assert (str(use.call), use.result, first.reply.calls) == ("track(order='A1')", "Oslo", (use.call,))
    assert [(turn.role, turn.text) for turn in second.messages] == [("user", "Hi"), ("assistant", ""), ("tool", "Oslo")]


def test_a_request_that_two_layers_report_counts_once_and_one_that_a_tool_makes_counts_apart():
    outer = as_attributes()[0]
    (only, _) = read_calls([outer, span(0, CHAT | {"gen_ai.usage.input_tokens": "7"}, parent=outer)])
    assert (only.input_tokens, only.messages[0].text) == (7, "Hi")
    tool = span(1, {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "track"}, parent=outer, error="Down")
    _, use, inner = read_calls([outer, tool, span(2, CHAT, parent=tool)])
    assert (use.call.id, use.error, inner.messages) == ("c1", "Down", ())


@pytest.mark.parametrize(("name", "written", "requests"), [("sdk", 5, 1), ("framework", 5, 2), ("sdk", 6, 2)])
def test_spans_side_by_side_are_one_request_if_two_layers_report_the_same_tokens(name, written, requests):
    def used(tokens):
        return CHAT | {"gen_ai.usage.input_tokens": 9, "gen_ai.usage.output_tokens": tokens}

    end = START + timedelta(seconds=3)
    spans = [span(0, used(5), name="framework", ended_at=end), span(1, used(written), name=name, ended_at=end)]
    assert len(read_calls(spans)) == requests


@pytest.mark.parametrize("odd", ['[{"role": "us', "\ud800", 3, [None, 4], {"a": object()}, b"\xff", [{"parts": 1}]])
def test_a_call_still_counts_whatever_its_attributes_hold(odd):
    names = "input.messages output.messages tool.definitions system_instructions response.finish_reasons"
    (call,) = read_calls([span(0, CHAT | {f"gen_ai.{name}": odd for name in names.split()})])
    assert (call.model, call.finish) == ("m", "stop")
