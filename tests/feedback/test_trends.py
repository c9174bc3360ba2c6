from datetime import timedelta

import pytest

from agent_self_improvement.contracts.errors import AgentFailure
from agent_self_improvement.contracts.records import now
from agent_self_improvement.contracts.runs import Feedback
from agent_self_improvement.feedback.trends import recent_mean
from tests.helpers.cli import Cli
from tests.helpers.desk import adopt


@pytest.mark.slow
def test_runs_are_summed_up_by_version_and_by_day(make_agent):
    agent = make_agent(script=["A", AgentFailure("broke"), "B", "C"])
    first, _ = agent.run("One"), agent.run("Two")
    agent.feedback(first.id, rating=0)
    adopt(agent, backstory="Better.")
    for text in ("Three", "Four"):
        agent.feedback(agent.run(text).id, rating=1)
    old, new = agent.trends.by_version()
    assert [(each.name, each.success, each.rated, each.rating) for each in (old, new)] == [
        ("1", 0.5, 1, 0),
        ("2", 1, 2, 1),
    ]
    assert (old.score < new.score, old.tokens, new.seconds > 0) == (True, first.usage.tokens / 2, True)
    assert sum(day.runs for day in agent.trends.by_day()) == 4
    assert " 0% hit an error or were marked as failed, rated 1.00 on 2" in Cli(agent.folder)("status")[0]
    assert [each["name"] for each in Cli(agent.folder).json("trends")["versions"]] == ["1", "2"]


def test_a_week_old_rating_weighs_half():
    new = Feedback(id="fb", run_id="run", rating=1, created_at=now())
    old = Feedback(id="fb", run_id="run", rating=0, created_at=new.created_at - timedelta(days=7))
    assert recent_mean([[old], [new]]) == pytest.approx(2 / 3)
