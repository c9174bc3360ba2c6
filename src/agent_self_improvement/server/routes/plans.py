"""Routes for epics and tasks."""

from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.stored.delegation import Mark, Priority
from agent_self_improvement.delegation.task_board import EpicView, TaskView
from agent_self_improvement.server.common import Body, Paging, TheAgent, for_operators

router = for_operators("plans")


class NewWork(Body):
    title: str
    description: str = ""


class NewTask(NewWork):
    epic_id: str | None = None


class WorkChange(Body):
    title: str | None = None
    mark: Mark | None = None
    priority: Priority | None = None


class TaskOwner(Record):
    user: str
    tasks: int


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


@router.get("/tasks/owners")
def list_task_owners(agent: TheAgent, pager: Paging) -> list[TaskOwner]:
    """Lists the end users who have tasks. Whoever got one last comes first."""
    found = pager.search(agent.plans.owners().items(), lambda owner: owner[0])
    return [TaskOwner(user=user, tasks=count) for user, count in found]


@router.post("/tasks")
def add_task(body: NewTask, agent: TheAgent) -> TaskView:
    return agent.plans.add_task(**body.model_dump())


@router.patch("/plans/{item_id}", status_code=204)
def update_work(item_id: str, body: WorkChange, agent: TheAgent, user: str | None = None) -> None:
    """Changes an epic or a task."""
    agent.plans.update(item_id, user=user, **body.model_dump())
