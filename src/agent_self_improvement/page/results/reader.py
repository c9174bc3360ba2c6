"""Reads the table of results a page at a time. The sorted table is kept until a case or a scoring changes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

from agent_self_improvement.cases.collection import Cases
from agent_self_improvement.contracts.components.persistence import Store
from agent_self_improvement.contracts.errors import NotFound
from agent_self_improvement.contracts.evaluation import Evaluation
from agent_self_improvement.contracts.ids import CaseId, EvaluationId
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.stored.queries import Page, Window
from agent_self_improvement.contracts.stored.scorings import CaseScore, Scoring
from agent_self_improvement.page.origins import Origin, origins_in_answer
from agent_self_improvement.page.results import table
from agent_self_improvement.page.results.table import CaseOutcome, Interval, Row, Totals
from agent_self_improvement.versions.blueprints import find_version
from agent_self_improvement.views.cases import CaseView

Shown = CaseOutcome | Literal["suspect"]


@dataclass(frozen=True)
class ResultFilter:
    version: int | None = None
    against: int | None = None
    split: Literal["learn", "heldout"] | None = None
    tag: str | None = None
    text: str = ""


class ResultSummary(Totals):
    scoring: Scoring | None
    baseline_scoring: Scoring | None
    """None for a version that has not been scored."""
    interval: Interval | None
    """The 95% interval for the gain. It proves nothing, as whoever made the version may have read the cases."""
    tags: dict[str, Totals]
    """Whatever tag the table is filtered by."""


class ScoredAnswer(Record):
    evaluation_id: str
    score: float | None
    """The mean over its tries. The other fields are those of the worst."""
    output: str
    reason: str


class ResultRow(Record):
    case: CaseView
    outcome: CaseOutcome
    answer: ScoredAnswer | None
    baseline_answer: ScoredAnswer | None
    suspicion: str | None
    """Why the label looks wrong. It is given only in the list of suspect labels."""


@dataclass(frozen=True)
class _Source:
    """Everything that a table is made from."""

    case_revision: int
    scoring: Scoring | None
    baseline: Scoring | None
    is_comparison: bool


class Results:
    def __init__(self, store: Store, cases: Cases) -> None:
        self._store, self._cases = store, cases
        self._table, self._suspects = lru_cache(2)(self._read_table), lru_cache(1)(self._find_suspects)
        self._rows, self._summary = lru_cache(8)(self._filter), lru_cache(8)(self._summarise)

    def scorings(self) -> Mapping[int, Scoring]:
        with self._store.read() as uow:
            return uow.results.scorings()

    def summary(self, only: ResultFilter) -> ResultSummary:
        return self._summary(self._source(only), only)

    def rows(self, only: ResultFilter, shown: Shown | None, window: Window) -> Page[ResultRow]:
        """The cursor is the number of rows before the page."""
        source, start = self._source(only), window.before or 0
        rows, end = self._rows(source, only, shown), start + window.limit
        reasons = self._suspects(source.case_revision) if shown == "suspect" else {}
        return Page(self._with_text(rows[start:end], reasons), end if end < len(rows) else None)

    def evaluation(self, evaluation_id: EvaluationId) -> Evaluation:
        with self._store.read() as uow:
            for found in uow.results.by_ids([evaluation_id]).values():
                return found
        raise NotFound("That answer is no longer stored, as its case was edited or removed. Score the cases again.")

    def origins(self, evaluation_id: EvaluationId, entry: int, version: int | None) -> list[Origin]:
        answer = self.evaluation(evaluation_id)
        with self._store.read() as uow:
            return origins_in_answer(uow, answer, entry, find_version(uow, version or uow.state.get().active).id)

    def _source(self, only: ResultFilter) -> _Source:
        with self._store.read() as uow:
            state, scorings = uow.state.get(), uow.results.scorings()
            version = find_version(uow, only.version or state.active).number
            baseline = scorings.get(find_version(uow, only.against).number) if only.against else None
        return _Source(state.case_revision, scorings.get(version), baseline, only.against is not None)

    def _read_table(self, source: _Source) -> list[Row]:
        with self._store.read() as uow:
            new, old = (uow.results.scores(it.version) if it else {} for it in (source.scoring, source.baseline))
            return table.rows_of(uow.queries.case_outlines(), new, old if source.is_comparison else None)

    def _find_suspects(self, case_revision: int) -> dict[CaseId, str]:
        reasons = {each.case.id: each.reason for each in self._cases.doubted()}
        conflicting = (case.id for same in self._cases.conflicts() for case in same)
        return reasons | dict.fromkeys(conflicting, "Another case has the same input, and expects another answer.")

    def _filter(self, source: _Source, only: ResultFilter, shown: Shown | None) -> list[Row]:
        rows = self._table(source)
        rows = [row for row in rows if only.split in (None, row.case.split) and only.tag in (None, *row.case.tags)]
        if only.text:
            with self._store.read() as uow:
                found = {case.id for case in uow.queries.case_outlines(only.text)}
            rows = [row for row in rows if row.case.id in found]
        if shown == "suspect":
            suspects = self._suspects(source.case_revision)
            return [row for row in rows if row.case.id in suspects]
        return [row for row in rows if (table.is_wrong(row) if shown == "wrong" else shown in (None, row.outcome))]

    def _summarise(self, source: _Source, only: ResultFilter) -> ResultSummary:
        rows = self._rows(source, only, None)
        return ResultSummary(
            **dict(table.totals(rows)),
            scoring=source.scoring,
            baseline_scoring=source.baseline,
            interval=table.interval(rows),
            tags=table.by_tag(self._rows(source, replace(only, tag=None), None)),
        )

    def _with_text(self, rows: Sequence[Row], suspicions: Mapping[CaseId, str]) -> list[ResultRow]:
        with self._store.read() as uow:
            cases = uow.cases.by_ids([row.case.id for row in rows])
            found = uow.results.by_ids([it.evaluation for row in rows for it in (row.result, row.baseline) if it])

        def answer(result: CaseScore | None) -> ScoredAnswer | None:
            if result is None or (it := found.get(result.evaluation)) is None:
                return None
            return ScoredAnswer(evaluation_id=it.id, score=result.score, output=it.answer, reason=it.error or it.reason)

        return [
            ResultRow(
                case=CaseView.of(cases[row.case.id].model_copy(update={"split": row.case.split})),
                outcome=row.outcome,
                answer=answer(row.result),
                baseline_answer=answer(row.baseline),
                suspicion=suspicions.get(row.case.id),
            )
            for row in rows
            if row.case.id in cases
        ]
