import json
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from pydantic import JsonValue

from agent_self_improvement.contracts.artifacts import Blueprint, Grounds, Version
from agent_self_improvement.contracts.cases import CaseRef
from agent_self_improvement.contracts.stored.history import Activation, AuditEntry
from agent_self_improvement.contracts.stored.scorings import Scoring
from agent_self_improvement.versions.history import RuleOrigin
from agent_self_improvement.versions.undone import undone
from agent_self_improvement.views.base import View
from agent_self_improvement.workflows.documents import flatten


class VersionView(View):
    version: int
    id: str
    parent: int | None
    author: str
    rationale: str
    proposal_id: str | None
    proven: bool
    grounds: Grounds
    created_at: datetime


class ListedVersion(VersionView):
    active: bool
    activations: tuple[Activation, ...]
    is_undone: bool
    """A rollback has taken its change out of the active version."""
    scoring: Scoring | None
    """Its latest scoring on the stored cases."""

    @classmethod
    def of(
        cls, version: Version, every_activation: Sequence[Activation], scoring: Scoring | None = None
    ) -> "ListedVersion":
        return cls.copy_from(
            version,
            version=version.number,
            active=version.number == every_activation[-1].version,
            is_undone=version.proposal_id in undone(every_activation),
            scoring=scoring,
            activations=[each for each in every_activation if each.version == version.number],
        )


class RuleView(View):
    name: str
    text: str
    sources: tuple[CaseRef, ...]
    proposal_id: str | None
    author: str | None
    run_id: str | None
    effect: str | None
    """What was measured for the change that added the rule."""

    @classmethod
    def of(cls, rule: RuleOrigin) -> "RuleView":
        return cls.copy_from(rule, effect=rule.effect and str(rule.effect))


class VersionDetail(VersionView):
    backstory: str
    """The system prompt with its learned rules, as backstory.md has it."""
    prompts: dict[str, str]
    files: dict[str, str]
    rules: tuple[RuleView, ...]
    examples: int
    tools: tuple[str, ...]
    settings: dict[str, JsonValue]
    workflow: tuple[dict[str, Any], ...]
    workflows: tuple[str, ...]
    withdrawn: tuple[str, ...]

    @classmethod
    def of(cls, blueprint: Blueprint, rules: Sequence[RuleOrigin]) -> "VersionDetail":
        return cls.copy_from(
            blueprint.version,
            version=blueprint.number,
            backstory=blueprint.backstory_with_rules,
            prompts={name: blueprint.named_prompt(name) for name in blueprint.prompts},
            files=blueprint.files,
            rules=[RuleView.of(rule) for rule in rules],
            examples=len(blueprint.examples),
            tools=[*blueprint.tools],
            settings=blueprint.settings.model_dump(mode="json", exclude={"kind", "schema_version"}),
            workflow=[flatten(step) for step in blueprint.workflow.steps],
            workflows=[*blueprint.saved_workflows],
            withdrawn=blueprint.withdrawn,
        )


class AuditEntryView(View):
    sequence: int
    at: str
    actor: str
    action: str
    subject: str
    details: dict[str, JsonValue]
    previous_hash: str
    hash: str

    @classmethod
    def of(cls, entry: AuditEntry) -> "AuditEntryView":
        return cls.copy_from(entry, details=json.loads(entry.details))


class AuditCheck(View):
    ok: bool
    entries: int
    head: str
    """The hash of the last entry."""
    fault: str | None
    """Where the hash chain breaks."""

    @classmethod
    def of(cls, entries: Sequence[AuditEntry], fault: str | None) -> "AuditCheck":
        return cls(ok=not fault, entries=len(entries), head=entries[-1].hash if entries else "", fault=fault)
