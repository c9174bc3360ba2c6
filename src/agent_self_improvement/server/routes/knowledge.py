"""Cases, memory, and planned work."""

import tempfile
from pathlib import Path
from typing import Annotated, Literal

from fastapi import Depends, Query, Request, Response
from pydantic import Field, JsonValue

from agent_self_improvement.cases.collection import Imported
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.memory import Fact
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.stored.delegation import Mark, Priority
from agent_self_improvement.contracts.text import as_text
from agent_self_improvement.delegation.task_board import EpicView, TaskView
from agent_self_improvement.server.common import Body, Paging, TheAgent, for_operators, listed, page_of

router = for_operators("knowledge")


class CaseView(Record):
    id: str
    input: str
    expected: str
    editable: str
    """The same, as an edit must give it."""
    split: str | None
    tags: tuple[str, ...]
    golden: bool
    run_id: str | None

    @classmethod
    def of(cls, case: Case) -> "CaseView":
        same = {name: getattr(case, name) for name in ("id", "input", "split", "tags", "golden")}
        calls = [call.model_dump(include={"name", "arguments"}) for call in case.expected_calls or ()]
        editable = as_text([*calls]) if calls and case.expected is None else case.expected_text
        return cls(**same, expected=case.wanted, editable=editable, run_id=case.label.run_id if case.label else None)


class NewCases(Body):
    rows: list[dict[str, JsonValue]] = Field(
        description='Each as a line of a JSONL file: {"input": ..., "expected": ...}'
    )


class Expected(Body):
    expected: str


class FactView(Record):
    id: str
    kind: str
    key: str
    value: str
    user: str | None
    session: str | None
    source: str
    reason: str
    is_held: bool

    @classmethod
    def of(cls, fact: Fact) -> "FactView":
        return cls(**{name: getattr(fact, name) for name in cls.model_fields})


class Remembered(FactView):
    note: str
    """What it replaced, and how to undo that. Empty if nothing."""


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
def list_cases(
    agent: TheAgent, window: Paging, response: Response, split: Literal["learn", "heldout"] | None = None
) -> list[CaseView]:
    return [CaseView.of(case) for case in listed(agent.browse.cases(window, split), response)]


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
def edit_case(case_id: str, body: Expected, agent: TheAgent) -> CaseView:
    return CaseView.of(agent.cases.edit(case_id, expected=body.expected).case)


@router.delete("/cases/{case_id}", status_code=204)
def remove_case(case_id: str, agent: TheAgent) -> None:
    agent.cases.remove(case_id)


@router.get("/memory")
def list_facts(agent: TheAgent, window: Paging, response: Response) -> list[FactView]:
    return [FactView.of(fact) for fact in listed(agent.browse.facts(window), response)]


@router.post("/memory")
def add_fact(body: NewFact, agent: TheAgent) -> Remembered:
    written = agent.memory.add(body.key, body.value, user=body.user)
    return Remembered(**dict(FactView.of(written.fact)), note=written.replacement)


@router.post("/memory/{fact_id}/approve")
def approve_fact(fact_id: str, agent: TheAgent) -> Remembered:
    revised = agent.memory.approve(fact_id)
    return Remembered(**dict(FactView.of(revised.added[0])), note=revised.replacement)


@router.delete("/memory/{fact_id}", status_code=204)
def forget_fact(fact_id: str, agent: TheAgent) -> None:
    agent.memory.forget(fact_id)


@router.get("/epics")
def list_epics(agent: TheAgent, window: Paging, response: Response, user: str | None = None) -> list[EpicView]:
    found = [
        each
        for each in agent.plans.epics(user=user)
        if window.text.casefold() in f"{each.title} {each.description}".casefold()
    ]
    return [*listed(page_of(found, window), response)]


@router.post("/epics")
def add_epic(body: NewWork, agent: TheAgent) -> EpicView:
    return agent.plans.add_epic(**body.model_dump())


@router.get("/tasks")
def list_tasks(agent: TheAgent, window: Paging, response: Response, user: str | None = None) -> list[TaskView]:
    """The most pressing first."""
    found = [
        each
        for each in agent.plans.tasks(user=user)
        if window.text.casefold() in f"{each.title} {each.description}".casefold()
    ]
    return [*listed(page_of(found[::-1], window), response)]


@router.post("/tasks")
def add_task(body: NewTask, agent: TheAgent) -> TaskView:
    return agent.plans.add_task(**body.model_dump())


@router.patch("/plans/{item_id}", status_code=204)
def update_work(item_id: str, body: WorkChange, agent: TheAgent, user: str | None = None) -> None:
    """An epic or a task."""
    agent.plans.update(item_id, user=user, **body.model_dump())
