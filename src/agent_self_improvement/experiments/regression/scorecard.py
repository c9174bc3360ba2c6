"""The result of the regression check, which compares the files as they stand with a git ref or a version."""

from dataclasses import dataclass
from typing import Literal

from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.evaluation import Evaluation, Scorecard
from agent_self_improvement.text.formatting import counted

ChangeKind = Literal["broken", "fixed", "noise", "error"]


@dataclass(frozen=True)
class CaseChange:
    """A case on which the two sides differed at first, or which one of them could not be scored on."""

    case: Case
    kind: ChangeKind
    """`noise` is a difference that did not hold up when it was repeated."""
    before: Evaluation
    after: Evaluation
    scores: tuple[tuple[float, float], ...] = ()
    """The baseline's and the candidate's, for each try."""
    error: str = ""

    @property
    def reason(self) -> str:
        """The error, or the scorer's reason for the worse of the two answers."""
        return self.error or min(self.after, self.before, key=lambda each: each.score or 0).reason

    @property
    def tally(self) -> str:
        """Such as "5/5 → 0/5"."""
        return " → ".join(f"{sum(side):.3g}/{len(side)}" for side in zip(*self.scores, strict=True))


@dataclass(frozen=True, repr=False, kw_only=True)
class ComparedScorecard(Scorecard):
    """The candidate's scorecard from its first tries, and how it compares with the baseline."""

    baseline: Scorecard
    baseline_name: str
    differing: tuple[str, ...]
    """The parts in which the two sides differ."""
    changes: tuple[CaseChange, ...]
    is_worse: bool
    """The repeats show a regression, golden cases apart."""
    unchecked: int
    """How many cases had an error that could hide a regression."""
    unread: tuple[str, ...]
    """The edited files that no case read from the version under test."""

    @property
    def baseline_score(self) -> float | None:
        return self.baseline.score

    @property
    def fixed(self) -> int:
        return len(self.of_kind("fixed"))

    @property
    def broken(self) -> int:
        return len(self.of_kind("broken"))

    @property
    def noise(self) -> int:
        return len(self.of_kind("noise"))

    @property
    def regressed(self) -> bool:
        return self.is_worse or any(change.case.golden for change in self.of_kind("broken"))

    @property
    def change_in_score(self) -> str:
        before, after = ("no score" if it is None else f"{it:.1%}" for it in (self.baseline_score, self.score))
        return f"{before} → {after} on {counted(self.cases, 'case')}"

    @property
    def headline(self) -> str:
        return f"{self.fixed} fixed and {self.broken} broken against {self.baseline_name}: {self.change_in_score}."

    @property
    def remarks(self) -> list[str]:
        """What was compared, what was put down to noise, and what it cost."""
        compared = f"Compared: {', '.join(self.differing)}." if self.differing else "No prompt file differs."
        noise = [f"{counted(self.noise, 'case')} differed at first, and not reliably when repeated."]
        before, after = _cost_of(self.baseline), _cost_of(self)
        return [
            compared,
            *(noise if self.noise else ()),
            f"One pass over the cases costs {after}. Before, it cost {before}.",
            f"This check spent {self.usage}.",
        ]

    def of_kind(self, kind: ChangeKind) -> list[CaseChange]:
        """Golden cases come first."""
        return sorted((each for each in self.changes if each.kind == kind), key=lambda each: not each.case.golden)

    def shortfall(self, min_score: float | None) -> str | None:
        if golden := sum(change.case.golden for change in self.of_kind("broken")):
            return f"It breaks {counted(golden, 'golden case')}."
        if self.is_worse and self.broken > self.fixed:
            return f"It breaks {counted(self.broken, 'case')} and fixes {self.fixed}, and that repeats."
        if self.is_worse:
            return "It does worse over the cases that differ, and that repeats."
        errors = self.of_kind("error")
        if self.stopped or self.unchecked or 2 * len(errors) > self.cases:
            cause = (self.stopped or errors[0].error).partition("\n")[0]
            return f"{cause}\nThe check is incomplete, so it cannot pass. Once that is fixed, run it again."
        if self.unread:
            return (
                f"No case read {', '.join(self.unread)} from the version under test, so the check cannot pass.\n"
                "A command must read it by a relative path, and a function must call pinned_prompt for it in each run. "
                "If yours does, add a case that needs the file."
            )
        return super().shortfall(min_score)

    def _main_fields(self) -> dict[str, object]:
        names = "baseline_score", "score", "fixed", "broken", "regressed", "errors", "usage"
        return {name: getattr(self, name) for name in names}

    def _detail_rows(self) -> list[dict[str, object]]:
        return [
            {"change": it.kind, "input": it.case.asked, "before": it.before.answer, "after": it.after.answer}
            for it in (*self.of_kind("broken"), *self.of_kind("fixed"))
        ]


def _cost_of(card: Scorecard) -> Usage:
    return sum((result.evaluation.usage for result in card.results), Usage())
