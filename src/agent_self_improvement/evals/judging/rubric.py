"""`rubric.md`, and a scorer that goes by it wherever a case is open."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from agent_self_improvement._util.files import read_text, write_text
from agent_self_improvement.contracts.cases import Case, CaseContent
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.evaluation import Score, Scorer, ScoringContext, Surroundings
from agent_self_improvement.contracts.runs import Run

DRAFT_MARK = "<!-- Draft"
OPENING = "A good answer:"
DRAFT_LINE = f"{DRAFT_MARK}: edit it as you like, then delete this line or run `asi rubric confirm`. -->"


@dataclass(frozen=True)
class RubricFile:
    """The mark of a draft is a line in the file, so a person's confirmation travels with the folder."""

    path: Path

    @property
    def text(self) -> str:
        return read_text(self.path).strip() if self.path.exists() else ""

    @property
    def is_draft(self) -> bool:
        return DRAFT_MARK in self.text

    @property
    def confirmed(self) -> str:
        """Empty until a person has agreed with it."""
        return "" if DRAFT_MARK in (text := self.text) else text

    def write_draft(self, criteria: Sequence[str]) -> None:
        lines = [DRAFT_LINE, "", OPENING, "", *(f"- {criterion}" for criterion in criteria)]
        write_text(self.path, "\n".join(lines) + "\n")

    def confirm(self, edited: str | None = None) -> None:
        text = without_draft_mark(self.text if edited is None else edited)
        if all(line.startswith("#") for line in text.splitlines() if line.strip()):
            raise InputError(
                f"There are no criteria to confirm. Write them in {self.path.name}, or run `asi rubric draft`."
            )
        write_text(self.path, f"{text}\n")


def without_draft_mark(text: str) -> str:
    return "\n".join(line for line in text.splitlines() if DRAFT_MARK not in line).strip()


class RubricOr(Scorer):
    """Has the judge score the open cases, and the operator's scorer all others."""

    def __init__(self, scorer: Scorer, judge: Scorer, rubric: RubricFile) -> None:
        self._scorer, self._judge, self._rubric = scorer, judge, rubric
        self.expects_answer = scorer.expects_answer

    def objection(self, case: CaseContent) -> str | None:
        if isinstance(case, Case) and case.is_open:
            return None if self._rubric.confirmed else "it has no right answer, and there is no confirmed rubric.md"
        return self._scorer.objection(case)

    def fingerprint(self, case: Case, context: Surroundings) -> object:
        scorer, case = self._route(case)
        return scorer.fingerprint(case, context)

    async def score(self, case: Case, run: Run, context: ScoringContext) -> Score:
        scorer, case = self._route(case)
        return await scorer.score(case, run, context)

    def _route(self, case: Case) -> tuple[Scorer, Case]:
        if not case.is_open:
            return self._scorer, case
        # A liked answer is one good answer of many. As a reference it would favour the version that gave it.
        return self._judge, case.model_copy(update={"rubric": self._rubric.confirmed, "expected": None})
