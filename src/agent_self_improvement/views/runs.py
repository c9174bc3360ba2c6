from datetime import datetime

from pydantic import JsonValue

from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.images import Image
from agent_self_improvement.contracts.llm import Message
from agent_self_improvement.contracts.overrides import RequestOverrides
from agent_self_improvement.contracts.runs import Event, Feedback, Run, RunStatus
from agent_self_improvement.contracts.trajectory import Trajectory
from agent_self_improvement.traces.runs import Runs
from agent_self_improvement.views.base import View


class RunView(View):
    run_id: str
    id: str
    status: RunStatus
    input: str
    images: tuple[Image, ...]
    output: str
    cut_short: bool
    """A reply stopped at the limit on tokens, so the output may be incomplete."""
    error: str | None
    version: int | None
    trial_id: str | None
    user: str | None
    session: str | None
    variables: dict[str, JsonValue]
    workflow: str | None
    parent: str | None
    imported: bool
    confidence: float | None
    shortcut: bool | None
    """Whether a classifier answered in place of the model. It is null in a list."""
    rating: float | None
    """The latest rating. Only the HTTP API's list fills it in."""
    usage: Usage
    started_at: datetime
    ended_at: datetime | None

    @classmethod
    def of(cls, run: Run, rating: float | None = None) -> "RunView":
        return cls.copy_from(run, run_id=run.id, shortcut=run.took_shortcut if run.events else None, rating=rating)


class RunDetail(RunView):
    events: tuple[Event, ...]
    feedback: tuple[Feedback, ...]
    brief: RequestOverrides | None
    history: tuple[Message, ...]
    children: tuple[RunView, ...]
    trajectory: Trajectory

    @classmethod
    def read(cls, run: Run, runs: Runs) -> "RunDetail":
        return cls.copy_from(
            run,
            **dict(RunView.of(run)),
            feedback=runs.feedback_on(run.id),
            children=[RunView.of(child) for child in runs.children(run)],
            trajectory=runs.trajectory(run.id),
        )
