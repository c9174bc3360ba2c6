"""Prints saved workflows, epics and tasks."""

from collections.abc import Sequence

from agent_self_improvement.cli.output.terminal import say, table
from agent_self_improvement.contracts.budget import dollars
from agent_self_improvement.delegation.task_board import EpicView, TaskView
from agent_self_improvement.delegation.workflow_library import Listing
from agent_self_improvement.text.formatting import counted, shorten


def show_workflows(found: Sequence[Listing]) -> None:
    if not found:
        say("None found. To save one: asi propose --workflow FILE --name NAME. For the main one: asi workflows --main")
        return
    rows = [
        (
            each.name,
            "saved" if each.saved else "draft",
            f"{each.record.completed} of {each.record.completed + each.record.failed}",
            f"{each.record.score:.2f}",
            shorten(each.description, 80),
        )
        for each in found
    ]
    table(("name", "kind", "completed", "record", "description"), rows, unbroken=4)


def show_plans(items: Sequence[EpicView | TaskView], noun: str) -> None:
    if not items:
        say(f'No {noun} yet. Try: asi {noun} add "a title". For an end user\'s, give --user.')
        return
    rows = [(item.id, item.status, item.usage, _budget(item), shorten(item.title, 60), _note(item)) for item in items]
    table(("id", "status", "spent", "budget", "title", ""), rows, unbroken=4)


def _budget(item: EpicView | TaskView) -> str:
    calls = [] if item.max_calls is None else [counted(item.max_calls, "call")]
    return ", ".join(calls if item.max_usd is None else [*calls, dollars(item.max_usd)])


def _note(item: EpicView | TaskView) -> str:
    if isinstance(item, EpicView):
        return ", ".join(f"{count} {status}" for status, count in item.tasks.items())
    state = f"after {', '.join(item.depends_on)}" if item.status == "blocked" else shorten(item.result or "", 40)
    return "; ".join(filter(None, (item.why, state)))
