"""Reads one span as a model call or a tool call, by OpenTelemetry's GenAI conventions or by OpenInference's.

It takes plain attributes, so it serves spans from a file as well as those of a running program.
"""

import re
from typing import Any

from agent_self_improvement.capture.messages import (
    Fields,
    fields_of,
    first,
    listed,
    read_call,
    read_messages,
    read_tools,
    text_of,
)
from agent_self_improvement.capture.spans import CapturedModelCall, CapturedToolCall, Span
from agent_self_improvement.contracts.llm import FinishReason, Message

OPERATION, KIND = "gen_ai.operation.name", "openinference.span.kind"
MODEL_OPERATIONS = ("chat", "text_completion", "generate_content")
DETAILS_EVENT, CHOICE_EVENT = "gen_ai.client.inference.operation.details", "gen_ai.choice"
MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
FINISHES: dict[str, FinishReason] = {
    "length": "length",
    "max_tokens": "length",
    "max_output_tokens": "length",
    "content_filter": "blocked",
    "refusal": "blocked",
    "safety": "blocked",
}
USER_NAMES = ("user.id", "enduser.id", "enduser.pseudo.id", "gen_ai.user.id", "langfuse.user.id")
SESSION_NAMES = ("session.id", "gen_ai.conversation.id", "langfuse.session.id")
REDACTED = "__REDACTED__"
"""What OpenInference writes in place of content that it is told to hide."""
NOT_MODEL_CALLS = re.compile(
    r"(Sync|Async)\w*Page\[\w+\]|VectorStore(File\w*|Deleted)?|File(Object|Deleted)|Upload(Part)?"
    r"|Conversation(ItemList|DeletedResource)?|(ModerationCreate|InputTokenCount)Response"
)
"""OpenInference marks every request of the OpenAI SDK as an LLM's, and names its span by the response's class."""
PROVIDERS = {"gcp.gemini": "gemini", "gcp.gen_ai": "gemini", "google": "gemini", "google-gla": "gemini"}


def is_model_call(span: Span) -> bool:
    operation, _, model = span.name.partition(" ")
    if span.ended_at is None and model and operation in MODEL_OPERATIONS:
        return True  # Some instrumentations give a span only its name until it ends.
    if span.attributes.get(KIND) == "LLM":
        is_openais = span.attributes.get("llm.system") == "openai"
        return not (is_openais and NOT_MODEL_CALLS.fullmatch(span.name)) or any(tokens_of(span))
    return span.attributes.get(OPERATION) in MODEL_OPERATIONS


def is_tool_call(span: Span) -> bool:
    return span.attributes.get(OPERATION) == "execute_tool" or span.attributes.get(KIND) == "TOOL"


def tokens_of(span: Span) -> tuple[int | None, int | None]:
    """Those read, and those written."""
    return (
        _count(span.attributes, "gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
        _count(
            span.attributes,
            "gen_ai.usage.output_tokens",
            "gen_ai.usage.completion_tokens",
            "llm.token_count.completion",
        ),
    )


def read_request(span: Span) -> tuple[str, str, int, int | None, int]:
    """What a call shows as it starts: provider, model, the bytes of its prompt, its limit on a reply, and how many."""
    call, body = read_model_call(span), span.attributes.get("input.value")
    given = {**fields_of(body), **fields_of(span.attributes.get("llm.invocation_parameters")), **span.attributes}
    model = call.model or span.name.partition(" ")[2]
    prompt = text_of(body) or "".join(message.text for message in call.messages)
    limit = _count(given, "gen_ai.request.max_tokens", "max_completion_tokens", "max_output_tokens", "max_tokens")
    return call.provider, model, len(prompt.encode()), limit, _count(given, "gen_ai.request.choice.count", "n") or 1


def read_model_call(span: Span) -> CapturedModelCall:
    given = {name: value for name, value in span.attributes.items() if value != REDACTED}
    for name, fields in span.events:
        given |= fields if name == DETAILS_EVENT else {}
    provider = text_of(first(given, "gen_ai.provider.name", "gen_ai.system", "llm.provider", "llm.system")).lower()
    asked_for = given.get("gen_ai.request.model") or fields_of(given.get("llm.invocation_parameters")).get("model")
    model = asked_for or first(given, "gen_ai.response.model", "llm.model_name")
    said, (read, written) = _output(span, given), tokens_of(span)
    replies = read_messages({**turn, "role": "assistant"} for turn in said)
    reasons = first(given, "gen_ai.response.finish_reasons", "llm.finish_reason")
    reason = reasons[0] if reasons and isinstance(reasons, list | tuple) else reasons
    offered = listed(given.get("gen_ai.tool.definitions")) or [
        fields_of(tool.get("json_schema")) for tool in listed(_under(given, "llm.tools"), "tool")
    ]
    return CapturedModelCall(
        started_at=span.started_at,
        ended_at=span.ended_at or span.started_at,
        provider=PROVIDERS.get(provider, provider),
        model=text_of(model or fields_of(given.get("input.value")).get("model")),  # Until it ends, it has only that.
        messages=read_messages(_input(span, given)),
        tools=read_tools(offered),
        reply=Message(
            role="assistant",
            text="\n".join(each.text for each in replies if each.text),
            calls=tuple(call for each in replies for call in each.calls),
        ),
        finish=FINISHES.get(text_of(reason or (said[0].get("finish_reason") if said else "")).lower(), "stop"),
        error=_error(span),
        input_tokens=read,
        output_tokens=written,
        cache_read_tokens=_cached(given, "cache_read"),
        cache_write_tokens=_cached(given, "cache_write") or _cached(given, "cache_creation"),
        span=span,
    )


def read_tool_call(span: Span) -> CapturedToolCall:
    given = span.attributes
    call = read_call(
        first(given, "gen_ai.tool.name", "tool.name"),
        first(given, "gen_ai.tool.call.arguments", "input.value"),
        first(given, "gen_ai.tool.call.id", "tool.id", "tool_call.id"),
    )
    result = text_of(first(given, "gen_ai.tool.call.result", "output.value"))
    return CapturedToolCall(span.started_at, span.ended_at or span.started_at, call, result, _error(span))


def _input(span: Span, given: Fields) -> list[Fields]:
    instructions = given.get("gen_ai.system_instructions")
    system = [{"role": "system", "parts": listed(instructions), "content": instructions}] if instructions else []
    events = [{"role": MESSAGE_EVENTS[name], **fields} for name, fields in span.events if name in MESSAGE_EVENTS]
    return [
        *system,
        *(
            listed(given.get("gen_ai.input.messages"))
            or listed(_under(given, "llm.input_messages"), "message")
            or listed(_under(given, "gen_ai.prompt"))
            # With content turned off, the events are still sent, with only their roles and ids.
            or (events if any(event.get("content") for event in events) else [])
        ),
    ]


def _output(span: Span, given: Fields) -> list[Fields]:
    choices = [{**fields, **fields_of(fields.get("message"))} for name, fields in span.events if name == CHOICE_EVENT]
    return (
        listed(given.get("gen_ai.output.messages"))
        or listed(_under(given, "llm.output_messages"), "message")
        or listed(_under(given, "gen_ai.completion"))
        or list(choices)
    )


def _under(attributes: Fields, prefix: str) -> dict[str, Any]:
    """Rebuilds the structure that was flattened into names such as `PREFIX.0.message.role`."""
    tree: dict[str, Any] = {}
    for name, value in attributes.items():
        if name.startswith(f"{prefix}."):
            *path, last = name.removeprefix(f"{prefix}.").split(".")
            branch = tree
            for key in path:
                if not isinstance(branch.get(key), dict):
                    branch[key] = {}
                branch = branch[key]
            branch[last] = value
    return tree


def _count(given: Fields, *names: str) -> int | None:
    digits = str(first(given, *names)).removesuffix(".0")  # OTLP's JSON gives an integer as text.
    return int(digits) if digits.isdecimal() else None


def _cached(given: Fields, kind: str) -> int:
    return _count(given, f"gen_ai.usage.{kind}.input_tokens", f"llm.token_count.prompt_details.{kind}") or 0


def _error(span: Span) -> str | None:
    if span.error is None and "error.type" not in span.attributes:
        return None
    raised = next((fields for name, fields in span.events if name == "exception"), {})
    told = ": ".join(text_of(raised[key]) for key in ("exception.type", "exception.message") if raised.get(key))
    return text_of(span.error or told or span.attributes.get("error.type") or "It failed.")
