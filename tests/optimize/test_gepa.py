import pytest

from agent_self_improvement.contracts.errors import InfrastructureError
from agent_self_improvement.testing import ScriptedModel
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
