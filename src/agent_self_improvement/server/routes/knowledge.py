"""Routes for memory, epics and tasks."""

from agent_self_improvement.contracts.stored.delegation import Mark, Priority
from agent_self_improvement.delegation.task_board import EpicView, TaskView
from agent_self_improvement.server.common import Body, Paging, TheAgent, for_operators
from agent_self_improvement.views.memory import AddedFact, FactView, RevisionView

router = for_operators("knowledge")


class NewFact(Body):
    key: str
    value: str
    user: str | None = None


class NewWork(Body):
    title: str
    description: str = ""


class NewTask(NewWork):
    epic_id: str | None = None


class WorkChange(Body):
    title: str | None = None
    mark: Mark | None = None
    priority: Priority | None = None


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


@router.get("/epics")
def list_epics(agent: TheAgent, pager: Paging, user: str | None = None) -> list[EpicView]:
    return pager.search(agent.plans.epics(user=user), lambda epic: f"{epic.title} {epic.description}")


@router.post("/epics")
def add_epic(body: NewWork, agent: TheAgent) -> EpicView:
    return agent.plans.add_epic(**body.model_dump())


@router.get("/tasks")
def list_tasks(agent: TheAgent, pager: Paging, user: str | None = None) -> list[TaskView]:
    """Lists the tasks, highest priority first."""
    return pager.search(agent.plans.tasks(user=user)[::-1], lambda task: f"{task.title} {task.description}")


@router.post("/tasks")
def add_task(body: NewTask, agent: TheAgent) -> TaskView:
    return agent.plans.add_task(**body.model_dump())


@router.patch("/plans/{item_id}", status_code=204)
def update_work(item_id: str, body: WorkChange, agent: TheAgent, user: str | None = None) -> None:
    """Changes an epic or a task."""
    agent.plans.update(item_id, user=user, **body.model_dump())
