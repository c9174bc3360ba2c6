"""Workers' heartbeats."""

from sqlalchemy import bindparam, select

from agent_self_improvement.contracts.stored.workers import Heartbeat
from agent_self_improvement.storage.prepared import Prepared
from agent_self_improvement.storage.repositories.base import Repository
from agent_self_improvement.storage.tables import workers

_SINCE = Prepared(select(workers.c.body).where(workers.c.seen_at >= bindparam("moment")))


class SqlHeartbeats(Repository):
    def save(self, heartbeat: Heartbeat) -> None:
        self._upsert(workers, heartbeat.worker, seen_at=heartbeat.at, body=self._dump(heartbeat))

    def remove(self, worker: str) -> None:
        self._delete_from(workers, workers.c.id == worker)

    def since(self, moment: float) -> list[Heartbeat]:
        return self._many(Heartbeat, _SINCE, moment=moment)

    def drop_before(self, moment: float) -> None:
        self._delete_from(workers, workers.c.seen_at < moment)
