from dataclasses import replace
from math import comb

import pytest

from agent_self_improvement._util.loop import wait_for
from agent_self_improvement.contracts.artifacts import SystemMessage
from agent_self_improvement.contracts.components.judging import Agreement
from agent_self_improvement.contracts.errors import InfrastructureError, InputError
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.experiments.paired_scores import PairedScores
from agent_self_improvement.testing import ScriptedModel, call
from tests.helpers import desk, flows, garden

pytestmark = pytest.mark.usefixtures("seeded_ids")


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


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_checked_judge_can_prove_a_gain(gardener):
    agent, model = gardener()
    garden.traffic(agent, 130)
    outcome = agent.improve()
    experiment = outcome.proposal.verdict.experiment
    assert (outcome.verdict, experiment.heldout.by, experiment.judge.share) == ("approved", "judge", 1)
    proposer_saw = desk.texts(garden.asking(model.requests, "edits"))
    assert "A person disliked it" in proposer_saw
    assert not [text for text in desk.inputs(agent, "heldout") if text in proposer_saw]


@pytest.mark.slow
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
    assert desk.gate(outcome, "usefulness").code == ("judge_only_ties" if share == 0.5 else "judge_unchecked")
    assert agent.status.failed_tries == 0
    assert "Compare answers blind" in agent.reports.get().commands


@pytest.mark.slow
def test_a_judge_that_people_contradict_cannot_reject_either(gardener):
    agent, _ = gardener(lambda a, b: garden.sound(b, a))
    garden.traffic(agent, 130)
    outcome = agent.propose(backstory=garden.HELPFUL)
    assert (outcome.verdict, outcome.proposal.verdict.experiment.judge.share) == ("review", 0)


def test_an_unreadable_judge_is_an_error_and_no_score(gardener):
    agent, _ = gardener(lambda a, b: "neither")
    garden.traffic(agent, 30)
    with pytest.raises(InfrastructureError, match="judge gave no verdict"):
        agent.propose(backstory=garden.HELPFUL)
    with pytest.raises(InfrastructureError, match="judge gave no verdict"):
        agent.improve()


def test_a_coin_seldom_passes_for_a_judge():

    passes = (comb(20, heads) for heads in range(21) if Agreement(agreed=heads, disagreed=20 - heads).is_checked)
    assert 0.01 < sum(passes) / 2**20 < 0.025


@pytest.mark.slow
def test_blind_picks_prove_a_change_and_check_the_judge(gardener):
    agent, _ = gardener()
    garden.traffic(agent, 80, rated_every=None)
    proposal_id = agent.propose(backstory=garden.HELPFUL).proposal_id
    early, halfway = garden.pick(agent, proposal_id, most=3)
    assert (halfway.verdict, agent.status.failed_tries) == ("review", 1)
    assert halfway.proposal.verdict.experiment.comparison.by == "judge"
    late, outcome = garden.pick(agent, proposal_id)
    shown = early + late
    assert (outcome.verdict, outcome.proposal.proven, agent.status.failed_tries) == ("approved", True, 0)
    assert {garden.STEP in pair.a for pair in shown} == {True, False}
    assert len({pair.input for pair in shown} & desk.inputs(agent, "heldout")) == len(shown)
    assert wait_for(agent.rubric.check_judge()) == Agreement(agreed=len(shown))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("choose", "verdict"), [(lambda a, b: "same", "review"), (lambda a, b: garden.sound(b, a), "rejected")]
)
def test_picks_that_do_not_favour_the_change_never_approve_it(gardener, choose, verdict):
    agent, _ = gardener()
    garden.traffic(agent, 80, rated_every=None)
    _, outcome = garden.pick(agent, agent.propose(backstory=garden.HELPFUL).proposal_id, choose)
    assert (outcome.verdict, agent.status.failed_tries) == (verdict, 1)


@pytest.mark.slow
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
    with pytest.raises(InputError, check=lambda error: error.code == "invalid_pick"):
        wait_for(agent.picks.pick(proposal_id, pair.case_id, "new"))
    wait_for(agent.picks.pick(proposal_id, pair.case_id, " A"))
    with pytest.raises(InputError, check=lambda error: error.code == "not_the_waiting_pair"):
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


@pytest.mark.slow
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


@pytest.mark.slow
def test_open_cases_rest_without_a_rubric_and_give_way_to_a_file(gardener):
    agent, _ = gardener(evidence={"heldout_max": 10}, proposers=["examples"])
    garden.traffic(agent, 25)
    assert 0.3 < agent.improve(dry_run=True).plan.heldout_cases / 25 < 0.5 and agent.eval().score == 13 / 25
    (agent.folder / "rubric.md").unlink()
    agent.cases.add(desk.cases(1, start=50))
    assert agent.status.heldout_cases in (10, 11)
    agent.cases.add(desk.cases(25))
    assert agent.improve(dry_run=True).plan.heldout_cases >= 9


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
    assert "asi improve" in agent.status.next_steps[-1]
    agent.improve()
    agent.rubric.confirm()
    assert agent.improve().verdict == "review"
    assert all("Too vague" in desk.texts(garden.asking(model.requests, field)) for field in ("criteria", "edits"))


def spoiling(outcome, judge=garden.sound):
    """The new backstory helps on some inputs, and ends in this on others."""
    plain = garden.script(judge)

    def reply(request):
        is_new = request.messages[0].text.startswith(garden.HELPFUL.strip())
        return outcome if is_new and "fern" in request.messages[-1].text else plain(request)

    return reply


def test_answers_that_confuse_the_judge_count_against_a_proof(make_agent):
    script = spoiling("@@@", lambda a, b: "neither" if "@@@" in a + b else garden.sound(a, b))
    agent = make_agent(garden.PLAIN, script=script)
    (agent.folder / "rubric.md").write_text(garden.RUBRIC)
    garden.traffic(agent, 1)
    runtime, paired = agent._runtime, PairedScores("heldout", 40, 100)
    baseline = runtime.blueprints.active()
    agent.improve(dry_run=True)
    candidate = replace(baseline, artifacts={"backstory": SystemMessage(text=garden.HELPFUL)})

    async def both():
        async with runtime.evaluator.compare(baseline, candidate, agent.cases.list(), Job()) as pairs:
            paired.add(await anext(pairs))

    wait_for(both())
    assert (len(paired.errors), paired.test.e_value) == (1, 1) and paired.cautious.e_value < 1


@pytest.mark.slow
def test_blind_picks_do_not_pass_over_a_case_that_the_candidate_cannot_answer(make_agent, no_backoff):
    agent = make_agent(garden.PLAIN, script=garden.script())
    (agent.folder / "rubric.md").write_text(garden.RUBRIC)
    garden.traffic(agent, 80, rated_every=None)
    proposal_id = agent.propose(backstory=garden.HELPFUL).proposal_id
    agent = flows.reopen(agent, spoiling(InfrastructureError("It timed out.")))
    with pytest.raises(InfrastructureError, match="picks so far are kept"):
        garden.pick(agent, proposal_id)
    assert agent.status.version == 1


def test_a_scrubbed_case_keeps_the_side_of_its_run(gardener):
    agent, _ = gardener()
    runs = [
        agent.run(f"Ivy {number} is ill. Mail me at u{number}@example.com", user=f"u{number}") for number in range(10)
    ]
    agent.improve(dry_run=True)
    hidden = agent.cases.list("heldout")[0]
    agent.feedback(next(run.id for run in runs if run.id == hidden.label.run_id), correction="Say more")
    assert agent.cases.find([hidden.id])[hidden.id].split == "learn"


@pytest.mark.slow
def test_runs_that_the_agent_could_read_do_not_prove_its_own_proposal(make_agent):
    plain, wish = garden.script(), call("write_backstory", content=garden.HELPFUL, reason="Better")
    asks = flows.by_input({"Improve yourself": [wish, "Done"]})

    def script(request):
        return (asks if any(turn.text == "Improve yourself" for turn in request.messages) else plain)(request)

    agent = make_agent(garden.PLAIN, script=script, tools=["write_backstory"])
    (agent.folder / "rubric.md").write_text(garden.RUBRIC)
    garden.traffic(agent, 60, rated_every=None)
    agent.run("Improve yourself")
    shown, outcome = garden.pick(agent, agent.improve().proposal_id)
    assert shown and outcome.verdict == "review"
    assert not {pair.input for pair in shown} & desk.inputs(agent, "heldout")


def test_open_cases_and_unlabelled_draws_expire_with_their_runs(gardener):
    agent, _ = gardener(rubric=None, retention_days=1e-9)
    garden.traffic(agent, 10, rated_every=None)
    assert agent.to_label.list(10)
    (agent.folder / "rubric.md").write_text(garden.RUBRIC)
    agent.improve(dry_run=True)
    assert (len(agent.cases.list()), agent.upkeep.tidy().runs_deleted, len(agent.cases.list())) == (10, 10, 0)
    with agent._runtime.store.read() as uow:
        assert uow.draws.all() == {}


@pytest.mark.parametrize("text", ["", "<!-- Draft -->\n# Rubric\n"])
def test_a_rubric_with_no_criteria_cannot_be_confirmed(gardener, text):
    agent, _ = gardener(rubric=text)
    with pytest.raises(InputError, match="no criteria"):
        agent.rubric.confirm()


def test_status_reports_a_rubric_that_it_cannot_read(gardener):
    agent, _ = gardener()
    (agent.folder / "rubric.md").write_text(garden.RUBRIC, encoding="utf-16")
    assert "not UTF-8" in agent.status.next_steps[-1]
