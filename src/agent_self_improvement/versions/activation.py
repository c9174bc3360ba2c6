"""The only module that moves the active pointer. Each move is committed together with its audit entry."""

from collections.abc import Mapping

from agent_self_improvement.contracts.artifacts import Artifact, Blueprint, Rule, Version, version_id
from agent_self_improvement.contracts.components.persistence import UnitOfWork
from agent_self_improvement.contracts.errors import Conflict, InputError
from agent_self_improvement.contracts.ids import AgentId
from agent_self_improvement.contracts.proposals import OPERATOR, Proposal
from agent_self_improvement.contracts.records import now
from agent_self_improvement.contracts.stored.history import Activation
from agent_self_improvement.contracts.stored.state import AgentState
from agent_self_improvement.storage import audit
from agent_self_improvement.versions import live_tests, prompt_files
from agent_self_improvement.versions.blueprints import find_version


class StaleBase(Exception):
    """Another change was activated first."""


def initialise(uow: UnitOfWork, artifacts: Mapping[str, Artifact], number: int = 1) -> None:
    uow.state.create(AgentState(id=AgentId.random()))
    reason = "The starting point."
    first = Version(
        id=version_id(artifacts), number=number, parent=None, author=OPERATOR, rationale=reason, created_at=now()
    )
    uow.versions.add(first, artifacts)
    _move(uow, Activation(version=number, previous=None, kind="init", actor=OPERATOR, reason=reason))


def promote(uow: UnitOfWork, proposal: Proposal, candidate: Blueprint, actor: str) -> None:
    base = find_version(uow, uow.state.get().active)
    if base.id != proposal.base:
        raise StaleBase
    version = uow.versions.by_id(candidate.id)
    if version is None:
        version = Version(
            id=candidate.id,
            number=uow.versions.all()[-1].number + 1,
            parent=base.number,
            author=proposal.author,
            rationale=proposal.rationale,
            proposal_id=proposal.id,
            proven=proposal.proven,
            grounds=proposal.grounds,
            created_at=now(),
        )
        uow.versions.add(version, candidate.artifacts)
    for name, rule in candidate.named(Rule).items():
        if name in proposal.change.changes:
            uow.versions.set_sources(rule.id, proposal.sources.get(name, ()))
            uow.versions.rewrite(rule)  # An erased rule may be learned again, from other people.
    _move(
        uow,
        Activation(
            version=version.number,
            previous=base.number,
            kind="refit" if proposal.is_refit else "promotion",
            actor=actor,
            reason=proposal.rationale,
            proposal_id=proposal.id,
            proven=proposal.proven,
        ),
    )
    live_tests.begin(uow, "watch", proposal, base, version.id)


def roll_back(uow: UnitOfWork, number: int | None, actor: str, reason: str) -> Activation:
    """With no number, returns to the version before the active one. Each repeat goes back one more."""
    active = uow.state.get().active
    if number is None:
        lineage = _lineage(uow.versions.activations())
        if len(lineage) < 2:
            raise InputError(f"Version {active} is where this agent started, so there is nothing to roll back.")
        number = lineage[-2]
    if find_version(uow, number).number == active:
        raise Conflict(f"Version {number} is already active. See `asi history` for the others.")
    activation = Activation(version=number, previous=active, kind="rollback", actor=actor, reason=reason)
    _move(uow, activation)
    return activation


def require_active(active: int | None, seen: int | None) -> None:
    """Refuses a decision that a person made while another version was active."""
    if seen not in (None, active):
        raise Conflict(
            f"Version {active} has become active since you saw version {seen}. Nothing was changed. Look again."
        )


def _lineage(activations: list[Activation]) -> list[int]:
    """The versions that lead to the active one, without those that were rolled back."""
    lineage: list[int] = []
    for activation in activations:
        if activation.kind == "rollback" and activation.version in lineage:
            while lineage[-1] != activation.version:
                lineage.pop()
        else:
            lineage.append(activation.version)
    return lineage


def _move(uow: UnitOfWork, activation: Activation) -> None:
    live_tests.end_all(uow, activation.actor, f"Version {activation.version} became active.")
    uow.versions.add_activation(activation)
    uow.state.update(active=activation.version)
    prompt_files.sync_after(uow)
    audit.record(
        uow,
        activation.actor,
        f"version.{activation.kind}",
        str(activation.version),
        **activation.model_dump(include={"previous", "proposal_id", "proven"}, exclude_none=True),
    )
