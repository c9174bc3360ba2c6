"""The optimizer extension point, used from outside the package."""

import json
from pathlib import Path

import pytest

from agent_self_improvement.contracts.artifacts import EXAMPLES, ChangeSet, ExampleSet
from agent_self_improvement.contracts.components.optimizers import Candidate
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.improvement import Draft, ProposerTraits
from agent_self_improvement.contracts.stored.search import CandidateSummary
from agent_self_improvement.testing.suites import OptimizerContract
from tests.helpers import desk
from tests.helpers.cli import Cli
from tests.optimize import outside

CLIMBER = "tests.optimize.outside:HillClimber"
ROUTER = """
from agent_self_improvement import improvable, pinned_prompt

@improvable("Route the ticket.")
def route(text):
    return "billing_team" if "billing" in pinned_prompt().text else "no idea"
"""
EVERY_TOPIC = f"Know {' '.join(desk.TOPICS)}."


@pytest.mark.parametrize("optimizer", ["default", CLIMBER])
class TestOptimizers(OptimizerContract):
    pass


@pytest.fixture
def improve_with(monkeypatch):
    """Runs `improve` with an async function as the optimizer."""

    def improve(agent, optimize, **options):
        monkeypatch.setattr(outside, "Inline", type("Inline", (), {"optimize": staticmethod(optimize)}), raising=False)
        return agent.improve(optimizer="tests.optimize.outside:Inline", **options)

    return improve


@pytest.mark.slow
def test_the_setting_chooses_an_optimizer_whose_chain_of_edits_becomes_one_proposal(make_agent):
    agent = make_agent(cases=desk.cases(200), optimizer=CLIMBER)
    outcome = agent.improve()
    assert (outcome.verdict, outcome.proposal.author, agent.eval().score) == ("approved", CLIMBER, 1)
    assert [each.parents for each in outcome.candidates] == [(), ("0",), ("1",), ("2",), ("3",), ("4",)]
    scores = [each.score for each in outcome.candidates]
    assert (scores[0], scores[-1], scores) == (0, 1, sorted(scores))
    assert outcome.candidates[-1].parts == tuple(sorted(outcome.proposal.change.changes))


@pytest.mark.slow
def test_the_command_line_takes_an_optimizer_from_the_agents_folder_and_lists_its_candidates(tmp_path):
    (tmp_path / "climb.py").write_text(Path(outside.__file__).read_text())
    (tmp_path / "router.py").write_text(ROUTER)
    (tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, desk.cases(60, ["billing"]))))
    asi = Cli(tmp_path)
    asi("init", "--entry", "router:route", "--model", "openai:unused")
    asi("cases", "add", "cases.jsonl")
    outcome = asi.json("improve", "--optimizer", "climb:HillClimber")
    assert outcome["candidates"] == [
        {"id": "0", "parents": [], "parts": [], "score": 0},
        {"id": "1", "parents": ["0"], "parts": ["rule/0001"], "score": 1},
    ]


def test_a_merge_has_both_parents_and_both_edits(make_agent, improve_with):
    async def optimize(search):
        first = search.add(outside.rule(1, "Know billing shipping."), search.baseline)
        second = search.add(outside.rule(2, "Know returns account sales."), search.baseline)
        await search.compare(merged := search.merge(first, second), search.cases[:20])
        assert set(merged.scores.values()) == {1} and set(merged.gains.values()) == {0, 1}
        return merged

    outcome = improve_with(make_agent(cases=desk.cases(100)), optimize)
    merged = outcome.candidates[-1]
    assert (outcome.verdict, merged.parents, merged.parts) == ("approved", ("1", "2"), ("rule/0001", "rule/0002"))


def test_an_optimizer_is_given_no_held_out_case_and_can_neither_score_nor_show_one(make_agent, model, improve_with):
    agent = make_agent(cases=desk.cases(100))
    heldout, learn = agent.cases.list("heldout")[0], agent.cases.list("learn")[0]

    async def optimize(search):
        assert {case.input for case in search.cases} == desk.inputs(agent, "learn")
        examples = ExampleSet(cases=(heldout.ref, learn.ref), count=2)
        candidate = search.add(Draft(change=ChangeSet(changes={EXAMPLES: examples}), rationale="Two."), search.baseline)
        assert [case.id for case in candidate.blueprint.examples] == [learn.id]
        for score in (search.evaluate, search.compare):
            await score(candidate, search.cases[:3])
            with pytest.raises(InputError):
                await score(candidate, [heldout])

    assert improve_with(agent, optimize).verdict == "none"
    assert learn.input in desk.texts(model.requests) and heldout.input not in desk.texts(model.requests)


def test_a_finalist_must_come_from_the_search(make_agent, improve_with):
    async def optimize(search):
        real = search.add(outside.rule(1, EVERY_TOPIC), search.baseline)
        return Candidate(real.id, real.blueprint, real.submission, real.parents)

    agent = make_agent(cases=desk.cases(60))
    with pytest.raises(InputError) as raised:
        improve_with(agent, optimize)
    assert (raised.value.code, agent.proposals.list()) == ("invalid_finalist", [])


def test_an_edit_that_fails_a_gate_never_becomes_a_candidate(make_agent, improve_with):
    async def optimize(search):
        assert search.add(outside.rule(1, "Promise a refund."), search.baseline) is None
        return search.add(outside.rule(1, EVERY_TOPIC), search.baseline)

    outcome = improve_with(make_agent(cases=desk.cases(60), gates={"forbidden": ["refund"]}), optimize)
    assert (outcome.verdict, len(outcome.candidates)) == ("approved", 2)


def test_an_optimizer_that_never_stops_is_held_to_its_share_of_the_budget(make_agent, model, improve_with):
    async def optimize(search):
        for number in range(1, 1000):
            await search.evaluate(search.add(outside.rule(number, f"Try {number}."), search.baseline), search.cases)

    outcome = improve_with(make_agent(cases=desk.cases(60)), optimize, max_calls=100)
    assert (outcome.verdict, len(model.requests)) == ("none", 60)


@pytest.mark.slow
def test_a_rule_written_with_an_end_users_case_in_reach_needs_a_person_and_is_erased_with_them(make_agent):
    agent = make_agent(cases=desk.cases(100), optimizer=CLIMBER)
    for case in desk.cases(10, start=100):
        agent.feedback(agent.run(case["input"], user="ann").id, expected=case["expected"], user="ann")
    outcome = agent.improve()
    assert (outcome.verdict, desk.gate(outcome, "safety").code) == ("review", "end_user_cases")
    desk.approve(agent, outcome)
    assert "One answer is" in agent.versions.get().prompt
    agent.erasure.erase("ann")
    assert "One answer is" not in agent.versions.get().prompt


def test_an_unknown_optimizer_is_refused_before_anything_is_spent(make_agent, model):
    with pytest.raises(InputError, match="Did you mean 'default'"):
        make_agent(cases=desk.cases(60)).improve(optimizer="defualt", dry_run=True)
    with pytest.raises(InputError, match="Did you mean 'default'"):
        make_agent(folder="other", optimizer="defualt")
    assert model.requests == []


def test_a_proposer_may_leave_out_its_traits_but_not_get_one_wrong():
    class Plain:
        pass

    class Mistaken:
        treats = "format"

    assert ProposerTraits.of(Plain()) == ProposerTraits(treats=None, is_costly=False, is_optional=False)
    with pytest.raises(InputError, match=r"Mistaken.*treats"):
        ProposerTraits.of(Mistaken())


def test_a_candidate_that_was_stored_without_a_lineage_opens():
    stored = {"author": "examples", "rationale": "Three.", "is_addition": False, "is_kept": True, "gain": 0.5}
    opened = CandidateSummary.model_validate_json(json.dumps({**stored, "cases": 10, "usage": {"calls": 10}}))
    assert (opened.gain, opened.parents, opened.score) == (0.5, (), None)


def test_a_merge_does_not_bring_back_what_the_parent_has_replaced(make_agent, improve_with):
    async def optimize(search):
        def showing(count):
            examples = ExampleSet(cases=tuple(case.ref for case in search.cases[:count]), count=count)
            return Draft(change=ChangeSet(changes={EXAMPLES: examples}), rationale=f"Show {count}.")

        fork = search.add(showing(2), search.baseline)
        return search.merge(search.add(showing(9), fork), search.add(outside.rule(1, EVERY_TOPIC), fork))

    changes = improve_with(make_agent(cases=desk.cases(60)), optimize).proposal.change.changes
    assert (changes[EXAMPLES].count, changes["rule/0001"].text) == (9, EVERY_TOPIC)
