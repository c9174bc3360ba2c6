"""Agents on each hosted provider's real SDK, and the replies that their loopback server sends."""

import json
import os

from agent_self_improvement import Agent
from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.llm import LlmReply, Message
from tests.helpers import wire
from tests.helpers.servers import Verbatim

KEY = "test-key-0123456789abcdef"
KEYS = {"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY, "GEMINI_API_KEY": KEY}
KEYS |= {"AZURE_OPENAI_API_KEY": KEY, "OPENROUTER_API_KEY": KEY}
KEYS |= {"AWS_ACCESS_KEY_ID": "testing", "AWS_SECRET_ACCESS_KEY": KEY, "AWS_REGION": "us-east-1"}
GEMINI, OPENAI, ANTHROPIC = "gemini:gemini-3.5-flash-lite", "openai:gpt-6.1-terra", "anthropic:claude-haiku-4-5"
OLLAMA, COMPATIBLE = "ollama:llama3.2", "openai-compatible:small"
AZURE, OPENROUTER = "azure:support-desk", "openrouter:anthropic/claude-haiku-4.5"
BEDROCK = "bedrock:us.anthropic.claude-haiku-4-5-20251001-v1:0"
EVERY = [GEMINI, OPENAI, ANTHROPIC, OLLAMA, COMPATIBLE]
NO_AWS_LOOKUPS = {
    "AWS_EC2_METADATA_DISABLED": "true",
    **dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"), os.devnull),
}
"""boto would read the user's files, and ask the machine's metadata service for credentials."""
TOOLS = "def weather(city: str, days: int = 1) -> str:\n    'Looks up the weather.'\n    return 'cold'\n"
WIRES = {GEMINI: wire.Gemini(), OPENAI: wire.Responses(), ANTHROPIC: wire.AnthropicMessages()}


def reply(text="", finish="stop", tokens=20, calls=(), written=5, **more):
    usage = Usage(calls=1, input_tokens=tokens, output_tokens=written)
    return LlmReply(message=Message(role="assistant", text=text, calls=calls), finish=finish, usage=usage, **more)


def events(model, given):
    return list(WIRES.get(model, wire.ChatCompletions()).stream(given))


def rewritten(sent, old, new):
    """A stream or a whole reply, with one JSON value in place of another."""
    text = json.dumps(sent)
    assert json.dumps(old) in text
    return Verbatim(json.loads(text.replace(json.dumps(old), json.dumps(new))))


def create(folder, model, server, **settings):
    return Agent.create(folder, model, base_url=server.url, embeddings=False, **settings)
