"""A job from the page outlives the server that started it. Each server here is a real process."""

import asyncio
import json
import signal
import threading
from collections import Counter

import httpx2
import pytest

from agent_self_improvement import Agent
from agent_self_improvement.contracts.errors import InfrastructureError
from agent_self_improvement.contracts.stored.jobs import EvalRequest, ProposeRequest
from agent_self_improvement.testing import ScriptedModel
from agent_self_improvement.worker.jobs.runner import MOST_CRASHES
from tests.helpers import desk, flows
from tests.helpers.cli import Cli
from tests.helpers.worker import working

NO_CYCLES = {"enabled": False}


class Gated(ScriptedModel):
    """Answers five requests, and holds the rest until it is opened."""

    def __init__(self):
        super().__init__(desk.answer)
        self.asked, self.is_holding, self.is_open = [], threading.Event(), threading.Event()

    async def complete(self, request, *rest, **more):
        self.asked.append(tuple(message.text for message in request.messages))
        while len(self.asked) > 5 and not self.is_open.is_set():
            self.is_holding.set()
            await asyncio.sleep(0.01)
        return await super().complete(request, *rest, **more)

    @property
    def repeats(self):
        return sum(count - 1 for count in Counter(self.asked).values())


class Server:
    def __init__(self, folder):
        self.process = Cli(folder).fork("serve", "--port", 0, "--json")
        url, _, token = json.loads(self.process.stdout.readline())["url"].partition("/#token=")
        self.api = httpx2.Client(
            base_url=url, headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=30
        )

    def start(self, path, **body):
        return self.api.post(path, json=body).raise_for_status().json()["id"]

    def ended(self, job_id):
        return flows.until(
            lambda: (job := self.api.get(f"/api/jobs/{job_id}").json())["status"] != "running" and job, 90
        )

    def kill(self):
        self.api.close()
        self.process.kill()
        self.process.communicate()


@pytest.fixture
def model():
    yield (gated := Gated())
    gated.is_open.set()


@pytest.fixture
def make_served(tmp_path, serve, model):
    def make(**more):
        settings = {"embeddings": False, "proposers": ["examples"], "cycles": NO_CYCLES, "limits": {"concurrency": 1}}
        url = serve(model).url
        agent = Agent.create(tmp_path, "openai-compatible:m", base_url=url, backstory=desk.UNTAUGHT, **settings | more)
        agent.cases.add(desk.cases(60))
        return agent

    return make


@pytest.fixture
def start_server(tmp_path):
    servers = []
    yield lambda: servers.append(Server(tmp_path)) or servers[-1]
    for server in servers:
        server.kill()


@pytest.mark.slow
def test_a_search_goes_on_after_a_stop_and_pays_for_nothing_twice(make_served, model, start_server):
    agent, first = make_served(), start_server()
    job_id = first.start("/api/improve")
    assert model.is_holding.wait(60)
    first.process.send_signal(signal.SIGTERM)
    assert any("Stopping" in line for line in first.process.stderr)
    model.is_open.set()
    assert (first.process.wait(60), agent.job_queue.get(job_id).status, agent.status.version) == (0, "running", 1)

    result = start_server().ended(job_id)["result"]
    assert (result["verdict"], result["usage"]["calls"], model.repeats) == ("approved", len(model.asked), 0)


@pytest.mark.slow
def test_a_killed_job_goes_on_within_its_budget(make_served, model, start_server, database):
    make_served(database=database)
    job_id = (first := start_server()).start("/api/eval", max_calls=20)
    assert model.is_holding.wait(60)
    first.kill()
    model.is_open.set()

    result = start_server().ended(job_id)["result"]
    # At most two cases were out when it died. Their shares count as spent, and only the unanswered one is asked again.
    assert 19 <= len(model.asked) <= 20
    assert (model.repeats <= 1, "budget ran out" in result["stopped"]) == (True, True)


@pytest.mark.slow
@pytest.mark.parametrize("is_cancelled", [False, True])
def test_an_edit_goes_live_after_a_crash_unless_it_was_cancelled(make_served, model, start_server, is_cancelled):
    agent, first = make_served(), start_server()
    job_id = first.start("/api/proposals", backstory=desk.ALL_KNOWING)
    assert model.is_holding.wait(60)
    first.kill()
    model.is_open.set()
    if is_cancelled:
        agent.jobs.cancel(job_id)

    Cli(agent.folder)("worker", "--until-idle")
    outcome = agent.job_queue.get(job_id).status, [each.status for each in agent.proposals.list()], agent.status.version
    assert outcome == (("cancelled", ["cancelled"], 1) if is_cancelled else ("done", ["approved"], 2))


@pytest.mark.slow
def test_a_crash_just_after_the_activation_files_no_second_change(make_agent, model):
    model.is_open.set()
    agent = make_agent(cases=desk.cases(60), cycles=NO_CYCLES)
    job = agent.job_queue.submit("Edit", ProposeRequest(backstory=desk.ALL_KNOWING))
    asyncio.run(agent.worker.work(until_idle=True))
    with agent._runtime.store.write() as uow:
        uow.jobs.save(uow.jobs.get(job.id).model_copy(update={"status": "running", "result": None}))
    asyncio.run(agent.worker.work(until_idle=True))
    assert (agent.job_queue.get(job.id).result["verdict"], len(agent.proposals.list())) == ("approved", 1)


def test_a_job_that_keeps_crashing_is_given_up(make_agent, model):
    agent = make_agent(cases=desk.cases(3), cycles=NO_CYCLES)
    job = agent.job_queue.submit("Score", EvalRequest())
    with agent._runtime.store.write() as uow:
        uow.jobs.save(job.model_copy(update={"worker": "gone/1/0", "crashes": MOST_CRASHES - 1}))
    asyncio.run(agent.worker.work(until_idle=True))
    assert (agent.job_queue.get(job.id).status, model.asked) == ("failed", [])


def test_an_erasure_stops_jobs_and_clears_their_text(make_agent):
    agent = make_agent(cycles=NO_CYCLES)
    agent.feedback(agent.run("My parrot Zebedee is ill", user="ann").id, expected="vet_team", share=True)
    scored = agent.job_queue.submit("Score", EvalRequest())
    with working(agent):
        assert "Zebedee" in str(flows.until(lambda: agent.job_queue.get(scored.id).result))
    agent.job_queue.submit("Edit", ProposeRequest(backstory="Ask after Zebedee."))

    agent.erasure.erase("ann")
    jobs = agent.job_queue.list()
    assert ([job.status for job in jobs], "Zebedee" in str(jobs)) == (["failed", "done"], False)


def test_an_erasure_reaches_a_scorings_cause_after_the_case_that_it_quotes_is_gone(make_agent):
    asked = "My parrot Zebedee is ill"
    script = ["Oh dear.", *[InfrastructureError(f"Cannot read: {asked}")] * 9]
    agent = make_agent(script=script, cycles=NO_CYCLES)
    agent.feedback(agent.run(asked, user="ann").id, expected="vet_team")
    agent.eval()

    def scorings():
        with agent._runtime.store.read() as uow:
            return str(uow.results.scorings())

    agent.cases.remove(agent.cases.list()[0].id)
    assert "Zebedee" in scorings()
    agent.erasure.erase("ann")
    assert "Zebedee" not in scorings()
