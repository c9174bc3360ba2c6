"""What every scorer, case reader and test runner must do."""

import asyncio
from pathlib import Path

import pytest

from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.errors import InfrastructureError, InputError
from agent_self_improvement.contracts.evaluation import CaseReader, CaseSource, Scorer, ScoringContext, TestRunner
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.testing import samples


class ScorerContract:
    """Needs `scorer`, `context`, a `case`, and a `right` and a `wrong` run on it."""

    def test_ranks_right_above_wrong(
        self, scorer: Scorer, context: ScoringContext, case: Case, right: Run, wrong: Run
    ) -> None:
        assert scorer.objection(case) is None
        good, bad = (asyncio.run(scorer.score(case, run, context)).value for run in (right, wrong))
        assert 0 <= bad < good <= 1

    @pytest.mark.parametrize("output", ["", "{" * 5000, "\0 \u202e ``` NaN"])
    def test_any_reply_gets_a_score(self, scorer: Scorer, context: ScoringContext, case: Case, output: str) -> None:
        assert asyncio.run(scorer.score(case, samples.run(output), context)).value < 1

    def test_its_fingerprint_is_stable(self, scorer: Scorer, context: ScoringContext, case: Case) -> None:
        assert digest(scorer.fingerprint(case, context)) == digest(scorer.fingerprint(case, context))


class CaseReaderContract:
    """Needs `reader`."""

    def test_values_stay_as_typed_in_every_format(self, reader: CaseReader, tmp_path: Path) -> None:
        (tmp_path / "a.csv").write_text("input,expected\n007,1.50\n", encoding="utf-8")
        (tmp_path / "a.jsonl").write_text('{"input": "007", "expected": 1.50}\n', encoding="utf-8")
        sources: list[CaseSource] = [*tmp_path.glob("a.*"), [{"input": "007", "expected": "1.50"}]]
        read = [reader.read(source).cases for source in sources]
        assert [[(case.input, case.expected) for case in cases] for cases in read] == [[("007", "1.50")]] * 3

    def test_a_bad_row_is_refused_with_its_line(self, reader: CaseReader, tmp_path: Path) -> None:
        (tmp_path / "a.csv").write_text("input,expected\nfine,yes\n,orphan\n", encoding="utf-8")
        with pytest.raises(InputError, match="line 3"):
            reader.read(tmp_path / "a.csv")

    def test_revising_changes_only_the_answer(self, reader: CaseReader) -> None:
        case = samples.case("Hello", "old", tags=("greeting",))
        assert reader.revise(case, "new") == case.model_copy(update={"expected": "new"})


class RunnerContract:
    """Needs `runner`, a TestRunner."""

    def test_counts_passes_and_failures_and_says_what_failed(self, runner: TestRunner) -> None:
        source = "def test_reads(): assert open('data.txt').read() == 'x'\ndef test_breaks(): assert 1 == 2\n"
        result = asyncio.run(runner.run("test_it.py", {"test_it.py": source, "data.txt": "x"}))
        assert (result.passed, result.failed) == (1, 1)
        assert "test_breaks" in result.summary

    def test_no_tests_is_an_error_and_not_a_pass(self, runner: TestRunner) -> None:
        with pytest.raises(InfrastructureError):
            asyncio.run(runner.run("test_it.py", {"test_it.py": "nothing = 1\n"}))
