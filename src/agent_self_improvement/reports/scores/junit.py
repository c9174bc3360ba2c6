"""JUnit XML, which CI systems show as a list of tests."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.reports.markup import LONGEST_CELL
from agent_self_improvement.text.formatting import printable, shorten


@dataclass(frozen=True)
class JunitCase:
    name: str
    group: str
    fault: str | None = None
    """`failure`, `error` or `skipped`. None is a pass."""
    message: str = ""
    detail: str = ""

    @classmethod
    def of(cls, case: Case, fault: str | None = None, message: str = "", detail: str = "") -> "JunitCase":
        name, group = f"{shorten(case.asked, 80)} [{case.id}]", f"asi.{case.split or 'cases'}"
        return cls(name, group, fault, shorten(message, LONGEST_CELL), detail)


def as_xml(title: str, outcomes: Iterable[JunitCase]) -> str:
    from junitparser import Error, Failure, JUnitXml, Skipped, TestCase, TestSuite

    suite, seen = TestSuite(_as_xml_text(title)), Counter[str]()
    for outcome in outcomes:
        seen[outcome.name] += 1
        name = outcome.name if seen[outcome.name] == 1 else f"{outcome.name.removesuffix(']')} #{seen[outcome.name]}]"
        test = TestCase(_as_xml_text(name), outcome.group)
        if outcome.fault:
            fault = {"failure": Failure, "error": Error, "skipped": Skipped}[outcome.fault](
                _as_xml_text(outcome.message)
            )
            fault.text = _as_xml_text(outcome.detail)
            test.result = [fault]
        elif outcome.detail:
            test.system_out = _as_xml_text(outcome.detail)
        suite.add_testcase(test)
    (report := JUnitXml()).add_testsuite(suite)
    report.update_statistics()
    return f"{report.tostring().decode()}\n"


def _as_xml_text(text: str) -> str:
    """XML cannot hold these characters, even escaped."""
    return printable(text).replace("\ufffe", "").replace("\uffff", "")
