"""Cases, and the split that each input was assigned to."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, get_args

from pydantic_core import from_json
from sqlalchemy import ColumnElement, bindparam, func, select

from agent_self_improvement.contracts.cases import Case, Placement, Split
from agent_self_improvement.contracts.ids import CaseId
from agent_self_improvement.contracts.runs import owner_of
from agent_self_improvement.storage.prepared import Prepared
from agent_self_improvement.storage.repositories.base import Repository, batches, parsed
from agent_self_improvement.storage.repositories.images import SqlImages
from agent_self_improvement.storage.tables import cases, placements

_IN_ORDER = select(cases.c.body, cases.c.group_id, cases.c.split).order_by(cases.c.sequence)
_IN_SPLIT = cases.c.split == bindparam("split")
_CASES_IN_SPLIT = Prepared(select(func.count(cases.c.id)).where(_IN_SPLIT))
_GROUPS_IN_SPLIT = Prepared(select(func.count(cases.c.group_id.distinct())).where(_IN_SPLIT))


class SqlCases(Repository):
    def add(self, new_cases: Sequence[Case], /) -> None:
        self._insert(cases, [self._row(case) for case in new_cases])
        for case in new_cases:
            self._images.hold(case.id, case.every_image)

    def replace(self, case: Case) -> None:
        self._update(cases, cases.c.id == case.id, **self._row(case))

    def remove(self, case_id: CaseId) -> None:
        self._delete_from(cases, cases.c.id == case_id)
        self._images.release([case_id])

    def by_ids(self, case_ids: Collection[str]) -> dict[CaseId, Case]:
        rows = self._rows_by_ids(cases, case_ids, "sequence", "body", "group_id", "split")
        return {case.id: case for case in (_case(*row[1:]) for row in rows)}

    def by_stamps(self, stamps: Collection[str]) -> dict[str, Case]:
        return {case.stamp: case for batch in batches(stamps) for case in self._where(cases.c.stamp.in_(batch))}

    def in_split(self, split: Split) -> list[Case]:
        return self._where(cases.c.split == split)

    def latest(self, split: Split, limit: int) -> list[Case]:
        newest = select(cases.c.sequence).where(cases.c.split == split).order_by(cases.c.sequence.desc())
        return self._where(cases.c.sequence.in_(newest.limit(limit)))

    def of_user(self, user: str) -> list[Case]:
        return self._where(cases.c.user_id == user)

    def move_split(self, old: Split, new: Split) -> None:
        for table in (cases, placements):
            self._update(table, table.c.split == old, split=new)

    def in_groups(self, groups: Collection[str]) -> list[Case]:
        return [case for batch in batches(groups) for case in self._where(cases.c.group_id.in_(batch))]

    def counts(self) -> dict[Split, int]:
        return self._count(_CASES_IN_SPLIT)

    def group_counts(self) -> dict[Split, int]:
        return self._count(_GROUPS_IN_SPLIT)

    def placements(self, keys: Collection[str]) -> dict[str, Placement]:
        rows = self._rows_by_ids(placements, keys, "id", "group_id", "split")
        return {key: Placement(group=group, split=split) for key, group, split in rows}

    def place(self, placed: Mapping[str, Placement], /) -> None:
        self._insert(placements, [{"id": key, "group_id": at.group, "split": at.split} for key, at in placed.items()])

    def merge_groups(self, groups: Collection[str], into: Placement) -> None:
        for table in (cases, placements):
            update = table.update().where(table.c.group_id.in_(groups))
            self.connection.execute(update.values(group_id=into.group, split=into.split))

    @property
    def _images(self) -> SqlImages:
        return SqlImages(self.connection, self.secrets, self.changed)

    def _count(self, query: Prepared) -> dict[Split, int]:
        return {split: self._rows(query, split=split)[0][0] for split in get_args(Split)}

    def _row(self, case: Case) -> dict[str, Any]:
        body = self._dump(case, "split", "group")
        place = {"group_id": case.group, "split": case.split, "user_id": case.label and owner_of(case.label)}
        return {"id": case.id, "stamp": case.stamp, **place, "body": body}

    def _where(self, condition: ColumnElement[bool]) -> list[Case]:
        return [_case(*row) for row in self.connection.execute(_IN_ORDER.where(condition))]


def _case(body: str, group: str, split: Split) -> Case:
    return Case(**parsed(from_json, body), group=group, split=split)
