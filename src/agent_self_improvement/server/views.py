"""The shapes of replies that no record of the product has already."""

from datetime import datetime

from pydantic import JsonValue

from agent_self_improvement.contracts.artifacts import Grounds
from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.evaluation import Scorecard
from agent_self_improvement.contracts.improvement import Outcome, Proposal, ProposalStatus, Risk
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.runs import Run, RunStatus
from agent_self_improvement.contracts.text import counted


class RunSummary(Record):
    run_id: str
    id: str
    status: RunStatus
    input: str
    output: str
    cut_short: bool
    """A reply stopped at the limit on tokens, so the output may be incomplete."""
    error: str | None
    version: int | None
    user: str | None
    session: str | None
    variables: dict[str, JsonValue]
    workflow: str | None
    parent: str | None
    imported: bool
    confidence: float | None
    usage: Usage
    started_at: datetime
    ended_at: datetime | None
    rating: float | None = None
    """The latest that counts. Only a list gives it."""

    @classmethod
    def fields_of(cls, run: Run) -> dict[str, object]:
        return {"run_id": run.id, **{name: value for name, value in run if name in cls.model_fields}}

    @classmethod
    def of(cls, run: Run, rating: float | None = None) -> "RunSummary":
        return cls.model_validate({**cls.fields_of(run), "rating": rating})


class ProposalSummary(Record):
    id: str
    status: ProposalStatus
    author: str
    rationale: str
    risk: Risk
    changes: tuple[str, ...]
    proven: bool
    grounds: Grounds
    gain: float | None
    created_at: datetime

    @classmethod
    def of(cls, proposal: Proposal) -> "ProposalSummary":
        experiment = proposal.verdict and proposal.verdict.experiment
        gain = experiment.comparison.gain if experiment and experiment.comparison else None
        plain = {name: getattr(proposal, name) for name in cls.model_fields.keys() - {"changes", "gain"}}
        return cls(**plain, changes=tuple(proposal.change.changes), gain=gain)


class Result(Record):
    """How a decision or a job ended."""

    verdict: str
    reasons: tuple[str, ...]
    proposal_id: str | None = None
    version: int | None
    usage: Usage

    @classmethod
    def of(cls, outcome: Outcome) -> "Result":
        return cls(**{name: getattr(outcome, name) for name in cls.model_fields})

    @classmethod
    def of_scores(cls, card: Scorecard) -> "Result":
        score = "No score" if card.score is None else f"{card.score:.1%}"
        reasons = [f"{score} on {counted(card.cases, 'case')}, with {counted(card.errors, 'error')}.", card.stopped]
        reasons += [f"{part.name}: {part.score:.1%} of {part.cases:,}" for part in card.slices]
        return cls(verdict="scored", reasons=tuple(filter(None, reasons)), version=card.version, usage=card.usage)
