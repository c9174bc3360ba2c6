"""The route that takes a log of past conversations."""

from typing import Annotated

from fastapi import Query

from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.server.common import TheAgent, for_operators
from agent_self_improvement.server.uploads import TAKES_A_FILE, Suffix, Upload, saved
from agent_self_improvement.traces.run_import import ImportedRuns

router = for_operators("runs")


@router.post("/runs/file", openapi_extra=TAKES_A_FILE)
def import_log(
    content: Upload,
    agent: TheAgent,
    suffix: Suffix = "jsonl",
    columns: Annotated[list[str] | None, Query(description="A column's role, such as output=reply.")] = None,
    scale: Annotated[str | None, Query(description="The worst and best rating, such as 1-5.")] = None,
    reviewed: Annotated[bool, Query(description="Trust end users' feedback as your own.")] = False,
    encoding: str | None = None,
    sheet: str | None = None,
) -> ImportedRuns:
    """Imports past conversations as runs, with their feedback. If any row is bad, nothing is imported."""
    roles = dict(map(_role_and_column, columns or ()))
    with saved(content, suffix) as file:
        return agent.runs.import_file(
            file, columns=roles, scale=scale, reviewed=reviewed, encoding=encoding, sheet=sheet
        )


def _role_and_column(text: str) -> tuple[str, str]:
    role, has_both, column = text.partition("=")
    if not has_both:
        raise InputError(f"Give a column as its role and its name, such as output=reply. This one is {text!r}.")
    return role.strip(), column.strip()
