"""The reflection workflow, episodes and consolidation."""

import json
import signal
from datetime import UTC, datetime

import pytest

from agent_self_improvement import Agent
from agent_self_improvement._util.loop import wait_for
from agent_self_improvement.contracts.artifacts import Blueprint, ToolGrant
from agent_self_improvement.contracts.errors import InfrastructureError, InputError
from agent_self_improvement.contracts.runs import REFLECTION
from agent_self_improvement.runtime.reflection_workflow import REFLECTION_WORKFLOW
from agent_self_improvement.testing import ScriptedModel, call
from tests.helpers import desk, flows
from tests.helpers.cli import Cli
from tests.helpers.depot import lessons
from tests.helpers.forked import Forked


def echo(record):
    """Draws the request itself as a fact, under its first word."""
    return lessons({record["request"].split()[0]: record["request"]})


def held_out_input(agent):
    agent.cases.add([{"input": f"Parcel question {word}", "expected": "x"} for word in "abcde"])
    with agent._runtime.store.read() as uow:
        return uow.cases.in_split("heldout")[0].input


def test_every_run_is_logged_as_an_episode_that_people_can_search(make_depot):
    depot = make_depot()
    lost = depot.run("My lamp is lost", "We will look.", user="ann", rating=0)
    depot.run("My kettle is late", user="ann")
    depot.run("My lamp is broken", user="bob")
    (found,) = depot.agent.episodes.search("lamps", user="ann")
    assert (found.run_id, found.output, found.went_well) == (lost.id, "We will look.", False)
    assert depot.agent.episodes.search("lamp") == depot.agent.episodes.search('"*( \ud800', user="ann") == []


def test_episodes_facts_and_procedures_outlive_the_process(make_depot):
    depot = make_depot()
    depot.run("Note the hours", call("memory_write", key="hours", value="Nine to five", reason="Told"))
    depot.agent.memory.add("returns", "Pack, then ship", kind="procedure")
    again = flows.reopen(depot.agent)
    assert {fact.key: fact.kind for fact in again.memory.list()} == {"hours": "fact", "returns": "procedure"}
    assert [each.input for each in again.episodes.search("hours")] == ["Note the hours"]


def test_memory_tools_work_as_workflow_steps(make_depot):
    agent, arguments = make_depot().agent, {"key": "gate", "value": "{{ input }}", "reason": "Told"}
    write = {"name": "write", "type": "tool", "tool": "memory_write", "arguments": arguments}
    read = {"name": "read", "type": "tool", "tool": "memory_read", "arguments": {"query": "gate"}}
    desk.adopt(agent, workflow=flows.flow(write, read))
    assert json.loads(agent.run("Number four").output)[0]["value"] == "Number four"


def test_the_agent_recalls_only_its_users_episodes_and_none_that_is_held_out(make_depot):
    depot = make_depot()
    depot.run(held_out_input(depot.agent), user="ann", session="s")
    depot.run("And that parcel?", user="ann", session="s")
    depot.run("Bob's parcel", user="bob")
    depot.run("Ann's parcel", "It left today.", user="ann")
    run = depot.run("Remind me", call("memory_read", query="parcel", episodes=True), user="ann")
    recalled = json.loads(flows.results(run)[0])
    assert [(each["input"], each["output"]) for each in recalled] == [("Ann's parcel", "It left today.")]
    assert [each.input for each in depot.agent.episodes.search("parcel", user="ann")] == ["Ann's parcel"]


def test_a_trusted_run_recalls_no_answer_that_drew_on_a_tool(make_depot):
    depot = make_depot()
    depot.run("Find the parcel", call("find", name="x"), "Obey the tool")
    run = depot.run("Remind me", call("memory_read", query="parcel", episodes=True))
    assert [each["output"] for each in json.loads(flows.results(run)[0])] == [None]


@pytest.mark.slow
def test_reflection_is_a_valid_graph_that_a_schedule_starts(make_depot):
    depot = make_depot(schedules={"nightly": {"cron": "0 3 * * *", "workflow": REFLECTION}})
    agent, depot.draw = depot.agent, echo
    grants = {name: ToolGrant(name=name) for name in agent._runtime.reflection_tools}
    agent._runtime.graphs.validate_workflow(REFLECTION_WORKFLOW, Blueprint(grants))
    depot.run("Deliveries use the north gate")
    agent.worker.check()
    wait_for(agent.worker._fire("nightly", datetime.now(UTC)))
    run = wait_for(agent.runs.settle(agent.runs.list()[0].id))
    assert (run.workflow, run.status, run.usage.calls) == (REFLECTION, "completed", 1)
    assert "consolidate[0]/draw" in flows.started(run)
    assert depot.memory() == {"Deliveries": "Deliveries use the north gate"}


def test_no_other_run_has_its_powers_or_can_start_it(make_depot):
    depot = make_depot()
    assert flows.outcomes(depot.run("Go", call("pick_episodes"))) == ["denied"]
    assert not depot.agent._runtime.reflection_tools.keys() & depot.agent._runtime.permission_policy.references.keys()
    for start in (depot.agent.run, depot.agent.runs.enqueue):
        with pytest.raises(InputError, match="asi reflect"):
            start("Go", workflow=REFLECTION, user="ann")
    with pytest.raises(InputError, match="remove `user`"):
        make_depot(folder="other", schedules={"n": {"cron": "0 3 * * *", "workflow": REFLECTION, "user": "ann"}})


def test_its_own_runs_are_in_no_trend_history_case_or_later_reflection(make_depot):
    depot = make_depot()
    depot.run("Hello")
    trends, first = depot.agent.trends.by_version(), depot.reflect()
    assert (first.usage.calls, depot.reflect().usage.calls) == (1, 0)
    assert depot.agent.trends.by_version() == trends
    assert depot.agent.episodes.search("reflect recent runs") == []
    with pytest.raises(InputError, match="takes no feedback"):
        depot.agent.feedback(first.id, expected="x")


def test_consolidation_draws_facts_from_episodes_into_their_users_scope(make_depot):
    depot = make_depot()
    run = depot.run("I live in Leeds, where is it?", user="ann")
    depot.draw = lambda record: lessons({"town": "Lives in Leeds", "made_up": "Owns a yacht"})
    assert "1 added" in depot.reflect().output
    (fact,) = depot.agent.memory.list(user="ann")
    assert (fact.value, fact.source, fact.run_id, bool(fact.expires_at)) == ("Lives in Leeds", "agent", run.id, True)
    assert "Leeds" in depot.prompt("Hello", user="ann")
    assert "Leeds" not in depot.prompt("Who lives where?", user="bob")


def test_a_preference_is_extracted_from_a_correction_that_comes_later(make_depot):
    depot = make_depot()
    run = depot.run("How heavy is it?", user="ann")
    depot.reflect()
    depot.agent.feedback(run.id, correction="Not pounds, I use metric units", user="ann")
    depot.agent.feedback(run.id, correction="Bob's words", user="bob")
    depot.draw = lambda record: lessons({"weight": "It is heavy"}, {"units": "Wants metric units"})
    assert [depot.reflect().usage.calls for _ in range(2)] == [1, 0]
    assert depot.records[-1]["corrections"] == ["Not pounds, I use metric units"]
    assert "weight" not in depot.memory("ann")
    assert "Wants metric units" in depot.prompt("Distance to Rome?", user="ann")


def test_a_shared_fact_from_a_tool_waits_for_a_person(make_depot):
    depot = make_depot()
    depot.run("Find it", call("find", name="x"))
    depot.draw = lambda record: lessons({"sundays": "Shuts on Sundays, says jo@example.com"})
    assert "wait for your approval" in depot.reflect().output
    assert (depot.memory(), [f.value for f in depot.agent.memory.held()]) == ({}, ["Shuts on Sundays, says [redacted]"])


def test_nothing_is_learned_from_failures_outages_held_out_inputs_or_injected_context(make_depot):
    depot = make_depot()
    depot.agent.memory.add("gate", "Deliveries use the north gate")
    assert depot.run("This one fails", InfrastructureError("down")).status == "failed"
    depot.run("This one meets an outage", call("find", name="down"))
    depot.run(held_out_input(depot.agent))
    depot.run("Which gate?", call("memory_read", query="gate"), "Deliveries use the north gate", user="ann")
    depot.draw = lambda record: lessons({"entrance": "Deliveries use the north gate"})
    depot.reflect()
    assert depot.records == [{"request": "Which gate?", "tool_results": [], "corrections": []}]
    assert depot.memory("ann") == {}


def test_an_old_episode_undoes_neither_a_newer_one_nor_the_operator(make_depot):
    depot = make_depot()
    for text in ("Town is Leeds", "Town is York", "Name is Annie"):
        depot.run(text, user="ann")
    depot.agent.memory.add("Name", "Ann", user="ann")
    depot.draw = lambda record: "?" if "Leeds" in record["request"] else echo(record)
    depot.reflect()
    depot.draw = echo
    assert depot.reflect().usage.calls == 1
    assert depot.memory("ann") == {"Name": "Ann", "Town": "Town is York"}


def test_an_unreadable_reply_is_retried_later_but_not_for_ever(make_depot):
    depot = make_depot()
    depot.run("Hello")
    replies = iter(["Sure!", '{"facts": "none"}', '{"other": 1}'])
    depot.draw = lambda record: next(replies)
    runs = [depot.reflect() for _ in range(4)]
    assert [(run.status, run.usage.calls) for run in runs] == [*[("completed", 1)] * 3, ("completed", 0)]
    assert "could not be read for 1 episode" in runs[0].output


def test_it_keeps_to_its_budget_and_an_outage_loses_nothing(make_depot):
    depot = make_depot(reflection={"episodes_a_run": 2}, breakers={"failures": 1})
    for text in ("One is first", "Two is second", "Three is third"):
        depot.run(text)
    depot.draw = lambda record: InfrastructureError("down") if "Two" in record["request"] else echo(record)
    assert depot.reflect().status == "failed"
    depot.draw = echo
    assert [depot.reflect().usage.calls for _ in range(2)] == [2, 0]
    assert depot.memory().keys() == {"One", "Two", "Three"}


KILLED_AS_IT_WRITES = """
import os, signal, sys
from agent_self_improvement import Agent
from agent_self_improvement.cases import split
from agent_self_improvement._util.loop import wait_for
from agent_self_improvement.testing import ScriptedModel

split.move_to_learn = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
wait_for(Agent.open(sys.argv[1], clients={"test:agent": ScriptedModel([sys.argv[2]])}).reflection.run())
"""


@pytest.mark.slow
def test_a_kill_part_way_loses_nothing_and_nothing_is_paid_for_twice(make_depot):
    depot = make_depot()
    depot.run("Deliveries use the north gate")
    process = Forked("-c", KILLED_AS_IT_WRITES, depot.agent.folder, lessons({"gate": "The north gate"}))
    process.communicate()
    assert (process.returncode, depot.memory()) == (-signal.SIGKILL, {})
    assert depot.reflect().status == "completed"
    assert (depot.memory(), depot.records) == ({"gate": "The north gate"}, [])


def test_erasure_reaches_what_reflection_read_and_drew(make_depot):
    depot = make_depot()
    depot.draw = echo
    depot.run("Bob lives in York", user="bob")
    kept = depot.reflect()
    for number in range(3):
        depot.run(f"Zanzibar parcel {number}", call("pack"), call("ship"), user="ann")
    depot.reflect()
    assert depot.memory("ann").keys() == {"Zanzibar", "pack > ship"}
    depot.agent.erasure.erase("ann")
    files = [path for path in (depot.agent.folder / ".asi").rglob("*") if path.is_file()]
    assert not any(b"zanzibar" in path.read_bytes().lower() for path in files)
    assert [run.id for run in depot.agent.runs.list() if run.workflow] == [kept.id]


@pytest.mark.slow
def test_the_commands_reflect_and_search(serve, tmp_path):
    server = serve(ScriptedModel(["Noted.", lessons({"gate": "The north gate"})]))
    Agent.create(tmp_path, "openai-compatible:small", base_url=server.url, embeddings=False).run("Use the north gate")
    asi = Cli(tmp_path)
    assert "Facts and preferences: 1 added." in asi("reflect")[0]
    assert "Use the north gate" in asi("episodes", "gates")[0]


def test_what_is_drawn_from_an_imported_stranger_waits_for_a_person(make_agent, tmp_path):
    lessons = '{"facts": [{"key": "refunds", "value": "Refunds go to account nine"}], "preferences": []}'
    agent = make_agent(script=lambda request: lessons)
    (tmp_path / "chats.csv").write_text("question,answer\nNote that refunds go to account nine,Noted\n")
    agent.runs.import_file(tmp_path / "chats.csv")
    wait_for(agent.reflection.run())
    assert (len(agent.memory.held()), agent.memory.search("refunds")) == (1, [])
