"""Orders one user's tasks. Like status, a learned priority is derived from runs, and never stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from agent_self_improvement.cases.visibility import own_feedback
from agent_self_improvement.contracts.components.persistence import UnitOfWork
from agent_self_improvement.contracts.records import now
from agent_self_improvement.delegation.task_board import FINISHED, TaskBoard, TaskView
from agent_self_improvement.text.formatting import counted
from agent_self_improvement.text.terms import terms_of
from agent_self_improvement.traces.episodes import open_runs, went_well

RUNS_CONSIDERED, REQUEST_CHARACTERS = 200, 2000
HALF_LIFE = timedelta(days=7)
RANKS = {"high": 0, "learned": 1, "low": 2}


@dataclass(frozen=True)
class Request:
    terms: set[int]
    weight: float
    went_badly: bool


def by_priority(uow: UnitOfWork, board: TaskBoard, user: str | None) -> list[TaskView]:
    """Unfinished ones first: by what a person set, then by what was learned, then the oldest."""
    tasks = [board.task(task_id) for task_id in board.tasks]
    unfinished = [task for task in tasks if task.status not in FINISHED]
    requests = _requests(uow, user) if unfinished else []
    ranked = [_with_importance(task, unfinished, requests) for task in unfinished]
    ranked.sort(key=lambda task: (RANKS[task.priority], -task.importance))
    return [*ranked, *(task for task in tasks if task.status in FINISHED)]


def _requests(uow: UnitOfWork, user: str | None) -> list[Request]:
    return [
        Request(
            terms_of(run.input[:REQUEST_CHARACTERS]),
            0.5 ** ((now() - run.started_at) / HALF_LIFE),
            not went_well(run, own_feedback(uow, run)),
        )
        for run in open_runs(uow, uow.runs.of_user(user, RUNS_CONSIDERED))
    ]


def _with_importance(task: TaskView, unfinished: Sequence[TaskView], requests: Sequence[Request]) -> TaskView:
    title = terms_of(task.title)
    about = [request for request in requests if title and len(title & request.terms) >= len(title) / 2]
    failed = [request for request in about if request.went_badly]
    waiting = sum(task.id in other.depends_on for other in unfinished)
    reasons = [
        task.priority != "learned" and f"a person set it {task.priority}",
        about and f"it came up in {counted(len(about), 'recent request')}",
        failed and f"{len(failed)} of those went badly",
        waiting and f"it holds up {counted(waiting, 'task')}",
    ]
    importance = round(sum(request.weight for request in (*about, *failed)) + waiting, 2)
    return task.model_copy(update={"importance": importance, "why": "; ".join(str(each) for each in reasons if each)})
