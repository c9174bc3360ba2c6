"""Routes for memory."""

from agent_self_improvement.server.common import Body, Paging, TheAgent, for_operators
from agent_self_improvement.views.memory import AddedFact, FactView, RevisionView

router = for_operators("knowledge")


class NewFact(Body):
    key: str
    value: str
    user: str | None = None


@router.get("/memory")
def list_facts(agent: TheAgent, pager: Paging) -> list[FactView]:
    return [FactView.of(fact) for fact in pager.items(agent.browse.facts(pager.window))]


@router.post("/memory")
def add_fact(body: NewFact, agent: TheAgent) -> AddedFact:
    return AddedFact.of_write(agent.memory.add(body.key, body.value, user=body.user))


@router.post("/memory/{fact_id}/approve")
def approve_fact(fact_id: str, agent: TheAgent) -> RevisionView:
    return RevisionView.of(agent.memory.approve(fact_id))


@router.delete("/memory/{fact_id}", status_code=204)
def forget_fact(fact_id: str, agent: TheAgent) -> None:
    agent.memory.forget(fact_id)
