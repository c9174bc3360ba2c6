"""How sure the agent was of an answer, and whether it turned out right. None of it is text."""

from typing import Protocol

from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.records import Record


class Signals(Record):
    """Each is from 0 to 1."""

    agreement: float
    """Of the samples with the answer."""
    closeness: float = 0.0
    """Of the input to the nearest learn case."""
    support: float = 0.0
    """How far the nearest learn cases expect this answer."""


class Forecast(Record):
    run_id: RunId
    signals: Signals
    was_right: bool | None = None
    judge: str | None = None
    """The end user on whose word that rests. None is the operator."""


class ForecastRepository(Protocol):
    """Lists are newest first. A forecast is deleted with its run, and is flagged when the run gets feedback."""

    def save(self, forecast: Forecast) -> None:
        """Stores the forecast, and clears its flag."""

    def flag(self, run_id: RunId) -> None:
        """Marks the run's forecast as one whose outcome may have changed."""

    def flagged(self, limit: int) -> list[Forecast]: ...
    def latest(self, limit: int) -> list[Forecast]: ...
    def with_outcomes(self, limit: int) -> list[Forecast]: ...
    def judged_by(self, user: str) -> list[Forecast]: ...
