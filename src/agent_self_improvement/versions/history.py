"""The agent's history: its versions, their diffs, and rollback."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from agent_self_improvement.contracts.artifacts import Blueprint, Rule, Version
from agent_self_improvement.contracts.cases import CaseRef
from agent_self_improvement.contracts.components.persistence import Store
from agent_self_improvement.contracts.components.prompts import PromptValidator
from agent_self_improvement.contracts.components.reporting import ArtifactDiff
from agent_self_improvement.contracts.experiments import Comparison
from agent_self_improvement.contracts.proposals import OPERATOR
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.stored.history import Activation
from agent_self_improvement.text.personal import REDACTED
from agent_self_improvement.versions import activation
from agent_self_improvement.versions.blueprints import Blueprints
from agent_self_improvement.versions.diff import diff
from agent_self_improvement.versions.undone import undone


class RuleOrigin(Record):
    name: str
    text: str
    sources: tuple[CaseRef, ...]
    proposal_id: str | None
    author: str | None = None
    run_id: str | None = None
    """The run in which the agent wrote it."""
    effect: Comparison | None
    """The measured effect of the change that added the rule."""


@dataclass(frozen=True)
class Versions:
    _store: Store
    _blueprints: Blueprints
    _validator: PromptValidator

    def get(self, number: int | None = None) -> Blueprint:
        """Returns a version's prompt, tools, workflow and settings.

        Args:
            number: A version's number. The default is the active one.
        """
        return self._blueprints.numbered(number)

    def list(self) -> Sequence[Version]:
        """Lists every version, oldest first."""
        with self._store.read() as uow:
            return uow.versions.all()

    def activations(self) -> Sequence[Activation]:
        """Lists each change of the active version, oldest first."""
        with self._store.read() as uow:
            return uow.versions.activations()

    def undone(self) -> Collection[str]:
        """Returns the ids of the approved proposals that a rollback has taken out of the active version."""
        return undone(self.activations()).keys()

    def diff(self, old: int, new: int) -> Sequence[ArtifactDiff]:
        """Compares two versions, given by number, part by part."""
        return diff(self.get(old).artifacts, self.get(new).artifacts)

    def rule_origins(self, blueprint: Blueprint) -> Sequence[RuleOrigin]:
        origins = []
        with self._store.read() as uow:
            approved = [proposal for proposal in uow.proposals.all() if proposal.status == "approved"]
            for name, rule in blueprint.named(Rule).items():
                proposal = next((p for p in reversed(approved) if p.change.changes.get(name) == rule), None)
                experiment = proposal and proposal.experiment
                origins.append(
                    RuleOrigin(
                        name=name,
                        text=rule.text,
                        sources=tuple(uow.versions.sources(rule.id)),
                        proposal_id=proposal.id if proposal else None,
                        author=proposal.author if proposal else None,
                        run_id=proposal.run_id if proposal else None,
                        effect=experiment.comparison if experiment else None,
                    )
                )
        return origins

    def roll_back(self, number: int | None = None, reason: str = "", *, seen_version: int | None = None) -> Activation:
        with self._store.write() as uow:
            activation.require_active(uow.state.get().active, seen_version)
            reason = storable(reason, self._validator) or "Rolled back by the operator."
            return activation.roll_back(uow, number, OPERATOR, reason)


def storable(text: str, validator: PromptValidator) -> str:
    """Redacts a reason that holds a secret, since history is never deleted."""
    return REDACTED if text and validator.secrets_in(text) else text
