"""How many of the gateway's calls reach a model at a time."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_self_improvement.testing import ScriptedModel
from tests.helpers import desk, flows
from tests.helpers.hosted import BEDROCK, COMPATIBLE, KEYS, NO_AWS_LOOKUPS, OLLAMA
from tests.helpers.worker import working


class HeldModel(ScriptedModel):
    """Answers nothing until it is let go."""

    def __init__(self):
        super().__init__(desk.answer)
        self.arrived, self.is_held = [], True

    async def complete(self, request):
        self.arrived.append(request)
        while self.is_held:
            await asyncio.sleep(0.05)
        return await super().complete(request)


@pytest.fixture
def held(gateway, monkeypatch):
    for name, value in (KEYS | NO_AWS_LOOKUPS).items():
        monkeypatch.setenv(name, value)
    model = HeldModel()

    def start(name, **settings):
        agent, client, upstream = gateway(model=name, **settings)
        upstream.model = model
        return agent, client, model

    yield start
    model.is_held = False


def crowd(client, model, clients, arrivals):
    """The number of calls at the model once `arrivals` are there. The server must still answer meanwhile."""
    with ThreadPoolExecutor(clients) as pool:
        replies = [pool.submit(client.responses.create, model="any", input="Hello") for _ in range(clients)]
        try:
            flows.until(lambda: len(model.arrived) >= arrivals)
            assert client.models.list(timeout=10).data
            time.sleep(0.2)
            arrived = len(model.arrived)
        finally:
            model.is_held = False
        assert [reply.result().status for reply in replies] == ["completed"] * clients
    return arrived


@pytest.mark.parametrize(
    ("name", "settings", "clients", "at_once"),
    [
        (COMPATIBLE, {}, 50, 50),
        (BEDROCK, {}, 50, 50),
        (COMPATIBLE, {"models": {COMPATIBLE: {"concurrency": 2}}}, 6, 2),
        (OLLAMA, {"limits": {"concurrency": 2}}, 6, 2),
    ],
)
def test_clients_wait_only_for_a_model_with_a_limit_of_its_own(held, name, settings, clients, at_once):
    _, client, model = held(name, **settings)
    assert crowd(client, model, clients, at_once) == at_once


def test_a_job_that_fills_its_slots_holds_no_client_back(held, connect):
    agent, client, model = held(COMPATIBLE, limits={"concurrency": 2}, cycles={"enabled": False})
    agent.cases.add(desk.cases(10))
    with working(agent):
        connect(agent).post("/api/eval", json={})
        flows.until(lambda: len(model.arrived) == 2)
        assert crowd(client, model, 6, 8) == 8
