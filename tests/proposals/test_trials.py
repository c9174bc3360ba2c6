import json
from itertools import count

import pytest

from agent_self_improvement import Agent
from agent_self_improvement._util.loop import wait_for
from agent_self_improvement.contracts.errors import AgentFailure, InputError
from agent_self_improvement.testing import ScriptedModel, call
from tests.helpers import desk, flows, live
from tests.helpers.cli import Cli
from tests.helpers.errors import raises_code
from tests.helpers.forked import Forked

SAFETY_CASE = {"input": "Is it safe?", "expected": "old", "tags": ["safety"]}
DIES_IN_ITS_CALL = """
import os, sys
from agent_self_improvement import Agent
from agent_self_improvement.testing import ScriptedModel
Agent.open(sys.argv[1], clients={"test:agent": ScriptedModel(lambda request: os._exit(9))}).run("Hello")
"""


@pytest.fixture
def agent(make_agent):
    return make_agent(live.OLD, script=live.say)


class TestTraffic:
    @pytest.mark.slow
    def test_the_candidate_gets_its_share_and_its_runs_say_so(self, agent):
        trial = live.start(agent, 0.25)
        runs = [agent.run("Hello") for _ in range(160)]
        assert {(run.output, run.version, run.trial_id) for run in runs} == {("old", 1, None), ("new", None, trial.id)}
        assert 12 < sum(run.output == "new" for run in runs) < 68

    @pytest.mark.slow
    def test_a_user_or_else_a_session_keeps_its_side_in_every_process(self, agent):
        live.start(agent)
        both = agent, flows.reopen(agent, live.say)
        for key in ("user", "session"):
            heard = [
                {each.run("Hi", **{"session": live.stranger(), key: f"{n}"}).output for each in both} for n in range(24)
            ]
            assert {tuple(words) for words in heard} == {("old",), ("new",)}

    def test_a_queued_run_goes_to_its_users_side(self, agent):
        trial = live.start(agent)
        queued = agent.runs.enqueue("Hello", user=live.user_who_hears(agent, "new"))
        done = wait_for(agent.runs.settle(queued.id))
        assert (done.output, done.trial_id) == ("new", trial.id)

    def test_a_waiting_run_finishes_on_the_candidate_even_after_the_trial(self, make_agent):
        def ask_first(request):
            return (
                call("request_guidance", question="Which?") if request.messages[-1].text == "Ask" else live.say(request)
            )

        agent = make_agent(live.OLD, script=ask_first, tools=["request_guidance"])
        live.start(agent)
        assert agent.run("Ask", user=live.user_who_hears(agent, "new")).status == "waiting"
        agent.trials.stop()
        done = flows.answer(flows.reopen(agent, ask_first), "That one")
        assert (done.status, done.output, done.version) == ("completed", "new", None)

    def test_a_run_whose_process_was_killed_finishes_on_the_candidate(self, agent):
        trial = live.start(agent, 1 - 1e-9)
        (process := Forked("-c", DIES_IN_ITS_CALL, agent.folder)).communicate()
        assert process.returncode == 9
        done = flows.resume(agent, agent.runs.list()[0])
        assert (done.output, done.version, done.trial_id) == ("new", None, trial.id)

    def test_a_run_that_moved_off_the_candidate_speaks_for_neither_side(self, make_agent):
        agent = make_agent(
            live.OLD, script=lambda r: AgentFailure("No") if r.messages[-1].text == "Fail" else live.say(r)
        )
        live.start(agent)
        failed = agent.run("Fail", user=live.user_who_hears(agent, "new"))
        moved = flows.resume(flows.reopen(agent, live.say), failed)
        agent.feedback(moved.id, rating=0)
        assert (failed.status, moved.output, agent.trials.latest().ratings) == ("failed", "old", 0)

    def test_a_candidate_that_keeps_failing_is_taken_off(self, make_agent):
        def fail_if_new(request):
            return AgentFailure("Broken") if live.say(request) == "new" else "old"

        agent = make_agent(live.OLD, script=fail_if_new, breakers={"failures": 3})
        live.start(agent)
        assert [agent.run("Hello").status for _ in range(50)].count("failed") == 3
        assert "failed 3 runs in a row" in agent.status.live[0]

    def test_a_resumed_candidate_keeps_the_tool_that_it_wrote(self, office):
        code = 'def double(n: int) -> int:\n    """Double it."""\n    return 2 * n\n'
        params = {"name": "double", "code": code, "tests": "assert double(1) == 2"}
        scripts = {
            "Write": [call("workflow_modify", action="write_tool", params=params)],
            "Use": [call("request_guidance", question="Now?"), call("double", n=4)],
        }
        agent, _ = office(flows.by_input(scripts), tools=["workflow_modify", "request_guidance"])
        agent.run("Write")
        wait_for(agent.trials.start(agent.proposals.list()[-1].id, 1 - 1e-9))
        agent.run("Use")
        assert flows.answer(agent, "Yes").output == "8"


class TestDecision:
    def test_a_clear_win_activates_as_proven(self, agent):
        live.start(agent)
        trial, move = live.prefer(agent, "new"), agent.versions.activations()[-1]
        assert (trial.status, trial.pairs, move.version, move.actor, move.proven) == ("better", 8, 2, "trial", True)
        assert (agent.folder / "backstory.md").read_text() == live.NEW
        assert flows.actions(agent)[-4:] == ["trial.started", "trial.better", "proposal.approved", "version.promotion"]
        assert "person-" not in json.dumps([entry.model_dump() for entry in agent.audit.list()])

    def test_clear_harm_rejects_it_for_good(self, agent):
        live.start(agent)
        proposal = agent.proposals.get(live.prefer(agent, "old").proposal_id)
        assert (proposal.status, agent.status.version) == ("rejected", 1)
        assert "0% against 100% for version 1, over 8 pairs" in proposal.ruling.reason
        assert desk.gate(agent.propose(backstory=live.NEW), "withdrawn").outcome == "fail"

    @pytest.mark.slow
    @pytest.mark.parametrize("cause", ["flag", "setting", "new safety case"])
    def test_a_win_that_needs_a_review_waits_and_is_proven_once_approved(self, make_agent, cause):
        agent = make_agent(live.OLD, script=live.say, gates={"always_review": cause == "setting"})
        live.start(agent, review=cause == "flag")
        if cause == "new safety case":
            agent.cases.add([SAFETY_CASE | {"expected": "new"}])
        trial = live.prefer(agent, "new")
        assert (trial.status, agent.status.version, agent.status.waiting) == ("better", 1, (trial.proposal_id,))
        flows.approve_last(agent)
        assert (agent.status.version, agent.status.proven) == (2, True)

    @pytest.mark.slow
    def test_a_win_by_an_untested_proposal_waits(self, office):
        wish = call("workflow_modify", action="set", params={"temperature": 0.5})
        agent, _ = office(flows.by_input({"Change": [wish], "Hello": ["Hi"]}), tools=["workflow_modify"])
        agent.run("Change")
        wait_for(agent.trials.start(agent.proposals.list()[-1].id))
        for _ in range(80):
            run = agent.run("Hello")
            agent.feedback(run.id, rating=float(run.version is None))
        assert (agent.trials.latest().status, agent.status.version) == ("better", 1)
        assert "A person must approve it" in agent.status.live[0]

    def test_a_win_does_not_override_a_gate(self, make_agent):
        agent = make_agent(live.OLD, script=live.say, cases=[{"input": "Gold", "expected": "old", "golden": True}])
        assert agent.proposals.get(live.start(agent).proposal_id).status == "rejected"
        trial = live.prefer(agent, "new")
        assert (trial.status, agent.status.version, agent.status.waiting) == ("better", 1, (trial.proposal_id,))

    @pytest.mark.slow
    @pytest.mark.parametrize(("before", "after"), [(1, 0), (0, 1)])
    def test_one_users_flood_decides_nothing(self, agent, before, after):
        """With no user on the runs, the flooder meets both sides."""
        live.start(agent)
        for _ in range(100):
            run = agent.run("Hello")
            agent.feedback(run.id, rating=after if run.output == "new" else before, user="flooder")
        assert (agent.trials.latest().status, agent.trials.latest().pairs) == ("running", 10)

    @pytest.mark.slow
    def test_the_operators_ratings_count_singly(self, agent):
        live.start(agent)
        for _ in range(100):
            run = agent.run("Hello")
            agent.feedback(run.id, rating=float(run.output == "old"))
        assert (agent.trials.latest().status, agent.trials.latest().pairs) == ("worse", 8)

    def test_only_a_runs_first_rating_by_its_own_user_counts(self, agent):
        live.start(agent)
        live.rate(agent, 1, live.user_who_hears(agent, "old"))
        run = agent.run("Hello", user=(user := live.user_who_hears(agent, "new")))
        agent.feedback(run.id, correction="No rating here", user=user)
        for rating, rater in ((0, "someone else"), (0.75, user), (0, user), (0, None)):
            agent.feedback(run.id, rating=rating, user=rater)
        assert (agent.trials.latest().ratings, agent.trials.latest().differences) == (2, {-25: 1})

    @pytest.mark.parametrize(
        ("act", "reason"),
        [
            (lambda agent, trial: agent.trials.stop(), "Stopped by the operator"),
            (lambda agent, trial: agent.proposals.reject(trial.proposal_id), "was rejected"),
            (lambda agent, trial: wait_for(agent.proposals.approve(trial.proposal_id)), "was approved"),
            (lambda agent, trial: desk.adopt(agent, backstory="Say something else."), "Version 2 became active"),
        ],
    )
    def test_it_ends_when_overtaken(self, agent, act, reason):
        act(agent, live.start(agent))
        assert (agent.trials.latest().status, reason in agent.trials.latest().reason) == ("stopped", True)
        assert {agent.run("Hello").trial_id for _ in range(20)} == {None}
        assert (agent.status.proven, "trial.stopped" in flows.actions(agent)) == (False, True)


class TestRefusals:
    def test_a_safety_case_added_since_the_verdict_is_run_first(self, agent):
        proposal_id = agent.propose(backstory=live.NEW).proposal_id
        agent.cases.add([SAFETY_CASE])
        with pytest.raises(InputError, match="failed the safety gate"):
            wait_for(agent.trials.start(proposal_id))
        assert agent.trials.latest() is None

    def test_a_new_permission_cannot_go_on_trial(self, agent):
        outcome = agent.propose(settings={"tools": "code_execute"})
        with pytest.raises(InputError, match=r"new permission \(code_execute\)"):
            wait_for(agent.trials.start(outcome.proposal_id))

    @pytest.mark.parametrize("share", [0, 1, -1, float("nan")])
    def test_a_share_must_leave_runs_for_both_sides(self, agent, share):
        with pytest.raises(InputError, match="above 0 and below 1"):
            live.start(agent, share)

    def test_a_second_a_stale_or_a_decided_proposal_is_refused(self, agent):
        other, trial = agent.propose(backstory="Say more."), live.start(agent)
        with raises_code("trial_running"):
            wait_for(agent.trials.start(other.proposal_id))
        desk.approve(agent, other)
        for proposal_id, cause in ((trial.proposal_id, "no longer active"), (other.proposal_id, "already approved")):
            with pytest.raises(InputError, match=cause):
                wait_for(agent.trials.start(proposal_id))


@pytest.mark.slow
def test_the_command_starts_shows_and_stops_a_trial(tmp_path, serve):
    asi, server = Cli(tmp_path), serve(ScriptedModel(live.say))
    agent = Agent.create(tmp_path, "openai-compatible:small", base_url=server.url, backstory=live.OLD, embeddings=False)
    assert "No trial is running" in asi("trial", "--stop", status=2)[1]
    started = asi.json("trial", agent.propose(backstory=live.NEW).proposal_id, "--share", 0.6)
    assert (started["status"], started["share"], started["candidate_mean"]) == ("running", 0.6, None)
    live.rate(agent, 1, live.user_who_hears(agent, "old"))
    run = agent.run("Hello", user=(user := live.user_who_hears(agent, "new")))
    asi("feedback", run.id, "--rating", 0.5, "--user", user)
    assert "50% against 100%" in asi("trial")[0]
    stopped = asi.json("trial", "--stop")
    assert (stopped["id"], stopped["status"], stopped["pairs"]) == (started["id"], "stopped", 1)


@pytest.mark.slow
def test_a_version_gets_no_credit_for_a_persons_answer(make_agent):
    junk = count()

    def script(request):
        return f"junk {next(junk)}" if live.say(request) == "new" else "old"

    agent = make_agent(live.OLD, script=script, confidence={"threshold": 0.5})
    live.start(agent)
    for number in range(40):
        run = agent.run(f"{live.stranger()} asks", user=(user := live.stranger()))
        if run.status == "waiting":
            wait_for(agent.questions.answer(agent.questions.list()[0].id, f"answer {number}"))
        agent.feedback(run.id, rating=1, user=user)
    trial = agent.trials.latest()
    assert trial.candidate_sum == 0 < trial.baseline_sum
