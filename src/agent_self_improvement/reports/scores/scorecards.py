"""The result of `asi eval`, for a CI system to show."""

from collections.abc import Sequence

from agent_self_improvement.contracts.evaluation import CaseResult, Scorecard
from agent_self_improvement.experiments.regression.scorecard import ComparedScorecard
from agent_self_improvement.reports.markup import MOST_ROWS, case_table, code, table
from agent_self_improvement.reports.scores import regression
from agent_self_improvement.reports.scores.junit import JunitCase, as_xml
from agent_self_improvement.text.formatting import counted


def as_junit(card: Scorecard, min_score: float | None) -> str:
    """A test for each case, and one for `min_score`."""
    if isinstance(card, ComparedScorecard):
        return regression.as_junit(card, min_score)
    outcomes = [*map(_outcome, card.results)]
    if min_score is not None:
        shortfall = card.shortfall(min_score)
        outcomes.append(
            JunitCase(f"the score is at least {min_score:g}", "asi", shortfall and "failure", shortfall or "")
        )
    return as_xml(f"asi version {card.version or 'as edited'}", outcomes)


def _outcome(graded: CaseResult) -> JunitCase:
    case, result = graded.case, graded.evaluation
    if result.passed:
        return JunitCase.of(case)
    detail = f"Input: {case.asked}\nExpected: {case.wanted}\nGot: {result.answer}\n{_verdict(graded)}"
    return JunitCase.of(case, "error" if result.error else "failure", _verdict(graded), detail)


def as_markdown(card: Scorecard, min_score: float | None) -> str:
    if isinstance(card, ComparedScorecard):
        return regression.as_markdown(card, min_score)
    score, shortfall = "no score" if card.score is None else f"{card.score:.1%}", card.shortfall(min_score)
    blocks = [f"## {card.subject}: {score} on {counted(card.cases - card.errors, 'case')}"]
    if shortfall:
        blocks.append(f"**Failed.** {code(shortfall)}")
    elif min_score:
        blocks.append(f"**Passed.** It needs {min_score:.1%}.")
    if len(card.pass_k) > 1:
        blocks.append(pass_k_in_words(card))
    on_user = f" Of that, the simulated user took {card.user_usage}." if card.user_usage.calls else ""
    blocks.append(f"It spent {card.usage}.{on_user}")
    if slices := card.slices[:MOST_ROWS]:
        blocks.append(
            table(("Slice", "Score", "Cases"), ((code(it.name), f"{it.score:.1%}", str(it.cases)) for it in slices))
        )
    errors = [graded for graded in card.results if graded.evaluation.error]
    for title, results in (("Wrong", card.worst(card.cases)), ("Not scored", errors)):
        if results:
            blocks.append(case_table(title, ("Input", "Expected", "Got", "Why"), [*map(_texts, results)]))
    return "\n\n".join(blocks) + "\n"


def pass_k_in_words(card: Scorecard) -> str:
    chances = (f"pass^{k} {chance:.1%}" for k, chance in enumerate(card.pass_k, 1) if chance is not None)
    return f"The chance that k tries at a case all pass: {', '.join(chances)}."


def _texts(graded: CaseResult) -> Sequence[str]:
    return graded.case.asked, graded.case.wanted, graded.evaluation.answer, _verdict(graded)


def _verdict(graded: CaseResult) -> str:
    result = graded.evaluation
    return result.error or f"Scored {result.score:.2g}. {result.reason}".strip()
