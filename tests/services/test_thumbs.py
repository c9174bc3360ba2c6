from math import comb

import pytest

from agent_self_improvement.contracts.errors import InputError, MachineryError
from agent_self_improvement.contracts.judging import Agreement
from agent_self_improvement.support.loop import wait_for
from agent_self_improvement.testing import ScriptedModel
from tests.helpers import desk, garden


@pytest.fixture
def gardener(make_agent):
    def make(judge=garden.sound, rubric=garden.RUBRIC, **settings):
        model = ScriptedModel(garden.script(judge))
        settings = {"proposers": ["reflection"], **settings}
        agent = make_agent(garden.PLAIN, clients={"test:agent": model}, **settings)
        if rubric:
            (agent.folder / "rubric.md").write_text(rubric)
        return agent, model

    return make


def test_improve_drafts_a_rubric_and_compares_nothing_until_a_person_confirms_it(gardener):
    agent, model = gardener(rubric=None)
    garden.traffic(agent, 30)
    assert "would draft" in agent.improve(dry_run=True).reasons[0] and not agent.rubric.text
    first, second = agent.improve(), agent.improve()
    assert (first.verdict, first.usage.calls, second.verdict, second.usage.calls) == ("none", 1, "none", 0)
    assert "asi rubric confirm" in second.reasons[0]
    assert agent.rubric.text.count("- gives a step to take") == 1 and "jo@" not in agent.rubric.text
    studied = desk.texts(garden.asking(model.requests, "criteria"))
    assert not [text for text in desk.inputs(agent, "heldout") if text in studied]
    agent.rubric.confirm()
    assert agent.improve().verdict == "review"
    with pytest.raises(InputError, match="in use"):
        wait_for(agent.rubric.draft())


def test_right_answers_are_preferred_to_a_rubric(gardener):
    agent, _ = gardener(rubric=None, cases=desk.cases(3))
    garden.traffic(agent, 10)
    agent.improve()
    assert (agent.rubric.text, len(agent.cases.list())) == ("", 3)


def test_a_checked_judge_can_prove_a_gain(gardener):
    agent, model = gardener()
    garden.traffic(agent, 130)
    outcome = agent.improve()
    experiment = outcome.proposal.verdict.experiment
    assert (outcome.verdict, experiment.heldout.by, experiment.judge.share) == ("approved", "judge", 1)
    proposer_saw = desk.texts(garden.asking(model.requests, "add"))
    assert "A person disliked it" in proposer_saw
    assert not [text for text in desk.inputs(agent, "heldout") if text in proposer_saw]


@pytest.mark.parametrize(
    ("judge", "runs", "share"),
    [(garden.sound, 40, 1), (lambda a, b: "a", 130, 0.5)],
    ids=["too few ratings", "always the first"],
)
def test_an_unchecked_judge_leads_only_to_a_review_and_spends_no_try(gardener, judge, runs, share):
    agent, _ = gardener(judge)
    garden.traffic(agent, runs)
    outcome = agent.improve()
    assert (outcome.verdict, outcome.proposal.verdict.experiment.judge.share) == ("review", share)
    assert any("unchecked" in reason for reason in outcome.reasons) and agent.status.failed_tries == 0
    assert "Compare answers blind" in agent.reports.get().commands


def test_a_judge_that_people_contradict_cannot_reject_either(gardener):
    agent, _ = gardener(lambda a, b: garden.sound(b, a))
    garden.traffic(agent, 130)
    outcome = agent.propose(backstory=garden.HELPFUL)
    assert (outcome.verdict, outcome.proposal.verdict.experiment.judge.share) == ("review", 0)


def test_an_unreadable_judge_is_an_error_and_no_score(gardener):
    agent, _ = gardener(lambda a, b: "neither")
    garden.traffic(agent, 30)
    with pytest.raises(MachineryError, match="judge gave no verdict"):
        agent.propose(backstory=garden.HELPFUL)


def test_a_coin_seldom_passes_for_a_judge():

    passes = (comb(20, heads) for heads in range(21) if Agreement(agreed=heads, disagreed=20 - heads).is_checked)
    assert 0.01 < sum(passes) / 2**20 < 0.025


def test_blind_picks_prove_a_change_and_check_the_judge(gardener):
    agent, _ = gardener()
    garden.traffic(agent, 80, rated_every=None)
    proposal_id = agent.propose(backstory=garden.HELPFUL).proposal_id
    early, halfway = garden.pick(agent, proposal_id, most=3)
    assert (halfway.verdict, agent.status.failed_tries) == ("review", 1)
    late, outcome = garden.pick(agent, proposal_id)
    shown = early + late
    assert (outcome.verdict, outcome.proposal.proven, agent.status.failed_tries) == ("approved", True, 0)
    assert {garden.STEP in pair.a for pair in shown} == {True, False}
    assert len({pair.input for pair in shown} & desk.inputs(agent, "heldout")) == len(shown)
    assert wait_for(agent.rubric.check_judge()) == Agreement(agreed=len(shown))


@pytest.mark.parametrize(
    ("choose", "verdict"), [(lambda a, b: "same", "review"), (lambda a, b: garden.sound(b, a), "rejected")]
)
def test_picks_that_do_not_favour_the_change_never_approve_it(gardener, choose, verdict):
    agent, _ = gardener()
    garden.traffic(agent, 80, rated_every=None)
    _, outcome = garden.pick(agent, agent.propose(backstory=garden.HELPFUL).proposal_id, choose)
    assert (outcome.verdict, agent.status.failed_tries) == (verdict, 1)


def test_removing_the_cases_that_a_change_lost_does_not_remove_the_losses(gardener):
    agent, _ = gardener()
    garden.traffic(agent, 60, rated_every=None)
    proposal_id = agent.propose(backstory=garden.HELPFUL).proposal_id
    lost, _ = garden.pick(agent, proposal_id, lambda a, b: garden.sound(b, a), most=3)
    for pair in lost:
        agent.cases.remove(pair.case_id)
    _, outcome = garden.pick(agent, proposal_id)
    assert (outcome.verdict, outcome.proposal.verdict.experiment.heldout.broken) == ("review", 3)


def test_with_too_few_cases_picks_inform_a_review_and_spend_no_try(gardener):
    agent, _ = gardener()
    garden.traffic(agent, 12, rated_every=None)
    shown, outcome = garden.pick(agent, agent.propose(backstory=garden.HELPFUL).proposal_id)
    assert shown and {pair.input for pair in shown} <= desk.inputs(agent, "learn")
    assert (outcome.verdict, agent.status.failed_tries) == ("review", 0)


def test_a_pick_out_of_turn_or_of_no_side_is_refused(gardener):
    agent, _ = gardener()
    garden.traffic(agent, 30, rated_every=None)
    proposal_id = agent.propose(backstory=garden.HELPFUL).proposal_id
    pair = wait_for(agent.picks.next(proposal_id))
    with pytest.raises(InputError, match="a, b or same"):
        wait_for(agent.picks.pick(proposal_id, pair.case_id, "new"))
    wait_for(agent.picks.pick(proposal_id, pair.case_id, " A"))
    with pytest.raises(InputError, match="not the pair"):
        wait_for(agent.picks.pick(proposal_id, pair.case_id, "a"))


def test_a_liked_answer_is_an_example_until_it_is_disliked(gardener):
    agent, _ = gardener()
    runs = {run.input: run for run in garden.traffic(agent, 20)}
    agent.improve(dry_run=True)
    liked = [case for case in agent.cases.list() if case.expected]
    assert liked and all(case.split == "learn" and garden.STEP in case.expected for case in liked)
    agent.feedback(runs[liked[0].input].id, rating=0)
    agent.cases.remove(liked[1].id)
    agent.improve(dry_run=True)
    assert [case.expected for case in agent.cases.find([liked[0].id, liked[1].id]).values()] == [None]


def test_end_users_runs_are_capped_scrubbed_need_a_person_and_are_erased(gardener):
    agent, _ = gardener()
    garden.traffic(agent, 170, user=lambda number: f"user-{number % 10}")
    agent.run("Xyzzy is ill, write to ann@example.com", user="ann", variables={"phone": ["+44 20 7946 0958"]})
    garden.traffic(agent, 40, rated_every=None, start=200, user=lambda number: "flood")
    outcome = agent.improve()
    assert (outcome.proposal.verdict.proven, desk.gate(outcome, "safety").outcome) == (True, "review")
    stored = "".join(case.model_dump_json() for case in agent.cases.list())
    assert (stored.count('"flood"'), "Xyzzy" in stored, "ann@" in stored, "7946" in stored) == (25, True, False, False)
    agent.erasure.erase("ann")
    assert not [path for path in (agent.folder / ".asi").iterdir() if b"Xyzzy" in path.read_bytes()]


def test_open_cases_rest_without_a_rubric_and_give_way_to_a_file(gardener):
    agent, _ = gardener(evidence={"heldout_max": 10}, proposers=["examples"])
    garden.traffic(agent, 25)
    assert 0.3 < agent.improve(dry_run=True).plan.heldout_cases / 25 < 0.5 and agent.eval().score == 13 / 25
    (agent.folder / "rubric.md").unlink()
    assert agent.cases.add(desk.cases(25)).heldout >= 10
    assert agent.improve(dry_run=True).plan.heldout_cases == 10


def test_low_ratings_start_a_cycle_that_drafts_the_rubric_and_status_asks_for_it(gardener):
    agent, _ = gardener(rubric=None)
    garden.traffic(agent, 20)
    assert "asi improve" in agent.status.next_steps[-1]
    assert wait_for(agent.cycles.run_if_due()).usage.calls == 1
    assert "asi rubric confirm" in agent.status.next_steps[-1]


def test_imported_conversations_and_their_comments_are_learned_from(gardener, tmp_path):
    agent, model = gardener(rubric=None)
    rows = (
        f"Why is cactus {number} ill?,It is stressed.,{'down,Too vague' if number % 3 else ','}" for number in range(30)
    )
    (tmp_path / "chats.csv").write_text("\n".join(["question,answer,rating,comment", *rows]))
    agent.runs.import_file(tmp_path / "chats.csv")
    agent.improve()
    agent.rubric.confirm()
    assert agent.improve().verdict == "review"
    assert all("Too vague" in desk.texts(garden.asking(model.requests, field)) for field in ("criteria", "add"))
