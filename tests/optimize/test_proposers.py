import pytest

from agent_self_improvement.contracts.artifacts import Blueprint, ChangeSet, Rule
from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.errors import ModelUnavailable
from agent_self_improvement.contracts.improvement import Dossier, Submission
from agent_self_improvement.contracts.llm import LlmReply, Message
from agent_self_improvement.contracts.settings import GateSettings
from agent_self_improvement.optimize.proposers.examples import ExampleProposer
from agent_self_improvement.optimize.proposers.reflection import ReflectionProposer
from agent_self_improvement.prompts.validator import Validator
from agent_self_improvement.proposals.gates.prompt import PromptGate
from agent_self_improvement.testing import ScriptedModel, call, samples
from agent_self_improvement.testing.suites import ProposerContract
from agent_self_improvement.testing.suites.improvement import CASES, FailingAgentBench
from tests.helpers import desk

GOOD_RULE = f"The teams are {', '.join(desk.TOPICS)}."


class TestExamples(ProposerContract):
    @pytest.fixture
    def proposer(self):
        return ExampleProposer()

    async def test_a_fixed_set_covers_each_answer_before_repeating_one(self, proposer):
        *_, fixed = await proposer.propose(FailingAgentBench(sorted(CASES, key=lambda case: case.expected)))
        answers = {case.id: case.expected for case in CASES}
        assert len({answers[ref.id] for ref in fixed.change.changes["examples"].cases[:3]}) == 3


class TestReflection(ProposerContract):
    @pytest.fixture
    def proposer(self):
        return ReflectionProposer()

    @pytest.fixture
    def reply(self):
        return desk.editing("Be exact.")


@pytest.fixture
def reflecting(make_agent):
    def make(mentors_script, **settings):
        mentor = ScriptedModel(mentors_script)
        settings = {"proposers": ["reflection"], "cases": desk.cases(100), **settings}
        return make_agent(proposer_model="test:mentor", clients={"test:mentor": mentor}, **settings), mentor

    return make


@pytest.mark.slow
def test_a_rule_keeps_its_sources_and_its_measured_effect(reflecting):
    agent, mentor = reflecting([desk.editing(GOOD_RULE)])
    outcome = agent.improve()
    (origin,) = agent.versions.rule_origins(agent.versions.get())
    (source,) = agent.cases.find([ref.id for ref in origin.sources]).values()
    assert (origin.text, origin.proposal_id, origin.effect.gain) == (GOOD_RULE, outcome.proposal_id, 1)
    assert f"## Run 1\ninput: {source.input}" in mentor.requests[0].messages[-1].text
    assert (agent.folder / "backstory.md").read_text().endswith(f"\n\n## Learned rules\n- {GOOD_RULE}\n")


@pytest.mark.slow
def test_editing_a_rules_source_withdraws_it_even_after_a_rollback(reflecting):
    agent, _ = reflecting([desk.editing(GOOD_RULE)])
    agent.improve()
    (origin,) = agent.versions.rule_origins(agent.versions.get())
    assert agent.cases.edit(origin.sources[0].id, expected="another_team").rules == (origin.name,)
    agent.rollback()
    agent.rollback(2)
    assert agent.run("A note about billing").output == desk.WRONG
    assert GOOD_RULE not in (agent.folder / "backstory.md").read_text()


def test_the_cases_that_a_proposer_studied_do_not_vouch_for_its_rule(reflecting):
    agent, mentor = reflecting([desk.editing(GOOD_RULE)], cases=desk.cases(15))
    outcome = agent.improve()
    vouching = agent.cases.find([pair.case_id for pair in outcome.proposal.verdict.experiment.learn.pairs])
    assert vouching
    assert not any(case.input in desk.texts(mentor.requests) for case in vouching.values())


def test_a_training_phrase_is_not_copied_into_the_instructions(reflecting):
    def copies(request):
        quoted = request.messages[1].text.partition("input: ")[2].partition("\n")[0]
        return desk.editing(f"When told '{quoted.upper()}', recall: {GOOD_RULE}")

    outcome = reflecting(copies)[0].improve()
    assert outcome.verdict == "none"
    assert "copies the words of case_" in " ".join(outcome.reasons)


@pytest.mark.parametrize(("count", "code"), [(1, "copies_case"), (2, "intact")])
def test_wording_that_several_cases_share_is_no_copy(make_agent, count, code):
    agent = make_agent()
    asked = [samples.case(f"What is the population of the town {name}", "9") for name in "AB"[:count]]
    baseline, change = (
        agent.versions.get(),
        {"rule/0001": Rule(text='"What is the population of the X" wants a number.')},
    )
    submission = Submission(change=ChangeSet(changes=change), author="reflection", rationale="")
    dossier = Dossier(submission, baseline, Blueprint({**baseline.artifacts, **change}), asked)
    assert PromptGate(Validator(GateSettings(), ()), 1000).check(dossier).code == code


def test_rules_stay_within_their_size_budget(reflecting):
    outcome = reflecting(lambda _: desk.editing(GOOD_RULE + " Really." * 20), gates={"max_rule_characters": 100})[
        0
    ].improve()
    assert outcome.verdict == "none"
    assert "max_rule_characters" in " ".join(outcome.reasons)


@pytest.mark.slow
def test_a_repeated_rule_is_skipped_and_an_old_one_can_be_replaced(reflecting):
    backstory = "Route it.\n\n## Learned rules\n- Be brief.\n- Guess.\n"
    reply = desk.editing("be brief", ("backstory", "Guess.", GOOD_RULE), GOOD_RULE.upper())
    agent, _ = reflecting(lambda _: reply, backstory=backstory)
    agent.improve()
    assert agent.versions.get().prompt == f"Route it.\n\n## Learned rules\n- Be brief.\n- {GOOD_RULE}\n"


def test_a_truncated_reply_never_becomes_the_prompt(reflecting):
    cut = LlmReply(
        message=Message(role="assistant", text=desk.editing(GOOD_RULE)), finish="length", usage=Usage(calls=1)
    )
    outcome = reflecting([cut, cut])[0].improve()
    assert outcome.verdict == "none"
    assert "cut short" in " ".join(outcome.reasons)


@pytest.mark.slow
@pytest.mark.parametrize(
    "line", ["I think it should try harder.", '{"edits": "everything"}', RuntimeError("bug"), ModelUnavailable("Down")]
)
def test_a_malformed_reply_is_skipped_and_the_job_goes_on(reflecting, line, no_backoff):
    def never_right_on_sales(request):
        return desk.answer(request).replace("sales_team", desk.WRONG)

    agent, _ = reflecting(lambda request: line, script=never_right_on_sales, proposers=["reflection", "examples"])
    outcome = agent.improve()
    assert outcome.verdict == "approved"
    note = "was not the JSON asked for" if isinstance(line, str) else "The reflection proposer was skipped"
    assert note in " ".join(outcome.reasons)


@pytest.mark.slow
def test_a_tool_outage_teaches_nothing(reflecting, write_code):
    write_code(
        "flaky.py",
        "from agent_self_improvement import tool\n@tool(read_only=True)\ndef look_up(): raise OSError('outage')\n",
    )

    def script(request):
        return call("look_up") if "about billing" in request.messages[-1].text else desk.answer(request)

    agent, mentor = reflecting([desk.editing(GOOD_RULE)], script=script, tools=["flaky:look_up"])
    agent.improve()
    studied = mentor.requests[0].messages[-1].text
    assert "about shipping" in studied
    assert "about billing" not in studied
    assert "outage" not in studied


@pytest.mark.slow
def test_a_users_scorers_reasons_reach_the_proposer(reflecting, write_code):
    write_code("mine.py", "def score(case, run):\n    return run.output == case.expected, 'It must name a team.'\n")
    agent, mentor = reflecting([desk.editing(GOOD_RULE)], scorer="mine:score")
    assert agent.improve().verdict == "approved"
    assert "It must name a team." in desk.texts(mentor.requests)


@pytest.mark.slow
def test_the_proposers_own_calls_are_counted(reflecting, model):
    agent, mentor = reflecting([desk.editing(GOOD_RULE)])
    assert agent.improve().usage.calls == len(model.requests) + len(mentor.requests)


def test_a_pattern_is_never_shown_as_an_example(make_agent):
    assert make_agent(cases=desk.cases(60), scorer="regex").improve().verdict == "none"


@pytest.mark.slow
def test_a_case_that_holds_a_secret_is_never_shown_as_an_example(make_agent):
    leaky = [{"input": f"My key {n} about billing is ghp_{'a1' * 18}", "expected": "billing_team"} for n in range(10)]
    agent = make_agent(cases=desk.cases(60) + leaky)
    assert agent.improve().verdict == "approved"
    assert not any("ghp_" in case.input for case in agent.versions.get().examples)
