"""Commands for runs that outlast a command: looking back, pausing and answering."""

from pathlib import Path
from typing import Annotated

import typer

from agent_self_improvement import views
from agent_self_improvement.cli import output
from agent_self_improvement.cli.app import Encoding, Sheet, app, emit, open_agent, pairs, subcommands

RunId = Annotated[str, typer.Argument(metavar="RUN")]

runs = subcommands("runs", "List, inspect, pause, resume or import runs.", default="show")


@runs.command()
def show(
    run_id: Annotated[str | None, typer.Argument(metavar="RUN", help="Show this run's events.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10**9, help="How many runs to list.")] = 100,
) -> None:
    """List the latest runs, or show one. The word `show` is optional."""
    agent = open_agent()
    if run_id is None:
        latest = agent.runs.list(limit)
        emit([views.runs.RunView.of(each) for each in latest], lambda: output.runs.show_runs(latest))
    else:
        run = agent.runs.get(run_id)
        detail = views.runs.RunDetail.read(run, agent.runs)
        emit(detail, lambda: output.events.show_run(run, detail.trajectory, detail.feedback))


@runs.command("import")
def import_runs(
    file: Annotated[Path, typer.Argument(help="JSON Lines, JSON, CSV, TSV or XLSX, or a folder of exports.")],
    columns: Annotated[
        list[str] | None,
        typer.Option("--column", metavar="ROLE=NAME", help="Name a column's role, such as output=reply."),
    ] = None,
    scale: Annotated[
        str | None, typer.Option(metavar="WORST-BEST", help="The scale of the ratings, such as 1-5.")
    ] = None,
    reviewed: Annotated[bool, typer.Option("--reviewed", help="Trust end users' feedback as your own.")] = False,
    encoding: Encoding = None,
    sheet: Sheet = None,
) -> None:
    """Import past conversations as runs, with their feedback.

    It reads chat logs, requests with their responses, OTLP's JSON, and Langfuse's and LangSmith's exports.
    If any row is bad, nothing is imported.
    """
    chosen = pairs(columns, "--column")
    done = open_agent().runs.import_file(
        file, columns=chosen, scale=scale, reviewed=reviewed, encoding=encoding, sheet=sheet
    )
    emit(done, lambda: output.runs.show_imported(done))


@runs.command()
def pause(run_id: RunId) -> None:
    """Pause a run before its next call."""
    agent = open_agent()
    output.runs.report(agent.runs.pause(run_id), agent)


@runs.command()
def resume(
    run_id: RunId,
    keep_version: Annotated[
        bool, typer.Option("--keep-version", help="Stay on the version that the run began with.")
    ] = False,
) -> None:
    """Resume a paused, failed or killed run. Finished steps are not repeated."""
    from agent_self_improvement._util.loop import wait_for

    agent = open_agent()
    output.runs.report(wait_for(agent.runs.resume(run_id, keep_version=keep_version)), agent)


@runs.command()
def cancel(run_id: RunId) -> None:
    """Cancel a run and its sub-agents. It cannot be resumed."""
    agent = open_agent()
    output.runs.report(agent.runs.cancel(run_id), agent)


@app.command()
def questions() -> None:
    """List the questions that runs are waiting on."""
    waiting = open_agent().questions.list()
    emit(waiting, (lambda: output.runs.show_questions(waiting)) if waiting else "No run is waiting for an answer.")


@app.command(context_settings={"ignore_unknown_options": True})  # An answer may be -5.
def answer(
    question_id: Annotated[str, typer.Argument(metavar="ID")], text: Annotated[str, typer.Argument(help="Your answer.")]
) -> None:
    """Answer a question and resume its run."""
    from agent_self_improvement._util.loop import wait_for

    agent = open_agent()
    output.runs.report(wait_for(agent.questions.answer(question_id, text)), agent)
