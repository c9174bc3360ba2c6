"""Children, stored workflows, epics and tasks."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_self_improvement.contracts.errors import AgentFailure, InfrastructureError, InputError
from agent_self_improvement.prompts.composer import CHILD_NOTE
from agent_self_improvement.testing import call
from tests.helpers.desk import adopt
from tests.helpers.flows import (
    answer,
    by_input,
    flow,
    guards,
    outcomes,
    reopen,
    results,
    resume,
    spawn,
    trace,
    until,
)

TOOLS = ["spawn_and_await", "workflow_create", "workflow_discover", "epics", "tasks", "request_guidance"]
ASK = call("request_guidance", question="Well?")


@pytest.fixture
def team(office):
    def make(scripts, **settings):
        return office(by_input(scripts), None, TOOLS, **settings)[0]

    return make


def reports(run):
    return [(each["status"], each.get("output", each.get("error"))) for each in json.loads(results(run)[-1])]


def statuses(agent):
    return {run.input: run.status for run in agent.runs.list()}


class TestChildren:
    def test_they_run_side_by_side_and_their_cost_rolls_up(self, team):
        agent = team({"Go": [spawn("a", "b")], **{name: [call("hold", what=name)] for name in "ab"}})
        with ThreadPoolExecutor() as pool:
            future = pool.submit(agent.run, "Go", user="ann", session="s")
            until(lambda: len(trace(agent)) == 2)
            for name in "ab":
                (agent.folder / f"release-{name}").touch()
        run, child = future.result(), agent.runs.list()[0]
        assert (reports(run), run.usage.calls) == ([("completed", "held a"), ("completed", "held b")], 6)
        assert (child.parent, child.user, child.usage.calls) == (run.id, "ann", 2)

    def test_only_a_child_is_told_to_do_its_part_itself(self, team):
        agent = team({"Go": [spawn("a")], "a": ["Done"]})
        (child,) = agent.runs.children(run := agent.run("Go"))
        assert [CHILD_NOTE in each.trajectory.model_dump_json() for each in (run, child)] == [False, True]

    def test_they_outlast_the_time_limit_on_a_tool(self, team):
        agent = team({"Go": [spawn("a")], "a": [call("hold", what="a"), "Gave up"]}, limits={"tool_seconds": 0.2})
        assert reports(agent.run("Go")) == [("completed", "Gave up")]

    def test_one_that_fails_is_reported_and_spoils_no_other(self, team):
        agent = team(
            {"Go": [spawn("a", "b", "c")], "a": [AgentFailure("broke")], "b": [InfrastructureError("down")], "c": ["C"]}
        )
        assert reports(agent.run("Go")) == [("failed", "broke"), ("failed", "down"), ("completed", "C")]

    def test_one_can_be_given_fewer_tools_and_calls(self, team):
        narrow = {"input": "a", "tools": ["echo"], "max_calls": 2}
        agent = team({"Go": [spawn(narrow)], "a": [call("send", what="a"), call("echo", value=1)]})
        ((status, error),) = reports(agent.run("Go"))
        assert (status, "budget ran out" in error, trace(agent)) == ("failed", True, [])

    def test_a_grandchilds_question_holds_the_family_across_a_restart(self, team):
        scripts = {"Go": [spawn("a", "b")], "a": [spawn("deep")], "b": [call("send", what="b")], "deep": [ASK]}
        agent = team(scripts)
        run = agent.run("Go")
        assert statuses(agent) == {"Go": "waiting", "a": "waiting", "b": "completed", "deep": "waiting"}
        done = answer(reopen(agent, by_input(scripts)), "Yes")
        assert (done.id, "Yes" in done.output, done.usage.calls, trace(agent)) == (run.id, True, 8, ["sent b"])
        assert list(statuses(agent).values()) == ["completed"] * 4

    def test_cancelling_a_parent_cancels_them(self, team):
        agent = team(
            {
                "Go": [spawn("a", "b", "c")],
                "a": [spawn("deep")],
                "b": [ASK],
                "c": ["C"],
                "deep": [call("hold", what="x")],
            }
        )
        with ThreadPoolExecutor() as pool:
            future = pool.submit(agent.run, "Go")
            until(lambda: trace(agent) and agent.questions.list() and statuses(agent)["c"] == "completed")
            reopen(agent).runs.cancel(agent.runs.list()[-1].id)
            assert future.result(10).status == "cancelled"
        assert statuses(agent) == dict.fromkeys(("Go", "a", "b", "deep"), "cancelled") | {"c": "completed"}
        assert (agent.questions.list(), trace(agent)) == ([], ["holding x"])

    def test_cancelling_a_child_lets_its_parent_go_on(self, team):
        agent = team({"Go": [spawn("a")], "a": [ASK]})
        run = agent.run("Go")
        agent.runs.cancel(agent.runs.list()[0].id)
        assert reports(resume(agent, run)) == [("cancelled", "")]

    def test_pausing_a_child_pauses_its_family(self, team):
        agent = team({"Go": [spawn("a")], "a": [call("hold", what="a"), call("send", what="a")]})
        with ThreadPoolExecutor() as pool:
            future = pool.submit(agent.run, "Go")
            until(lambda: trace(agent))
            child = agent.runs.list()[0]
            agent.runs.pause(child.id)
            (agent.folder / "release-a").touch()
        assert (future.result().status, statuses(agent)["a"], len(trace(agent))) == ("paused", "paused", 2)
        assert reports(resume(agent, child)) == [("completed", "sent a")]

    def test_one_that_a_limit_on_the_whole_run_stopped_goes_on_when_the_run_does(self, team):
        scripts = {"Go": [spawn("a")], "a": [call("send", what="a"), call("send", what="b")]}
        agent = team(scripts, breakers={"calls_a_run": 2})
        run = agent.run("Go")
        assert (statuses(agent), guards(agent)) == ({"Go": "failed", "a": "failed"}, ["calls_a_run"])
        done = resume(reopen(agent, by_input(scripts), ("calls_a_run = 2", "calls_a_run = 9")), run)
        assert (reports(done), trace(agent)) == ([("completed", "sent b")], ["sent a", "sent b"])

    def test_a_step_is_not_retried_once_a_child_may_have_had_a_side_effect(self, office):
        script = by_input({"Go": [spawn("a"), AgentFailure("broke")], "a": [call("send", what="a")]})
        agent, _ = office(script, flow({"name": "lead", "retries": 3}), TOOLS)
        assert (agent.run("Go").error, trace(agent)) == ("broke", ["sent a"])

    def test_in_an_evaluation_they_run_and_their_side_effects_do_not(self, team):
        agent = team({"Go": [spawn("a", "a")], "a": [call("send", what="a"), "A"]})
        card = agent.eval([{"input": "Go", "expected": "x"}])
        assert (card.results[0].evaluation.output.count('"output":"A"'), card.usage.calls) == (2, 6)
        assert (trace(agent), agent.runs.list()) == ([], [])

    def test_they_are_no_part_of_the_conversation(self, office):
        agent, model = office(by_input({"Go": [spawn("a")], "a": ["A"], "Thanks": ["Welcome"]}), None, TOOLS)
        for text in ("Go", "Thanks"):
            agent.run(text, session="s")
        assert [turn.text for turn in model.requests[-1].messages if turn.role == "user"] == ["Go", "Thanks"]


def saying(prompt, **keys):
    return flow({"name": "say", "type": "model", "prompt": prompt}, **keys)


class TestStoredWorkflows:
    def test_one_is_made_from_a_spec_or_a_template_and_runs_at_once(self, team):
        first = call("workflow_create", name="one", spec=json.loads(saying("uno")))
        second = call("workflow_create", name="two", template="one", changes={"say": {"prompt": "dos"}})
        both = spawn(*({"input": "x", "workflow": name} for name in ("one", "two")))
        agent = team({"Go": [first, second, both], "uno": ["1"], "dos": ["2"]})
        assert reports(agent.run("Go")) == [("completed", "1"), ("completed", "2")]
        assert ("prompt: dos" in agent.workflows.text("two"), agent.status.version) == (True, 1)
        assert agent.workflows.list(user="bob") == []

    @pytest.mark.parametrize(
        ("arguments", "message"),
        [
            ({}, "either `spec` or `template`"),
            ({"spec": "steps:\n- name: a\n- {name: b, next: a}"}, "'b' (line 3): these steps could go round for ever"),
            ({"spec": "steps: " + "[" * 100}, "nesting"),
            ({"spec": "#" * 300_000}, "200,000 characters"),
            ({"spec": saying("{% for x in range(99999) %}{% endfor %}")}, "may hold only values"),
            ({"spec": saying("Use sk-" + "a1" * 12)}, "holds a secret"),
            ({"template": "absent"}, "Unknown workflow 'absent'"),
        ],
    )
    def test_a_wrong_one_is_explained_and_not_stored(self, team, arguments, message):
        agent = team({"Go": [call("workflow_create", name="w", **arguments)]})
        assert (message in agent.run("Go").output, agent.workflows.list()) == (True, [])

    @pytest.mark.slow
    def test_discovery_ranks_by_fit_and_then_by_record(self, team):
        scripts = {
            "good": ["Fine"],
            "bad": [AgentFailure("broke")],
            "Go": [call("workflow_discover", query="summarising reports")],
        }
        agent = team(scripts)
        stored = {
            "flaky": ("bad", "Summarise a report"),
            "sound": ("good", "Summarise a report"),
            "liked": ("good", "Summarise a report."),
        }
        stored |= {"partial": ("good", "Translate a report"), "unrelated": ("good", "Book flights")}
        for name, (prompt, description) in stored.items():
            adopt(agent, workflow=saying(prompt, description=description), name=name)
            runs = [agent.run("x", workflow=name) for _ in range(10 if name == "partial" else 2)]
            agent.feedback(runs[0].id, rating=1 if name in ("liked", "partial") else 0.5)
        found = json.loads(agent.run("Go").output)
        assert [each["name"] for each in found] == ["liked", "sound", "flaky", "partial"]
        assert (found[2]["record"]["failed"], found[0]["record"]["rating"]) == (2, 1)


class TestPlans:
    def test_the_agent_plans_and_status_and_cost_follow_from_the_runs(self, office):
        ids = []

        def noting(then):
            def line(result):
                ids.append(json.loads(result)["id"])
                return then()

            return line

        lines = [
            call("epics", action="create", title="Launch"),
            noting(lambda: call("tasks", action="create", title="Draft", epic_id=ids[0])),
            noting(lambda: call("tasks", action="create", title="Check", epic_id=ids[0], depends_on=[ids[1]])),
            noting(lambda: spawn({"input": "b", "task_id": ids[2]})),
            lambda _: spawn({"input": "a", "task_id": ids[1]}),
            call("tasks", action="list"),
            lambda _: spawn({"input": "b", "task_id": ids[2]}),
        ]
        agent, _ = office(by_input({"Go": lines, "a": [call("echo", value="A")], "b": ["B"]}), None, TOOLS)
        run = agent.run("Go", user="ann")
        assert f"is blocked, so it cannot start. It waits for: {ids[1]}" in results(run)[3]
        assert [(task["status"], task["result"]) for task in json.loads(results(run)[5])] == [
            ("ready", None),
            ("done", "A"),
        ]
        (epic,) = agent.plans.epics(user="ann")
        assert (epic.status, epic.usage.calls, epic.tasks) == ("done", 3, {"done": 2})
        assert (agent.plans.epics(), agent.plans.tasks(user="bob")) == ([], [])

    def test_children_cannot_pass_their_epics_budget_and_the_agent_cannot_raise_it(self, team):
        scripts = {"busy": [call("echo", value=number) for number in range(6)]}
        agent = team(scripts)
        epic = agent.plans.add_epic("Launch", max_calls=5)
        both = spawn(*({"input": "busy", "task_id": agent.plans.add_task(name, epic_id=epic.id).id} for name in "ab"))
        scripts["Go"] = [both, both, call("epics", action="update", id=epic.id, max_calls=99)]
        assert outcomes(agent.run("Go")) == ["ran", "denied", "denied"]
        assert (agent.plans.epics()[0].usage.calls, guards(agent)[-2:]) == (4, ["budget", "budget"])
        agent.plans.update(epic.id, max_calls=20)
        agent.run("Go")
        assert agent.plans.epics()[0].status == "done"

    def test_cancelling_an_epic_cancels_its_tasks_and_their_runs(self, team):
        scripts = {"a": [ASK]}
        agent = team(scripts)
        epic = agent.plans.add_epic("Launch")
        scripts["Go"] = [spawn({"input": "a", "task_id": agent.plans.add_task("Ask", epic_id=epic.id).id})]
        agent.run("Go")
        assert agent.plans.epics()[0].status == "waiting"
        assert agent.plans.update(epic.id, mark="cancelled").tasks == {"cancelled": 1}
        assert statuses(agent) == {"Go": "queued", "a": "cancelled"}

    def test_another_users_task_is_unknown(self, team):
        scripts = {}
        agent = team(scripts)
        theirs = agent.plans.add_task("Private", user="bob").id
        scripts["Go"] = [
            call("tasks", action="update", id=theirs, status="done"),
            spawn({"input": "a", "task_id": theirs}),
        ]
        assert outcomes(agent.run("Go", user="ann")) == ["refused", "refused"]

    @pytest.mark.parametrize(
        ("fields", "message"),
        [
            ({"title": ""}, "title"),
            ({"depends_on": ["task_1"]}, "Unknown task"),
            ({"epic_id": "epic_1"}, "Unknown epic"),
        ],
    )
    def test_a_wrong_task_is_refused(self, make_agent, fields, message):
        with pytest.raises(InputError, match=message):
            make_agent().plans.add_task(**{"title": "Write", **fields})
