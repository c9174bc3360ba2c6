"""The result of `asi eval`, for a CI system to show."""

from collections import Counter
from collections.abc import Sequence

from agent_self_improvement.contracts.evaluation import CaseResult, Scorecard
from agent_self_improvement.contracts.text import counted, printable, shorten
from agent_self_improvement.reports.markup import LONGEST_CELL, MOST_ROWS, case_table, code, table


def as_junit(card: Scorecard, min_score: float | None) -> str:
    """A test for each case, and one for `min_score`."""
    from junitparser import Error, Failure, JUnitXml, TestCase, TestSuite

    suite, seen = TestSuite(f"asi version {card.version}"), Counter[str]()
    for graded in card.results:
        case, result = graded.case, graded.evaluation
        seen[case.id] += 1
        repeat = f" #{seen[case.id]}" if seen[case.id] > 1 else ""
        name = f"{shorten(case.asked, 80)} [{case.id}{repeat}]"
        test = TestCase(_as_xml_text(name), f"asi.{case.split or 'cases'}")
        if not result.passed:
            fault = (Error if result.error else Failure)(_as_xml_text(shorten(_verdict(graded), LONGEST_CELL)))
            fault.text = _as_xml_text(
                f"Input: {case.asked}\nExpected: {case.wanted}\nGot: {result.answer}\n{_verdict(graded)}"
            )
            test.result = [fault]
        suite.add_testcase(test)
    if min_score is not None:
        test = TestCase(f"the score is at least {min_score:g}", "asi")
        test.result = [Failure(_as_xml_text(shortfall))] if (shortfall := card.shortfall(min_score)) else []
        suite.add_testcase(test)
    (report := JUnitXml()).add_testsuite(suite)
    report.update_statistics()
    return f"{report.tostring().decode()}\n"


def as_markdown(card: Scorecard, min_score: float | None) -> str:
    score, shortfall = "no score" if card.score is None else f"{card.score:.1%}", card.shortfall(min_score)
    blocks = [f"## Version {card.version}: {score} on {counted(card.cases - card.errors, 'case')}"]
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


def _as_xml_text(text: str) -> str:
    """XML cannot hold these characters, even escaped."""
    return printable(text).replace("\ufffe", "").replace("\uffff", "")
