"""Commands that look back over past runs."""

from typing import Annotated

import typer

from agent_self_improvement.cli.app import Folder, Json, app, emit, open_agent


@app.command()
def reflect(folder: Folder = None, as_json: Json = False) -> None:
    """Learn facts, preferences, procedures and habits from recent runs."""
    from agent_self_improvement._util.loop import wait_for
    from agent_self_improvement.cli.views.runs import Answer, report

    agent = open_agent()
    report(wait_for(agent.reflection.run()), agent, as_json, Answer(streamed=False))


@app.command()
def episodes(
    query: str,
    user: Annotated[str | None, typer.Option(help="The end user whose they are.")] = None,
    limit: Annotated[int, typer.Option(min=1)] = 10,
    folder: Folder = None,
    as_json: Json = False,
) -> None:
    """Search past runs by their words."""
    from agent_self_improvement.cli.terminal import say, table
    from agent_self_improvement.contracts.text import shorten

    found = open_agent().episodes.search(query, user=user, limit=limit)
    rows = [
        (each.run_id, "well" if each.went_well else "badly", shorten(each.input, 60), shorten(each.output or "", 60))
        for each in found
    ]
    nothing = "Nothing matches. For an end user's runs, give --user."
    emit(as_json, found, lambda: table(("run", "went", "input", "output"), rows, unbroken=2) if rows else say(nothing))
