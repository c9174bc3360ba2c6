from typing import Annotated

from fastapi import Path, Query, Response
from pydantic import Field

from agent_self_improvement.contracts.artifacts import Version
from agent_self_improvement.contracts.improvement import Activation
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.reporting import ArtifactDiff
from agent_self_improvement.contracts.stored.ab_tests import DEFAULT_SHARE, LiveTest
from agent_self_improvement.ops.canvas import Drawing
from agent_self_improvement.server.common import (
    LARGEST_NUMBER,
    Body,
    Number,
    Paging,
    Reason,
    TheAgent,
    carried_out,
    for_operators,
    listed,
    page_of,
)

router = for_operators("versions")


class Rollback(Body):
    version: Number | None = Field(None, description="With none, it undoes the last change.")
    reason: Reason = ""
    seen_version: Number | None = Field(None, description="It is refused if another version is active by now.")


class NewTrial(Body):
    proposal_id: str
    share: float = DEFAULT_SHARE


class LearnedRule(Record):
    text: str
    sources: tuple[str, ...]
    proposal_id: str | None
    effect: str | None


class VersionDetail(Record):
    version: int | None
    backstory: str
    """With its learned rules, as backstory.md has it."""
    rules: tuple[LearnedRule, ...]
    tools: tuple[str, ...]
    examples: int


class TrialView(Record):
    proposal_id: str
    kind: str
    status: str
    share: float
    figures: str
    reason: str

    @classmethod
    def of(cls, test: LiveTest) -> "TrialView":
        return cls(**{name: getattr(test, name) for name in cls.model_fields})


@router.get("/versions")
def list_versions(agent: TheAgent, window: Paging, response: Response) -> list[Version]:
    found = [each for each in agent.versions.list() if window.text.casefold() in each.rationale.casefold()]
    return [*listed(page_of(found, window), response)]


@router.get("/versions/{number}")
def get_version(number: Annotated[int, Path(ge=1, le=LARGEST_NUMBER)], agent: TheAgent) -> VersionDetail:
    blueprint = agent.versions.get(number)
    rules = (
        LearnedRule(
            text=it.text,
            sources=tuple(ref.id for ref in it.sources),
            proposal_id=it.proposal_id,
            effect=str(it.effect) if it.effect else None,
        )
        for it in agent.versions.rule_origins(blueprint)
    )
    return VersionDetail(
        version=blueprint.number,
        backstory=blueprint.prompt,
        rules=tuple(rules),
        tools=tuple(blueprint.tools),
        examples=len(blueprint.examples),
    )


@router.get("/diff")
def diff_versions(old: int, new: int, agent: TheAgent) -> list[ArtifactDiff]:
    return [*agent.versions.diff(old, new)]


@router.get("/activations")
def list_activations(agent: TheAgent, window: Paging, response: Response) -> list[Activation]:
    found = [each for each in agent.versions.activations() if window.text.casefold() in each.reason.casefold()]
    return [*listed(page_of(found, window), response)]


@router.post("/rollback")
def roll_back(body: Rollback, agent: TheAgent) -> Activation:
    return agent.versions.roll_back(body.version, body.reason, seen_version=body.seen_version)


@router.get("/trials")
def list_live_tests(agent: TheAgent) -> list[TrialView]:
    """The latest trial and the latest watch."""
    return [TrialView.of(test) for test in (agent.trials.latest(), agent.trials.latest_watch()) if test]


@router.post("/trials")
async def start_trial(body: NewTrial, agent: TheAgent) -> TrialView:
    return TrialView.of(await carried_out(agent.trials.start(body.proposal_id, body.share)))


@router.post("/trials/stop")
def stop_trial(agent: TheAgent) -> TrialView:
    return TrialView.of(agent.trials.stop())


@router.get("/canvas")
def get_canvas(
    agent: TheAgent,
    run: str | None = None,
    proposal: str | None = None,
    version: Annotated[int | None, Query(ge=1)] = None,
) -> Drawing:
    """The workflows of a run, of a proposal, or else of a version."""
    if run:
        return agent.canvas.of_run(run)
    return agent.canvas.of_proposal(proposal) if proposal else agent.canvas.of_version(version)
