"""Spans in OTLP's JSON form."""

import json
import time

from agent_self_improvement.capture import otlp

START = int(time.time() - 3600)


def span(trace, number, attributes, parent=None, at=0, seconds=1, **more):
    """`trace`, `number` and `parent` are small integers, and `at` is in seconds."""
    pairs = [
        {"key": key, "value": {"stringValue": it if isinstance(it, str) else json.dumps(it)}}
        for key, it in attributes.items()
    ]
    ids = {"traceId": f"{trace:032x}", "spanId": f"{number:016x}", "parentSpanId": f"{parent:016x}" if parent else ""}
    times = {"startTimeUnixNano": str((START + at) * 10**9), "endTimeUnixNano": str((START + at + seconds) * 10**9)}
    return {**ids, **times, "name": "span", "attributes": pairs, **more}


def said(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def asks_for(name, call_id, **arguments):
    return {"role": "assistant", "parts": [{"type": "tool_call", "id": call_id, "name": name, "arguments": arguments}]}


def result(call_id, text):
    return {"role": "tool", "parts": [{"type": "tool_call_response", "id": call_id, "response": text}]}


def chat(*messages, **more):
    """The attributes of a model call whose reply is the last message."""
    usage = {"gen_ai.usage.input_tokens": "10", "gen_ai.usage.output_tokens": "2"}
    content = {"gen_ai.input.messages": messages[:-1], "gen_ai.output.messages": messages[-1:]} if messages else {}
    return {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o", **usage, **content, **more}


def batch(*spans, service="shop", scope="test"):
    resource = {"attributes": [{"key": "service.name", "value": {"stringValue": service}}]}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"scope": {"name": scope}, "spans": [*spans]}]}]}


def conversations(agent):
    """Each conversation as its turns: the input, the tools' calls and results, and the output."""
    found = {}
    for run in sorted(map(agent.runs.get, (run.id for run in agent.runs.list())), key=lambda run: run.started_at):
        uses = [(str(use.call), use.result) for use in run.trajectory.tool_uses]
        found.setdefault(run.session or run.id, []).append((run.input, uses, run.output))
    return sorted(found.values())


def send(agent, *spans, **options):
    return agent.traces.receive(otlp.read_document(batch(*spans, **options)))
