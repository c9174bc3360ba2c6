"""A shell command as the scorer. It runs after the agent, in the same copy of the folder."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from pydantic import ValidationError

from agent_self_improvement.contracts.cases import Case, CaseContent
from agent_self_improvement.contracts.components.commands import CommandResult, Workspace
from agent_self_improvement.contracts.errors import InfrastructureError
from agent_self_improvement.contracts.evaluation import Score, Scorer, ScoringContext, Surroundings
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.text.formatting import as_text, shorten, well_formed
from agent_self_improvement.workspaces.faults import fault_of

LONGEST_REASON = 4000
EDITABLE_VARIABLE = "editable"
"""The variable in which a case names the tests that the agent is meant to change."""
_SCRIPT = re.compile(
    r"""\s*(?:\S*\b(?:(?:ba|z)?sh|python[\d.]*|node|ruby|perl)\s+(?:-\w+\s+)*)?["']?(?P<path>[^\s"';&|<>]+)"""
)
"""The program that a command line starts, or the script that it gives to an interpreter."""
_TEST = re.compile(r"(^|/)(tests?/|__tests__/|__snapshots__/|testdata/|test_[^/]*$|tests\.py$)|[._](test|spec)\.\w+$")
_TEST_CONFIGURATION = re.compile(r"(^|/)(conftest\.py|\.?pytest\.(ini|toml)|(jest|vitest)\.config\.\w+)$")
_FILES_OF_A_RUNNER = {
    "make": ("Makefile", "makefile", "GNUmakefile"),
    **dict.fromkeys(("npm", "pnpm", "yarn"), ("package.json",)),
    **dict.fromkeys(("pytest", "tox"), ("pyproject.toml", "setup.cfg", "tox.ini")),
}
"""Where each reads what to run. Under another scorer, these are ordinary files for the agent to work on."""


@dataclass(frozen=True)
class CommandScorer(Scorer):
    command: str
    expects_answer = False
    """Only the command knows what `expected` means."""

    def objection(self, case: CaseContent) -> str | None:
        return None

    def fingerprint(self, case: Case, context: Surroundings) -> object:
        return self.command

    async def score(self, case: Case, run: Run, context: ScoringContext) -> Score:
        if context.workspace is None:
            raise InfrastructureError("A command can score only in a copy of the agent's folder.")
        undone = await self._undo_edits_to_tests(case, context.workspace) if context.settings.command else []
        score = await self._run(case, run, context.workspace, context.settings.limits.test_seconds)
        if not undone or score.value == 1:
            return score
        note = (
            f"The agent's changes to {shorten(', '.join(undone), 200)} were undone before scoring. "
            f"It may change tests only if the case's column `{EDITABLE_VARIABLE}` names them."
        )
        return Score(value=score.value, reason=f"{note}\n{score.reason}".strip())

    async def _undo_edits_to_tests(self, case: Case, workspace: Workspace) -> list[str]:
        """A new test can only make a pass harder, but a new configuration can switch the others off."""
        script = workspace.path_of(found["path"]) if (found := _SCRIPT.match(self.command)) else None
        runners_files = {it for word in re.findall(r"[\w.-]+", self.command) for it in _FILES_OF_A_RUNNER.get(word, ())}
        editable = _editable_in(case)

        def is_protected(path: str, is_new: bool) -> bool:
            if any(fnmatchcase(path, each) or fnmatchcase(path, f"{each}/*") for each in editable):
                return False
            if _TEST_CONFIGURATION.search(path) or PurePosixPath(path).name in runners_files:
                return True
            return not is_new and bool(path == script or _TEST.search(path))

        return await workspace.undo(is_protected)

    async def _run(self, case: Case, run: Run, workspace: Workspace, seconds: float) -> Score:
        texts = {
            "ASI_INPUT": case.input,
            "ASI_OUTPUT": run.output,
            "ASI_EXPECTED": case.expected_text,
            "ASI_VARIABLES": json.dumps(case.variables, ensure_ascii=False),
        }
        result = await workspace.run(self.command, run.output, texts, seconds)
        if not result.stopped and (stated := _stated_score(result)):
            return stated
        if result.status not in (0, 1):
            raise InfrastructureError(f"The scorer {fault_of(result, seconds, 'limits.test_seconds')}")
        return Score(value=result.status == 0, reason=_reason(result.stdout, result.stderr))


def _editable_in(case: Case) -> list[str]:
    """Paths or patterns, from a list or from a text with commas. Like `files`, only the operator's cases have them."""
    given = None if case.label else case.variables.get(EDITABLE_VARIABLE)
    listed = given if isinstance(given, list) else as_text(given or "").split(",")
    return [PurePosixPath(as_text(each).strip()).as_posix() for each in listed]


def _stated_score(result: CommandResult) -> Score | None:
    earlier, _, last = result.stdout.strip().rpartition("\n")
    stated = None
    with suppress(ValueError, RecursionError):
        stated = json.loads(last)
    if not (isinstance(stated, dict) and "score" in stated):
        return None
    given = stated.get("reason")
    try:
        return Score(
            value=stated["score"], reason=_reason(as_text(given)) if given else _reason(earlier, result.stderr)
        )
    except ValidationError:
        raise InfrastructureError(
            f"The scorer printed {shorten(last, 80)}. Its score must be a number from 0 to 1.", code="invalid_score"
        ) from None


def _reason(*outputs: str) -> str:
    """A test runner says what failed at the start, and sums up at the end. So a long output loses its middle."""
    text, half = well_formed("\n".join(filter(None, map(str.strip, outputs)))), LONGEST_REASON // 2
    return text if len(text) <= LONGEST_REASON else f"{text[:half]}\n[…]\n{text[-half:]}"
