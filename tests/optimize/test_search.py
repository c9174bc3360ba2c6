import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_self_improvement.contracts.artifacts import ChangeSet, Rule
from agent_self_improvement.contracts.errors import SetupError
from agent_self_improvement.contracts.evaluation import CaseResult, Evaluation
from agent_self_improvement.contracts.ids import EvaluationId
from agent_self_improvement.contracts.improvement import Draft
from agent_self_improvement.evals.evaluator import CUT_SHORT
from agent_self_improvement.experiments import statistics
from agent_self_improvement.optimize.workbench.diagnosis import cause_of
from agent_self_improvement.testing import ScriptedModel, call, samples
from tests.helpers import desk


def failure(question, expected, output="", calls=(), reason="", expected_calls=None):
    case = samples.case(question, expected).model_copy(update={"expected_calls": expected_calls})
    result = Evaluation(id=EvaluationId.random(), case_id=case.id, score=0, output=output, calls=calls, reason=reason)
    return CaseResult(case, result)


@pytest.mark.parametrize(
    ("graded", "labels", "cause"),
    [
        (failure("Hi", "a", "It is a"), ["a", "b"], "format"),
        (failure("Hi", "a", "B."), ["a", "b"], "confused classes"),
        (failure("3 and 4?", "7", "3 + 4 = 8"), [], "arithmetic"),
        (failure("3 and 4?", "7", "3 + 4 = 7"), [], "format"),
        (failure("When?", "1905", "1915"), [], "missing knowledge"),
        (failure("Where?", "Paris", "In paris, I think"), [], "format"),
        (failure("Where?", "Paris", "Parish"), [], "missing knowledge"),
        (failure("Why?", "So", "Well", reason=CUT_SHORT), [], "cut short"),
        (failure("Who?", '{"name": "Jo"}', "Jo"), [], "format"),
        (failure("Who?", '{"name": "Jo"}', '{"who": "Jo"}'), [], "format"),
        (failure("Who?", '{"name": "Jo"}', '{"name": "Al"}'), [], "missing knowledge"),
        (failure("Go", None, calls=(call("b"),), expected_calls=(call("a"),)), [], "wrong tool"),
        (failure("Go", None, calls=(call("a", n=2),), expected_calls=(call("a", n=1),)), [], "wrong arguments"),
    ],
)
def test_a_failure_is_put_down_to_its_cause(graded, labels, cause):
    assert cause_of(graded, labels) == cause


class Teaches:
    """Proposes one rule that names some topics."""

    def __init__(self, number, *topics, **traits):
        self.change = ChangeSet(changes={f"rule/{number:04}": Rule(text=f"Know {' '.join(topics)}.")})
        self.benches = []
        vars(self).update(traits)

    async def propose(self, workbench):
        self.benches.append(workbench)
        return [Draft(change=self.change, rationale=next(iter(self.change.changes.values())).text)]


@pytest.fixture
def searching(make_agent):
    def make(*, backstory=desk.UNTAUGHT, script=None, **proposers):
        agent = make_agent(backstory, cases=desk.cases(200), script=script)
        known = agent._runtime.improvement.optimizer.proposers
        known.clear()
        known.update(proposers)
        return agent

    return make


@pytest.mark.slow
def test_a_proposer_is_asked_only_about_failures_that_it_treats(searching):
    sums, forms = Teaches(1, "billing", treats=("arithmetic",)), Teaches(2, *desk.TOPICS, treats=("format",))
    outcome = searching(sums=sums, forms=forms).improve()
    assert (len(sums.benches), outcome.proposal.author) == (0, "forms")
    assert "Diagnosis: 10 of 10 learn cases failed: format (10)." in outcome.reasons


@pytest.mark.slow
def test_winners_on_different_cases_are_combined_and_each_part_is_measured(searching, tmp_path):
    agent = searching(most=Teaches(1, *desk.TOPICS[:3]), rest=Teaches(2, *desk.TOPICS[3:]), same=Teaches(3, "billing"))
    outcome = agent.improve()
    kept = [idea for idea in outcome.proposal.account.ideas if idea.is_kept]
    assert (outcome.verdict, {idea.author for idea in kept}, agent.eval().score) == ("approved", {"most", "rest"}, 1)
    assert [idea.is_addition for idea in kept] == [False, True] and all(0.2 < idea.gain < 0.8 for idea in kept)
    assert sum(idea.usage.calls for idea in outcome.proposal.account.ideas) < outcome.proposal.account.usage.calls
    for name in ("report.md", "report.html"):
        agent.reports.write(agent.reports.get(), tmp_path / name)
        assert all(
            part in (tmp_path / name).read_text() for part in ("How it was found", "Kept on top", "Know billing.")
        )


@pytest.mark.slow
def test_a_costly_proposer_works_on_what_the_winner_still_gets_wrong(searching):
    costly = Teaches(2, *desk.TOPICS[3:], is_costly=True)
    outcome = searching(free=Teaches(1, *desk.TOPICS[:3]), costly=costly).improve()
    (bench,) = costly.benches
    assert "Know billing" in bench.blueprint.prompt and outcome.proposal.author == "free + costly"


@pytest.mark.slow
def test_many_close_candidates_leave_a_costly_proposer_its_turn(searching):
    free = {f"free{number}": Teaches(number, "billing", "again" * number) for number in range(1, 8)}
    outcome = searching(**free, costly=Teaches(9, *desk.TOPICS[1:], is_costly=True)).improve(max_calls=400)
    assert outcome.proposal.author.endswith(" + costly")


@pytest.mark.slow
def test_nothing_more_is_spent_once_the_winner_leaves_nothing_to_mend(searching):
    costly = Teaches(2, "sales", is_costly=True)
    assert searching(free=Teaches(1, *desk.TOPICS), costly=costly).improve().verdict == "approved"
    assert costly.benches == []


@pytest.mark.slow
def test_an_addition_that_adds_nothing_is_left_out(searching):
    outcome = searching(free=Teaches(1, *desk.TOPICS[:3]), costly=Teaches(2, "nothing", is_costly=True)).improve()
    assert (outcome.verdict, [*outcome.proposal.change.changes]) == ("approved", ["rule/0001"])


@pytest.mark.slow
def test_a_loss_is_remembered_until_the_cases_double_or_one_is_edited(searching, model):
    useless = Teaches(1, "nothing")
    agent = searching(useless=useless)

    def is_raced():
        return any(reason.startswith("Tried: Know nothing") for reason in agent.improve().reasons)

    assert is_raced() and sum("Know nothing" in request.messages[0].text for request in model.requests) <= 80
    agent.cases.add(desk.cases(20, start=200))
    assert not is_raced() and useless.benches[-1].unpromoted == [useless.change]
    agent.cases.add(desk.cases(200, start=220))
    assert is_raced() and not is_raced()
    agent.cases.edit(agent.cases.list("learn")[0].id, expected="other_team")
    assert is_raced()


@pytest.mark.slow
def test_an_idea_that_crashes_or_repeats_itself_does_not_stop_the_others(searching):
    class Nonsense:
        async def propose(self, workbench):
            return ["not a draft"]

    outcome = searching(nonsense=Nonsense(), one=Teaches(1, *desk.TOPICS), again=Teaches(1, *desk.TOPICS)).improve()
    assert (outcome.verdict, len(outcome.proposal.account.ideas)) == ("approved", 1)
    assert "The nonsense proposer was skipped" in " ".join(outcome.reasons)


@pytest.mark.slow
def test_a_mislabelled_import_is_listed_and_no_rule_is_drawn_from_it(make_agent):
    mentor = ScriptedModel(lambda request: desk.editing())
    settings = {"proposers": ["reflection"], "proposer_model": "test:mentor", "clients": {"test:mentor": mentor}}
    cases = [
        {**case, "input": f"A note{n} about {desk.topic_of(case['input'])}"} for n, case in enumerate(desk.cases(150))
    ]
    agent = make_agent(desk.ALL_KNOWING, cases=cases, **settings)
    studied_first = max(agent.cases.list("learn"), key=lambda case: case.id)
    agent.cases.edit(studied_first.id, expected="sales_team" if "sales" not in studied_first.input else "billing_team")
    assert [doubt.case.id for doubt in agent.cases.doubted()] == [studied_first.id]
    reasons = " ".join(agent.improve().reasons)
    assert "contradict 1 imported case" in reasons and "Diagnosis: 1 of" in reasons and mentor.requests == []


@given(st.integers(0, 40), st.integers(0, 40), st.integers(0, 200))
def test_a_clear_gain_is_never_futile_and_a_clear_loss_always_is(fixed, broken, same):
    differences = [1.0] * fixed + [-1.0] * broken + [0.0] * same
    if statistics.e_value(differences) >= 10 and fixed - broken >= 0.1 * len(differences):
        assert not statistics.is_futile(differences)
    if statistics.e_value([-difference for difference in differences]) >= 10:
        assert statistics.is_futile(differences)


@pytest.mark.slow
def test_a_late_clear_winner_outranks_an_early_idea_that_ran_for_longer(searching):
    def script(request):
        is_lucky = "Know luck" in request.messages[0].text and int(request.messages[-1].text.split()[4]) % 50 == 0
        return f"{desk.topic_of(request.messages[-1].text)}_team" if is_lucky else desk.answer(request)

    outcome = searching(script=script, weak=Teaches(1, "luck"), late=Teaches(2, *desk.TOPICS, is_costly=True)).improve()
    assert (outcome.verdict, outcome.proposal.author) == ("approved", "late")


@pytest.mark.slow
def test_a_proposer_that_is_not_set_up_is_skipped(searching):
    class Uninstalled:
        async def propose(self, workbench):
            raise SetupError("It needs an extra.")

    outcome = searching(absent=Uninstalled(), present=Teaches(1, *desk.TOPICS)).improve()
    assert outcome.verdict == "approved" and "skipped: It needs an extra." in " ".join(outcome.reasons)


@pytest.mark.slow
def test_a_rule_is_put_down_to_each_end_user_whose_case_was_shown_even_once_it_is_merged(make_agent):
    replies = [desk.editing("For Zanzibar know billing.")]
    mentor = ScriptedModel(lambda request: replies[-1])
    settings = {"proposers": ["reflection"], "proposer_model": "test:mentor", "clients": {"test:mentor": mentor}}
    agent = make_agent(cases=desk.cases(40), **settings)
    for case in desk.cases(25, ["billing"], start=100):
        agent.feedback(agent.run(case["input"], user="ann").id, expected=case["expected"], user="ann")
    first = agent.improve()
    assert desk.gate(first, "safety").outcome == "review"
    desk.approve(agent, first)
    replies.append(desk.editing(("backstory", "know billing.", "know billing, sales.")))
    desk.approve(agent, agent.improve())
    assert "Zanzibar know billing, sales" in agent.versions.get().prompt
    agent.erasure.erase("ann")
    assert "Zanzibar" not in agent.versions.get().prompt
