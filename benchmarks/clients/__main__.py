"""Has real clients hold a streamed conversation with a tool call through the gateway, and checks the recorded runs.

    uv pip install --requirement benchmarks/clients/requirements.txt
    python -m benchmarks.clients [--save]

Everything stays on loopback. `--save` writes the requests that the clients sent, which the tests replay.
"""

import argparse
import json
import os
import socket
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

import uvicorn
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agent_self_improvement import Agent
from agent_self_improvement.ops.tokens import new_secret
from agent_self_improvement.server.app import create_app
from agent_self_improvement.testing import ScriptedModel
from benchmarks.clients import scenario
from tests.helpers.servers import Server

SAVED = Path(__file__).parents[2] / "tests/server/client_requests.json"
OFFLINE = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "OPENAI_AGENTS_DISABLE_TRACING": "1", "LANGSMITH_TRACING": "false"}


def overhearing(app: ASGIApp, requests: list[dict[str, Any]]) -> ASGIApp:
    async def overhear(scope: Scope, receive: Receive, send: Send) -> None:
        body = bytearray()

        async def hear() -> Message:
            message = await receive()
            body.extend(message.get("body", b""))
            if message["type"] == "http.request" and not message.get("more_body"):
                requests.append({"path": scope["path"], "body": json.loads(body)})
            return message

        await app(scope, hear, send)

    return overhear


def start_gateway(folder: str, requests: list[dict[str, Any]]) -> Agent:
    upstream = Server(ScriptedModel(scenario.script))
    agent = Agent.create(folder, "openai-compatible:scripted", base_url=upstream.url, backstory="", embeddings=False)
    listener = socket.create_server(("127.0.0.1", 0))
    app = overhearing(create_app(agent, new_secret()), requests)
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", lifespan="off"))
    threading.Thread(target=server.run, args=([listener],), daemon=True).start()
    os.environ["OPENAI_BASE_URL"] = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
    os.environ["OPENAI_API_KEY"] = agent.tokens.create("clients")
    return agent


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--save", action="store_true")
    should_save = parser.parse_args().save
    os.environ.update(OFFLINE)
    requests, saved, failed = list[dict[str, Any]](), {}, False
    with tempfile.TemporaryDirectory() as folder:
        agent = start_gateway(folder, requests)
        from benchmarks.clients.conversations import CLIENTS  # They read the environment as they load.

        for name, converse in CLIENTS.items():
            requests.clear()
            before = len(agent.runs.list(1000))
            heard = converse()
            runs = [agent.runs.get(run.id) for run in agent.runs.list(1000)[::-1][before:]]
            found = heard, scenario.recorded(runs)
            is_right = found == (scenario.ANSWER + scenario.GOODBYE, scenario.EXPECTED)
            print(f"{name:33}{requests[0]['path']:22}{'ok' if is_right else f'WRONG: {found}'}")
            failed |= not is_right
            text = json.dumps(requests)
            for number, run in enumerate(runs):
                text = text.replace(run.id.removeprefix("run_"), f"<run {number}>")
            saved[name] = json.loads(text)
    if should_save and not failed:
        clients = (
            f"{json.dumps(name)}: [\n" + ",\n".join(map(json.dumps, sent)) + "\n]" for name, sent in saved.items()
        )
        SAVED.write_text("{\n" + ",\n".join(clients) + "\n}\n")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
