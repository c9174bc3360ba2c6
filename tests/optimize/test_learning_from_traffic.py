"""Right answers become cases, generations renew, and cycles start by themselves."""

import asyncio
import itertools
import random

import pytest

from agent_self_improvement._util.loop import wait_for
from agent_self_improvement.optimize.search.history import pool_of
from agent_self_improvement.testing import call
from tests.helpers import desk
from tests.helpers.flows import actions, by_input, reopen

EAGER = {"cooldown_minutes": 0}


def stream(agent, cases, *, only_mistakes=False, user=None):
    for number, case in enumerate(cases):
        who = user and user(number)
        run = agent.run(case["input"], user=who)
        if not only_mistakes or run.output != case["expected"]:
            agent.feedback(run.id, expected=case["expected"], user=who)


def cycle(agent):
    return wait_for(agent.cycles.run_if_due())


class TestLabels:
    @pytest.mark.slow
    def test_fully_labelled_traffic_can_prove_a_gain(self, make_agent):
        agent = make_agent()
        stream(agent, desk.cases(60))
        assert (agent.status.learn_cases, agent.status.heldout_cases, agent.improve().verdict) == (36, 24, "approved")
        assert {desk.topic_of(text) for text in desk.inputs(agent, "heldout")} == set(desk.TOPICS)

    @pytest.mark.slow
    @pytest.mark.parametrize("seed", range(3))
    def test_when_only_mistakes_are_labelled_an_equal_candidate_is_never_proven(self, make_agent, seed):
        def half_right(request):
            """Each prompt gets its own half of the inputs right."""
            luck = random.Random(f"{seed}{request.messages[0].text}{request.messages[-1].text}").random()
            return f"{desk.topic_of(request.messages[-1].text)}_team" if luck < 0.5 else desk.WRONG

        agent = make_agent(script=half_right)
        stream(agent, desk.cases(200), only_mistakes=True)
        outcome = agent.propose(backstory="Another prompt, no better.")
        assert outcome.proposal.verdict.experiment.learn.gain > 0.2
        assert (outcome.verdict, agent.status.failed_tries) == ("review", 0)
        assert outcome.proposal.verdict.experiment.is_biased

    @pytest.mark.slow
    def test_deleting_runs_does_not_change_which_labels_are_proof(self, make_agent):
        def provable(agent):
            return agent.improve(dry_run=True).plan.heldout_cases

        picked, whole = make_agent(), make_agent(folder="whole", retention_days=1e-9)
        for number in range(5):
            picked.run(f"Fine {number}", user="ann")
        for agent in (picked, whole):
            stream(agent, desk.cases(20))
        assert (picked.erasure.erase("ann").runs, whole.upkeep.tidy().runs_deleted) == (5, 20)
        assert (provable(picked), provable(whole)) == (0, 8)

    def test_end_users_cannot_fill_the_held_out_cases_or_replace_a_label(self, make_agent):
        agent = make_agent()
        stream(agent, desk.cases(10), user=str)
        assert agent.status.heldout_cases == 0
        trusting = make_agent(folder="trusting", feedback={"trust_end_users": True})
        for expected, user in (("Right", None), ("Wrong", "eve")):
            trusting.feedback(trusting.run("Hello", user=user).id, expected=expected, user=user)
        assert [case.expected for case in trusting.cases.list()] == ["Right"]

    @pytest.mark.slow
    def test_a_users_earlier_turns_are_never_shown_to_others(self, make_agent):
        agent = make_agent()
        for case in desk.cases(30):
            agent.run(f"My secret {case['input']}", user="ann", session=case["input"])
            agent.feedback(agent.run(case["input"], user="ann", session=case["input"]).id, expected=case["expected"])
        assert (agent.status.learn_cases, agent.improve().verdict) == (18, "none")

    @pytest.mark.slow
    def test_end_users_labels_need_a_person_even_when_other_cases_prove_the_gain(self, make_agent):
        agent = make_agent(cases=desk.cases(60), feedback={"share_cases": True})
        stream(agent, desk.cases(10, start=100), user=str)
        outcome = agent.improve()
        assert (outcome.verdict, outcome.proposal.verdict.proven) == ("review", True)
        assert desk.gate(outcome, "safety").code == "end_user_cases"

    def test_an_end_users_labels_are_filtered_and_each_refusal_is_explained(self, make_agent):
        agent = make_agent(cases=[{"input": "Known", "expected": "a"}], feedback={"labels_a_user": 2})

        def label(text, expected, by="ann"):
            return agent.feedback(agent.run(text, user="ann").id, expected=expected, user=by).notes[-1]

        notes = [
            label("known", "A"),
            label("Known", "b"),
            label("One", "x", "bob"),
            *(label(f"Mail a@b.no {n}", "x") for n in "123"),
        ]
        reasons = ["repeats", "contradicts", "not this user's", "now the case", "now the case", "labels_a_user"]
        assert [reason in note for reason, note in zip(reasons, notes, strict=True)] == [True] * 6
        assert sorted(case.input for case in agent.cases.list()) == ["Known", "Mail [redacted] 1", "Mail [redacted] 2"]

    def test_the_operators_label_replaces_an_earlier_one_from_traffic(self, make_agent):
        agent = make_agent()
        run = agent.run("Hello", user="ann")
        for expected, user in (
            ("Wrong", "ann"),
            ("Hi", None),
            ("Good day", None),
            ("Hi", None),
            ("Wrong again", "ann"),
        ):
            agent.feedback(run.id, expected=expected, user=user)
        assert [(case.expected, case.is_trusted) for case in agent.cases.list()] == [("Hi", True)]

    def test_a_case_keeps_its_conversation_and_tool_results_and_a_personal_one_is_no_example(self, office):
        agent, _ = office(
            by_input({"Hi": ["Hello"], "Mine?": [call("send", what="x")]}), evidence={"heldout_share": 0.01}
        )
        _, run = (agent.run(text, user="ann", session="s", variables={"a": 1}) for text in ("Hi", "Mine?"))
        agent.feedback(run.id, expected="Yours")
        (case,) = agent.cases.list()
        assert ([turn.text for turn in case.history], case.variables) == (["Hi", "Hello"], {"a": 1})
        assert (case.recordings[0].result, case.label.is_personal) == ("sent x", True)

    @pytest.mark.slow
    def test_erasing_a_user_withdraws_their_cases_from_every_version(self, make_agent, model):
        agent = make_agent(feedback={"share_cases": True})
        for case in desk.cases(60):
            agent.feedback(agent.run(case["input"], user=desk.topic_of(case["input"])).id, expected=case["expected"])
        assert (agent.improve().verdict, agent.erasure.erase("sales").cases) == ("approved", 12)
        assert not any(b"about sales" in file.read_bytes() for file in (agent.folder / ".asi").iterdir())
        assert [agent.run(f"One about {topic}").output for topic in ("sales", "billing")] == [
            desk.WRONG,
            "billing_team",
        ]


class TestGenerations:
    @pytest.mark.slow
    @pytest.mark.parametrize("batch", [1, 7])
    def test_a_fifth_wait_hidden_and_then_take_over_with_a_fresh_error_budget(self, make_agent, batch):
        agent = make_agent(cases=desk.cases(25), evidence={"heldout_max": 10})
        first = desk.inputs(agent, "heldout")
        agent._runtime.pipeline.heldout_test.alpha_budget.open("exp_lost")

        for seen in range(25, 200, batch):
            assert (agent.improve(dry_run=True).plan.heldout_cases, agent.status.failed_tries) == (10, 1)
            waiting = desk.inputs(agent, "heldout") - first
            agent.cases.add(desk.cases(batch, start=seen))
            if "heldout.renewed" in actions(agent):
                break
        assert (50 < seen < 110, len(waiting) >= 8) == (True, True)
        assert (first <= desk.inputs(agent, "learn"), waiting < desk.inputs(agent, "heldout")) == (True, True)
        assert (agent.status.heldout_cases, agent.status.failed_tries, actions(agent)[-1]) == (10, 0, "heldout.renewed")


class TestCycles:
    @pytest.mark.slow
    def test_traffic_and_a_worker_alone_make_a_better_agent(self, make_agent):
        agent = make_agent()
        stream(agent, desk.cases(30))
        assert cycle(agent) is None
        stream(agent, desk.cases(50, start=30))
        asyncio.run(agent.worker.work(until_idle=True))
        (done,) = agent.cycles.list()
        assert (done.trigger, done.verdict, agent.status.proven) == ("48 new learn cases", "approved", True)
        assert (agent.run("New, about sales").output, 0 < done.usage.calls < 200) == ("sales_team", True)

    def test_low_ratings_start_one_once_and_the_cool_down_binds_only_cycles(self, make_agent):
        agent = make_agent(desk.ALL_KNOWING, cases=desk.cases(10), cycles=EAGER)
        for number, rating in enumerate([1, 1, 0, 1, 0]):
            assert cycle(agent) is None
            agent.feedback(agent.run(f"Hello {number}").id, rating=rating)
        assert (cycle(agent).trigger, cycle(agent)) == ("the last 5 ratings average 0.60", None)
        agent = reopen(agent, desk.answer, ("cooldown_minutes = 0.0", "cooldown_minutes = 5"))
        agent.feedback(agent.run("Again").id, rating=0)
        assert (cycle(agent), agent.improve().verdict) == (None, "none")

    @pytest.mark.slow
    def test_the_days_budget_holds_across_cycles(self, make_agent, model):
        agent = make_agent(cases=desk.cases(100), cycles={**EAGER, "every_hours": 1e-9, "calls_a_day": 60})
        ran = [cycle(agent) for _ in range(3)]
        assert (ran[0] is not None, ran[1:], len(model.requests) <= 60) == (True, [None, None], True)

    @pytest.mark.slow
    async def test_of_two_workers_one_gets_the_cycle(self, make_agent):
        agent = make_agent(cases=desk.cases(100), cycles=EAGER)
        ran = await asyncio.gather(agent.cycles.run_if_due(), reopen(agent, desk.answer).cycles.run_if_due())
        assert [each is not None for each in ran] == [True, False]

    @pytest.mark.slow
    def test_a_candidate_that_won_only_where_it_was_chosen_spends_no_try(self, make_agent):
        lucky = set()

        def helped_on_one_half(request):
            asked = request.messages[-1].text
            return desk.answer(request) if asked in lucky else desk.WRONG

        agent = make_agent(script=helped_on_one_half, cases=desk.cases(200), cycles=EAGER)
        lucky.update(case.input for case in agent.cases.list("learn") if int(case.group[-1], 16) % 2 == 0)
        assert (cycle(agent).verdict, "heldout.opened" in actions(agent)) == ("rejected", False)

    @pytest.mark.slow
    def test_a_larger_pool_is_tried_only_once_it_has_doubled_and_one_review_stays_open(self, make_agent):
        topics = [f"topic{letter}x" for letter in "abcdefghijkl"]
        agent = make_agent(cycles={**EAGER, "new_cases": 5}, feedback={"share_cases": True})
        for start in range(0, 140, 20):
            stream(agent, desk.cases(20, topics, start), user=str)
            cycle(agent)
        pools = [pool for each in agent.proposals.list() if (pool := pool_of(each.change.changes))]
        assert len(pools) >= 2
        assert all(later >= 2 * earlier for earlier, later in itertools.pairwise(pools))
        assert (len(agent.status.waiting), agent.status.version) == (1, 1)
