"""The signals behind each confidence score, with the outcome once it is known."""

from sqlalchemy import select

from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.stored.confidence import Forecast
from agent_self_improvement.storage.repositories.base import Repository
from agent_self_improvement.storage.tables import forecasts

_LATEST = select(forecasts.c.body).order_by(forecasts.c.sequence.desc())


class SqlForecasts(Repository):
    def save(self, forecast: Forecast) -> None:
        row = {"is_flagged": False, "has_outcome": forecast.was_right is not None, "user_id": forecast.judge}
        self._upsert(forecasts, forecast.run_id, **row, body=self._dump(forecast))

    def flag(self, run_id: RunId) -> None:
        self._update(forecasts, forecasts.c.id == run_id, is_flagged=True)

    def flagged(self, limit: int) -> list[Forecast]:
        return self._many(Forecast, _LATEST.where(forecasts.c.is_flagged).limit(limit))

    def latest(self, limit: int) -> list[Forecast]:
        return self._many(Forecast, _LATEST.limit(limit))

    def with_outcomes(self, limit: int) -> list[Forecast]:
        return self._many(Forecast, _LATEST.where(forecasts.c.has_outcome).limit(limit))

    def judged_by(self, user: str) -> list[Forecast]:
        return self._many(Forecast, _LATEST.where(forecasts.c.user_id == user))
