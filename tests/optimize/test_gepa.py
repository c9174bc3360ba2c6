import re

import pytest

from agent_self_improvement.contracts.errors import InfrastructureError
from agent_self_improvement.optimize.optimizers import evolution
from agent_self_improvement.testing import ScriptedModel, call
from tests.helpers import desk


def reflecting(request):
    """Adds the topics that it was told it got wrong to those that the prompt already has."""
    known = [topic for topic in desk.TOPICS if topic in request.messages[-1].text]
    return f"```\n{desk.knowing(*known)}```"


def with_gepa(make_agent, script=reflecting, script_of_the_agent=None, **settings):
    teacher = ScriptedModel(script)
    clients = {"test:teacher": teacher}
    settings = {"proposers": ["gepa"], "script": script_of_the_agent, **settings}
    return make_agent(cases=desk.cases(100), proposer_model="test:teacher", clients=clients, **settings), teacher


@pytest.mark.slow
def test_its_rewrite_is_metered_gated_and_proven_on_cases_that_it_never_saw(make_agent, model, capsys):
    agent, teacher = with_gepa(make_agent)
    outcome = agent.improve(max_calls=500)
    assert (outcome.verdict, outcome.proposal.author, outcome.proposal.proven) == ("approved", "gepa", True)
    assert outcome.usage.calls == len(model.requests) + len(teacher.requests)
    assert not [text for text in desk.inputs(agent, "heldout") if text in desk.texts(teacher.requests)]
    assert capsys.readouterr().out == ""


def test_it_stops_at_once_when_its_model_is_down(make_agent, no_backoff):
    agent, teacher = with_gepa(make_agent, lambda request: InfrastructureError("The teacher is down."))
    outcome = agent.improve()
    assert (outcome.verdict, len(teacher.requests)) == ("none", 1)
    assert any("gepa proposer was skipped: The teacher is down" in reason for reason in outcome.reasons)


@pytest.mark.slow
def test_it_runs_only_when_it_is_named(make_agent):
    agent, teacher = with_gepa(make_agent, proposers=None, script_of_the_agent=lambda _: desk.WRONG)
    agent.improve()
    assert all(request.output_schema for request in teacher.requests) and teacher.requests


@pytest.mark.slow
def test_as_the_optimizer_it_rewrites_every_part_from_whole_runs(make_agent, write_code):
    def model(request):
        if request.messages[-1].role == "tool":
            return f"{desk.topic_of(request.messages[1].text)}_team"
        return call("look_up") if "always" in request.tools[0].description else desk.WRONG

    def teacher(request):
        assert "answer: no idea\nexpected: " in request.messages[-1].text
        return "```\nCall it always.\n```"

    write_code("desk_tools.py", 'def look_up():\n    """Seldom of use."""\n')
    agent, writer = with_gepa(make_agent, teacher, model, proposers=None, tools=["desk_tools:look_up"])
    outcome = agent.improve(optimizer="gepa", max_calls=400)
    assert (outcome.verdict, [*outcome.proposal.change.changes]) == ("approved", ["description/look_up"])
    assert {candidate.parts for candidate in outcome.candidates} == {(), ("backstory",), ("description/look_up",)}
    second = writer.requests[1].messages[0].text
    assert "only the part description/look_up" in second and desk.UNTAUGHT in second


@pytest.mark.slow
def test_a_rewrite_that_copies_a_case_is_told_the_words_and_written_again(make_agent):
    def teacher(request):
        quote = re.search(r"input: (.*)", request.messages[0].text)[1]
        is_told = len(request.messages) > 1 and " ".join(quote.split()[1:7]) in request.messages[-1].text
        return f"```\n{desk.ALL_KNOWING}{'' if is_told else quote}\n```"

    agent, _ = with_gepa(make_agent, teacher, proposers=None)
    assert agent.improve(optimizer="gepa", max_calls=200).verdict == "approved"
    assert agent.versions.get().prompt.strip() == desk.ALL_KNOWING.strip()


@pytest.mark.slow
def test_as_the_optimizer_it_hands_over_its_best_when_the_budget_ends(make_agent):
    agent, teacher = with_gepa(make_agent, lambda request: reflecting(request).replace("sales", ""), proposers=None)
    outcome = agent.improve(optimizer="gepa", max_calls=250)
    assert (outcome.verdict, outcome.proposal.account.usage.calls <= 150) == ("approved", True)
    vouching = agent.cases.find([pair.case_id for pair in outcome.proposal.verdict.experiment.learn.pairs])
    assert not any(case.input in desk.texts(teacher.requests[:1]) for case in vouching.values())


@pytest.mark.slow
def test_it_is_not_shown_a_run_that_holds_a_secret(make_agent):
    key = f"ghp_{'a1' * 18}"
    agent, teacher = with_gepa(make_agent, script_of_the_agent=lambda _: f"Ask with {key}", proposers=None)
    agent.improve(optimizer="gepa", max_calls=100)
    assert teacher.requests and key not in desk.texts(teacher.requests)


def after_looking_up(request):
    """Each case takes six calls."""
    if sum(turn.role == "tool" for turn in request.messages) < 5:
        return call("look_up", page=len(request.messages))
    return f"{desk.topic_of(request.messages[1].text)}_team" if "Be right" in request.messages[0].text else desk.WRONG


def with_long_runs(make_agent, write_code, teacher=lambda _: "```\nBe right.\n```", **settings):
    write_code("desk_tools.py", 'def look_up(page: int):\n    """Reads a page."""\n')
    return with_gepa(make_agent, teacher, after_looking_up, tools=["desk_tools:look_up"], **settings)


@pytest.mark.slow
def test_it_validates_on_as_many_cases_as_leave_room_for_a_rewrite(make_agent, write_code):
    agent, _ = with_long_runs(make_agent, write_code, proposers=None)
    assert agent.improve(optimizer="gepa", max_calls=400).verdict == "approved"


@pytest.mark.slow
def test_as_a_proposer_it_keeps_to_half_of_the_calls_though_a_case_takes_several(make_agent, write_code, monkeypatch):
    monkeypatch.setattr(evolution, "PATIENCE", 1)  # So that it is asked once.
    rewrites = (f"```\nGuess {number}.\n```" for number in range(1000))
    agent, _ = with_long_runs(make_agent, write_code, lambda _: next(rewrites))
    assert agent.improve(max_calls=1000).usage.calls < 500


@pytest.mark.slow
def test_it_says_so_when_a_fault_ends_it_after_a_gain(make_agent, no_backoff):
    replies = iter([f"```\n{desk.knowing(*list(desk.TOPICS)[:-1])}```"])
    agent, _ = with_gepa(make_agent, lambda _: next(replies, InfrastructureError("It is down.")), proposers=None)
    outcome = agent.improve(optimizer="gepa", max_calls=400)
    assert outcome.verdict == "approved" and any("It is down." in reason for reason in outcome.reasons)


@pytest.mark.slow
def test_it_goes_on_past_a_case_that_cannot_be_scored(make_agent, no_backoff):
    unlucky = []

    def model(request):
        unlucky[:] = unlucky or [request.messages[-1].text]
        return InfrastructureError("It hung.") if request.messages[-1].text in unlucky else desk.answer(request)

    agent, teacher = with_gepa(make_agent, script_of_the_agent=model, proposers=None)
    assert agent.improve(optimizer="gepa", max_calls=400).verdict == "approved"
    assert teacher.requests and unlucky[0] not in desk.texts(teacher.requests)
