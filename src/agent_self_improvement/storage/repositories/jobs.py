"""The jobs that were started through the server."""

from sqlalchemy import select

from agent_self_improvement.contracts.stored.jobs import JobRecord
from agent_self_improvement.storage.repositories.base import Repository
from agent_self_improvement.storage.tables import jobs

_RUNNING = select(jobs.c.body).where(jobs.c.status == "running").order_by(jobs.c.sequence)


class SqlJobs(Repository):
    def save(self, job: JobRecord) -> None:
        self._upsert(jobs, job.id, status=job.status, body=self._dump(job))

    def get(self, job_id: str) -> JobRecord | None:
        return self._one(JobRecord, select(jobs.c.body).where(jobs.c.id == job_id))

    def remove(self, job_id: str) -> None:
        self.connection.execute(jobs.delete().where(jobs.c.id == job_id))

    def running(self) -> list[JobRecord]:
        return self._many(JobRecord, _RUNNING)

    def all(self) -> list[JobRecord]:
        return self._many(JobRecord, select(jobs.c.body).order_by(jobs.c.sequence.desc()))
