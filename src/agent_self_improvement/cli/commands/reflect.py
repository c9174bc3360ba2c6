"""Commands that look back over past runs."""

from typing import Annotated

import typer

from agent_self_improvement.cli.app import Folder, Json, app, emit, open_agent


@app.command()
def reflect(folder: Folder = None, as_json: Json = False) -> None:
    """Turn recent runs into memories and procedures."""
    from agent_self_improvement._util.loop import wait_for
    from agent_self_improvement.cli.output.runs import report

    agent = open_agent()
    report(wait_for(agent.reflection.run()), agent, as_json)


@app.command()
def episodes(
    query: str,
    user: Annotated[str | None, typer.Option(help="Search this end user's runs.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many runs to list.")] = 10,
    folder: Folder = None,
    as_json: Json = False,
) -> None:
    """Search past runs by keyword."""
    from agent_self_improvement.cli.terminal import say, table
    from agent_self_improvement.contracts.text import shorten

    found = open_agent().episodes.search(query, user=user, limit=limit)
    rows = [
        (each.run_id, "well" if each.went_well else "badly", shorten(each.input, 60), shorten(each.output or "", 60))
        for each in found
    ]
    nothing = "Nothing matches. For an end user's runs, give --user."
    emit(as_json, found, lambda: table(("run", "went", "input", "output"), rows, unbroken=2) if rows else say(nothing))
