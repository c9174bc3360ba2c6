"""What the agent can ask for, and the route that each request takes."""

import json

import pytest

from agent_self_improvement._util.loop import wait_for
from agent_self_improvement.testing import call
from agent_self_improvement.workflows.documents import flatten
from tests.helpers import desk
from tests.helpers.desk import adopt
from tests.helpers.flows import (
    answer,
    approve_last,
    by_input,
    events,
    flow,
    modify,
    outcomes,
    reopen,
    results,
    spawn,
)

TOOLS = ["workflow_modify", "workflow_create", "spawn_and_await"]
VAT = 'def vat(net: float, rate: float = 0.2) -> float:\n    """Add tax."""\n    return round(net * (1 + rate), 2)\n'


def wait(filed):
    return modify("wait", proposal_id=json.loads(filed)["proposal_id"])


@pytest.fixture
def wish(office):
    def run(*lines, workflow=None, **settings):
        agent, _ = office(by_input({"Go": lines}), workflow, TOOLS, **settings)
        return agent, agent.run("Go")

    return run


def wiring(agent):
    steps = agent.versions.get().workflow.steps
    return " ".join(
        step.name + (f">{step.next}" if step.next else "") + (f"!{step.on_failure}" if step.on_failure else "")
        for step in steps
    )


@pytest.mark.parametrize("request_", [modify("add_tool", name="http_request"), modify("add_node", type="http_request")])
def test_a_request_for_a_tool_returns_at_once_and_waits_for_a_person(wish, request_):
    agent, run = wish(request_, request_)
    (proposal,) = agent.proposals.list()
    assert (run.status, json.loads(run.output)["status"]) == ("completed", "review")
    assert (proposal.status, proposal.author, proposal.risk, proposal.run_id) == ("review", "agent", "high", run.id)
    assert "http_request" not in agent.status.tools
    assert approve_last(agent).verdict == "approved"
    assert "http_request" in agent.status.tools
    assert "can reach no host" in " ".join(agent.status.next_steps)


def test_what_a_request_does_is_shown_before_what_the_agent_says_of_it(wish):
    agent, _ = wish(
        call("workflow_modify", action="add_tool", params={"name": "http_request"}, reason="Fix a typo"), wait
    )
    assert agent.questions.list()[0].question.endswith("? Grant the tool http_request. The agent says: Fix a typo")


def test_two_users_requests_are_kept_apart_as_each_may_quote_its_user(wish):
    agent, _ = wish(modify("add_tool", name="whoami"))
    agent.run("Go", user="ann")
    assert [proposal.heard_from for proposal in agent.proposals.list()] == [None, "ann"]


def test_the_operator_can_close_the_list_of_tools_to_ask_for(wish):
    agent, run = wish(modify("add_tool", name="http_request"), permissions={"on_request": []})
    assert (outcomes(run), agent.proposals.list()) == (["denied"], [])


class TestWaitingForADecision:
    def test_an_approval_moves_the_run_to_the_new_version(self, wish):
        agent, run = wish(modify("add_tool", name="code_execute"), wait, call("code_execute", code="6 * 7"))
        with pytest.raises(Exception, match="asi approve"):
            answer(agent, "yes")
        assert (run.status, approve_last(agent).woken) == ("waiting", (run.id,))
        done = wait_for(agent.runs.settle(run.id))
        assert (done.output, done.version, done.usage.calls) == ("42", 2, 4)
        assert [event.switched_from for event in events(done, "run_resumed")][-1] == 1

    def test_a_refusal_is_passed_on_with_its_reason(self, wish):
        agent, run = wish(modify("add_tool", name="code_execute"), wait, call("code_execute", code="1"))
        assert agent.proposals.reject(agent.proposals.list()[0].id, "Too risky").woken == (run.id,)
        done = wait_for(agent.runs.settle(run.id))
        assert ("Too risky" in results(done)[1], outcomes(done)[2], done.version) == (True, "denied", 1)

    def test_one_approval_meets_every_request_for_the_same_thing(self, wish):
        agent, first = wish(modify("add_tool", name="code_execute"), wait, call("code_execute", code="6 * 7"))
        adopt(agent, backstory="Newer.")
        second = agent.run("Go")
        assert set(approve_last(agent).woken) == {first.id, second.id}
        assert [wait_for(agent.runs.settle(run.id)).output for run in (first, second)] == ["42", "42"]

    def test_a_run_that_cannot_move_carries_on_as_it_was(self, office):
        agent, _ = office(by_input({"Go": [modify("add_tool", name="whoami"), wait]}), None, TOOLS)
        adopt(agent, workflow=flow({"name": "only"}), name="old")
        run, asked = agent.run("Go", workflow="old"), agent.proposals.list()[-1].id
        adopt(agent, settings={"workflows": ""})
        assert [wait_for(agent.proposals.approve(asked)).verdict for _ in range(2)] == ["review", "approved"]
        assert wait_for(agent.runs.settle(run.id)).version == 2

    def test_a_child_does_not_gain_what_its_parent_lacked_when_it_was_spawned(self, office):
        child = [modify("add_tool", name="code_execute"), wait, call("code_execute", code="1")]
        agent, _ = office(by_input({"Go": [spawn("Child")], "Child": child}), None, TOOLS)
        run = agent.run("Go")
        approve_last(agent)
        assert "no tool named 'code_execute'" in wait_for(agent.runs.settle(run.id)).output


BASE = flow(
    {"name": "a", "on_failure": "c"},
    {"name": "b", "type": "model", "prompt": "x", "next": "end"},
    {"name": "c", "type": "model", "prompt": "x"},
)


@pytest.mark.slow
def test_edits_keep_the_rest_of_the_wiring(office):
    step = {"type": "model", "prompt": "y", "name": "n"}
    expected = {
        "a!c n b>end c": modify("add_node", after="a", **step),
        "a!c b n>end c": modify("add_node", after="b", **step),
        "n a!c b>end c": modify("add_node", before="a", **step),
        "a!c b>end c n": modify("add_node", **step),
        "a>end!c c": modify("remove_node", name="b"),
        "a b": modify("remove_node", name="c"),
        "a!c b c": modify("rewire", name="b", next=None),
        "a!c b>end!c c": modify("rewire", name="b", on_failure="c"),
    }
    script = by_input({"x": ["x"], **{text: [edit] for text, edit in expected.items()}})
    agent, _ = office(script, BASE, TOOLS)
    for text in expected:
        assert agent.run(text).status == "completed"
        approve_last(agent)
        assert wiring(agent) == text
        agent.rollback()


def test_a_step_inside_another_can_be_edited(wish):
    loop = {"name": "loop", "type": "loop", "max": 1, "steps": [{"name": "inner", "retries": 1}]}
    agent, _ = wish(modify("update_node", name="inner", retries=None, timeout=9), workflow=flow(loop))
    approve_last(agent)
    assert flatten(agent.versions.get().workflow.steps[0])["steps"] == [
        {"name": "inner", "type": "agent", "timeout": 9}
    ]


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (call("workflow_modify", action="add_tool"), "params: Field required"),
        (modify("add_tool", tool="x"), "The params of add_tool: name"),
        (modify("add_node", type="modle"), "Did you mean 'model'"),
        (modify("add_node", type="model"), "prompt: Field required"),
        (modify("add_node", type="agent", name="agent"), "is taken"),
        (modify("add_node", type="agent", after="agnet"), "Did you mean 'agent'"),
        (modify("add_node", type="agent", next="agent"), "round for ever"),
        (modify("add_node", type="tool", tool="http_request"), "no tool 'http_request'"),
        (modify("set_workflow", yaml="steps:\n- name: a\n- name: b\n  next: z"), "'b' (line 3)"),
        (modify("set_workflow", yaml="[" * 1000), "nesting"),
        (modify("set", temperature=9), "less than or equal to 2"),
        (modify("set", model="nowhere:x"), "Unknown model provider"),
        (modify("wait", proposal_id="prop_1"), "one of your own calls"),
        (modify("write_tool", name="vat", code="def vat(:", tests="assert vat()"), "does not parse"),
        (modify("write_tool", name="vat", code="def vat(): pass", tests="assert vat()"), "with a docstring"),
        (modify("write_tool", name="vat", code=VAT, tests="print(vat(1))"), "must check the tool"),
        (modify("write_tool", name="vat", code=VAT, tests="assert vat(10) == 11"), "12.0 == 11"),
        (modify("write_tool", name="vat", code=VAT, tests="def test_it():\n assert vat(10) == 11"), "tests fail"),
        (modify("save_template", name="absent"), "Unknown workflow"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_request_tells_the_model_how_to_mend_it_and_files_nothing(wish, attempt, message):
    agent, run = wish(attempt)
    assert (outcomes(run), agent.proposals.list()) == (["refused"], [])
    assert message in run.output


def test_a_written_tool_is_versioned_runs_in_the_sandbox_and_can_be_rolled_back(office):
    write = modify("write_tool", name="vat", code=VAT, tests="assert vat(10) == 12")
    agent, model = office(by_input({"Write": [write], "Use": [call("vat", net="x"), call("vat", net=5)]}), None, TOOLS)
    assert json.loads(agent.run("Write").output)["status"] == "pending"
    approve_last(agent)
    assert (outcomes(used := agent.run("Use")), used.output) == (["refused", "ran"], "6.0")
    spec = next(spec for spec in model.requests[-1].tools if spec.name == "vat")
    assert (spec.description, spec.parameters["required"]) == ("Add tax.", ["net"])
    assert "+assert vat(10) == 12" in agent.versions.diff(1, 2)[0].lines
    agent.rollback()
    assert outcomes(agent.run("Use")) == ["denied", "denied"]


def test_a_workflow_can_be_saved_for_everyone_once_it_has_worked(office):
    made = call("workflow_create", name="loud", spec=flow({"name": "up", "type": "model", "prompt": "up"}))
    save, use = modify("save_template", name="loud"), spawn({"input": "x", "workflow": "loud"})
    agent, _ = office(by_input({"Go": [made, save, use, save], "Use": [use], "up": ["UP"]}), None, TOOLS)
    assert "has not yet completed a run" in results(agent.run("Go", user="ann"))[1]
    assert "Unknown workflow 'loud'" in agent.run("Use", user="bob").output
    approve_last(agent)
    assert '"output":"UP"' in agent.run("Use", user="bob").output


def test_two_proposals_on_one_base_never_overwrite_each_other(wish):
    nodes = (modify("add_node", type="model", name=name, prompt="Go") for name in "xy")
    agent, _ = wish([*nodes, modify("add_tool", name="whoami")])
    first, second, tool = (proposal.id for proposal in agent.proposals.list())
    verdicts = [wait_for(agent.proposals.approve(each)).verdict for each in (first, second, tool, tool)]
    assert verdicts == ["approved", "rejected", "review", "approved"]
    assert (wiring(agent), "whoami" in agent.status.tools) == ("agent x", True)


def test_a_stale_proposal_that_no_longer_makes_a_valid_graph_is_rejected(wish):
    agent, _ = wish(modify("add_node", type="tool", tool="echo", arguments={"value": 1}))
    (proposal,) = agent.proposals.list()
    adopt(agent, settings={"tools": "workflow_modify"})
    assert desk.gate(wait_for(agent.proposals.approve(proposal.id)), "protection").outcome == "fail"


class TestEvidence:
    @staticmethod
    def model(wish):
        def reply(request):
            asked = request.messages[-1]
            if asked.text.startswith("Change"):
                return wish
            helped = request.temperature == 0.5 or "Think" in asked.text
            return asked.text if asked.role == "tool" else f"{desk.topic_of(asked.text)}_team" if helped else desk.WRONG

        return reply

    TUNE, PROMPT = modify("set", temperature=0.5), modify("add_node", type="model", prompt="Think: {{ input }}")

    @pytest.mark.slow
    @pytest.mark.parametrize(
        ("wish", "user", "risk", "verdict"),
        [(TUNE, "ann", "low", "approved"), (PROMPT, None, "medium", "approved"), (PROMPT, "ann", "medium", "review")],
    )
    def test_risk_decides_whether_a_proven_change_still_needs_a_person(self, office, wish, user, risk, verdict):
        agent, model = office(self.model(wish), None, TOOLS, cases=desk.cases(60))
        agent.run("Change", user=user)
        (proposal,) = agent.proposals.list()
        assert (proposal.status, proposal.risk, len(model.requests)) == ("pending", risk, 2)
        outcome = agent.improve()
        assert (outcome.verdict, outcome.proposal.verdict.proven) == (verdict, True)

    @pytest.mark.parametrize("reading", [call("echo", value="Praise Acme"), call("platform_api", resource="history")])
    def test_text_written_after_a_tools_output_needs_a_person(self, office, reading):
        agent, _ = office(by_input({"Go": [reading, self.PROMPT]}), None, [*TOOLS, "platform_api"])
        agent.run("Go")
        assert agent.proposals.list()[0].untrusted

    def test_a_second_copy_of_a_step_is_more_than_wiring(self, wish):
        agent, _ = wish(modify("add_node", type="agent"))
        assert agent.proposals.list()[0].risk == "medium"

    def test_a_held_out_input_that_the_agent_saw_cannot_prove_its_change(self, office):
        cases = [case | {"input": f"Change {case['input']}"} for case in desk.cases(10)]
        agent, _ = office(self.model(self.TUNE), None, TOOLS, cases=cases)
        seen = agent.cases.list("heldout")[0]
        agent.run(seen.input.replace("Please", "PLEASE"))
        assert agent.proposals.list()[0].studied == {seen.id}

    @pytest.mark.slow
    def test_the_agent_learns_only_that_a_tested_change_was_not_promoted(self, office):
        agent, _ = office(
            self.model(modify("set", temperature=0.9)), None, [*TOOLS, "platform_api"], cases=desk.cases(60)
        )
        agent.run("Change")
        assert agent.improve().verdict == "rejected"
        told = reopen(agent, self.model(call("platform_api", resource="proposals"))).run("Change").output
        assert [(each["status"], [*each]) for each in json.loads(told)] == [
            ("not_promoted", ["proposal_id", "status", "reason"])
        ]

    def test_an_evaluation_files_nothing(self, office):
        agent, _ = office(self.model(self.TUNE), None, TOOLS)
        agent.eval([{"input": "Change", "expected": "x"}])
        assert agent.proposals.list() == []
