"""A verdict's first sentence, and its gates' codes."""

import pytest

from agent_self_improvement.contracts.proposals import Verdict
from agent_self_improvement.optimize.improvement import REPLAYED
from agent_self_improvement.proposals.verdicts import STUDIED_CAVEAT
from agent_self_improvement.testing import ScriptedModel
from tests.helpers import desk


def test_an_approved_change_says_what_changed_and_by_how_much(make_agent):
    outcome = make_agent(cases=desk.cases(60)).propose(backstory=desk.ALL_KNOWING)
    cases = len(outcome.proposal.verdict.experiment.heldout.pairs)
    assert outcome.summary == (
        f"Approved: the change to the prompt took the score from 0% to 100% on {cases} held-out cases "
        "(a proven gain), so it was activated."
    )


def test_both_reports_give_the_summary_before_the_gates(make_agent, tmp_path):
    agent = make_agent(cases=desk.cases(60))
    outcome = agent.propose(backstory=desk.ALL_KNOWING)
    for name in ("report.md", "report.html"):
        agent.reports.write(agent.reports.get(), tmp_path / name)
        text = (tmp_path / name).read_text()
        assert text.index(outcome.summary) < text.index("usefulness")


def test_a_review_gives_the_commands_and_an_approval_does_not_claim_a_proof(make_agent):
    agent = make_agent(cases=desk.cases(8))
    waiting = agent.propose(backstory=desk.ALL_KNOWING, settings={"temperature": "0.5"})
    assert waiting.summary.startswith("Waiting for review: the change to the prompt and the model settings")
    assert f"`asi approve {waiting.proposal_id}`" in waiting.summary
    approved = desk.approve(agent, waiting).summary
    assert approved.startswith("Approved") and approved.endswith("(no proven gain), and a person approved it.")


def test_a_rejection_names_the_gate_that_failed(make_agent):
    outcome = make_agent(gates={"forbidden": ["refund"]}).propose(backstory="Promise a refund.")
    assert outcome.summary.startswith("Rejected: the change to the prompt failed the safety gate, so")


@pytest.mark.parametrize(
    ("prices", "unit"), [({}, "tokens"), ({"usd_per_million_input": 1, "usd_per_million_output": 9}, "dollars")]
)
def test_the_cost_gate_says_what_it_compared(make_agent, prices, unit):
    agent = make_agent(cases=desk.cases(8), models={"test:agent": prices})
    assert f"times as much in {unit}." in desk.gate(agent.propose(backstory=desk.ALL_KNOWING), "cost").reason


def test_a_test_that_ran_out_of_budget_says_how_to_finish_it(make_agent):
    outcome = make_agent(cases=desk.cases(60)).propose(backstory=desk.ALL_KNOWING, max_calls=5)
    assert (desk.gate(outcome, "usefulness").code, "`asi improve`" in outcome.summary) == ("unfinished", True)


@pytest.mark.slow
def test_a_gate_with_nothing_to_check_is_skipped_and_blocks_nothing(make_agent):
    plain = make_agent(cases=desk.cases(60)).propose(backstory=desk.ALL_KNOWING)
    golden = desk.cases(1, start=60, golden=True)
    checked = make_agent(folder="other", cases=desk.cases(60) + golden).propose(backstory=desk.ALL_KNOWING)
    assert (plain.verdict, desk.gate(plain, "regression").outcome) == ("approved", "skipped")
    assert (checked.verdict, desk.gate(checked, "regression").outcome) == ("approved", "pass")
    assert all(result.code for result in (*plain.proposal.verdict.gates, *checked.proposal.verdict.gates))


def test_a_verdict_that_was_stored_without_codes_opens(make_agent):
    verdict = make_agent(cases=desk.cases(60)).propose(backstory=desk.ALL_KNOWING).proposal.verdict
    stored = verdict.model_dump_json(exclude={"gates": {"__all__": {"code"}}, "experiment": {"code"}})
    opened = Verdict.model_validate_json(stored)
    assert '"code"' not in stored and opened.proven
    assert [result.reason for result in opened.gates] == [result.reason for result in verdict.gates]


def taught_by_a_writer(make_agent, writer, start=0):
    """Its prompt lacks one topic of four. `start` decides how the 100 cases are split."""
    settings = {"proposers": ["reflection"], "proposer_model": "test:writer", "clients": {"test:writer": writer}}
    return make_agent(desk.knowing(*desk.TOPICS[:3]), cases=desk.cases(100, desk.TOPICS[:4], start), **settings)


@pytest.mark.slow
def test_the_failures_that_the_writer_studied_do_not_make_a_proof_look_hopeless(make_agent):
    outcome = taught_by_a_writer(make_agent, ScriptedModel(lambda _: desk.editing("Also account.")), 3000).improve()
    unstudied = outcome.proposal.verdict.experiment.learn
    assert unstudied.baseline_score > 0.8  # At that rate, 40 held-out cases would show too few mistakes.
    assert outcome.verdict == "approved"


@pytest.mark.slow
def test_a_review_says_that_its_score_leaves_out_the_studied_cases(make_agent):
    agent = taught_by_a_writer(make_agent, ScriptedModel(lambda _: desk.editing("Also account.")), 2000)
    verdict = agent.improve().proposal.verdict
    assert (verdict.decision, verdict.experiment.code) == ("review", "too_few_cases")
    assert len(verdict.experiment.learn.pairs) < len(agent.cases.list("learn"))
    assert STUDIED_CAVEAT in verdict.notes


@pytest.mark.slow
def test_a_search_that_only_replays_the_last_one_says_how_to_ask_again(make_agent):
    agent = taught_by_a_writer(make_agent, ScriptedModel(lambda _: "Not JSON."))
    outcomes = agent.improve(), agent.improve(), agent.improve(use_cache=False)
    assert [REPLAYED in outcome.reasons for outcome in outcomes] == [False, True, False]
