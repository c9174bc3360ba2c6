"""A version's latest scoring on the stored cases. The answers stay in the cache of evaluations."""

from datetime import datetime
from typing import NamedTuple

from pydantic import Field

from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.ids import EvaluationId
from agent_self_improvement.contracts.records import Record, now


class CaseScore(NamedTuple):
    stamp: str
    """That of the case as it was scored. After an edit, the score no longer counts."""
    evaluation: EvaluationId
    score: float | None
    """None if there was an error."""


class Scoring(Record):
    version: int
    score: float | None
    cases: int
    """How many got a score."""
    repeats: int
    usage: Usage
    """What one answer to each of those costs, cached or not."""
    cause: str | None
    """Why it stopped early, or else its commonest error."""
    conditions: str
    """A digest of what the scores depend on beside the version: the settings, the code and shared memory."""
    at: datetime = Field(default_factory=now)
