"""Checks `openai-compatible` against a real llama-server: a streamed tool call with its result, and a schema.

    python benchmarks/llama_server.py MODEL.gguf [--server PATH] [--seconds S]

The model must use ChatML, as the SmolLM models do. It makes three model calls,
and exits with status 1 at the first check that fails or runs out of time.
"""

import argparse
import asyncio
import json
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx2
from jsonschema import Draft202012Validator

from agent_self_improvement.composition_root import create_runtime_family
from agent_self_improvement.contracts.errors import AsiError
from agent_self_improvement.contracts.llm import Controls, LlmClient, LlmRequest, Message, ToolSpec, object_schema
from agent_self_improvement.contracts.settings import Settings

MODEL = "openai-compatible:llama-server"
SECONDS_TO_LOAD = 300
TEMPLATE = Path(__file__).with_suffix(".jinja")
LOCKER = ToolSpec(
    name="locker_code", description="Gives a guest's locker code.", parameters=object_schema(name={"type": "string"})
)
SCHEMA = object_schema(city={"type": "string"}, is_coastal={"type": "boolean"})


@contextmanager
def serving(program: str, gguf: Path) -> Iterator[str]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = ["--jinja", "--chat-template-file", TEMPLATE, "--ctx-size", "2048", "--threads", "1", "--port", str(port)]
    with tempfile.TemporaryFile() as log:
        server = subprocess.Popen([program, "--model", gguf, *options], stdout=log, stderr=log)
        try:
            url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + SECONDS_TO_LOAD
            while not is_ready(url):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    sys.exit(f"llama-server did not start:\n{log.read().decode(errors='replace')[-2000:]}")
                time.sleep(0.5)
            yield f"{url}/v1"
        finally:
            server.kill()
            server.wait()


def is_ready(url: str) -> bool:
    with suppress(httpx2.TransportError):
        return httpx2.get(f"{url}/health").is_success
    return False


async def ask(client: LlmClient, *messages: Message, **fields: Any) -> Message:
    reply = await client.complete(LlmRequest(MODEL, messages, "check", max_output_tokens=60, **fields))
    print(f"{reply.message.text!r} {[*map(str, reply.message.calls)]} ({reply.finish}, {reply.usage})", flush=True)
    return reply.message


async def calls_a_tool(client: LlmClient) -> bool:
    """The call is required, so that the check is of the server and of us, and not of the model's judgement."""
    question = Message(role="user", text="What is the code of Ann's locker?")
    asked = await ask(client, question, tools=(LOCKER,), controls=Controls(tool_choice="required", one_call=True))
    if [(call.name, [*call.arguments]) for call in asked.calls] != [(LOCKER.name, ["name"])]:
        return False
    result = Message(role="tool", text="The code of Ann's locker is 4917.", answers=asked.calls[0])
    await ask(client, question, asked, result)  # It raises if the server refuses the call's result.
    return True


async def keeps_to_a_schema(client: LlmClient) -> bool:
    """The prompt names no field, so only the server's grammar can give them."""
    question = Message(role="user", text="What is the capital of Norway?")
    answer = await ask(client, question, output_schema=SCHEMA, is_watched=False)
    with suppress(ValueError):
        return Draft202012Validator(SCHEMA).is_valid(json.loads(answer.text))
    return False


async def first_failure(url: str, seconds: float) -> str | None:
    settings = Settings(model=MODEL, base_url=url, limits={"model_seconds": seconds})
    client = create_runtime_family("default").llm_factory.create_catalog(settings, {}, {}).connect(MODEL)
    for check in (calls_a_tool, keeps_to_a_schema):
        print(f"Checking that it {check.__name__.replace('_', ' ')}.", flush=True)
        try:
            if not await asyncio.wait_for(check(client), seconds):
                return "Failed: the reply is not what was asked for."
        except TimeoutError:
            return f"Failed: it took over {seconds:g} s. On a slow machine, raise --seconds."
        except AsiError as error:
            return f"Failed: {error}"
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("gguf", type=Path)
    parser.add_argument("--server", default="llama-server")
    parser.add_argument("--seconds", type=float, default=120, help="the time limit for each check")
    arguments = parser.parse_args()
    with serving(arguments.server, arguments.gguf) as url:
        failure = asyncio.run(first_failure(url, arguments.seconds))
    sys.exit(failure)


if __name__ == "__main__":
    main()
