from collections.abc import Sequence
from datetime import datetime

from pydantic import JsonValue

from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.events import Event
from agent_self_improvement.contracts.images import Image
from agent_self_improvement.contracts.llm import Message
from agent_self_improvement.contracts.overrides import RequestOverrides
from agent_self_improvement.contracts.runs import Feedback, Run, RunStatus
from agent_self_improvement.contracts.trajectory import Trajectory
from agent_self_improvement.feedback.opinions import counted_mark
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
    token: str | None
    """The name of the API token that sent it."""
    variables: dict[str, JsonValue]
    workflow: str | None
    parent: str | None
    imported: bool
    confidence: float | None
    shortcut: bool | None
    """Whether a classifier answered in place of the model. It is null in a list."""
    rating: float | None
    """The rating that counts. Only a run's details and the HTTP API's lists fill it in."""
    usage: Usage
    started_at: datetime
    ended_at: datetime | None

    @classmethod
    def of(cls, run: Run, rating: float | None = None) -> "RunView":
        return cls.copy_from(run, run_id=run.id, shortcut=run.took_shortcut if run.events else None, rating=rating)


class RatedRun(RunView):
    feedback: tuple[Feedback, ...]
    rated_in: str | None
    """The id of the feedback whose rating counts: the latest from an operator or from the run's own user."""

    @classmethod
    def with_feedback(cls, run: Run, feedback: Sequence[Feedback]) -> "RatedRun":
        counted = counted_mark(run, feedback)
        view = RunView.of(run, counted.mark if counted else None)
        return RatedRun(**dict(view), feedback=tuple(feedback), rated_in=counted.id if counted else None)


class RunDetail(RatedRun):
    events: tuple[Event, ...]
    brief: RequestOverrides | None
    history: tuple[Message, ...]
    children: tuple[RunView, ...]
    trajectory: Trajectory

    @classmethod
    def read(cls, run: Run, runs: Runs) -> "RunDetail":
        return cls.copy_from(
            run,
            **dict(RatedRun.with_feedback(run, runs.feedback_on(run.id))),
            children=[RunView.of(child) for child in runs.children(run)],
            trajectory=runs.trajectory(run.id),
        )
