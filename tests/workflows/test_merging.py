"""Two edits of one workflow, made on the same version."""

from itertools import product

import pytest

from agent_self_improvement.contracts.artifacts import Step, Workflow
from agent_self_improvement.workflows.graph import GraphChecker, successors
from agent_self_improvement.workflows.graph_edits import GraphEditor
from agent_self_improvement.workflows.merging import merge
from agent_self_improvement.workflows.nodes.agent import AgentNode
from tests.helpers import desk, flows
from tests.helpers.flows import flow, use

GRAPHS = GraphChecker({"agent": AgentNode}, None)
EDITOR, NAMES = GraphEditor(GRAPHS), "abcde"
BASE = Workflow(steps=tuple(Step(name=name) for name in NAMES))
EDITS = [*product(["before", "after", "remove", "update"], NAMES)]


def edited(workflow, edit, side):
    action, name = edit
    if action == "update":
        return EDITOR.update(workflow, name, {"prompt": side})
    return (
        EDITOR.remove(workflow, name) if action == "remove" else EDITOR.add(workflow, Step(name=side), **{action: name})
    )


def walk(workflow):
    leads, steps, name = successors(workflow.steps), {it.name: it for it in workflow.steps}, workflow.steps[0].name
    while name != "end":
        yield name, steps[name].config
        name = leads[name]


def test_edits_far_apart_merge_as_if_made_in_turn_and_no_edit_is_lost_unsaid():
    for one, other in product(EDITS, EDITS):
        ours, theirs = edited(BASE, one, "ours"), edited(BASE, other, "theirs")
        merged = merge(GRAPHS, BASE, ours, theirs)
        if abs(NAMES.index(one[1]) - NAMES.index(other[1])) > 1:
            assert merged.clashes == ()
        if not merged.clashes and one != other:
            first, second = sorted([(one, "ours"), (other, "theirs")], key=lambda each: each[0][0] == "remove")
            assert [*walk(merged.workflow)] == [*walk(edited(edited(BASE, *first), *second))]


@pytest.mark.parametrize(
    ("second", "sent"),
    [
        ([use("send", "a"), use("send", "b"), use("send", "c")], ["sent edited", "sent b", "sent c"]),
        ([use("store", "a"), use("send", "b")], None),
    ],
)
def test_a_proposal_carries_over_unless_the_same_step_changed(office, second, sent):
    agent, _ = office(workflow=flow(use("send", "a"), use("send", "b")))
    waiting = agent.propose(workflow=flow(*second)).proposal_id
    desk.adopt(agent, workflow=flow(use("send", "a", arguments={"what": "edited"}), use("send", "b")))
    outcome = flows.wait_for(agent.proposals.approve(waiting))
    if sent is None:
        assert [gate.code for gate in outcome.proposal.verdict.objections] == ["conflict"]
        return
    assert (outcome.verdict, flows.wait_for(agent.proposals.approve(waiting)).verdict) == ("review", "approved")
    agent.run("Go")
    assert flows.trace(agent) == sent


def test_edits_that_are_valid_only_apart_are_a_conflict(office):
    agent, _ = office(workflow=flow(use("send", "a"), use("send", "b"), use("send", "c")))
    reader = use("send", "c", arguments={"what": "{{ steps.a }}"})
    waiting = agent.propose(workflow=flow(use("send", "a"), use("send", "b"), reader)).proposal_id
    desk.adopt(agent, workflow=flow(use("send", "b"), use("send", "c")))
    outcome = flows.wait_for(agent.proposals.approve(waiting))
    assert [gate.code for gate in outcome.proposal.verdict.objections] == ["conflict"]
