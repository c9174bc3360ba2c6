from collections import Counter

from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.evaluation import CaseResult, Scorecard, SliceScore
from agent_self_improvement.contracts.llm import ToolCall
from agent_self_improvement.experiments.regression.scorecard import CaseChange, ChangeKind, ComparedScorecard
from agent_self_improvement.text.formatting import counted
from agent_self_improvement.views.base import View

MOST_ERROR_MESSAGES = 5


class CaseResultView(View):
    id: str
    input: str
    expected: str
    output: str
    calls: tuple[ToolCall, ...]
    score: float | None
    reason: str
    scores: tuple[float | None, ...] = ()
    """The score of each try. `score` is their mean, and the other fields are those of the worst."""

    @classmethod
    def of(cls, result: CaseResult) -> "CaseResultView":
        case = result.case
        reason = result.evaluation.error or result.evaluation.reason
        given = {"input": case.input or case.scenario, "scores": [each.score for each in result.every_try]}
        return cls.copy_from(result.evaluation, id=case.id, expected=case.wanted, reason=reason, **given)


class ScorecardView(View):
    summary: str
    score: float | None
    cases: int
    errors: int
    version: int | None
    usage: Usage
    user_usage: Usage = Usage()
    """The part of `usage` that went on simulated users."""
    pass_k: tuple[float | None, ...] = ()
    """For k from 1 to the number of repeats, the chance that k tries at a case all pass."""
    stopped: str | None
    """Why the remaining cases were not run."""
    slices: tuple[SliceScore, ...]
    worst: tuple[CaseResultView, ...]
    error_messages: dict[str, int]
    """The commonest errors, and how many tries had each."""

    @classmethod
    def of(cls, card: Scorecard, worst: int = 5) -> "ScorecardView":
        errors = Counter(filter(None, (each.error for result in card.results for each in result.every_try)))
        score = "No score" if card.score is None else f"{card.score:.1%}"
        wrong = sum(result.evaluation.missed for result in card.results)
        unscored = f", and {card.errors:,} could not be scored" if card.errors else ""
        return cls.copy_from(
            card,
            summary=f"{score} on {counted(card.cases, 'case')}: {wrong:,} wrong{unscored}.",
            worst=[CaseResultView.of(result) for result in card.worst(worst)],
            error_messages=dict(errors.most_common(MOST_ERROR_MESSAGES)),
        )


class FullScorecardView(ScorecardView):
    """For the operator's own command. A stored job keeps the short view, so that it holds no copy of every case."""

    results: tuple[CaseResultView, ...]
    edited: tuple[str, ...]
    """The prompt files that were scored as they stand, and differ from the active version."""

    @classmethod
    def of(cls, card: Scorecard, worst: int = 5) -> "FullScorecardView":
        return cls.copy_from(
            ScorecardView.of(card, worst), results=[*map(CaseResultView.of, card.results)], edited=card.edited
        )


class CaseChangeView(View):
    id: str
    change: ChangeKind
    input: str
    expected: str
    golden: bool
    before: str
    after: str
    reason: str
    """The error, or the scorer's reason for the worse of the two answers."""
    scores: tuple[tuple[float, float], ...]
    """The baseline's and the candidate's, for each try."""

    @classmethod
    def of(cls, change: CaseChange) -> "CaseChangeView":
        case = change.case
        return cls(
            id=case.id,
            change=change.kind,
            input=case.asked,
            expected=case.wanted,
            golden=case.golden,
            before=change.before.answer,
            after=change.after.answer,
            reason=change.reason,
            scores=change.scores,
        )


class ComparedScorecardView(FullScorecardView):
    against: str
    baseline_score: float | None
    fixed: int
    broken: int
    noise: int
    """How many cases differed at first, and not reliably when repeated."""
    regressed: bool
    differing: tuple[str, ...]
    changes: tuple[CaseChangeView, ...]

    @classmethod
    def comparing(cls, card: ComparedScorecard, worst: int = 5) -> "ComparedScorecardView":
        own = {
            "summary": card.headline,
            "against": card.baseline_name,
            "changes": [*map(CaseChangeView.of, card.changes)],
        }
        return cls.copy_from(card, **dict(FullScorecardView.of(card, worst)) | own)


class RubricView(View):
    text: str
    confirmed: bool

    @classmethod
    def of(cls, text: str, *, is_draft: bool) -> "RubricView":
        return cls(text=text, confirmed=bool(text) and not is_draft)
