"""Routes for what goes wrong most."""

from agent_self_improvement.contracts.stored.insights import Insight
from agent_self_improvement.contracts.stored.jobs import InsightsRequest
from agent_self_improvement.server.common import TheAgent, for_operators
from agent_self_improvement.server.jobs import JobView
from agent_self_improvement.server.routes.jobs import Budgeted, TheJobs

router = for_operators("insights")


@router.get("/insights")
def list_insights(agent: TheAgent, dismissed: bool = False) -> list[Insight]:
    """As they were last found, commonest first. With `dismissed`, those are listed too."""
    return [*agent.insights.list(dismissed=dismissed)]


@router.post("/insights", status_code=202)
def find_insights(body: Budgeted, agent: TheAgent, jobs: TheJobs) -> JobView:
    """Looks through the runs again. When the job has ended, `GET /api/insights` has what it found."""
    calls = agent.insights.usual_calls if body.max_calls is None else body.max_calls
    return jobs.start("Find what goes wrong", InsightsRequest(max_calls=calls, max_usd=body.max_usd))


@router.get("/insights/{insight_id}")
def get_insight(insight_id: str, agent: TheAgent) -> Insight:
    return agent.insights.get(insight_id)


@router.post("/insights/{insight_id}/dismiss")
def dismiss_insight(insight_id: str, agent: TheAgent) -> Insight:
    return agent.insights.dismiss(insight_id)


@router.post("/insights/{insight_id}/restore")
def restore_insight(insight_id: str, agent: TheAgent) -> Insight:
    return agent.insights.restore(insight_id)
