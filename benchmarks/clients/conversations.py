"""Each client as its own docs use it. Only OPENAI_BASE_URL and OPENAI_API_KEY tell it of the gateway.

Each function holds the conversation, and returns the text that was streamed to it.
"""

import asyncio
import json
from collections.abc import Callable
from functools import partial
from typing import Any

import agents
import litellm
import openai
from langchain.agents import create_agent
from langchain_core.messages import AIMessageChunk
from langchain_openai import ChatOpenAI

from benchmarks.clients.scenario import QUESTION, SYSTEM, THANKS, weather

MODEL = "gpt-6.1-terra"
LOOP = asyncio.Runner()  # The Agents SDK keeps its connections, which belong to one loop.
FUNCTION = {
    "name": "weather",
    "description": weather.__doc__,
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
}
CHAT_TOOLS: Any = [{"type": "function", "function": FUNCTION}]
RESPONSES_TOOLS: Any = [{"type": "function", **FUNCTION}]

litellm.telemetry = False
agents.set_tracing_disabled(True)


def chat_loop(ask: Callable[[list[Any]], tuple[str, Any]]) -> str:
    messages, heard = list[Any]([{"role": "system", "content": SYSTEM}]), ""
    for said in (QUESTION, THANKS):
        messages.append({"role": "user", "content": said})
        while True:
            text, reply = ask(messages)
            heard += text
            messages.append(reply)
            if not reply.tool_calls:
                break
            for each in reply.tool_calls:
                result = weather(**json.loads(each.function.arguments))
                messages.append({"role": "tool", "tool_call_id": each.id, "content": result})
    return heard


def openai_chat(messages: list[Any]) -> tuple[str, Any]:
    with openai.OpenAI().chat.completions.stream(model=MODEL, messages=messages, tools=CHAT_TOOLS) as stream:
        text = "".join(event.delta for event in stream if event.type == "content.delta")
        return text, stream.get_final_completion().choices[0].message


def litellm_chat(messages: list[Any], model: str) -> tuple[str, Any]:
    chunks = list(litellm.completion(model, messages, tools=CHAT_TOOLS, stream=True))
    text = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    return text, litellm.stream_chunk_builder(chunks).choices[0].message


def openai_responses(*, by_id: bool) -> str:
    client, heard, items, previous = openai.OpenAI(), "", list[Any](), openai.omit
    for said in (QUESTION, THANKS):
        items.append({"role": "user", "content": said})
        while True:
            with client.responses.stream(
                model=MODEL, instructions=SYSTEM, input=items, tools=RESPONSES_TOOLS, previous_response_id=previous
            ) as stream:
                heard += "".join(event.delta for event in stream if event.type == "response.output_text.delta")
                response = stream.get_final_response()
            items, previous = ([], response.id) if by_id else ([*items, *response.output], previous)
            if not (calls := [item for item in response.output if item.type == "function_call"]):
                break
            for each in calls:
                result = weather(**json.loads(each.arguments))
                items.append({"type": "function_call_output", "call_id": each.call_id, "output": result})
    return heard


def agents_sdk(api: Any, *, by_id: bool = False) -> str:
    """The agent names no model, so the SDK adds its default one's effort and verbosity."""
    agents.set_default_openai_api(api)
    agent = agents.Agent("forecaster", instructions=SYSTEM, tools=[agents.function_tool(weather)])

    async def converse() -> str:
        heard, items, previous = "", list[Any](), None
        for said in (QUESTION, THANKS):
            items.append({"role": "user", "content": said})
            result = agents.Runner.run_streamed(
                agent, items, previous_response_id=previous, auto_previous_response_id=by_id
            )
            async for event in result.stream_events():
                if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                    heard += event.data.delta
            items, previous = ([], result.last_response_id) if by_id else (result.to_input_list(), None)
        return heard

    return LOOP.run(converse())


def langchain(**options: Any) -> str:
    agent = create_agent(ChatOpenAI(model=MODEL, **options), [weather], system_prompt=SYSTEM)
    heard, messages = "", list[Any]()
    for said in (QUESTION, THANKS):
        for mode, data in agent.stream({"messages": [*messages, ("user", said)]}, stream_mode=["messages", "values"]):
            if mode == "values":
                messages = data["messages"]
            elif isinstance(data[0], AIMessageChunk):
                heard += data[0].text
    return heard


CLIENTS: dict[str, Callable[[], str]] = {
    "openai, chat": partial(chat_loop, openai_chat),
    "openai, responses": partial(openai_responses, by_id=False),
    "openai, previous_response_id": partial(openai_responses, by_id=True),
    "agents, responses": partial(agents_sdk, "responses"),
    "agents, previous_response_id": partial(agents_sdk, "responses", by_id=True),
    "agents, chat": partial(agents_sdk, "chat_completions"),
    "langchain, default": langchain,
    "langchain, chat": partial(langchain, use_responses_api=False),
    "langchain, previous_response_id": partial(langchain, use_previous_response_id=True),
    "litellm, default": partial(chat_loop, partial(litellm_chat, model=f"openai/{MODEL}")),
    "litellm, responses": partial(chat_loop, partial(litellm_chat, model=f"openai/responses/{MODEL}")),
}
