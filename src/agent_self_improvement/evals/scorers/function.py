"""A user's own `f(case, run)` as a scorer."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agent_self_improvement.contracts.cases import Case, CaseContent
from agent_self_improvement.contracts.errors import InfrastructureError
from agent_self_improvement.contracts.evaluation import Score, Scorer, ScoringContext, Surroundings
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.text.formatting import shorten
from agent_self_improvement.user_code.calling import call_user_code


@dataclass(frozen=True)
class FunctionScorer(Scorer):
    name: str
    function: Callable[..., Any]
    code_fingerprint: str

    def objection(self, case: CaseContent) -> str | None:
        return None

    def fingerprint(self, case: Case, context: Surroundings) -> object:
        return self.code_fingerprint, case.tags, case.golden

    async def score(self, case: Case, run: Run, context: ScoringContext) -> Score:
        try:
            result = await call_user_code(self.function, case, run)
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{Path(frame.filename).name}, line {frame.lineno}"
            raise InfrastructureError(f"The scorer {self.name} raised {error!r} at {place}.") from error
        try:
            value, reason = result if isinstance(result, tuple | list) else (result, "")
            return Score(value=float(value), reason=str(reason or ""))
        except (TypeError, ValueError):
            raise InfrastructureError(
                f"The scorer {self.name} returned {shorten(repr(result), 60)}. "
                "Return a number from 0 to 1, or that and a reason."
            ) from None
