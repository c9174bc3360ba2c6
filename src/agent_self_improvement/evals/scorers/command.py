"""A shell command as the scorer. It runs after the agent, in the same copy of the folder."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass

from pydantic import ValidationError

from agent_self_improvement.contracts.cases import Case, CaseContent
from agent_self_improvement.contracts.components.commands import CommandResult
from agent_self_improvement.contracts.errors import InfrastructureError
from agent_self_improvement.contracts.evaluation import Score, Scorer, ScoringContext, Surroundings
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.text.formatting import as_text, shorten, well_formed
from agent_self_improvement.workspaces.faults import fault_of

LONGEST_REASON = 4000
_SCRIPT = re.compile(
    r"""\s*(?:\S*\b(?:(?:ba|z)?sh|python[\d.]*|node|ruby|perl)\s+(?:-\w+\s+)*)?["']?(?P<path>[^\s"';&|<>]+)"""
)
"""The program that a command line starts, or the script that it gives to an interpreter."""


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
        if (script := _SCRIPT.match(self.command)) and await context.workspace.has_changed(script["path"]):
            raise InfrastructureError(
                f"The agent changed {script['path']}, which is the scorer, so it cannot be scored. "
                "If it is meant to change that file, have a script of your own run it.",
                code="scorer_changed",
            )
        texts = {
            "ASI_INPUT": case.input,
            "ASI_OUTPUT": run.output,
            "ASI_EXPECTED": case.expected_text,
            "ASI_VARIABLES": json.dumps(case.variables, ensure_ascii=False),
        }
        seconds = context.settings.limits.test_seconds
        result = await context.workspace.run(self.command, run.output, texts, seconds)
        if not result.stopped and (stated := _stated_score(result)):
            return stated
        if result.status not in (0, 1):
            raise InfrastructureError(f"The scorer {fault_of(result, seconds, 'limits.test_seconds')}")
        return Score(value=result.status == 0, reason=_reason(result.stdout, result.stderr))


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
