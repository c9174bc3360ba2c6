"""Routes for memory."""

from typing import Annotated

from fastapi import Path

from agent_self_improvement.contracts.stored.memory import scope_of, slot_of
from agent_self_improvement.server.common import LARGEST_NUMBER, Body, Paging, TheAgent, for_operators
from agent_self_improvement.views.memory import AddedFact, FactView, HeldFact, RevisionView

router = for_operators("memory")


class NewFact(Body):
    key: str
    value: str
    user: str | None = None


@router.get("/memory")
def list_facts(agent: TheAgent, pager: Paging, user: str | None = None) -> list[FactView]:
    """With `user`, only the facts that are for them or that came from their runs."""
    return [FactView.of(fact) for fact in pager.items(agent.browse.facts(pager.window, user))]


@router.get("/memory/held")
def list_held_facts(agent: TheAgent, pager: Paging, user: str | None = None) -> list[HeldFact]:
    """The facts that wait for an operator's approval."""
    held = pager.items(agent.browse.facts(pager.window, user, held=True))
    return [HeldFact.replacing(fact, agent.browse.in_slot(fact.scope, fact.slot)) for fact in held]


@router.get("/memory/current")
def get_current_fact(key: str, agent: TheAgent, user: str | None = None) -> FactView | None:
    """The fact that one added with this key would replace."""
    fact = agent.browse.in_slot(scope_of(user), slot_of("fact", key))
    return FactView.of(fact) if fact else None


@router.post("/memory")
def add_fact(body: NewFact, agent: TheAgent) -> AddedFact:
    return AddedFact.of_write(agent.memory.add(body.key, body.value, user=body.user))


@router.post("/memory/{fact_id}/approve")
def approve_fact(fact_id: str, agent: TheAgent) -> RevisionView:
    return RevisionView.of(agent.memory.approve(fact_id))


@router.post("/memory/revisions/{revision}/undo")
def undo_revision(revision: Annotated[int, Path(ge=1, le=LARGEST_NUMBER)], agent: TheAgent) -> RevisionView:
    return RevisionView.of(agent.memory.revert(revision))


@router.delete("/memory/{fact_id}", status_code=204)
def forget_fact(fact_id: str, agent: TheAgent) -> None:
    agent.memory.forget(fact_id)
