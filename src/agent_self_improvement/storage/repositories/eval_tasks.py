"""The cases that jobs have sent to the workers, and the versions to grade them with."""

from collections.abc import Collection, Mapping

from pydantic import TypeAdapter
from sqlalchemy import bindparam, select

from agent_self_improvement.contracts.artifacts import Artifact
from agent_self_improvement.contracts.stored.eval_tasks import EvalTask
from agent_self_improvement.storage.prepared import Prepared
from agent_self_improvement.storage.repositories.base import Repository, parsed
from agent_self_improvement.storage.tables import eval_task_versions as versions
from agent_self_improvement.storage.tables import eval_tasks as tasks

_ARTIFACTS: TypeAdapter[dict[str, Artifact]] = TypeAdapter(dict[str, Artifact])

_UNFINISHED = Prepared(
    select(tasks.c.id)
    .where(tasks.c.setup == bindparam("setup"), ~tasks.c.is_done)
    .where(tasks.c.worker.is_(None) | (tasks.c.worker == bindparam("worker")))
    .order_by(tasks.c.sequence)
)
_BY_ID = Prepared(select(tasks.c.body).where(tasks.c.id == bindparam("key")))
_UPDATE = Prepared(tasks.update().where(tasks.c.id == bindparam("key")))
_PROGRESS = Prepared(select(tasks.c.id, tasks.c.worker, tasks.c.is_done).where(tasks.c.job == bindparam("job")))
_AMONG = tasks.c.id.in_(bindparam("ids", expanding=True))
_BY_IDS, _REMOVE = select(tasks.c.body).where(_AMONG), tasks.delete().where(_AMONG)
_HAS_VERSION = Prepared(select(versions.c.id).where(versions.c.id == bindparam("key")))
_DROP_UNUSED_VERSIONS = versions.delete().where(versions.c.id.not_in(select(tasks.c.version)))


class SqlEvalTasks(Repository):
    def add(self, task: EvalTask, artifacts: Mapping[str, Artifact]) -> None:
        if not self._rows(_HAS_VERSION, key=task.version):
            self._insert(versions, [{"id": task.version, "body": _ARTIFACTS.dump_json({**artifacts}).decode()}])
        self._insert_missing(tasks, {task.id: self._row(task)})

    def get(self, task_id: str) -> EvalTask | None:
        return self._one(EvalTask, _BY_ID, key=task_id)

    def artifacts(self, version: str) -> dict[str, Artifact] | None:
        body = self.connection.scalar(select(versions.c.body).where(versions.c.id == version))
        return None if body is None else parsed(_ARTIFACTS.validate_json, body)

    def update(self, task: EvalTask) -> None:
        _UPDATE.run(self.connection, {"key": task.id, **self._row(task)})

    def unfinished(self, setup: str, worker: str) -> list[str]:
        return [task_id for (task_id,) in self._rows(_UNFINISHED, setup=setup, worker=worker)]

    def progress(self, job: str) -> dict[str, tuple[str | None, bool]]:
        return {task_id: (worker, bool(is_done)) for task_id, worker, is_done in self._rows(_PROGRESS, job=job)}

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
