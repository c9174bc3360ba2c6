"""The result of the regression check, for a pull request's comment and for a CI system."""

from collections.abc import Iterator, Sequence

from agent_self_improvement.contracts.evaluation import Evaluation
from agent_self_improvement.experiments.regression.scorecard import CaseChange, ChangeKind, ComparedScorecard
from agent_self_improvement.reports.markup import case_table, code
from agent_self_improvement.reports.scores.junit import JunitCase, as_xml
from agent_self_improvement.text.formatting import shorten

TITLES: dict[ChangeKind, str] = {"broken": "Broken", "fixed": "Fixed"}


def as_markdown(card: ComparedScorecard, min_score: float | None) -> str:
    return "\n\n".join(_blocks(card, card.shortfall(min_score))) + "\n"


def _blocks(card: ComparedScorecard, shortfall: str | None) -> Iterator[str]:
    yield f"## {'Failed' if shortfall else 'Passed'}: {card.fixed} fixed and {card.broken} broken"
    yield f"Against {code(card.baseline_name)}: {card.change_in_score}."
    if shortfall:
        yield code(shortfall)
    for kind, title in TITLES.items():
        if changes := card.of_kind(kind):
            yield case_table(title, ("Input", "Expected", "Before", "After", "Scored", "Why"), [*map(_cells, changes)])
    if errors := card.of_kind("error"):
        yield case_table("Not scored", ("Input", "Why"), [(_input(it), it.error) for it in errors])
    compared, *others = card.remarks
    yield "\n".join(f"- {remark}" for remark in (code(compared), *others))


def as_junit(card: ComparedScorecard, min_score: float | None) -> str:
    """A test for each case, and one for the check. A case that was wrong before too is no failure of the edit."""
    shortfall, by_id = card.shortfall(min_score), {change.case.id: change for change in card.changes}
    outcomes = [JunitCase.of(it.case, *_fault(by_id.get(it.case.id), it.evaluation, shortfall)) for it in card.results]
    summary = "\n".join([card.headline, *card.remarks])
    whole = JunitCase("no regression", "asi", "failure" if shortfall else None, shortfall or "", summary)
    return as_xml(f"asi against {card.baseline_name}", [*outcomes, whole])


def as_text(card: ComparedScorecard, min_score: float | None = None) -> str:
    """For a failed test's message."""
    listed = (described(change) for kind in ("broken", "fixed", "error") for change in card.of_kind(kind))
    return "\n\n".join(filter(None, [card.shortfall(min_score), card.headline, *listed, "\n".join(card.remarks)]))


def described(change: CaseChange) -> str:
    return "\n".join(f"{name}: {shorten(text, 1000)}" for name, text in fields_of(change).items())


def fields_of(change: CaseChange) -> dict[str, str]:
    """What a person needs to see of one case."""
    fields = {change.kind: _input(change), "expected": change.case.wanted}
    if change.kind == "error":
        fields["why"] = change.reason
    else:
        fields |= {
            "before": _answer(change.before),
            "after": _answer(change.after),
            "scored": change.tally,
            "why": change.reason,
        }
    return {name: text for name, text in fields.items() if text}


def _fault(change: CaseChange | None, first: Evaluation, shortfall: str | None) -> tuple[str | None, str, str]:
    """A CI system may fail the build on any failed test, so a passing check reports its bad cases as skipped."""
    if change is None:
        return ("error", first.error, "") if first.error else (None, "", "")
    if change.kind not in ("broken", "error"):
        return None, "", described(change)
    fault = "skipped" if not shortfall else "failure" if change.kind == "broken" else "error"
    return fault, change.error or f"Broken: {change.tally}", described(change)


def _cells(change: CaseChange) -> Sequence[str]:
    return (
        _input(change),
        change.case.wanted,
        _answer(change.before),
        _answer(change.after),
        change.tally,
        change.reason,
    )


def _input(change: CaseChange) -> str:
    return f"(golden) {change.case.asked}" if change.case.golden else change.case.asked


def _answer(evaluation: Evaluation) -> str:
    return evaluation.answer or "(nothing)"
