"""A job that was started through the server. It is stored, so that any worker can do it, and resume it."""

from datetime import datetime
from typing import Literal

from pydantic import Field, JsonValue

from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.ids import ProposalId
from agent_self_improvement.contracts.records import Record, now
from agent_self_improvement.contracts.stored.search import CandidateReport

JobStatus = Literal["running", "done", "failed", "cancelled"]
WAITING, STARTING = "Waiting for a worker", "Starting"


class _Request(Record):
    max_calls: int | None = None
    max_usd: float | None = None
    review: bool = False


class ImproveRequest(_Request):
    action: Literal["improve"] = "improve"
    dry_run: bool = False
    refit: bool = False
    optimizer: str | None = None
    only: tuple[str, ...] = ()
    insight: str | None = None


class InsightsRequest(_Request):
    action: Literal["insights"] = "insights"


class EvalRequest(_Request):
    action: Literal["eval"] = "eval"
    version: int | None = None
    repeats: int = 1


class ProposeRequest(_Request):
    action: Literal["propose"] = "propose"
    backstory: str | None = None
    workflow: str | None = None
    name: str | None = None
    files: dict[str, str] | None = None
    settings: dict[str, JsonValue] | None = None
    rationale: str = ""
    seen_version: int | None = None


class RetestRequest(_Request):
    action: Literal["retest"] = "retest"
    proposal_id: str


JobRequest = ImproveRequest | InsightsRequest | EvalRequest | ProposeRequest | RetestRequest


class Refusal(Record):
    """What the InputError that ended a job carried, beside its message."""

    kind: Literal["not_found", "conflict", "invalid"]
    code: str
    facts: dict[str, JsonValue]


class JobRecord(Record):
    id: str
    title: str
    request: JobRequest = Field(discriminator="action")
    setup: str
    """That of the server. While a worker with the same is alive, no other takes the job."""
    calls_left: float | None
    usd_left: float | None
    """What is left of the budget if every call in flight costs the most that it can. None is no limit."""

    status: JobStatus = "running"
    started_at: datetime = Field(default_factory=now)
    worker: str | None = None
    attempts: int = 0
    crashes: int = 0
    """The attempts that ended without handing the job back."""
    filed: ProposalId | None = None
    testing: ProposalId | None = None
    """The last proposal that the job took up. A later attempt goes on with it."""

    stage: str = WAITING
    done: int = 0
    total: int = 0
    notes: tuple[str, ...] = ()
    usage: Usage = Usage()
    candidates: tuple[CandidateReport, ...] = ()
    result: dict[str, JsonValue] | None = None
    """The JSON that the command of the same name would print."""
    error: str | None = None
    refusal: Refusal | None = None

    @property
    def is_checking_its_input(self) -> bool:
        """A job does that before it reports anything."""
        return self.status == "running" and self.stage in (WAITING, STARTING) and not self.notes

    @property
    def attempt_id(self) -> str:
        """The id of the latest attempt's `Job`, and so of its lease."""
        return f"{self.id}.{self.attempts}"
