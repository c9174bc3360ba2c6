"""Routes for cases."""

from typing import Annotated, Literal

from fastapi import Query
from pydantic import Field, JsonValue

from agent_self_improvement.cases.importing import Imported
from agent_self_improvement.contracts.errors import Conflict
from agent_self_improvement.server.common import Body, Paging, TheAgent, for_operators
from agent_self_improvement.server.uploads import TAKES_A_FILE, Suffix, Upload, saved
from agent_self_improvement.views.cases import CaseDetail, CaseView, ChangedCase

router = for_operators("cases")

RESTORE = "Whether a case that was removed earlier is added again."
DRY_RUN = "Store nothing, and say what would change."


class NewCases(Body):
    rows: list[dict[str, JsonValue]] = Field(
        description='Each as a line of a JSONL file: {"input": ..., "expected": ...}'
    )
    restore: bool = Field(True, description=RESTORE)
    dry_run: bool = Field(False, description=DRY_RUN)


class Expected(Body):
    expected: str
    seen: str | None = Field(None, description="It is refused unless the case's `editable` is still this.")


@router.get("/cases")
def list_cases(agent: TheAgent, pager: Paging, split: Literal["learn", "heldout"] | None = None) -> list[CaseView]:
    return [CaseView.of(case) for case in pager.items(agent.browse.cases(pager.window, split))]


@router.post("/cases")
def add_cases(body: NewCases, agent: TheAgent) -> Imported:
    return agent.cases.add(body.rows, restore=body.restore, dry_run=body.dry_run)


@router.post("/cases/file", openapi_extra=TAKES_A_FILE)
def add_case_file(
    content: Upload,
    agent: TheAgent,
    suffix: Suffix = "csv",
    input: str | None = None,
    expected: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    restore: Annotated[bool, Query(description=RESTORE)] = True,
    dry_run: Annotated[bool, Query(description=DRY_RUN)] = False,
) -> Imported:
    """Imports a file of cases. `input` and `expected` name its columns, if the headers do not make them clear."""
    with saved(content, suffix) as file:
        return agent.cases.add(
            file, input=input, expected=expected, encoding=encoding, sheet=sheet, restore=restore, dry_run=dry_run
        )


@router.get("/cases/{case_id}")
def get_case(case_id: str, agent: TheAgent) -> CaseDetail:
    """A case, and what the active version would lose if it were edited or removed."""
    return CaseDetail.of_stake(agent.cases.at_stake(case_id), agent.versions.get())


@router.patch("/cases/{case_id}")
def edit_case(case_id: str, body: Expected, agent: TheAgent) -> ChangedCase:
    if body.seen not in (None, get_case(case_id, agent).editable):
        raise Conflict("The case has changed since you read it, so nothing was saved.", code="case_changed")
    return ChangedCase.of_withdrawal(agent.cases.edit(case_id, expected=body.expected))


@router.delete("/cases/{case_id}", status_code=204)
def remove_case(case_id: str, agent: TheAgent) -> None:
    agent.cases.remove(case_id)
