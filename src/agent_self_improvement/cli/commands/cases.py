"""Commands for cases."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from agent_self_improvement import views
from agent_self_improvement.cli import output
from agent_self_improvement.cli.app import Encoding, ExpectedColumn, InputColumn, Sheet, emit, open_agent, subcommands

cases = subcommands("cases", "Add, draft, list, export, edit and remove cases.")

CaseId = Annotated[str, typer.Argument(metavar="ID")]


@cases.command()
def add(
    file: Annotated[Path, typer.Argument(help="CSV, TSV, XLSX, XLS, ODS, JSON Lines, JSON or YAML.")],
    input_column: InputColumn = None,
    expected: ExpectedColumn = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
) -> None:
    """Import a file of cases. If any row is bad, nothing is imported."""
    imported = open_agent().cases.add(file, input=input_column, expected=expected, encoding=encoding, sheet=sheet)
    emit(imported, lambda: output.cases.show_import(imported))


@cases.command()
def draft(
    run_id: Annotated[str, typer.Argument(metavar="RUN", help="Any run of a stored conversation.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file to append it to.")] = Path("drafts.jsonl"),
) -> None:
    """Draft a scenario from a stored conversation, without personal details.

    It is written to a file. Read it, give it expected_calls, and confirm it with `asi cases add`.
    """
    drafted = open_agent().scenarios.draft(run_id, out)
    lines = [
        drafted.scenario,
        f"Rubric: {drafted.rubric}",
        f"\nIn that conversation the agent called: {'; '.join(map(str, drafted.calls_made)) or 'no tool'}.",
        f"Wrote it to {out}. Check it there, fill in expected_calls, and then run: asi cases add {out}",
    ]
    emit(drafted, "\n".join(lines))


@cases.command("list")
def list_cases(
    split: Annotated[Literal["learn", "heldout"] | None, typer.Option(help="Only the cases in this split.")] = None,
    doubted: Annotated[
        bool, typer.Option("--doubted", help="Only cases whose label looks wrong, with the reason.")
    ] = False,
) -> None:
    """List the stored cases."""
    if doubted:
        suspects = [each for each in open_agent().cases.doubted() if split in (None, each.case.split)]
        listed = [dict(views.cases.CaseView.of(each.case)) | {"reason": each.reason} for each in suspects]
        emit(listed, lambda: output.cases.show_suspect_labels(suspects))
        return
    stored = open_agent().cases.list(split)
    emit([views.cases.CaseView.of(case) for case in stored], lambda: output.cases.show_cases(stored))


@cases.command()
def export(
    file: Annotated[Path, typer.Argument(help="Its suffix names the format: .csv, .tsv, .xlsx, .jsonl or .json.")],
    split: Annotated[Literal["learn", "heldout"] | None, typer.Option(help="Only the cases in this split.")] = None,
    with_users: Annotated[bool, typer.Option("--with-users", help="Include cases made from end users' runs.")] = False,
) -> None:
    """Write the cases to a file that `asi cases add` can read."""
    from agent_self_improvement.text.formatting import counted

    count = open_agent().cases.export(file, split, with_users=with_users)
    emit({"path": file, "cases": count}, f"Wrote {counted(count, 'case')} to {file}.")


@cases.command()
def edit(case_id: CaseId, expected: Annotated[str, typer.Option(help="The right answer.")]) -> None:
    """Correct a case's expected answer.

    The case stays in its split. Examples and rules learned from it are withdrawn.
    """
    withdrawal = open_agent().cases.edit(case_id, expected=expected)
    emit(views.cases.ChangedCase.of_withdrawal(withdrawal), lambda: output.cases.show_withdrawal("Edited", withdrawal))


@cases.command()
def remove(case_id: CaseId) -> None:
    """Remove a case, and withdraw the examples and rules learned from it."""
    withdrawal = open_agent().cases.remove(case_id)
    emit(views.cases.ChangedCase.of_withdrawal(withdrawal), lambda: output.cases.show_withdrawal("Removed", withdrawal))
