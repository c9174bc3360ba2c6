"""Routes for cases, memory, epics and tasks."""

import tempfile
from pathlib import Path
from typing import Annotated, Literal

from fastapi import Depends, Query, Request
from pydantic import Field, JsonValue

from agent_self_improvement.cases.collection import Imported
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.stored.delegation import Mark, Priority
from agent_self_improvement.delegation.task_board import EpicView, TaskView
from agent_self_improvement.server.common import Body, Paging, TheAgent, for_operators
from agent_self_improvement.views.cases import CaseView, ChangedCase
from agent_self_improvement.views.memory import AddedFact, FactView, RevisionView

router = for_operators("knowledge")


class NewCases(Body):
    rows: list[dict[str, JsonValue]] = Field(
        description='Each as a line of a JSONL file: {"input": ..., "expected": ...}'
    )


class Expected(Body):
    expected: str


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


async def _whole_body(request: Request) -> bytes:
    return await request.body()


@router.get("/cases")
def list_cases(agent: TheAgent, pager: Paging, split: Literal["learn", "heldout"] | None = None) -> list[CaseView]:
    return [CaseView.of(case) for case in pager.items(agent.browse.cases(pager.window, split))]


@router.post("/cases")
def add_cases(body: NewCases, agent: TheAgent) -> Imported:
    return agent.cases.add(body.rows)


@router.post(
    "/cases/file",
    openapi_extra={"requestBody": {"content": {"application/octet-stream": {"schema": {"type": "string"}}}}},
)
def add_case_file(
    content: Annotated[bytes, Depends(_whole_body)],
    agent: TheAgent,
    suffix: Annotated[str, Query(pattern=r"^[A-Za-z0-9]{1,10}$", description="Such as csv or jsonl.")] = "csv",
    input: str | None = None,
    expected: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Imported:
    """Imports a file of cases. `input` and `expected` name its columns, if the headers do not make them clear."""
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, f"upload.{suffix}")).write_bytes(content)
        try:
            return agent.cases.add(file, input=input, expected=expected, encoding=encoding, sheet=sheet)
        except InputError as error:
            raise InputError(str(error).replace(str(file), "The file"), code=error.code, **error.facts) from None


@router.patch("/cases/{case_id}")
def edit_case(case_id: str, body: Expected, agent: TheAgent) -> ChangedCase:
    return ChangedCase.of_withdrawal(agent.cases.edit(case_id, expected=body.expected))


@router.delete("/cases/{case_id}", status_code=204)
def remove_case(case_id: str, agent: TheAgent) -> None:
    agent.cases.remove(case_id)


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
