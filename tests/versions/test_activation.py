import asyncio
import sqlite3
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_self_improvement import Agent
from agent_self_improvement._util.loop import wait_for
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.testing import ScriptedModel
from tests.helpers import desk
from tests.helpers.desk import adopt, approve


def test_a_version_has_its_parent_author_rationale_and_diff(make_agent):
    agent = make_agent("Be brief.\n")
    adopt(agent, backstory="Be kind.\n", rationale="Warmer.")
    version = agent.versions.get().version
    assert (version.number, version.parent, version.author, version.rationale) == (2, 1, "operator", "Warmer.")
    assert not version.proven
    assert agent.versions.diff(1, 2)[0].lines[1:] == ("-Be brief.", "+Be kind.")


def test_rolling_back_again_keeps_going_back(make_agent):
    agent = make_agent("One")
    for text in ("Two", "Three"):
        adopt(agent, backstory=text)
    assert [agent.rollback().version, agent.rollback().version] == [2, 1]
    with pytest.raises(InputError, match="nothing to roll back"):
        agent.rollback()
    assert [agent.rollback(3).version, agent.rollback().version] == [3, 1]


def test_returning_to_earlier_content_reuses_its_number(make_agent):
    agent = make_agent("One")
    assert [adopt(agent, backstory=text).version for text in ("Two", "One")] == [2, 1]
    assert agent.rollback().version == 2


@pytest.mark.slow
def test_a_rollback_holds_from_the_next_run_of_another_agent_object(make_agent, model):
    serving = make_agent(cases=desk.cases(60))
    serving.improve()
    assert serving.run("About this, about billing").version == 2
    Agent.open(serving.folder).rollback()
    run = serving.run("A note about billing")
    assert (run.version, run.output) == (1, desk.WRONG)


def test_a_stale_proposal_is_rebased_and_judged_again(make_agent):
    agent = make_agent("One")
    stale = agent.propose(settings={"temperature": 0.5})
    adopt(agent, backstory="Two")
    first, second = approve(agent, stale), approve(agent, stale)
    assert (first.verdict, second.verdict, "Not approved yet" in first.reasons[-1]) == ("review", "approved", True)
    active = agent.versions.get()
    assert (active.prompt, active.settings.temperature, active.version.parent) == ("Two", 0.5, 2)


def test_a_stale_proposal_cannot_overwrite_what_changed_since(make_agent):
    agent = make_agent("One")
    stale = agent.propose(backstory="Rival")
    adopt(agent, backstory="Two")
    assert "changed after it was filed" in approve(agent, stale).reasons[0]
    with pytest.raises(InputError, match="conflict"):
        approve(agent, stale)
    assert agent.versions.get().prompt == "Two"


@pytest.mark.slow
def test_a_change_activated_during_an_experiment_forces_a_new_one(make_agent):
    def script(request):
        if len(agent.versions.list()) == 1 and request.messages[-1].text in heldout:
            with ThreadPoolExecutor(1) as pool:  # Another process, as far as this job can tell.
                pool.submit(lambda: asyncio.run(agent.proposals.approve(rival.proposal_id))).result()
        return desk.answer(request)

    agent = make_agent(script=script)
    rival = agent.propose(settings={"temperature": 0.5})
    agent.cases.add(desk.cases(60))
    heldout = desk.inputs(agent, "heldout")
    outcome = agent.propose(backstory=desk.ALL_KNOWING)
    assert (outcome.verdict, outcome.version, agent.versions.get().settings.temperature) == ("approved", 3, 0.5)
    assert [entry.action for entry in agent.audit.list()].count("heldout.opened") == 2


@pytest.mark.slow
def test_of_rival_approvals_on_one_base_exactly_one_activates(make_agent):
    agent = make_agent("One")
    rivals = [agent.propose(backstory=f"Rival {number}") for number in range(6)]

    def approve_alone(outcome):
        other = Agent.open(agent.folder, clients={"test:agent": ScriptedModel([])})
        return asyncio.run(other.proposals.approve(outcome.proposal_id)).verdict

    with ThreadPoolExecutor(6) as pool:
        assert sorted(pool.map(approve_alone, rivals)) == ["approved"] + ["rejected"] * 5
    assert len(agent.versions.list()) == 2


@pytest.mark.slow
def test_a_verdict_that_outlived_its_cases_no_longer_proves_anything(make_agent):
    agent = make_agent(cases=desk.cases(60))
    outcome = agent.propose(backstory=desk.ALL_KNOWING, review=True)
    agent.cases.edit(outcome.proposal.verdict.experiment.heldout.pairs[0].case_id, expected="another_team")
    assert not approve(agent, outcome).proposal.proven


def test_a_decision_is_made_once(make_agent):
    agent = make_agent()
    kept, dropped = agent.propose(backstory="Kept"), agent.propose(backstory="Dropped")
    assert agent.proposals.reject(dropped.proposal_id, "No.").verdict == "rejected"
    approve(agent, kept)
    for outcome in (kept, dropped):
        with pytest.raises(InputError, match="already"):
            approve(agent, outcome)
        with pytest.raises(InputError, match="already"):
            agent.proposals.reject(outcome.proposal_id)


@pytest.mark.parametrize(
    ("statement", "fault"),
    [
        ("UPDATE audit_log SET actor = 'someone' WHERE sequence = 2", "entry 2 was edited"),
        ("DELETE FROM audit_log WHERE sequence = 2", "entry 2 is missing"),
        ("DELETE FROM audit_log WHERE sequence = 5", "ends at entry 4"),
        ("UPDATE audit_log SET sequence = 10 - sequence WHERE sequence < 3", "entry 1 is missing"),
    ],
)
def test_the_audit_chain_shows_tampering(make_agent, statement, fault):
    agent = make_agent()
    adopt(agent, backstory="Two")
    assert agent.audit.find_break() is None
    with closing(sqlite3.connect(agent.folder / ".asi/store.db")) as database, database:
        database.execute(statement)
    assert fault in agent.audit.find_break()


@pytest.mark.slow
@settings(max_examples=20)
@given(
    st.lists(
        st.tuples(st.sampled_from(["backstory", "settings", "approve", "reject", "rollback"]), st.integers(0, 3)),
        max_size=14,
    )
)
def test_any_sequence_of_operations_leaves_a_whole_history(operations):
    with tempfile.TemporaryDirectory() as folder:
        agent = Agent.create(folder, "test:agent", backstory="Text 0", clients={"test:agent": ScriptedModel([])})
        contents = {}
        for operation, number in operations:
            filed = [proposal.id for proposal in agent.proposals.list()] or ["none"]
            chosen = filed[-1 - number % len(filed)]
            with suppress(InputError):
                {
                    "backstory": lambda n=number: agent.propose(backstory=f"Text {n}"),
                    "settings": lambda n=number: agent.propose(settings={"context_budget": n}),
                    "approve": lambda chosen=chosen: wait_for(agent.proposals.approve(chosen)),
                    "reject": lambda chosen=chosen: agent.proposals.reject(chosen),
                    "rollback": lambda n=number: agent.rollback(n or None),
                }[operation]()
            active = agent.versions.get()
            assert contents.setdefault(active.number, active.artifacts) == active.artifacts
            assert (agent.folder / "backstory.md").read_text() == active.prompt
        moves = agent.versions.activations()
        assert [move.previous for move in moves] == [None, *(move.version for move in moves[:-1])]
        assert [version.number for version in agent.versions.list()] == sorted({1, *contents})
        assert agent.audit.find_break() is None
