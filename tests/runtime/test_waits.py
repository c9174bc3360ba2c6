"""Runs that stop and go on: questions, approvals, pauses, edits in flight and cancelling."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_self_improvement._util.loop import wait_for
from agent_self_improvement.contracts.errors import InfrastructureError, InputError
from agent_self_improvement.runtime.durability import leases
from agent_self_improvement.testing import call
from tests.helpers.desk import adopt
from tests.helpers.errors import raises_code
from tests.helpers.flows import (
    actions,
    answer,
    by_input,
    events,
    flow,
    guards,
    outcomes,
    reopen,
    results,
    resume,
    started,
    trace,
    until,
    use,
)


def ask(name, question="Well?", **keys):
    return {"name": name, "type": "question", "question": question, **keys}


@pytest.fixture
def in_flight():
    """Starts a run in the background, and gives it once the tool `hold` has begun."""
    with ThreadPoolExecutor() as pool:
        agents = []

        def start(agent, text="Go"):
            agents.append(agent)
            future = pool.submit(agent.run, text)
            until(lambda: any(line.startswith("holding") for line in trace(agent)))
            return agent.runs.list()[-1], future

        yield start
        for agent in agents:
            release(agent)


def release(agent):
    (agent.folder / "release-door").touch()


class TestQuestions:
    def test_a_wait_outlasts_the_process_and_the_answer_is_passed_verbatim(self, office):
        script = by_input({"Go": [call("send", what="a"), call("request_guidance", question="Which?", options=["x"])]})
        agent, _ = office(script, tools=["request_guidance"])
        waiting = agent.run("Go")
        later = reopen(agent, script)
        (question,) = later.questions.list()
        assert (waiting.status, question.run_id, question.question, question.options) == (
            "waiting",
            waiting.id,
            "Which?",
            ("x",),
        )
        done = answer(later, "  neither {{ x }}\n")
        assert (done.id, done.status, done.output, done.usage.calls) == (
            waiting.id,
            "completed",
            "  neither {{ x }}\n",
            3,
        )
        assert (trace(agent), later.questions.list(), started(done)) == (["sent a"], [], ["agent"])

    def test_a_step_with_two_questions_repeats_nothing_after_one_answer(self, office):
        asks = [call("send", what="a"), *(call("request_guidance", question="Same?") for _ in range(2))]
        agent, model = office(by_input({"Go": [asks]}), tools=["request_guidance"])
        agent.run("Go")
        assert (answer(agent, "one").status, len(model.requests)) == ("waiting", 1)
        assert (results(answer(agent, "two")), trace(agent)) == (["sent a", "one", "two"], ["sent a"])

    def test_parallel_questions_have_ids_of_their_own_and_each_branch_goes_on_alone(self, office):
        mail = {"name": "mail", "type": "tool", "tool": "send", "arguments": {"what": "{{ item }}={{ previous }}"}}
        agent, _ = office([], flow({"name": "each", "type": "map", "concurrency": 1, "steps": [ask("ask"), mail]}))
        agent.run("a\nb\nc")
        assert len({question.id for question in agent.questions.list()}) == 3
        assert (answer(agent, "2", question=1).status, trace(agent)) == ("waiting", ["sent b=2"])
        answer(agent, "1")
        assert answer(agent, "3").output == '["sent a=1", "sent b=2", "sent c=3"]'
        assert len(trace(agent)) == 3

    def test_a_tool_that_asks_is_entered_again_only_when_it_has_an_answer(self, office):
        talk = {"name": "talk", "type": "tool", "tool": "interview"}
        agent, _ = office([], flow({"name": "both", "type": "parallel", "steps": [ask("other"), talk]}))
        agent.run("Go")
        answer(agent, "fine")
        assert trace(agent) == ["interview"]
        answer(agent, "Ann")
        assert results(answer(agent, "Oslo")) == ['["Ann","Oslo"]']

    def test_a_tool_that_cannot_safely_start_again_may_not_ask(self, office):
        agent, _ = office([call("careless")])
        assert ("idempotent=True" in agent.run("Go").error, agent.questions.list()) == (True, [])

    def test_an_answer_that_comes_while_another_branch_works_is_not_missed(self, office, in_flight):
        agent, _ = office([], flow({"name": "both", "type": "parallel", "steps": [ask("ask"), use("hold", "door")]}))
        _, future = in_flight(agent)
        with ThreadPoolExecutor() as pool:
            answered = pool.submit(answer, reopen(agent), "yes")
            until(lambda: not agent.questions.list())
            release(agent)
            assert future.result().output == answered.result().output == '{"ask": "yes", "door": "held door"}'

    def test_a_question_is_answered_once(self, office):
        agent, _ = office([], flow(ask("ask"), use("send", "a")))
        agent.run("Go")
        (question,) = agent.questions.list()
        for wrong, message in (((question.id, " "), "needs some text"), (("q_1", "yes"), "no question")):
            with pytest.raises(InputError, match=message):
                wait_for(agent.questions.answer(*wrong))
        with ThreadPoolExecutor() as pool:
            tries = [pool.submit(wait_for, reopen(agent).questions.answer(question.id, "yes")) for _ in range(4)]
        assert sorted(str(each.exception()).count("already answered") for each in tries) == [0, 1, 1, 1]
        assert trace(agent) == ["sent a"]

    def test_a_question_that_no_longer_matters_is_withdrawn(self, office):
        both = {"name": "both", "type": "parallel", "steps": [ask("ask"), use("store", "a")]}
        agent, _ = office([], flow(both))
        (agent.folder / "fail-a").touch()
        run = agent.run("Go")
        assert (run.status, agent.questions.list()) == ("failed", [])
        assert resume(agent, run).status == "waiting"
        assert answer(agent, "yes").status == "completed"

    def test_a_permission_that_was_taken_back_during_a_wait_is_gone(self, office):
        agent, _ = office(by_input({"Go": [call("send", what="a")]}), flow(ask("ask"), {"name": "act"}))
        agent.run("Go")
        adopt(agent, settings={"tools": "echo"})
        done = answer(agent, "yes")
        assert (done.version, outcomes(done), trace(agent)) == (2, ["denied"], [])


class TestApproval:
    def test_each_call_waits_and_only_a_yes_lets_it_run(self, office):
        agent, _ = office(
            by_input({"Go": [call("send", what="a"), call("send", what="b")]}), permissions={"approve": ["send"]}
        )
        agent.run("Go")
        assert (agent.questions.list()[0].question, trace(agent)) == ("May the agent call send(what='a')?", [])
        assert answer(agent, "Yes.").status == "waiting"
        done = answer(agent, "yes, but not today")
        assert (outcomes(done), trace(agent), guards(agent)) == (["ran", "denied"], ["sent a"], ["approval"])
        assert "not today" in done.output

    def test_an_approval_does_not_carry_over_to_an_edited_call(self, office):
        agent, _ = office([], flow(use("send", "mail")), permissions={"approve": ["office:send"]})
        run = agent.run("Go")
        agent.runs.pause(run.id)
        assert answer(agent, "yes").status == "paused"
        adopt(agent, workflow=flow(use("send", "mail") | {"arguments": {"what": "everything"}}))
        assert (resume(agent, run).status, trace(agent)) == ("waiting", [])
        assert "everything" in agent.questions.list()[0].question

    def test_a_call_that_was_edited_and_edited_back_is_still_known_to_have_begun(self, office):
        agent, _ = office([], flow(use("send", "a")), permissions={"approve": ["send"]})
        run = agent.runs.pause(agent.run("Go").id)
        adopt(agent, workflow=flow(use("send", "a") | {"arguments": {"what": "b"}}))
        agent.runs.pause(resume(agent, run).id)
        agent.rollback()
        resume(agent, run)
        (agent.folder / "fail-a").touch()
        resume(agent, answer(agent, "yes"))
        assert ([each.kind for each in agent.questions.list()], trace(agent)) == (["in_doubt"], ["sent a"])

    def test_an_evaluation_never_runs_a_tool_that_needs_approval(self, office):
        agent, _ = office(by_input({"Go": [call("echo", value="x")]}), permissions={"approve": ["echo"]})
        (use,) = agent.eval([{"input": "Go", "expected": "x"}]).results[0].evaluation.trajectory.tool_uses
        assert (use.outcome, use.result) == ("not_run", "ok")

    def test_a_mistyped_name_is_refused(self, office):
        with pytest.raises(InputError, match=r"permissions\.approve.*Did you mean 'send'"):
            office(permissions={"approve": ["sned"]})


THREE = use("send", "a"), use("hold", "door"), use("send", "c")


class TestSteering:
    def test_a_pause_lets_the_call_in_flight_finish_and_starts_no_other(self, office, in_flight):
        agent, _ = office([], flow(*THREE))
        run, future = in_flight(agent)
        assert reopen(agent).runs.pause(run.id).status == "paused"
        release(agent)
        assert (future.result().status, trace(agent)) == ("paused", ["sent a", "holding door", "held door"])
        assert (resume(agent, run).output, trace(agent)[3:]) == ("sent c", ["sent c"])
        assert actions(agent)[-2:] == ["run.paused", "run.resumed"]

    def test_a_plain_agent_pauses_between_calls(self, office, in_flight):
        agent, model = office(by_input({"Go": [call("hold", what="door"), "Done"]}))
        run, future = in_flight(agent)
        agent.runs.pause(run.id)
        release(agent)
        assert (future.result().status, len(model.requests)) == ("paused", 1)
        assert (resume(agent, run).output, len(model.requests), len(trace(agent))) == ("Done", 2, 2)

    @pytest.mark.parametrize(("keep", "version", "rest"), [(False, 3, ["sent new"]), (True, 2, ["sent c"])])
    def test_an_edit_in_flight_is_logged_and_repeats_no_finished_step(self, office, in_flight, keep, version, rest):
        agent, _ = office([], flow(*THREE))
        run, future = in_flight(agent)
        agent.runs.pause(run.id)
        release(agent)
        future.result()
        adopt(agent, workflow=flow(*THREE[:2], use("send", "new")))
        done = resume(agent, run, keep_version=keep)
        assert (done.version, trace(agent)[3:], "run.switched" in actions(agent)) == (version, rest, not keep)
        assert [event.switched_from for event in events(done, "run_resumed")] == [None if keep else 2]

    def test_a_switch_whose_target_was_edited_away_chooses_again(self, office):
        route = {"name": "route", "type": "switch", "cases": {"Go": "ask"}}
        agent, _ = office([], flow(route, ask("ask")))
        run = agent.runs.pause(agent.run("Go").id)
        adopt(agent, workflow=flow(route | {"cases": {"Go": "b"}}, use("send", "b")))
        assert (resume(agent, run).output, agent.questions.list()) == ("sent b", [])

    def test_a_map_that_has_begun_keeps_its_items(self, office):
        mail = {"name": "mail", "type": "tool", "tool": "send", "arguments": {"what": "{{ item }}"}}
        each = {"name": "each", "type": "map", "items": ["ann", "bob"], "steps": [mail, ask("ask")]}
        agent, _ = office([], flow(each))
        run = agent.runs.pause(agent.run("Go").id)
        adopt(agent, workflow=flow(each | {"items": ["zed", "ann", "bob"], "steps": [mail]}))
        assert (resume(agent, run).output, len(trace(agent))) == ('["sent ann", "sent bob"]', 2)

    @pytest.mark.parametrize(
        "edited",
        [{"name": "all", "type": "group", "steps": [use("send", "a")]}, use("send", "a") | {"name": "renamed"}],
    )
    def test_a_run_does_not_move_to_a_version_that_would_hide_a_finished_step(self, office, edited):
        agent, _ = office([], flow(use("send", "a"), ask("ask")))
        run = agent.runs.pause(agent.run("Go").id)
        adopt(agent, workflow=flow(edited))
        with raises_code("version_changed", match=r": a\."):
            resume(agent, run)
        assert (resume(agent, run, keep_version=True).status, trace(agent)) == ("waiting", ["sent a"])

    @pytest.mark.parametrize(
        ("broken", "mended", "output"),
        [
            (use("send", "a") | {"arguments": {"what": []}}, use("send", "a"), "sent a"),
            (use("store", "a") | {"arguments": {"what": "old"}}, use("store", "a"), "stored a"),
            (
                {"name": "a", "type": "model", "prompt": "Hm", "choices": ["x"]},
                {"name": "a", "type": "model", "prompt": "Hi"},
                "Hi",
            ),
        ],
    )
    def test_a_failed_step_that_was_mended_is_tried_as_it_is_now(self, office, broken, mended, output):
        agent, _ = office(lambda request: request.messages[-1].text, flow(use("send", "first"), broken))
        (agent.folder / "fail-old").touch()
        run = agent.run("Go")
        adopt(agent, workflow=flow(use("send", "first"), mended))
        assert (run.status, resume(agent, run).output, trace(agent).count("sent first")) == ("failed", output, 1)

    def test_a_cancel_cuts_off_the_call_in_flight(self, office, in_flight):
        agent, _ = office([], flow(*THREE))
        run, future = in_flight(agent)
        assert reopen(agent).runs.cancel(run.id).status == "cancelled"
        assert (future.result(10).status, trace(agent)) == ("cancelled", ["sent a", "holding door"])
        for steer in (agent.runs.pause, agent.runs.cancel, lambda _: resume(agent, run)):
            with pytest.raises(InputError, match="ended as cancelled"):
                steer(run.id)

    def test_cancelling_a_waiting_run_withdraws_its_questions(self, office):
        agent, _ = office([], flow(ask("ask")))
        assert agent.runs.cancel(agent.run("Go").id).ended_at
        assert agent.questions.list() == []

    def test_a_run_that_an_outage_failed_goes_on_from_where_it_was(self, office):
        agent, _ = office([call("send", what="a"), InfrastructureError("down"), "Done"])
        run = agent.run("Go")
        done = resume(agent, run)
        assert (run.error, done.error, done.output, trace(agent)) == ("down", None, "Done", ["sent a"])

    def test_a_side_effect_that_ended_in_an_outage_is_in_doubt(self, office):
        agent, _ = office([], flow(use("send", "a")))
        (agent.folder / "fail-a").touch()
        assert resume(agent, agent.run("Go")).status == "waiting"
        assert (answer(agent, "it went out").output, trace(agent)) == ("it went out", ["sent a"])


class TestOwnership:
    def test_a_slow_tool_keeps_its_lease_and_runs_once(self, office, in_flight, monkeypatch):
        monkeypatch.setattr(leases, "LEASE_SECONDS", 2)
        agent, _ = office([], flow(*THREE))
        run, future = in_flight(agent)
        with ThreadPoolExecutor() as pool:
            rival = pool.submit(resume, reopen(agent), run)
            time.sleep(3)
            release(agent)
            assert future.result().status == rival.result().status == "completed"
        assert trace(agent) == ["sent a", "holding door", "held door", "sent c"]

    def test_a_process_that_was_taken_for_dead_does_no_more(self, office, in_flight, monkeypatch):
        agent, _ = office([], flow(*THREE))
        run, future = in_flight(agent)
        rival = reopen(agent)
        monkeypatch.setattr(rival._runtime.runner.processes, "has_ended", lambda name: True)
        assert resume(rival, run).status == "waiting"
        release(agent)
        assert (future.result().status, "sent c" in trace(agent)) == ("waiting", False)
        assert (answer(rival, "done").status, trace(agent).count("sent c")) == ("completed", 1)

    async def test_interrupting_a_resumed_run_leaves_it_to_be_resumed(self, office):
        agent, _ = office([], flow(ask("ask"), use("hold", "door")))
        run = await agent.arun("Go")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(agent.questions.answer(agent.questions.list()[0].id, "yes"), 0.3)
        assert agent.runs.get(run.id).status == "queued"
        assert f"asi runs resume {run.id}" in " ".join(agent.status.next_steps)
