from typing import Annotated

from fastapi import Path
from pydantic import Field

from agent_self_improvement.contracts.components.reporting import ArtifactDiff
from agent_self_improvement.contracts.stored.ab_tests import DEFAULT_SHARE
from agent_self_improvement.contracts.stored.history import Activation
from agent_self_improvement.server.common import (
    LARGEST_NUMBER,
    Body,
    Number,
    Paging,
    Reason,
    SeenVersion,
    TheAgent,
    for_operators,
    run_detached,
)
from agent_self_improvement.views.proposals import TrialView
from agent_self_improvement.views.versions import ListedVersion, VersionDetail

router = for_operators("versions")


class Rollback(Body):
    version: Number | None = Field(None, description="With none, it undoes the last change.")
    reason: Reason = ""
    seen_version: SeenVersion = None


class NewTrial(Body):
    proposal_id: str
    share: float = DEFAULT_SHARE


@router.get("/versions")
def list_versions(agent: TheAgent, pager: Paging) -> list[ListedVersion]:
    found = pager.search(agent.versions.list(), lambda version: version.rationale)
    activations, scorings = agent.versions.activations(), agent.results.scorings()
    return [ListedVersion.of(each, activations, scorings.get(each.number)) for each in found]


@router.get("/versions/{number}")
def get_version(number: Annotated[int, Path(ge=1, le=LARGEST_NUMBER)], agent: TheAgent) -> VersionDetail:
    blueprint = agent.versions.get(number)
    return VersionDetail.of(blueprint, agent.versions.rule_origins(blueprint))


@router.get("/diff")
def diff_versions(old: int, new: int, agent: TheAgent) -> list[ArtifactDiff]:
    return [*agent.versions.diff(old, new)]


@router.get("/activations")
def list_activations(agent: TheAgent, pager: Paging) -> list[Activation]:
    return pager.search(agent.versions.activations(), lambda activation: activation.reason)


@router.post("/rollback")
def roll_back(body: Rollback, agent: TheAgent) -> Activation:
    return agent.versions.roll_back(body.version, body.reason, seen_version=body.seen_version)


@router.get("/trials")
def list_live_tests(agent: TheAgent) -> list[TrialView]:
    """The latest A/B test of a proposal, and the latest check of an activated version against its predecessor."""
    return [TrialView.of(test) for test in (agent.trials.latest(), agent.trials.latest_watch()) if test]


@router.post("/trials")
async def start_trial(body: NewTrial, agent: TheAgent) -> TrialView:
    return TrialView.of(await run_detached(agent.trials.start(body.proposal_id, body.share)))


@router.post("/trials/stop")
def stop_trial(agent: TheAgent) -> TrialView:
    return TrialView.of(agent.trials.stop())
