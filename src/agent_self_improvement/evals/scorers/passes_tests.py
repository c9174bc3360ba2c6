"""Scores a reply by the share of the case's pytest tests that it passes."""

import re

from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.evaluation import Score, Scorer, ScoringContext, Surroundings
from agent_self_improvement.contracts.runs import Run

INLINE = "test_case.py"

_CODE_BLOCK = re.compile(r"^```[^\n]*\n(.*?)^```", re.DOTALL | re.MULTILINE)


class PassesTests(Scorer):
    """`expected` is the tests' source, or their path. They can import `solution` and read `output.txt`."""

    expects_answer = False

    def fingerprint(self, case: Case, context: Surroundings) -> object:
        if _is_source(case):
            return None
        path = context.folder / case.expected_text.strip().partition("::")[0]
        files = sorted(path.rglob("*.py")) if path.is_dir() else [path]
        return [file.read_bytes().hex() for file in files if file.is_file()]

    async def score(self, case: Case, run: Run, context: ScoringContext) -> Score:
        files = {"output.txt": run.output, "solution.py": "\n".join(_CODE_BLOCK.findall(run.output)) or run.output}
        if _is_source(case):
            files[INLINE] = case.expected_text
        tests = await context.tests.run(INLINE if _is_source(case) else case.expected_text.strip(), files)
        return Score(value=tests.passed / (tests.passed + tests.failed), reason=tests.summary if tests.failed else "")


def _is_source(case: Case) -> bool:
    return "def test" in case.expected_text
