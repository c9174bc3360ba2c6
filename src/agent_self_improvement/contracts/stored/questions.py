"""A wait for a person. It is a stored record, so it can outlast any process."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from agent_self_improvement.contracts.ids import ProposalId, QuestionId, RunId
from agent_self_improvement.contracts.records import Record, now

QuestionKind = Literal["question", "unsure", "approval", "in_doubt", "proposal"]


class HumanInputRequest(Record):
    """What a person is asked."""

    question: str
    options: tuple[str, ...] = ()
    kind: QuestionKind = "question"
    proposal_id: ProposalId | None = None
    """The decision on this proposal is the answer."""


class Question(HumanInputRequest):
    id: QuestionId
    run_id: RunId
    root: RunId
    """The run that the answer continues: the one that asked, unless that is a child."""
    step: str
    status: Literal["open", "answered", "withdrawn"] = "open"
    answer: str | None = None
    asked_at: datetime = Field(default_factory=now)
