"""The workers that are alive, and the cases that jobs have put out to them."""

from collections.abc import Collection, Mapping

from pydantic import TypeAdapter
from sqlalchemy import bindparam, select

from agent_self_improvement.contracts.artifacts import Artifact
from agent_self_improvement.contracts.stored.workers import Errand, Heartbeat
from agent_self_improvement.storage.repositories.base import Repository, parsed
from agent_self_improvement.storage.tables import errand_versions, errands, workers

_ARTIFACTS: TypeAdapter[dict[str, Artifact]] = TypeAdapter(dict[str, Artifact])
_OPEN = (
    select(errands.c.body)
    .where(errands.c.worker.is_(None) | (errands.c.worker == bindparam("asker")), ~errands.c.is_done)
    .where(errands.c.setup == bindparam("asked_setup"), errands.c.id.not_in(bindparam("in_hand", expanding=True)))
    .order_by(errands.c.sequence)
    .limit(bindparam("limit"))
)


class SqlCrew(Repository):
    def beat(self, heartbeat: Heartbeat) -> None:
        self._upsert(workers, heartbeat.worker, seen_at=heartbeat.at, body=self._dump(heartbeat))

    def leave(self, worker: str) -> None:
        self.connection.execute(workers.delete().where(workers.c.id == worker))

    def heard_since(self, moment: float) -> list[Heartbeat]:
        return self._many(Heartbeat, select(workers.c.body).where(workers.c.seen_at >= moment))

    def post(self, errand: Errand, artifacts: Mapping[str, Artifact]) -> None:
        if not self.connection.scalar(select(errand_versions.c.id).where(errand_versions.c.id == errand.version)):
            self._insert(
                errand_versions, [{"id": errand.version, "body": _ARTIFACTS.dump_json({**artifacts}).decode()}]
            )
        self._insert(errands, [{"id": errand.id, **self._row(errand)}])

    def update(self, errand: Errand) -> None:
        self.connection.execute(errands.update().where(errands.c.id == errand.id).values(self._row(errand)))

    def open(self, worker: str, setup: str, in_hand: Collection[str], limit: int) -> list[Errand]:
        values = {"asker": worker, "asked_setup": setup, "in_hand": ["", *in_hand], "limit": limit}
        return [parsed(Errand.model_validate_json, body) for body in self.connection.scalars(_OPEN, values)]

    def progress(self, job: str) -> dict[str, tuple[str | None, bool]]:
        query = select(errands.c.id, errands.c.worker, errands.c.is_done).where(errands.c.job == job)
        return {errand_id: (worker, is_done) for errand_id, worker, is_done in self.connection.execute(query)}

    def take_back(self, ids: Collection[str]) -> list[Errand]:
        found = self._many(Errand, select(errands.c.body).where(errands.c.id.in_(ids)))
        self.connection.execute(errands.delete().where(errands.c.id.in_(ids)))
        self._drop_unused_versions()
        return found

    def artifacts(self, version: str) -> dict[str, Artifact] | None:
        body = self.connection.scalar(select(errand_versions.c.body).where(errand_versions.c.id == version))
        return None if body is None else parsed(_ARTIFACTS.validate_json, body)

    def drop_before(self, moment: float) -> None:
        self.connection.execute(workers.delete().where(workers.c.seen_at < moment))
        self.connection.execute(errands.delete().where(errands.c.posted_at < moment))
        self._drop_unused_versions()

    def _drop_unused_versions(self) -> None:
        self.connection.execute(errand_versions.delete().where(errand_versions.c.id.not_in(select(errands.c.version))))

    def _row(self, errand: Errand) -> dict[str, object]:
        columns = errand.model_dump(include={"job", "setup", "version", "worker", "is_done", "posted_at"})
        return {**columns, "body": self._dump(errand)}
