"""Nothing goes live by surprise: one search at a time, people before cycles, and cancelled means cancelled."""

import asyncio
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_self_improvement import Agent
from agent_self_improvement._util import loop
from agent_self_improvement._util.loop import wait_for
from agent_self_improvement.contracts.errors import Conflict
from agent_self_improvement.contracts.stored.jobs import ProposeRequest
from agent_self_improvement.proposals.job_leases import JobStopped
from agent_self_improvement.testing import ScriptedModel
from tests.helpers import desk, flows, live
from tests.helpers.cli import Cli
from tests.helpers.worker import working

pytestmark = pytest.mark.slow

EAGER = {"cooldown_minutes": 0, "every_hours": 1e-9}


class Stalling(ScriptedModel):
    """Hangs on the first request that `when` picks, until it is released."""

    def __init__(self, when=lambda request: True):
        super().__init__(desk.answer)
        self.when, self.reached, self.released = when, threading.Event(), threading.Event()

    async def complete(self, request, *rest, **more):
        if not self.reached.is_set() and self.when(request):
            self.reached.set()
            while not self.released.is_set():
                await asyncio.sleep(0.01)
        return await super().complete(request, *rest, **more)


@pytest.fixture
def model():
    yield (stalling := Stalling())
    stalling.released.set()


@pytest.fixture
def agent(make_agent):
    return make_agent(cases=desk.cases(40), cycles=EAGER, limits={"concurrency": 1})


@pytest.fixture
def served(tmp_path, serve, model):
    settings = {"embeddings": False, "proposers": ["examples"], "cycles": EAGER, "limits": {"concurrency": 1}}
    agent = Agent.create(
        tmp_path, "openai-compatible:m", base_url=serve(model).url, backstory=desk.UNTAUGHT, **settings
    )
    agent.cases.add(desk.cases(40))
    return agent


@pytest.fixture
def start(tmp_path, model):
    """Starts `asi`, and gives the process once it waits for the model."""
    started = []

    def begin(*arguments):
        started.append(Cli(tmp_path).fork(*arguments))
        assert model.reached.wait(90)
        return started[-1]

    yield begin
    for process in started:
        process.kill()
        process.communicate()


def stall_in_the_proof(agent, model):
    heldout = desk.inputs(agent, "heldout")
    model.when = lambda request: request.messages[-1].text in heldout


def cancel_an_edit_on_the_page(agent, model, api):
    job = agent.job_queue.submit("Edit", ProposeRequest(backstory=desk.ALL_KNOWING))  # Before a cycle can start.
    with working(agent):
        assert model.reached.wait(30)
        assert api.post(f"/api/jobs/{job.id}/cancel").json()["status"] == "cancelled"


def statuses(agent):
    return [proposal.status for proposal in agent.proposals.list()]


def assert_the_edit_stays_out(agent):
    wait_for(agent.cycles.run_if_due())
    agent.improve()
    edit = agent.proposals.list()[0]
    assert (edit.status, agent.versions.get().prompt) == ("cancelled", desk.UNTAUGHT)
    with pytest.raises(Conflict, match="already cancelled"):
        wait_for(agent.trials.start(edit.id))


class TestCancelling:
    def test_an_edit_that_is_cancelled_on_the_page_never_goes_live(self, agent, model, connect):
        cancel_an_edit_on_the_page(agent, model, api := connect(agent))
        assert api.get(f"/api/proposals/{agent.proposals.list()[0].id}").json()["standing"] == "Cancelled"
        assert_the_edit_stays_out(agent)

    @pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
    def test_nor_does_one_whose_command_was_interrupted(self, served, start, tmp_path, how):
        (tmp_path / "new.md").write_text(desk.ALL_KNOWING)
        process = start("propose", "--backstory", "new.md")
        process.send_signal(how)
        process.wait(60)
        assert_the_edit_stays_out(served)

    def test_proposing_it_again_resumes_the_same_try(self, agent, model, connect):
        stall_in_the_proof(agent, model)
        cancel_an_edit_on_the_page(agent, model, connect(agent))
        again = agent.propose(backstory=desk.ALL_KNOWING)
        assert (statuses(agent), again.proposal.verdict.experiment.attempt) == (["approved"], 1)

    def test_a_cycle_is_seen_and_cancelled_on_the_page_and_its_change_then_needs_a_person(self, agent, model, connect):
        stall_in_the_proof(agent, model)
        api, cycle = connect(agent), loop.start(agent.cycles.run_if_due())
        assert model.reached.wait(30)
        (job,) = api.get("/api/jobs").json()
        assert (job["title"], [each.kind for each in agent.status.running]) == ("A cycle", ["cycle"])
        api.post(f"/api/jobs/{job['id']}/cancel")
        assert (cycle.result(30).verdict, statuses(agent)) == ("cancelled", ["cancelled"])
        assert [(each["id"], each["status"]) for each in api.get("/api/jobs").json()] == [(job["id"], "cancelled")]
        assert wait_for(agent.cycles.run_if_due()).verdict == "review"
        assert agent.status.version == 1


class TestOneSearch:
    def test_a_second_improve_pays_nothing_and_a_crash_blocks_nothing(self, served, start, model, tmp_path):
        asi, first = Cli(tmp_path), start("improve")
        _, refusal = asi("improve", status=2)
        assert ("A search has been running" in refusal, str(first.pid) in refusal, model.requests) == (True, True, [])
        assert [job["kind"] for job in asi.json("status")["running"]] == ["search"]
        assert "A search has been running" in asi("status")[0]
        assert wait_for(served.cycles.run_if_due()) is None
        first.kill()
        first.wait()
        assert (served.status.running, served.improve().verdict) == ((), "approved")

    def test_another_machines_search_blocks_until_it_falls_silent_and_then_activates_nothing(
        self, served, start, model, monkeypatch
    ):
        stall_in_the_proof(served, model)
        first = start("improve")
        first.send_signal(signal.SIGSTOP)
        monkeypatch.setattr("agent_self_improvement._util.processes._host", lambda: "another machine")
        with pytest.raises(Conflict, match="A search has been running"):
            served.improve()
        real = time.time
        monkeypatch.setattr(time, "time", lambda: real() + 60)
        assert served.improve(review=True).verdict == "review"
        model.released.set()
        first.send_signal(signal.SIGCONT)
        assert ("taken for dead" in first.communicate(timeout=60)[1], served.status.version) == (True, 1)

    @pytest.mark.parametrize("in_the_proof", [False, True])
    def test_a_persons_search_stops_a_workers_cycle_and_the_review_holds(self, served, start, model, in_the_proof):
        if in_the_proof:
            stall_in_the_proof(served, model)
        start("worker")
        search = ThreadPoolExecutor().submit(served.improve, review=True)
        flows.until(lambda: served.cycles.list()[0].ended_at)
        model.released.set()  # The call holds the worker's one slot, which the search needs.
        assert search.result(90).verdict == "review"
        later, *_, first = flows.until(lambda: (all_ := served.cycles.list())[1:] and all_[0].ended_at and all_, 90)
        assert (first.verdict, later.verdict != "approved", served.status.version) == ("stopped", True, 1)

    def test_a_search_leaves_an_edit_to_the_job_that_is_testing_it(self, make_agent, model):
        agent = make_agent(cases=desk.cases(40))
        edit = ThreadPoolExecutor().submit(agent.propose, backstory=desk.ALL_KNOWING)
        assert model.reached.wait(30)
        assert agent.improve(review=True).proposal.author == "examples"
        agent.jobs.cancel(agent.status.running[0].id)
        with pytest.raises(JobStopped, match="cancelled"):
            edit.result(30)
        assert statuses(agent) == ["cancelled", "review"]


def test_a_cycle_does_not_undo_a_rollback(agent, model):
    model.released.set()
    assert wait_for(agent.cycles.run_if_due()).verdict == "approved"
    agent.rollback()
    assert (wait_for(agent.cycles.run_if_due()).verdict, agent.status.version) == ("review", 1)


class TestTrials:
    def test_each_trial_of_one_candidate_takes_more_to_win(self, make_agent):
        pairs = []
        for earlier in (0, 3):
            agent = make_agent(live.OLD, script=live.say, folder=f"after-{earlier}")
            for _ in range(earlier):
                live.start(agent)
                agent.trials.stop()
            live.start(agent)
            pairs.append(live.prefer(agent, "new").pairs)
        assert pairs[0] < pairs[1]

    def test_ratings_that_rose_for_everyone_activate_nothing(self, make_agent):
        agent, users = make_agent(live.OLD, script=live.say), [f"user-{number}" for number in range(60)]
        for user in users:
            live.rate(agent, 0, user)
        live.start(agent)
        for user in users:
            live.rate(agent, 1, user)
        assert (agent.trials.latest().status, agent.status.version) == ("better", 1)
