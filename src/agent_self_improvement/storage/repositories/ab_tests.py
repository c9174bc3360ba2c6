"""The ratings that live tests compare."""

from dataclasses import fields
from typing import Any

from sqlalchemy import ColumnElement, select

from agent_self_improvement.contracts.ids import LiveTestId, RunId, VersionId
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.stored.ab_tests import Finding, Rater, Rating
from agent_self_improvement.storage.repositories.base import Repository
from agent_self_improvement.storage.tables import raters, ratings, waiting_ratings

_RATINGS = select(*(ratings.c["user_id" if field.name == "user" else field.name] for field in fields(Rating)))


class SqlRatings(Repository):
    def add(self, rating: Rating) -> None:
        row: dict[str, Any] = {**vars(rating)}
        row["user_id"] = row.pop("user")
        self._insert(ratings, [row])

    def has_run(self, run_id: RunId) -> bool:
        return self._latest(ratings.c.run_id == run_id) is not None

    def latest_by(self, user: str | None, version_id: VersionId, before: int) -> Rating | None:
        return self._latest(ratings.c.user_id == user, ratings.c.version_id == version_id, ratings.c.number < before)

    def latest_first(self, version_id: VersionId, before: int) -> Rating | None:
        return self._latest(ratings.c.version_id == version_id, ratings.c.is_first.is_(True), ratings.c.number < before)

    def add_waiting(self, test_id: LiveTestId, rating: Rating, *, for_anyone: bool) -> None:
        row = {"test_id": test_id, "number": rating.number, "version_id": rating.version_id, "user_id": rating.user}
        self._insert(waiting_ratings, [{**row, "for_anyone": for_anyone}])

    def take_waiting_by(self, user: str | None, test_id: LiveTestId, version_id: VersionId) -> Rating | None:
        return self._take(test_id, version_id, waiting_ratings.c.user_id == user)

    def take_waiting_for_anyone(self, test_id: LiveTestId, version_id: VersionId) -> Rating | None:
        return self._take(test_id, version_id, waiting_ratings.c.for_anyone.is_(True))

    def save_rater(self, rater: Rater) -> None:
        row = {"test_id": rater.test_id, "user_id": rater.user, "pull": rater.pull, "body": self._dump(rater)}
        self._upsert(raters, digest(rater.test_id, rater.user), **row)

    def rater(self, test_id: LiveTestId, user: str | None) -> Rater | None:
        return self._one(Rater, select(raters.c.body).where(raters.c.id == digest(test_id, user)))

    def strongest_rater(self, test_id: LiveTestId, towards: Finding) -> Rater | None:
        order = raters.c.pull.desc() if towards == "better" else raters.c.pull.asc()
        return self._one(Rater, select(raters.c.body).where(raters.c.test_id == test_id).order_by(order).limit(1))

    def clear_test(self, test_id: LiveTestId) -> None:
        for table in (raters, waiting_ratings):
            self._delete_from(table, table.c.test_id == test_id)

    def erase_user(self, user: str) -> None:
        for table in (raters, waiting_ratings, ratings):
            self._delete_from(table, table.c.user_id == user)

    def _latest(self, *conditions: ColumnElement[bool]) -> Rating | None:
        row = self.connection.execute(_RATINGS.where(*conditions).order_by(ratings.c.number.desc()).limit(1)).first()
        return Rating(*row) if row else None

    def _take(self, test_id: LiveTestId, version_id: VersionId, condition: ColumnElement[bool]) -> Rating | None:
        columns = waiting_ratings.c
        query = select(columns.number).where(columns.test_id == test_id, columns.version_id == version_id, condition)
        number = self.connection.scalar(query.order_by(columns.number.desc()).limit(1))
        if number is None:
            return None
        self._delete_from(waiting_ratings, columns.test_id == test_id, columns.number == number)
        return self._latest(ratings.c.number == number)
