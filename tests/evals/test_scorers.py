import asyncio
import json

import pytest

from agent_self_improvement.composition_root import create_runtime_family
from agent_self_improvement.contracts.errors import ContextOverflow
from agent_self_improvement.contracts.evaluation import ScoringContext
from agent_self_improvement.contracts.llm import LlmRequest, ToolSpec
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.testing import ScriptedModel, call, samples
from agent_self_improvement.testing.suites import RunnerContract, ScorerContract
from tests.helpers import desk

FACTORY = create_runtime_family("default").evaluation_factory
SETTINGS = Settings(model="a:b", judge_model="a:judge")
REFUND = ToolSpec(name="refund", description="", parameters={"properties": {"order": {}, "fast": {"default": False}}})
INLINE_TEST = (
    "from solution import double\ndef test_two(): assert double(2) == 4\ndef test_three(): assert double(3) == 6\n"
)


def strict_judge(request):
    shown = json.loads(request.messages[-1].text)
    return json.dumps(
        {"reason": "Compared.", "verdict": "pass" if shown["reply"] == shown["expected answer"] else "fail"}
    )


@pytest.fixture
def runner(tmp_path):
    return FACTORY.create_test_runner(tmp_path, SETTINGS, ["a-key-in-the-environment"])


@pytest.fixture
def context(tmp_path, runner):
    def ask(messages, schema):
        return ScriptedModel(strict_judge).complete(LlmRequest("judge", tuple(messages), "t"))

    return ScoringContext(SETTINGS, tmp_path, None, runner, {"refund": REFUND}, ask)


@pytest.fixture
def score(context):
    def scored(name, expected, output="", calls=(), **fields):
        case = samples.case("Question", expected, **fields)
        return asyncio.run(FACTORY.create_scorer(name, None).score(case, samples.run(output, calls), context))

    return scored


class TestPytestRunner(RunnerContract):
    async def test_keys_stay_out_of_the_tests_environment(self, runner, monkeypatch):
        monkeypatch.setenv("SOME_API_KEY", "a-key-in-the-environment")
        source = "import os\ndef test_no_key(): assert 'SOME_API_KEY' not in os.environ\n"
        assert (await runner.run("test_it.py", {"test_it.py": source})).passed == 1

    async def test_an_endless_loop_fails(self, tmp_path):
        runner = FACTORY.create_test_runner(tmp_path, Settings(model="a:b", limits={"test_seconds": 0.5}), [])
        assert (await runner.run("test_it.py", {"test_it.py": "while True: pass"})).failed == 1


RIGHT_ANSWERS = {
    "exact": ("Paris", "Paris"),
    "contains": ("Paris", "It is Paris."),
    "regex": (r"^P\w+$", "Paris"),
    "f1": ("Paris France", "France, Paris"),
    "number": ("31", "So it is 31."),
    "json": ({"city": "Paris"}, '{"city": "Paris"}'),
    "judge": ("Paris", "Paris"),
    "pytest": (INLINE_TEST, "Here:\n```python\ndef double(n):\n    return 2 * n\n```"),
    "calls": ([{"name": "refund"}], ""),
}


@pytest.mark.parametrize("name", RIGHT_ANSWERS)
class TestBuiltIns(ScorerContract):
    @pytest.fixture
    def scorer(self, name):
        return FACTORY.create_scorer(name, None)

    @pytest.fixture
    def case(self, name):
        return samples.case("Question", RIGHT_ANSWERS[name][0])

    @pytest.fixture
    def right(self, name):
        return samples.run(RIGHT_ANSWERS[name][1], [call("refund")])

    @pytest.fixture
    def wrong(self):
        return samples.run("Lyon 2")


@pytest.mark.parametrize(
    ("name", "expected", "output", "value"),
    [
        ("exact", "Card_Arrival", "  card_arrival\n", 1),
        ("exact", "café", "CAFE\u0301", 1),
        ("exact", "card_arrival", "card_arrival.", 0),
        ("contains", "Refund", "No REFUND today", 1),
        ("regex", r"^\d{3}$", "1234", 0),
        ("f1", "the red car", "a red car", 2 / 3),
        ("number", "1234.5", "First 7, then $1,234.50.", 1),
        ("number", "-3", "It falls to \u22123", 1),
        ("number", "3", "10-3", 1),
        ("number", "3", "It is -3", 0),
        ("number", "0.5", "about .5", 1),
        ("number", "5", "I counted...5", 1),
        ("number", "1000000001", "1000000000", 0),
        ("number", "31", "31, not 32", 0),
        ("json", '{"a": "X", "b": 2}', 'Sure:\n```json\n{"b": 2.0, "a": " x", "c": 0}\n```', 1),
        ("json", {"a": 1, "b": {"c": 2, "d": 3}, "e": [1, 2]}, '{"a": 1, "b": {"c": 2}, "e": [2, 1]}', 0.5),
        ("json", {"a": True}, '{"a": 1}', 0),
        ("json", {"a": None}, '{"a": null}', 1),
        ("json", {"a": 1}, "[1]", 0),
        ("json", {"a": 1}, 'As in [1], it is {"a": 1}', 1),
        ("pytest", INLINE_TEST, "def double(n): return n * n", 0.5),
    ],
)
def test_scores(score, name, expected, output, value):
    assert score(name, expected, output).value == pytest.approx(value)


@pytest.mark.parametrize(
    ("made", "value"),
    [
        ([call("refund", order=" A1", fast=False), call("refund", order="b2")], 1),
        ([call("refund", order="b2"), call("refund", order="a1")], 1),
        ([call("refund", order="a1", fast=True), call("refund", order="b2")], 0),
        ([call("refund", order="a1")], 0),
        ([call("refund", order="a1"), call("refund", order="b2"), call("refund", order="b2")], 0),
    ],
)
def test_calls_must_be_just_those_expected_with_defaults_filled_in(score, made, value):
    expected = (call("refund", order="a1"), call("refund", order="b2", fast=False))
    assert score("calls", None, calls=made, expected_calls=expected).value == value


def test_a_reason_names_the_fields_at_fault(score):
    assert score("json", {"a": 1, "b": 2}, '{"a": 3}').reason == "a is '3', not '1'; b is missing"


@pytest.mark.parametrize(
    ("name", "expected"), [("regex", "("), ("number", "1,5,7"), ("json", "text"), ("calls", "text"), ("exact", "")]
)
def test_a_case_that_cannot_be_scored_is_an_error_and_costs_nothing(make_agent, model, name, expected):
    cases = [{"input": "Bad", "expected": expected}, {"input": "Good", "expected": RIGHT_ANSWERS[name][0]}]
    assert make_agent(scorer=name).eval(cases).errors == 1
    assert desk.asked(model.requests) == ["Good"]


@pytest.mark.slow
def test_a_test_file_in_the_folder_is_run_again_when_it_changes(make_agent, write_code):
    agent, cases = (
        make_agent(script=lambda request: "yes", scorer="pytest"),
        [{"input": "Hi", "expected": "test_reply.py"}],
    )
    for wanted, value in (("yes", 1), ("no", 0)):
        write_code("test_reply.py", f"def test_it(): assert open('output.txt').read() == {wanted!r}\n")
        assert agent.eval(cases).score == value


class TestJudge:
    def judged(self, make_agent, script, **settings):
        judge = ScriptedModel(script)
        agent = make_agent(scorer="judge", judge_model="test:judge", clients={"test:judge": judge}, **settings)
        return agent, judge

    def test_a_reply_with_no_verdict_is_an_error_and_never_a_pass(self, make_agent):
        agent, _ = self.judged(make_agent, ["Looks good, I pass it!", '{"reason": "x"}', "{}", '{"verdict": "pass"}'])
        card = agent.eval(desk.cases(1))
        assert (card.score, card.errors, card.usage.calls) == (None, 1, 4)
        again = agent.eval(desk.cases(1))
        assert (again.score, again.usage.calls) == (1, 1)

    def test_the_judges_own_overflow_is_not_the_agents_fault(self, make_agent):
        agent, _ = self.judged(make_agent, lambda request: ContextOverflow("test:judge", "too long"))
        assert agent.eval(desk.cases(1)).errors == 1

    def test_a_cases_rubric_wins_over_the_settings(self, make_agent):
        agent, judge = self.judged(make_agent, lambda request: '{"verdict": "fail"}', rubric="Be polite.")
        agent.eval([{"input": "A", "rubric": "Be short."}])
        agent.eval([{"input": "B"}])
        assert ["Be short." in r.messages[0].text for r in judge.requests] == [True, False]
        assert "Be polite." in judge.requests[1].messages[0].text

    def test_it_is_pinned_when_the_agent_is_made(self, make_agent):
        assert 'judge_model = "test:agent"' in (make_agent(scorer="judge").folder / "asi.toml").read_text()


@pytest.mark.parametrize(
    ("body", "value", "said"),
    [
        ("return len(run.output) > 2", 1, ""),
        ("return 0.25, f'{case.input} was curt'", 0.25, "Hi was curt"),
        ("return 7", None, "returned 7"),
        ("return float('nan')", None, "returned nan"),
        ("return None", None, "returned None"),
        ("return 1 / 0", None, "mine.py, line 2"),
    ],
)
def test_a_users_scorer(make_agent, write_code, body, value, said):
    write_code("mine.py", f"def score(case, run):\n    {body}\n")
    (result,) = make_agent(scorer="mine:score").eval([{"input": "Hi"}]).results
    assert result.evaluation.score == value
    assert said in (result.evaluation.error or result.evaluation.reason)
