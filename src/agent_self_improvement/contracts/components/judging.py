"""Telling good answers from bad where no answer is the right one: by a rubric, or by a person's pick."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from agent_self_improvement.contracts.cases import CaseContent, Reception
from agent_self_improvement.contracts.evaluation import Ask, Scorer
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.text.formatting import counted

FEWEST_PAIRS, LEAST_AGREEMENT = 20, 0.75
"""A coin would pass this about once in fifty."""

Preference = Literal["a", "b", "same"]


@dataclass(frozen=True)
class JudgeInput:
    asked: CaseContent
    answer: str


class LlmJudge(Protocol):
    """Each method raises InfrastructureError when the model's reply cannot be read."""

    @property
    def scorer(self) -> Scorer:
        """Grades one answer by its case's rubric."""

    async def prefer(self, rubric: str, a: JudgeInput, b: JudgeInput, ask: Ask) -> Preference: ...

    async def is_rewording(self, rubric: str, asked: CaseContent, a: str, b: str, ask: Ask) -> bool:
        """Whether two answers differ only in wording. The rubric may be empty."""

    async def draft_criteria(
        self, backstory: str, rated: Sequence[tuple[CaseContent, Reception]], ask: Ask
    ) -> list[str]: ...


class Agreement(Record):
    """How often the judge sides with people, on pairs of answers of which people preferred one."""

    agreed: int = 0
    tied: int = 0
    disagreed: int = 0

    @property
    def pairs(self) -> int:
        return self.agreed + self.tied + self.disagreed

    @property
    def share(self) -> float | None:
        """A tie counts as half, so a judge that cannot tell gets 50%."""
        return (self.agreed + self.tied / 2) / self.pairs if self.pairs else None

    @property
    def is_checked(self) -> bool:
        return self.pairs >= FEWEST_PAIRS and (self.share or 0) >= LEAST_AGREEMENT

    def __str__(self) -> str:
        bar = f"that takes {LEAST_AGREEMENT:.0%} on {FEWEST_PAIRS} pairs"
        if self.share is None:
            return f"The judge is unchecked: people have compared no answers for it yet, and {bar}."
        figures = (
            f"The judge agrees with people {self.share:.0%} of the time, where a coin would get 50% "
            f"({counted(self.pairs, 'pair')}: {self.agreed} alike, {self.tied} tied, {self.disagreed} opposite)."
        )
        return figures if self.is_checked else f"{figures} It is unchecked, as {bar}."
