from pathlib import Path

import pytest

from agent_self_improvement import Agent
from agent_self_improvement.contracts.artifacts import Rule
from tests.helpers.forked import python

SCRIPT = Path(__file__).parents[2] / "examples/thumbs_only/run.py"


@pytest.mark.slow
def test_sixty_conversations_and_twenty_thumbs_reach_a_review_that_picks_can_prove(tmp_path):
    out = python(SCRIPT, tmp_path)
    before, after = out.split("stands in for a person")
    assert out.startswith("The model is scripted.")
    assert "- tells the customer what to do" in before
    assert "Verdict: review" in before and "the judge preferred the new answer" in before and "unchecked" in before
    assert "Proven: " in after and "a person preferred the new answer" in after
    agent = Agent.open(tmp_path)
    (proposal,) = agent.proposals.list()
    assert (proposal.status, agent.status.version, len(agent.cases.list())) == ("review", 1, 60)
    assert [*proposal.change.changes.values()] == [Rule(text="End by saying what to do.")]
