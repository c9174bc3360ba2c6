import asyncio
from itertools import cycle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_self_improvement import Agent
from agent_self_improvement.contracts.errors import InfrastructureError, InputError
from agent_self_improvement.contracts.stored.confidence import Forecast, Signals
from agent_self_improvement.runtime.confidence.fit import PRIOR, Fit, out_of_sample
from agent_self_improvement.testing import ScriptedModel, call
from tests.helpers import desk
from tests.helpers.cli import Cli
from tests.helpers.flows import answer, by_input, events, flow, reopen, resume, spawn, trace, use

RECORD, ASK = {"record": True}, {"threshold": 0.6}
PROSE = "Your refund was approved today and will reach your bank account within five working days"


def wavering(first, *samples):
    """Says `first` at temperature 0, and otherwise each of the samples in turn."""
    others = cycle(samples)
    return lambda request: next(others) if request.temperature else first


def unsure():
    return wavering("billing", "sales", " Sales.", "returns")


def shaky_on_hard_inputs():
    return lambda request: "other" if request.temperature and "hard" in request.messages[-1].text else "billing"


class TestScoring:
    def test_confidence_rises_with_agreement_between_samples(self, make_agent):
        agent = make_agent(script=[*"ABCD", *"AABC", "A", "a", " A.", '"A"'], confidence=RECORD)
        runs = [agent.run(f"Question {number}") for number in range(3)]
        assert [round(run.scored.signals.agreement, 2) for run in runs] == [0, 0.33, 1]
        assert runs[0].confidence < runs[1].confidence < runs[2].confidence == agent.runs.list()[0].confidence
        assert {(run.status, run.output, run.usage.calls) for run in runs} == {("completed", "A", 4)}

    @pytest.mark.parametrize(
        ("first", "second", "least", "most"),
        [
            ("card_lost", "card_stolen", 0, 0),
            ("1.5", "15", 0, 0),
            ("-5", "5", 0, 0),
            ('{"a": 1, "b": 2}', '```json\n{"b":2,"a":1}\n```', 1, 1),
            (f'{{"note": "{PROSE}", "total": 1}}', f'{{"note": "{PROSE}", "total": 2}}', 0, 0),
            (PROSE, "We approved your refund today, and it will reach your account in five working days", 0.8, 0.99),
            (f"{PROSE}: 12 pounds", f"{PROSE}: 120 pounds", 0, 0),
            (PROSE, "Please restart the router and then hold its reset button for ten seconds", 0, 0.1),
        ],
    )
    def test_short_answers_must_be_equal_and_free_text_only_alike(self, make_agent, first, second, least, most):
        run = make_agent(script=wavering(first, second), confidence=RECORD).run("Hi")
        assert least <= run.scored.signals.agreement <= most

    def test_a_near_learn_case_counts_for_or_against_and_a_held_out_one_not_at_all(self, make_agent):
        cases = [{"input": f"parcel{n} lost{n} abroad{n}", "expected": "shipping"} for n in range(10)]
        agent = make_agent(script=["shipping"] * 8 + ["billing"] * 4, cases=cases, confidence=RECORD)
        learn, heldout = (min(desk.inputs(agent, side)) for side in ("learn", "heldout"))
        backed, unknown, opposed = (agent.run(f"My {text}") for text in (learn, heldout, learn))
        assert opposed.confidence < unknown.confidence < backed.confidence
        assert (unknown.scored.signals.closeness, backed.scored.signals.closeness) == (0, 1)

    def test_it_is_off_until_set(self, make_agent, model):
        run = make_agent().run("Hi")
        assert (run.confidence, len(model.requests)) == (None, 1)

    def test_a_sample_runs_no_tool_and_repeats_none(self, office):
        agent, _ = office([call("send", what="a"), "Done", "Done", *[call("send", what="b")] * 2], confidence=ASK)
        run = agent.run("Go")
        assert (trace(agent), round(run.scored.signals.agreement, 2)) == (["sent a"], 0.33)
        assert agent.questions.list()[0].options == ("Done",)

    def test_failed_samples_cost_only_the_score(self, make_agent):
        run = make_agent(script=wavering("billing", InfrastructureError("down")), confidence=ASK).run("Hi")
        assert (run.status, run.output, run.confidence) == ("completed", "billing", None)

    @pytest.mark.parametrize("breaker", ["calls_a_run", "calls_a_day"])
    def test_samples_stop_at_a_breaker(self, make_agent, model, breaker):
        run = make_agent(confidence=ASK, breakers={breaker: 2}).run("Hi")
        assert (run.status, run.usage.calls, len(model.requests)) == ("completed", 2, 2)

    def test_slow_samples_do_not_time_the_step_out(self, make_agent):
        class Slow(ScriptedModel):
            async def complete(self, request):
                await asyncio.sleep(0.6 * bool(request.temperature))
                return await super().complete(request)

        agent = make_agent(clients={"test:agent": Slow(desk.answer)}, confidence=RECORD)
        desk.adopt(agent, workflow=flow({"name": "agent", "protected": True, "timeout": 0.5}))
        assert agent.run("Hi").confidence > 0.5

    def test_a_run_that_is_paused_while_sampling_pays_for_no_sample_twice(self, make_agent):
        def pausing(request):
            if request.temperature:
                agent.runs.pause(request.trace_id)
            return "billing"

        agent = make_agent(script=pausing, confidence=RECORD)
        paused = agent.run("Hi")
        run = resume(reopen(agent, ["billing"] * (3 - len(events(paused, "sampled")))), paused)
        assert (paused.status, run.status, run.usage.calls) == ("paused", "completed", 4)

    def test_an_evaluation_neither_samples_nor_asks(self, make_agent):
        card = make_agent(desk.ALL_KNOWING, confidence={"threshold": 1}).eval(desk.cases(3))
        assert (card.score, card.usage.calls) == (1, 3)

    def test_only_the_answer_of_the_whole_run_is_scored(self, office):
        script = by_input({"Go": [spawn("Part"), "Draft"], "Part": ["Piece"], "Polish Draft": ["Final"]})
        steps = flow({"name": "agent", "protected": True}, {"name": "polish", "prompt": "Polish {{ previous }}"})
        agent, model = office(script, steps, ["spawn_and_await"], confidence=RECORD)
        assert agent.run("Go").scored.step == "polish"
        assert desk.asked(request for request in model.requests if request.temperature) == ["Polish Draft"] * 3

    def test_a_workflow_that_ends_in_another_kind_of_step_has_no_score(self, office):
        agent, _ = office(["Hi"], flow({"name": "agent", "protected": True}, use("send", "mail")), confidence=ASK)
        assert ((run := agent.run("Go")).output, run.scored) == ("sent mail", None)

    @pytest.mark.parametrize(
        ("settings", "samples", "shown"),
        [(RECORD, "no", ["Ask", " billing"]), (ASK, "Ask billing", ["Ask billing"]), (ASK, "no", [])],
    )
    def test_no_sample_is_streamed_nor_an_answer_in_doubt(self, make_agent, settings, samples, shown):
        deltas = []
        make_agent(script=wavering("Ask billing", samples), confidence=settings).run("Hi", on_text=deltas.append)
        assert [delta.text for delta in deltas] == shown

    def test_a_threshold_out_of_range_is_refused(self, make_agent):
        with pytest.raises(InputError, match=r"confidence\.threshold"):
            make_agent(confidence={"threshold": 70})


class TestAsking:
    def test_an_unsure_run_asks_with_the_distinct_answers_as_options(self, make_agent):
        agent = make_agent(script=unsure(), confidence=ASK)
        run, (question,) = agent.run("Who takes this?"), agent.questions.list()
        assert (run.status, run.output, question.options) == ("waiting", "", ("billing", "sales", "returns"))
        assert "Who takes this?" in question.question
        assert "not calibrated yet" in question.question

    @pytest.mark.parametrize("edits", [(), [("threshold = 0.6", "")]])
    def test_the_answer_resumes_the_run_after_a_restart_with_no_further_call(self, make_agent, edits):
        agent = make_agent(script=unsure(), confidence=ASK)
        waiting = agent.run("Who takes this?")
        run = answer(reopen(agent, (), *edits), "legal")
        assert (run.status, run.output, run.usage) == ("completed", "legal", waiting.usage)
        assert run.confidence == waiting.confidence < 0.6

    def test_a_teaching_persists_so_the_same_question_is_not_asked_again(self, make_agent):
        agent = make_agent(script=unsure(), confidence=ASK)
        agent.run("Who takes this?")
        answer(agent, "legal")
        later = Agent.open(agent.folder, clients={"test:agent": (model := ScriptedModel(unsure()))})
        again = later.run("who takes  this?", user="ann")
        assert (again.status, again.output) == ("completed", "legal")
        assert "you were told: legal" in model.requests[0].messages[0].text
        assert later.run("Who takes this?", variables={"desk": 2}).status == "waiting"

    def test_a_teaching_can_be_mended_or_forgotten(self, make_agent):
        agent = make_agent(script=unsure(), confidence=ASK)
        for text in ("First?", "Second?"):
            agent.run(text)
            run = answer(agent, "legal")
        agent.memory.forget(agent.memory.search("First?")[0].id)
        agent.feedback(run.id, expected="press")
        assert (agent.run("First?").status, agent.run("Second?").output) == ("waiting", "press")

    def test_an_answer_in_the_middle_of_a_conversation_serves_that_turn_alone(self, make_agent):
        agent = make_agent(script=shaky_on_hard_inputs(), confidence=ASK)
        agent.run("Hi", session="s")
        agent.run("And the hard one?", session="s")
        assert "The agent had said: billing" in agent.questions.list()[0].question
        assert (answer(agent, "legal").output, agent.run("And the hard one?").status) == ("legal", "waiting")

    def test_an_answer_that_rests_on_a_tool_is_not_kept(self, office):
        agent, _ = office([call("send", what="a"), *"ABCD"], confidence=ASK)
        agent.run("Go")
        assert (answer(agent, "Sent").output, agent.memory.list()) == ("Sent", [])

    def test_a_sessions_teaching_stays_with_it(self, make_agent):
        agent = make_agent(script=shaky_on_hard_inputs(), confidence=ASK)
        agent.run("A hard one", session="1")
        answer(agent, "legal")
        assert agent.run("A hard one", session="2").status == "waiting"

    def test_a_users_teaching_stays_with_them_and_is_erased_with_them(self, make_agent):
        agent = make_agent(script=unsure(), confidence=ASK)
        agent.run("Who takes this?", user="ann")
        answer(agent, "zanzibar")
        assert [agent.run("Who takes this?", user=user).output for user in ("ann", "bob")] == ["zanzibar", ""]
        agent.erasure.erase("ann")
        assert not any(b"zanzibar" in path.read_bytes() for path in agent.folder.rglob("*") if path.is_file())
        assert agent.confidence.calibration().scored == 1

    @pytest.mark.parametrize("script", [unsure(), wavering(call("request_guidance", question="Which?"))])
    def test_an_input_that_everyone_is_taught_from_is_no_longer_held_out(self, make_agent, script):
        agent = make_agent(script=script, cases=desk.cases(10), tools=["request_guidance"], confidence=ASK)
        agent.run(text := min(desk.inputs(agent, "heldout")))
        answer(agent, "legal")
        assert text in desk.inputs(agent, "learn")

    @pytest.mark.slow
    def test_the_commands_show_the_score(self, make_agent):
        agent = make_agent(script=unsure(), confidence=ASK)
        agent.run("Who takes this?")
        run, asi = answer(agent, "legal"), Cli(agent.folder)
        assert "confidence 0.18 (not calibrated yet), agreement 0.00" in asi("runs", run.id)[0]
        assert asi.json("runs")[0]["confidence"] == run.confidence
        shown = asi("confidence")[0]
        assert ("Not calibrated yet" in shown, "would ask" in shown, "below 0.6" in shown) == (True, True, True)


def simulated(count, seed, chance):
    random = np.random.default_rng(seed)
    drawn = [Signals(agreement=random.integers(4) / 3, closeness=c, support=s) for c, s in random.random((count, 2))]
    return [Forecast(run_id="run", signals=each, was_right=bool(random.random() < chance(each))) for each in drawn]


def brier(chances, outcomes):
    return np.mean((chances - [each.was_right for each in outcomes]) ** 2)


class TestCalibration:
    @pytest.mark.parametrize("seed", range(3))
    def test_it_beats_the_prior_and_the_base_rate_on_unseen_runs(self, seed):
        def stubborn(signals):
            """A model that repeats its mistakes, so that agreement says little."""
            return 0.05 + 0.1 * signals.agreement + 0.8 * signals.closeness * signals.support

        seen, unseen = simulated(200, seed, stubborn), simulated(2000, seed + 10, stubborn)
        fitted, prior = (fit.chances([each.signals for each in unseen]) for fit in (Fit.to(seen), Fit.to([])))
        assert brier(fitted, unseen) < np.var([each.was_right for each in unseen]) < brier(prior, unseen) - 0.05

    def test_the_reported_scores_never_saw_their_own_outcome(self):
        outcomes = simulated(60, 0, lambda signals: 0.5)
        flipped = [outcomes[0].model_copy(update={"was_right": not outcomes[0].was_right}), *outcomes[1:]]
        before, after = out_of_sample(outcomes), out_of_sample(flipped)
        assert (before[0] == after[0], before[1] == after[1]) == (True, False)

    @given(st.lists(st.tuples(*[st.sampled_from([0, 0.5, 1])] * 3, st.booleans(), st.integers(1, 150)), max_size=6))
    def test_the_fit_explains_any_outcomes_at_least_as_well_as_the_prior(self, groups):
        outcomes = [
            forecast
            for a, c, s, right, count in groups
            for forecast in [
                Forecast(run_id="r", signals=Signals(agreement=a, closeness=c, support=s), was_right=right)
            ]
            * count
        ]
        wrong = np.array([not each.was_right for each in outcomes])
        fitted, prior = (
            np.log(np.abs(wrong - fit.chances([each.signals for each in outcomes]))).sum()
            for fit in (Fit.to(outcomes), Fit(PRIOR, False))
        )
        assert fitted >= prior - 1e-6

    @pytest.mark.slow
    def test_feedback_calibrates_it_and_one_user_cannot_turn_it_round(self, make_agent):
        agent = make_agent(script=shaky_on_hard_inputs(), confidence={"record": True, "samples": 1})
        for number in range(40):
            run = agent.run(f"{'hard' if number % 2 else 'easy'} {number}")
            assert run.scored.is_calibrated == (number >= 30)
            agent.feedback(run.id, rating=0 if number % 2 else 1)
        report = agent.confidence.calibration()
        assert {(each.asks, each.kept, each.right) for each in report.thresholds} == {(0.5, 20, 1)}
        assert report.brier < 0.01 < report.base_brier == 0.25
        for number in range(60):
            agent.feedback(agent.run(f"easy {number}", user="mallory").id, rating=0, user="mallory")
        assert agent.confidence.calibration().outcomes == 50
        assert agent.run("easy").confidence > 0.6 > agent.run("hard").confidence

    @pytest.mark.parametrize(
        ("feedback", "right"),
        [
            ([{"expected": "Billing"}], 1),
            ([{"expected": "sales", "rating": 1}], 0),
            ([{"correction": "Send it to sales"}], 0),
            ([{"rating": 0}, {"rating": 0.9}], 1),
            ([{"rating": 0.5}], None),
            ([{"rating": 1}, {"rating": 0, "user": "ann"}], 1),
            ([{"rating": 0, "user": "ann"}], 0),
            ([{"rating": 0, "user": "bob"}], None),
        ],
    )
    def test_what_counts_as_an_outcome(self, make_agent, feedback, right):
        agent = make_agent(script=unsure(), confidence=RECORD)
        run = agent.run("Hi", user="ann")
        for each in feedback:
            agent.feedback(run.id, **each)
            report = agent.confidence.calibration()
        assert report.right == right

    @pytest.mark.parametrize(("told", "right"), [("billing", 1), ("legal", 0)])
    def test_a_persons_answer_judges_the_draft_and_a_rating_of_it_does_not(self, make_agent, told, right):
        agent = make_agent(script=unsure(), confidence=ASK)
        agent.run("Hi")
        run = answer(agent, told)
        assert agent.confidence.calibration().right == right
        agent.feedback(run.id, rating=1 - right)
        assert agent.confidence.calibration().right == right
