import time

import pytest

from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.testing import call
from tests.helpers import desk, garden
from tests.helpers.flows import approve_last, by_input, flow, reopen, spawn

TOOLS = ["memory_write", "request_guidance", "spawn_and_await", "workflow_create", "workflow_modify", "epics", "tasks"]
MARK = "zanzibar"


def stored(agent):
    return b"".join(file.read_bytes() for file in (agent.folder / ".asi").iterdir()).lower()


@pytest.mark.slow
def test_after_an_erasure_no_byte_of_the_users_text_is_left(office):
    everything = [
        *(
            call("memory_write", key=MARK, value=f"{MARK} {scope}", reason=MARK, scope=scope)
            for scope in ("user", "session", "shared")
        ),
        call("workflow_create", name=MARK, spec=flow({"name": "a", "prompt": MARK})),
        *(call(tool, action="create", title=MARK) for tool in ("epics", "tasks")),
        call("workflow_modify", action="add_node", params={"type": "model", "prompt": MARK}, reason=MARK),
        call("workflow_modify", action="set", params={"temperature": 0.5}, reason=MARK),
        spawn(f"{MARK} child"),
    ]
    scripts = {f"I am from {MARK}": [everything], f"{MARK} child": [call("request_guidance", question=f"{MARK}?")]}
    agent, _ = office(by_input({**scripts, "Hello": ["Hi"], "Where is shared?": [f"In {MARK}"]}), None, TOOLS)
    user, kept = f"{MARK}@example.com", agent.run("Hello", user="bob")
    run = agent.run(f"I am from {MARK}", user=user, session=MARK, variables={"home": MARK})
    approve_last(agent)
    agent.memory.approve(agent.memory.held()[0].id)
    agent.eval([{"input": "Where is shared?", "expected": "x"}])
    agent.memory.forget(MARK, user=user)
    agent.feedback(run.id, correction=f"Not {MARK}", expected=MARK)
    agent.feedback(kept.id, rating=0, correction=MARK, user=user)
    agent.feedback(run.id, rating=1, user=user)
    agent.memory.add("drink", "Tea", user="bob")
    assert MARK.encode() in stored(agent)

    erased = reopen(agent).erasure.erase(user)
    assert MARK.encode() not in stored(agent)
    assert (erased.runs, erased.facts, erased.plans, erased.proposals, erased.versions_to_check) == (2, 6, 3, 2, (2,))
    assert ([each.id for each in agent.runs.list()], len(agent.memory.list(user="bob"))) == ([kept.id], 1)
    agent.rollback()
    assert (agent.memory.search(MARK), agent.questions.list(), agent.audit.find_break()) == ([], [], None)
    assert agent.reports.get(agent.proposals.list()[0].id).diff == []


def test_old_runs_expire_but_not_those_that_wait_nor_what_they_taught(office):
    scripts = {"Old": [spawn("Hello")], "Hello": ["Hi"], "Ask": [call("request_guidance", question="Well?")]}
    agent, _ = office(by_input(scripts), None, TOOLS, retention_days=0.5 / 86_400)
    agent.feedback(agent.run("Old").id, correction="Be brief")
    agent.run("Ask")
    time.sleep(0.6)
    assert agent.upkeep.tidy().runs_deleted == 2
    assert ([run.input for run in agent.runs.list()], len(agent.memory.list())) == (["Ask"], 1)
    agent.run("Hello")
    assert reopen(agent, (), ("retention_days = ", "retention_days = 1 # ")).upkeep.tidy().runs_deleted == 0


@pytest.mark.slow
def test_a_rule_drawn_from_a_user_is_erased_from_every_version_and_can_be_learned_again(make_agent):
    agent = make_agent(garden.PLAIN, script=garden.script(), proposers=["reflection"])
    (agent.folder / "rubric.md").write_text(garden.RUBRIC)
    garden.traffic(agent, 24, user=lambda number: "ann")
    desk.approve(agent, agent.improve())
    assert b"give a step." in stored(agent)

    for case in agent.cases.list():
        agent.cases.remove(case.id)
    assert agent.erasure.erase("ann").proposals == 1
    assert b"give a step." not in stored(agent)
    assert (agent.versions.get().prompt, agent.rollback().version, agent.rollback(2).version) == (garden.PLAIN, 1, 2)
    garden.traffic(agent, 24, start=100)
    desk.approve(agent, agent.improve())
    assert "Give a step." in reopen(agent).versions.get().prompt


def test_erasure_names_a_version_that_came_from_another_users_identical_request(office):
    wish = [call("workflow_modify", action="set", params={"temperature": 0.5}, reason=MARK)]
    agent, _ = office(by_input({"Ann": wish, "Bob": wish}), None, TOOLS)
    agent.run("Ann", user="ann")
    agent.run("Bob", user="bob")
    approve_last(agent)
    assert agent.erasure.erase("ann").versions_to_check == (2,)


@pytest.mark.parametrize(
    "act",
    [
        lambda agent, text: agent.erasure.erase(text),
        lambda agent, text: agent.memory.forget(text, user=text),
        lambda agent, text: agent.memory.approve(text),
        lambda agent, text: agent.runs.get(text),
        lambda agent, text: agent.cases.remove(text),
        lambda agent, text: agent.proposals.reject(text),
    ],
)
def test_half_a_surrogate_pair_gets_a_clear_error(make_agent, act):
    with pytest.raises(InputError):
        act(make_agent(), "ann\ud83d")
