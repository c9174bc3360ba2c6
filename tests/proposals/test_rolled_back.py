"""A change that was rolled back does not return by itself."""

import pytest

from agent_self_improvement._util.loop import wait_for
from tests.helpers import desk


@pytest.fixture
def agent(make_agent, built_once):
    agent, outcome = built_once(lambda: make_agent(cases=desk.cases(100)).improve())
    assert outcome.verdict == "approved"
    agent.rollback()
    return agent


@pytest.mark.slow
def test_improve_holds_it_for_review_even_when_new_cases_have_altered_it(agent):
    agent.cases.add(desk.cases(140))
    outcome = agent.improve()
    assert (outcome.verdict, desk.gate(outcome, "rolled back").outcome, agent.status.version) == ("review", "review", 1)
    assert desk.approve(agent, outcome).version > 1


@pytest.mark.slow
def test_a_cycle_does_not_activate_it(agent):
    assert (wait_for(agent.cycles.run_if_due()).verdict, agent.status.version) == ("review", 1)


@pytest.mark.slow
def test_a_change_of_another_kind_is_activated_as_usual(make_agent):
    agent = make_agent(script=desk.answer, cases=desk.cases(100))
    desk.adopt(agent, backstory=f"{desk.UNTAUGHT} Be kind.")
    agent.rollback()
    assert agent.improve().verdict == "approved"
