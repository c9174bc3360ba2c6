"""How far reflection has got with each run."""

from sqlalchemy import select

from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.stored.consolidation import Bookmark
from agent_self_improvement.storage.repositories.base import Repository
from agent_self_improvement.storage.tables import bookmarks


class SqlBookmarks(Repository):
    def save(self, bookmark: Bookmark) -> None:
        self._upsert(bookmarks, bookmark.run_id, body=self._dump(bookmark))

    def get(self, run_id: RunId) -> Bookmark:
        return self._one(Bookmark, select(bookmarks.c.body).where(bookmarks.c.id == run_id)) or Bookmark(run_id=run_id)
