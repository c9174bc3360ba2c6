"""Commands for stored workflows, epics and tasks."""

from typing import Annotated, Literal

import typer

from agent_self_improvement.cli import output
from agent_self_improvement.cli.app import app, emit, open_agent, subcommands

Mark = Literal["open", "done", "cancelled"]
Priority = Literal["high", "learned", "low"]
Urgency = Annotated[
    Priority | None, typer.Option(case_sensitive=False, help="A task's priority. `learned` ranks it by past use.")
]
Owner = Annotated[str | None, typer.Option("--user", help="The end user who owns them.")]
Description = Annotated[str | None, typer.Option(help="What should be done.")]
MaxCalls = Annotated[int | None, typer.Option(min=0, help="A limit on model calls, across all its runs.")]
MaxUsd = Annotated[float | None, typer.Option(min=0, help="A limit in US dollars, across all its runs.")]
EpicId = Annotated[str | None, typer.Option("--epic", metavar="ID", help="The epic that the task belongs to.")]

epics = subcommands("epics", "List, add or edit epics, which group tasks.", default="list")
tasks = subcommands("tasks", "List, add or edit tasks for sub-agents.", default="list")


@app.command()
def workflows(
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="Print this workflow as YAML.")] = None,
    main: Annotated[bool, typer.Option("--main", help="Print the main workflow as YAML.")] = False,
    search: Annotated[
        str, typer.Option(metavar="TEXT", help="Rank the workflows by their fit to this task.", show_default=False)
    ] = "",
    user: Owner = None,
) -> None:
    """List the saved workflows, or print one."""
    library = open_agent().workflows
    if name or main:
        text = library.text(name, user=user)
        emit({"name": name, "yaml": text}, lambda: output.terminal.say(text, end=""))
    else:
        found = library.list(search, user=user)
        emit(found, lambda: output.plans.show_workflows(found))


@epics.command("list")
def list_epics(user: Owner = None) -> None:
    """List the epics, with their status and cost."""
    found = open_agent().plans.epics(user=user)
    emit(found, lambda: output.plans.show_plans(found, "epics"))


@epics.command("add")
def add_epic(
    title: str, description: Description = None, max_calls: MaxCalls = None, max_usd: MaxUsd = None, user: Owner = None
) -> None:
    """Add an epic."""
    epic = open_agent().plans.add_epic(
        title, description=description or "", max_calls=max_calls, max_usd=max_usd, user=user
    )
    emit(epic, lambda: output.plans.show_plans([epic], "epics"))


@tasks.command("list")
def list_tasks(epic: EpicId = None, user: Owner = None) -> None:
    """List the tasks, with their status and cost."""
    found = open_agent().plans.tasks(epic, user=user)
    emit(found, lambda: output.plans.show_plans(found, "tasks"))


@tasks.command("add")
def add_task(
    title: str,
    description: Description = None,
    epic: EpicId = None,
    after: Annotated[list[str] | None, typer.Option(metavar="ID", help="A task that must be done first.")] = None,
    priority: Urgency = None,
    max_calls: MaxCalls = None,
    max_usd: MaxUsd = None,
    user: Owner = None,
) -> None:
    """Add a task."""
    fields = {"max_calls": max_calls, "max_usd": max_usd, "priority": priority or "learned"}
    task = open_agent().plans.add_task(
        title, description=description or "", epic_id=epic, depends_on=after or (), user=user, **fields
    )
    emit(task, lambda: output.plans.show_plans([task], "tasks"))


@epics.command()
@tasks.command()
def edit(
    item_id: Annotated[str, typer.Argument(metavar="ID")],
    status: Annotated[
        Mark | None, typer.Option(case_sensitive=False, help="The new status. `cancelled` also ends its runs.")
    ] = None,
    title: Annotated[str | None, typer.Option(help="The new title.")] = None,
    priority: Urgency = None,
    description: Description = None,
    max_calls: MaxCalls = None,
    max_usd: MaxUsd = None,
    user: Owner = None,
) -> None:
    """Change the status, text, priority or budget of an epic or a task."""
    item = open_agent().plans.update(
        item_id,
        user=user,
        mark=status,
        priority=priority,
        title=title,
        description=description,
        max_calls=max_calls,
        max_usd=max_usd,
    )
    emit(item, lambda: output.plans.show_plans([item], ""))
