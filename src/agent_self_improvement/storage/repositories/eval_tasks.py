"""The cases that jobs have sent to the workers, and the versions to grade them with."""

from collections.abc import Collection, Mapping

from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, bindparam, select

from agent_self_improvement.contracts.artifacts import Artifact
from agent_self_improvement.contracts.stored.eval_tasks import EvalTask
from agent_self_improvement.storage.repositories.base import Repository, parsed
from agent_self_improvement.storage.tables import eval_task_versions as versions
from agent_self_improvement.storage.tables import eval_tasks as tasks

_ARTIFACTS: TypeAdapter[dict[str, Artifact]] = TypeAdapter(dict[str, Artifact])
_UNFINISHED = (
    select(tasks.c.id)
    .where(tasks.c.setup == bindparam("setup"), ~tasks.c.is_done)
    .where(tasks.c.worker.is_(None) | (tasks.c.worker == bindparam("worker")))
    .order_by(tasks.c.sequence)
)


class SqlEvalTasks(Repository):
    def add(self, task: EvalTask, artifacts: Mapping[str, Artifact]) -> None:
        if not self.connection.scalar(select(versions.c.id).where(versions.c.id == task.version)):
            self._insert(versions, [{"id": task.version, "body": _ARTIFACTS.dump_json({**artifacts}).decode()}])
        self._insert_missing(tasks, {task.id: self._row(task)})

    def get(self, task_id: str) -> EvalTask | None:
        return self._one(EvalTask, select(tasks.c.body).where(tasks.c.id == task_id))

    def artifacts(self, version: str) -> dict[str, Artifact] | None:
        body = self.connection.scalar(select(versions.c.body).where(versions.c.id == version))
        return None if body is None else parsed(_ARTIFACTS.validate_json, body)

    def update(self, task: EvalTask) -> None:
        self.connection.execute(tasks.update().where(tasks.c.id == task.id).values(self._row(task)))

    def unfinished(self, setup: str, worker: str) -> list[str]:
        return list(self.connection.scalars(_UNFINISHED, {"setup": setup, "worker": worker}))

    def progress(self, job: str) -> dict[str, tuple[str | None, bool]]:
        query = select(tasks.c.id, tasks.c.worker, tasks.c.is_done).where(tasks.c.job == job)
        return {task_id: (worker, is_done) for task_id, worker, is_done in self.connection.execute(query)}

    def remove(self, ids: Collection[str]) -> list[EvalTask]:
        found = self._many(EvalTask, select(tasks.c.body).where(tasks.c.id.in_(ids)))
        self._delete(tasks.c.id.in_(ids))
        return found

    def drop_before(self, moment: float) -> None:
        self._delete(tasks.c.created_at < moment)

    def _delete(self, condition: ColumnElement[bool]) -> None:
        self.connection.execute(tasks.delete().where(condition))
        self.connection.execute(versions.delete().where(versions.c.id.not_in(select(tasks.c.version))))

    def _row(self, task: EvalTask) -> dict[str, object]:
        columns = task.model_dump(include={"job", "setup", "version", "worker", "is_done", "created_at"})
        return {**columns, "body": self._dump(task)}
