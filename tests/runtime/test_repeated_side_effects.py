"""Neither an edit in flight nor a model's retry makes a side effect happen twice."""

import pytest

from agent_self_improvement.testing import call
from tests.helpers.desk import adopt
from tests.helpers.errors import raises_code
from tests.helpers.flows import by_input, flow, outcomes, resume, spawn, trace, use

ASK = {"name": "ask", "type": "question", "question": "Go on?"}
SCRIPT = {"Go": [call("send", what="a"), "Done"], "Send": [call("send", what="a"), "Done"], "Hand on": [spawn("Go")]}


def around(kind, *steps, **keys):
    return {"name": "all", "type": kind, "steps": steps, **keys}


EDITS = {
    "renamed and changed": ([use("send", "a"), ASK], [use("send", "b")]),
    "idempotent, so its key would change": ([use("store", "a"), ASK], [use("store", "b")]),
    "an agent step": ([{"name": "a"}, ASK], [{"name": "b", "prompt": "Send"}]),
    "through a child": ([{"name": "a", "prompt": "Hand on"}, ASK], [{"name": "b", "prompt": "Send"}]),
    "into a later step's name": ([use("send", "a"), ASK], [use("send", "a") | {"name": "ask"}]),
    "inside a loop": ([around("loop", use("send", "a"), ASK, max=1)], [around("loop", use("send", "b"), max=1)]),
    "the step round it has another type": (
        [around("group", use("send", "a"), ASK)],
        [around("loop", use("send", "a"), max=1)],
    ),
}


def paused_then_edited(office, before, after):
    agent, _ = office(by_input(SCRIPT), flow(*before), tools=["spawn_and_await"])
    run = agent.runs.pause(agent.run("Go").id)
    adopt(agent, workflow=flow(*after))
    return agent, run


@pytest.mark.parametrize("edit", EDITS)
def test_a_run_does_not_move_to_a_version_that_could_repeat_its_side_effect(office, edit):
    agent, run = paused_then_edited(office, *EDITS[edit])
    with raises_code("version_changed"):
        resume(agent, run)
    assert (resume(agent, run, keep_version=True).status, len(trace(agent))) == ("waiting", 1)


@pytest.mark.slow
def test_nor_to_one_whose_step_runs_a_copy_of_the_saved_workflow(office):
    agent, _ = office([])
    for name in ("mail", "copy"):
        adopt(agent, workflow=flow(use("send", "a"), ASK), name=name)
    adopt(agent, workflow=flow({"name": "sub", "type": "workflow", "workflow": "mail"}))
    run = agent.runs.pause(agent.run("Go").id)
    adopt(agent, workflow=flow({"name": "sub", "type": "workflow", "workflow": "copy"}))
    with raises_code("version_changed"):
        resume(agent, run)


LOOK = {"name": "look", "type": "tool", "tool": "echo", "arguments": {"value": 1}}


@pytest.mark.parametrize(
    ("before", "after", "sent"),
    [
        ([LOOK, ASK], [use("send", "b")], ["sent b"]),
        ([use("send", "a"), ASK, use("send", "c")], [use("send", "c")], ["sent a", "sent c"]),
        ([around("group", use("send", "a")), ASK], [around("group", use("send", "b"))], ["sent a"]),
    ],
    ids=["only a read is replaced", "steps are only removed", "the change is inside a finished step"],
)
def test_an_edit_that_can_repeat_nothing_is_followed(office, before, after, sent):
    agent, run = paused_then_edited(office, before, after)
    assert (resume(agent, run).status, trace(agent)) == ("completed", sent)


def test_a_model_cannot_repeat_a_call_whose_result_is_unknown(office):
    agent, _ = office(by_input({"Go": [call("send", what="a"), call("send", what="a"), call("send", what="b")]}))
    (agent.folder / "fail-a").touch()
    assert (outcomes(agent.run("Go")), trace(agent)) == (["outage", "refused", "ran"], ["sent a", "sent b"])


def test_it_may_repeat_one_that_is_idempotent_or_that_gave_a_result(office):
    agent, _ = office(by_input({"Go": [*[call("store", what="a")] * 2, *[call("send", what="b")] * 2, "Done"]}))
    (agent.folder / "fail-a").touch()
    assert outcomes(agent.run("Go")) == ["outage", "ran", "ran", "ran"]
