"""Each provider's wire format: how to read its request, and how its streamed reply looks."""

import json
import re
import struct
import zlib
from itertools import count

from agent_self_improvement.contracts.llm import Message, ToolCall, ToolSpec

SIGNATURE = "c2lnbmF0dXJl"


def _pieces(text):
    return re.findall(r"\s*\S+|\s+", text)


def _text(content):
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content)
    return content or ""


def _spec(fields, schema_key):
    return ToolSpec(name=fields["name"], description=fields.get("description") or "", parameters=fields[schema_key])


def _call(call_id, name, arguments):
    return ToolCall(id=call_id, name=name, arguments=json.loads(arguments) if isinstance(arguments, str) else arguments)


class ChatCompletions:
    path = "/chat/completions"

    def read(self, body):
        turns = [
            Message(
                role=turn["role"],
                text=_text(turn.get("content")),
                calls=[_call(c["id"], **c["function"]) for c in turn.get("tool_calls", ())],
            )
            for turn in body["messages"]
        ]
        limit = body.get("max_tokens") or body.get("max_completion_tokens")
        return turns, [_spec(tool["function"], "parameters") for tool in body.get("tools", ())], limit

    def stream(self, reply):
        def chunk(delta=None, finish=None, **more):
            choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish}]
            head = {"id": "c1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
            return {**head, "choices": choices, **more}

        yield chunk({"role": "assistant", "content": ""})
        if reply.has_reasoned:
            yield chunk({"reasoning_content": "Let me see."})
        yield from (chunk({"content": piece}) for piece in _pieces(reply.message.text))
        for index, call in enumerate(reply.message.calls):
            start = {
                "index": index,
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": ""},
            }
            rest = {"index": index, "function": {"arguments": call.unreadable or json.dumps(call.arguments)}}
            yield from (chunk({"tool_calls": [part]}) for part in (start, rest))
        finish = {"stop": "stop", "length": "length", "blocked": "content_filter"}[reply.finish]
        yield chunk({}, "tool_calls" if reply.message.calls and finish == "stop" else finish)
        used = reply.usage
        yield chunk(
            usage={
                "prompt_tokens": used.input_tokens,
                "completion_tokens": used.output_tokens,
                "total_tokens": used.tokens,
            }
        )
        yield "[DONE]"

    def whole(self, reply):
        *_, ending, last, _ = self.stream(reply)
        calls = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": call.unreadable or json.dumps(call.arguments)},
            }
            for call in reply.message.calls
        ]
        message = {"role": "assistant", "content": reply.message.text, "tool_calls": calls or None}
        if reply.has_reasoned:
            message["reasoning_content"] = "Let me see."
        choice = {"index": 0, "message": message, "finish_reason": ending["choices"][0]["finish_reason"]}
        return {**last, "object": "chat.completion", "choices": [choice]}


class Responses:
    path = "/responses"

    def whole(self, reply):
        return list(self.stream(reply))[-1]["response"]

    def read(self, body):
        turns = [Message(role="system", text=text) for text in [body.get("instructions")] if text]
        for item in body["input"]:
            if item.get("type") == "function_call":
                turns.append(Message(role="assistant", calls=[_call(item["call_id"], item["name"], item["arguments"])]))
            elif item.get("type") == "function_call_output":
                turns.append(Message(role="tool", text=_text(item["output"])))
            elif item.get("type") != "reasoning":
                turns.append(Message(role=item["role"].replace("developer", "system"), text=_text(item["content"])))
        return turns, [_spec(tool, "parameters") for tool in body.get("tools", ())], body.get("max_output_tokens")

    def stream(self, reply):
        numbers, items = count(), []
        response = {"id": "resp_1", "object": "response", "created_at": 1, "model": "m", "output": []}

        def event(kind, **fields):
            return {"type": f"response.{kind}", "sequence_number": next(numbers), **fields}

        yield event("created", response={**response, "status": "in_progress"})
        if text := reply.message.text:
            item = {"id": "msg_1", "type": "message", "role": "assistant", "status": "in_progress", "content": []}
            yield event("output_item.added", output_index=0, item=item)
            for piece in _pieces(text):
                yield event(
                    "output_text.delta", item_id="msg_1", output_index=0, content_index=0, delta=piece, logprobs=[]
                )
            items.append(
                {**item, "status": "completed", "content": [{"type": "output_text", "text": text, "annotations": []}]}
            )
            yield event("output_item.done", output_index=0, item=items[-1])
        for index, call in enumerate(reply.message.calls, len(items)):
            item = {
                "id": f"fc_{index}",
                "type": "function_call",
                "call_id": call.id,
                "name": call.name,
                "arguments": "",
            }
            arguments = call.unreadable or json.dumps(call.arguments)
            yield event("output_item.added", output_index=index, item=item)
            yield event("function_call_arguments.delta", item_id=item["id"], output_index=index, delta=arguments)
            items.append({**item, "arguments": arguments})
            yield event("output_item.done", output_index=index, item=items[-1])
        usage = {
            "input_tokens": reply.usage.input_tokens,
            "input_tokens_details": {"cached_tokens": reply.cache_read_tokens},
            "output_tokens": reply.usage.output_tokens,
            "output_tokens_details": {"reasoning_tokens": reply.usage.output_tokens * reply.has_reasoned},
            "total_tokens": reply.usage.tokens,
        }
        reason = {"length": "max_output_tokens", "blocked": "content_filter"}.get(reply.finish)
        status = "incomplete" if reason else "completed"
        ending = {
            "status": status,
            "output": items,
            "usage": usage,
            "incomplete_details": reason and {"reason": reason},
        }
        yield event(status, response=response | ending)


class AnthropicMessages:
    path = "/v1/messages"

    def read(self, body):
        turns = [Message(role="system", text=_text(body["system"]))] if body.get("system") else []
        for turn in body["messages"]:
            for block in turn["content"]:
                if block["type"] == "tool_use":
                    turns.append(Message(role="assistant", calls=[_call(block["id"], block["name"], block["input"])]))
                elif block["type"] == "tool_result":
                    turns.append(Message(role="tool", text=_text(block["content"])))
                else:
                    turns.append(Message(role=turn["role"], text=_text([block])))
        return turns, [_spec(tool, "input_schema") for tool in body.get("tools", ())], body["max_tokens"]

    def stream(self, reply):
        cached = {
            "cache_read_input_tokens": reply.cache_read_tokens,
            "cache_creation_input_tokens": reply.cache_write_tokens,
        }
        usage = {"input_tokens": reply.usage.input_tokens - sum(cached.values()), "output_tokens": 1, **cached}
        message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
        yield {"type": "message_start", "message": message}
        blocks = [
            (
                {"type": "tool_use", "id": call.id, "name": call.name, "input": {}},
                [{"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}],
            )
            for call in reply.message.calls
        ]
        if text := reply.message.text:
            blocks.insert(0, ({"type": "text", "text": ""}, [{"type": "text_delta", "text": p} for p in _pieces(text)]))
        for index, (block, deltas) in enumerate(blocks):
            yield {"type": "content_block_start", "index": index, "content_block": block}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        finish = {"stop": "end_turn", "length": "max_tokens", "blocked": "refusal"}[reply.finish]
        finish = "tool_use" if reply.message.calls and reply.finish == "stop" else finish
        delta = {"stop_reason": finish, "stop_sequence": None}
        yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": reply.usage.output_tokens}}
        yield {"type": "message_stop"}


class Gemini:
    path = ":streamGenerateContent"

    def read(self, body):
        system = body.get("systemInstruction")
        turns = [Message(role="system", text=_text(system["parts"]))] if system else []
        for turn in body["contents"]:
            for part in turn["parts"]:
                if asked := part.get("functionCall"):
                    turns.append(Message(role="assistant", calls=[_call("", asked["name"], asked["args"])]))
                elif answered := part.get("functionResponse"):
                    turns.append(Message(role="tool", text=json.dumps(answered["response"])))
                else:
                    turns.append(Message(role=turn["role"].replace("model", "assistant"), text=_text([part])))
        declared = [each for tool in body.get("tools", ()) for each in tool["functionDeclarations"]]
        tools = [_spec(each, next(key for key in each if key.startswith("parameters"))) for each in declared]
        return turns, tools, body["generationConfig"].get("maxOutputTokens")

    def stream(self, reply):
        usage = {"promptTokenCount": reply.usage.input_tokens, "candidatesTokenCount": reply.usage.output_tokens}
        if reply.has_reasoned:
            usage |= {"candidatesTokenCount": 0, "thoughtsTokenCount": reply.usage.output_tokens}
        head = {"modelVersion": "m", "responseId": "r1", "usageMetadata": usage}
        if reply.finish == "blocked":
            yield {**head, "promptFeedback": {"blockReason": "SAFETY"}}
            return
        parts = [{"text": piece} for piece in _pieces(reply.message.text)]
        parts += [
            {"functionCall": {"name": call.name, "args": call.arguments}, "thoughtSignature": SIGNATURE}
            for call in reply.message.calls
        ]
        yield from ({**head, "candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in parts)
        # A tool call ends with STOP too, and a truncated reply may have no parts at all.
        finish = "MAX_TOKENS" if reply.finish == "length" else "STOP"
        yield {**head, "candidates": [{"content": {"role": "model"}, "finishReason": finish}]}


class Converse:
    """Bedrock's. Its events are binary frames."""

    path = "/converse-stream"

    def read(self, body):
        turns = [Message(role="system", text=_text(body["system"]))] if body.get("system") else []
        for turn in body["messages"]:
            for block in turn["content"]:
                if use := block.get("toolUse"):
                    turns.append(Message(role="assistant", calls=[_call(use["toolUseId"], use["name"], use["input"])]))
                elif result := block.get("toolResult"):
                    turns.append(Message(role="tool", text=_text(result["content"])))
                elif "text" in block:
                    turns.append(Message(role=turn["role"], text=_text([block])))
        specs = [tool["toolSpec"] for tool in body.get("toolConfig", {}).get("tools", ()) if "toolSpec" in tool]
        return (
            turns,
            [_spec(spec | spec["inputSchema"], "json") for spec in specs],
            body["inferenceConfig"]["maxTokens"],
        )

    def stream(self, reply):
        yield "messageStart", {"role": "assistant"}
        for piece in _pieces(reply.message.text):
            yield "contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": piece}}
        for index, call in enumerate(reply.message.calls, 1):
            start, delta = {"toolUseId": call.id, "name": call.name}, {"input": json.dumps(call.arguments)}
            yield "contentBlockStart", {"contentBlockIndex": index, "start": {"toolUse": start}}
            yield "contentBlockDelta", {"contentBlockIndex": index, "delta": {"toolUse": delta}}
            yield "contentBlockStop", {"contentBlockIndex": index}
        finish = {"stop": "end_turn", "length": "max_tokens", "blocked": "guardrail_intervened"}[reply.finish]
        yield "messageStop", {"stopReason": "tool_use" if reply.message.calls and reply.finish == "stop" else finish}
        used = reply.usage
        usage = {"inputTokens": used.input_tokens, "outputTokens": used.output_tokens, "totalTokens": used.tokens}
        yield "metadata", {"usage": usage, "metrics": {"latencyMs": 1}}

    def frames(self, reply):
        def checked(data):
            return data + struct.pack(">I", zlib.crc32(data))

        for kind, event in self.stream(reply):
            named = {b":message-type": b"event", b":event-type": kind.encode()}
            headers = b"".join(bytes([len(k)]) + k + struct.pack(">BH", 7, len(v)) + v for k, v in named.items())
            payload = json.dumps(event).encode()
            yield checked(checked(struct.pack(">II", len(headers + payload) + 16, len(headers))) + headers + payload)


FORMATS = ChatCompletions(), Responses(), AnthropicMessages(), Gemini(), Converse()
