"""Routes for what goes wrong most."""

from agent_self_improvement.contracts.stored.insights import Insight
from agent_self_improvement.contracts.stored.jobs import InsightsRequest
from agent_self_improvement.server.common import Paging, TheAgent, for_operators
from agent_self_improvement.server.routes.jobs import Budgeted, TheJobs
from agent_self_improvement.views.jobs import JobView, ProposalState
from agent_self_improvement.views.runs import RunView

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


@router.get("/insights/{insight_id}/runs")
def list_insight_runs(insight_id: str, agent: TheAgent, pager: Paging) -> list[RunView]:
    """A run that shows it from each conversation, newest first."""
    run_ids = pager.search(reversed(agent.insights.get(insight_id).run_ids), str)
    return [RunView.of(agent.runs.get(run_id)) for run_id in run_ids]


@router.get("/insights/{insight_id}/proposals")
def list_insight_proposals(insight_id: str, agent: TheAgent, jobs: TheJobs) -> list[ProposalState]:
    """The fixes that were proposed for it, newest first."""
    return [*jobs.states_of(reversed(agent.insights.get(insight_id).proposal_ids)).values()]


@router.post("/insights/{insight_id}/dismiss")
def dismiss_insight(insight_id: str, agent: TheAgent) -> Insight:
    return agent.insights.dismiss(insight_id)


@router.post("/insights/{insight_id}/restore")
def restore_insight(insight_id: str, agent: TheAgent) -> Insight:
    return agent.insights.restore(insight_id)
