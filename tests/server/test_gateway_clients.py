"""Replays what real clients sent. `python -m benchmarks.clients --save` runs them, and writes the file."""

import json
from pathlib import Path

from benchmarks.clients import scenario

SENT = json.loads(Path(__file__).with_name("client_requests.json").read_text())


def test_each_clients_conversation_is_answered_and_recorded(gateway):
    agent, client, _ = gateway(scenario.script)
    assert {name.partition(",")[0] for name in SENT} == {"openai", "agents", "langchain", "litellm"}
    for name, requests in SENT.items():
        runs = []
        for request in requests:
            text = json.dumps(request["body"])
            for number, run in enumerate(runs):
                text = text.replace(f"<run {number}>", run.id.removeprefix("run_"))
            api = client.responses if request["path"] == "/v1/responses" else client.chat.completions
            stream = api.create(**json.loads(text))
            assert list(stream), name
            runs.append(agent.runs.get(stream.response.headers["X-Request-Id"]))
        assert scenario.recorded(runs) == scenario.EXPECTED, name
        assert runs[0].user == runs[1].user, name
