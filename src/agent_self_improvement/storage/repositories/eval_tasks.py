"""The cases that jobs have sent to the workers, and the versions to grade them with."""

from collections.abc import Collection, Mapping

from pydantic import TypeAdapter
from sqlalchemy import bindparam, select

from agent_self_improvement.contracts.artifacts import Artifact
from agent_self_improvement.contracts.stored.eval_tasks import EvalTask
from agent_self_improvement.storage.repositories.base import Repository, parsed
from agent_self_improvement.storage.tables import eval_task_versions as versions
from agent_self_improvement.storage.tables import eval_tasks as tasks

_ARTIFACTS: TypeAdapter[dict[str, Artifact]] = TypeAdapter(dict[str, Artifact])

# These run for every case, and building a statement takes longer than running it.
_UNFINISHED = (
    select(tasks.c.id)
    .where(tasks.c.setup == bindparam("setup"), ~tasks.c.is_done)
    .where(tasks.c.worker.is_(None) | (tasks.c.worker == bindparam("worker")))
    .order_by(tasks.c.sequence)
)
_BY_ID = select(tasks.c.body).where(tasks.c.id == bindparam("key"))
_UPDATE = tasks.update().where(tasks.c.id == bindparam("key"))
_PROGRESS = select(tasks.c.id, tasks.c.worker, tasks.c.is_done).where(tasks.c.job == bindparam("job"))
_AMONG = tasks.c.id.in_(bindparam("ids", expanding=True))
_BY_IDS, _REMOVE = select(tasks.c.body).where(_AMONG), tasks.delete().where(_AMONG)
_HAS_VERSION = select(versions.c.id).where(versions.c.id == bindparam("key"))
_DROP_UNUSED_VERSIONS = versions.delete().where(versions.c.id.not_in(select(tasks.c.version)))


class SqlEvalTasks(Repository):
    def add(self, task: EvalTask, artifacts: Mapping[str, Artifact]) -> None:
        if not self.connection.scalar(_HAS_VERSION, {"key": task.version}):
            self._insert(versions, [{"id": task.version, "body": _ARTIFACTS.dump_json({**artifacts}).decode()}])
        self._insert_missing(tasks, {task.id: self._row(task)})

    def get(self, task_id: str) -> EvalTask | None:
        return self._one(EvalTask, _BY_ID, key=task_id)

    def artifacts(self, version: str) -> dict[str, Artifact] | None:
        body = self.connection.scalar(select(versions.c.body).where(versions.c.id == version))
        return None if body is None else parsed(_ARTIFACTS.validate_json, body)

    def update(self, task: EvalTask) -> None:
        self.connection.execute(_UPDATE, {"key": task.id, **self._row(task)})

    def unfinished(self, setup: str, worker: str) -> list[str]:
        return list(self.connection.scalars(_UNFINISHED, {"setup": setup, "worker": worker}))

    def progress(self, job: str) -> dict[str, tuple[str | None, bool]]:
        rows = self.connection.execute(_PROGRESS, {"job": job})
        return {task_id: (worker, is_done) for task_id, worker, is_done in rows}

    def remove(self, ids: Collection[str]) -> list[EvalTask]:
        found = self._many(EvalTask, _BY_IDS, ids=[*ids])
        self.connection.execute(_REMOVE, {"ids": [*ids]})
        self.connection.execute(_DROP_UNUSED_VERSIONS)
        return found

    def drop_before(self, moment: float) -> None:
        self.connection.execute(tasks.delete().where(tasks.c.created_at < moment))
        self.connection.execute(_DROP_UNUSED_VERSIONS)

    def _row(self, task: EvalTask) -> dict[str, object]:
        columns = task.model_dump(include={"job", "setup", "version", "worker", "is_done", "created_at"})
        return {**columns, "body": self._dump(task)}
