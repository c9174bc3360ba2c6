"""Commands for what goes wrong most."""

from typing import Annotated

import typer

from agent_self_improvement.cli import output
from agent_self_improvement.cli.app import MaxUsd, emit, open_agent, subcommands

InsightId = Annotated[str, typer.Argument(metavar="ID")]

insights = subcommands("insights", "Find what goes wrong most in the runs.", default="show")


@insights.command()
def show(
    insight_id: Annotated[str | None, typer.Argument(metavar="ID", help="Show this insight, with its runs.")] = None,
    max_calls: Annotated[
        int | None, typer.Option(min=0, help="The most model calls for reading conversations. 0 uses no model.")
    ] = None,
    max_usd: MaxUsd = None,
    with_dismissed: Annotated[bool, typer.Option("--all", help="Also list those that were dismissed.")] = False,
) -> None:
    """List what goes wrong most, or show one insight. The word `show` is optional."""
    agent = open_agent()
    if insight_id is not None:
        insight = agent.insights.get(insight_id)
        emit(insight, lambda: output.insights.show_insight(insight, agent.runs))
        return
    with output.terminal.watching() as progress:
        agent.insights.find(max_calls=max_calls, max_usd=max_usd, progress=progress)
    found = agent.insights.list(dismissed=with_dismissed)
    emit(found, lambda: output.insights.show_insights(found, has_runs=bool(agent.runs.list(1))))


@insights.command()
def dismiss(insight_id: InsightId) -> None:
    """Hide an insight, and keep cycles from working on it."""
    insight = open_agent().insights.dismiss(insight_id)
    emit(insight, f"Dismissed {insight.id}. To undo that: asi insights restore {insight.id}")


@insights.command()
def restore(insight_id: InsightId) -> None:
    """Bring back an insight that was dismissed."""
    insight = open_agent().insights.restore(insight_id)
    emit(insight, f"{insight.id} is listed again.")
