"""Epics, tasks and drafted workflows, each kept under its user."""

from sqlalchemy import Table, select

from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.stored.delegation import Epic, PlannedTask, WorkflowDraft
from agent_self_improvement.storage import tables
from agent_self_improvement.storage.repositories.base import Repository, Stored


class SqlWork(Repository):
    def save_epic(self, epic: Epic) -> None:
        self._upsert(tables.epics, epic.id, user_id=epic.user, body=self._dump(epic))

    def save_task(self, task: PlannedTask) -> None:
        self._upsert(tables.tasks, task.id, user_id=task.user, body=self._dump(task))

    def save_draft(self, draft: WorkflowDraft) -> None:
        self._upsert(tables.drafts, digest(draft.user, draft.name), user_id=draft.user, body=self._dump(draft))

    def epics(self, user: str | None) -> list[Epic]:
        return self._of_user(Epic, tables.epics, user)

    def tasks(self, user: str | None) -> list[PlannedTask]:
        return self._of_user(PlannedTask, tables.tasks, user)

    def drafts(self, user: str | None) -> list[WorkflowDraft]:
        return self._of_user(WorkflowDraft, tables.drafts, user)

    def erase_user(self, user: str) -> int:
        deletions = (
            table.delete().where(table.c.user_id == user) for table in (tables.epics, tables.tasks, tables.drafts)
        )
        return sum(self.connection.execute(deletion).rowcount for deletion in deletions)

    def _of_user(self, kind: type[Stored], table: Table, user: str | None) -> list[Stored]:
        return self._many(kind, select(table.c.body).where(table.c.user_id == user).order_by(table.c.sequence))
