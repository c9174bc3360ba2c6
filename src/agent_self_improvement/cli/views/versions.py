"""How versions and the audit log look, to a person and as JSON."""

import json
from collections.abc import Sequence

from agent_self_improvement.cli.terminal import say, table
from agent_self_improvement.contracts.artifacts import Blueprint, Rule, SystemMessage, ToolGrant, Version
from agent_self_improvement.contracts.improvement import Activation, AuditEntry
from agent_self_improvement.contracts.text import counted
from agent_self_improvement.contracts.workflow import flatten
from agent_self_improvement.versions.diff import describe
from agent_self_improvement.versions.history import RuleOrigin


def _provenance(version: Version) -> dict[str, object]:
    return {"version": version.number, **version.model_dump(mode="json", exclude={"number"})}


def version_json(blueprint: Blueprint, rules: Sequence[RuleOrigin]) -> dict[str, object]:
    assert blueprint.version
    return _provenance(blueprint.version) | {
        "backstory": blueprint.prompt,
        "tools": [*blueprint.tools],
        "settings": blueprint.settings.model_dump(exclude={"kind", "schema_version"}),
        "workflow": [flatten(step) for step in blueprint.workflow.steps],
        "workflows": [*blueprint.saved_workflows],
        "prompts": {name: blueprint.named_prompt(name) for name in blueprint.prompts},
        "examples": len(blueprint.examples),
        "rules": [
            rule.model_dump(mode="json", exclude={"effect"}) | {"effect": rule.effect and str(rule.effect)}
            for rule in rules
        ],
        "withdrawn": blueprint.withdrawn,
    }


def show_version(blueprint: Blueprint, rules: Sequence[RuleOrigin]) -> None:
    version = blueprint.version
    assert version
    origin = f", from version {version.parent}, {'proven' if version.proven else 'unproven'}" if version.parent else ""
    say(f"Version {version.number}, by {version.author}{origin}: {version.rationale}", "bold")
    say(f"\n{blueprint.prompt.rstrip()}\n")
    rows = [("tools", ", ".join(blueprint.tools) or "none")]
    rows += [(f"prompt/{name}", blueprint.named_prompt(name).strip()) for name in blueprint.prompts]
    shown_above = SystemMessage | Rule | ToolGrant
    rows += [(name, describe(part)) for name, part in blueprint.artifacts.items() if not isinstance(part, shown_above)]
    for rule in rules:
        writer = f"the agent, in {rule.run_id}" if rule.run_id else "a person"
        sources = f"Drawn from {counted(len(rule.sources), 'case')}" if rule.sources else f"Written by {writer}"
        effect = f" With the rest of {rule.proposal_id}: {rule.effect}." if rule.effect else ""
        rows.append((rule.name, f"{sources}.{effect}"))
    rows += [(name, "Withdrawn, as a case that it came from was edited or removed.") for name in blueprint.withdrawn]
    table(None, rows)


def history_json(versions: Sequence[Version], moves: Sequence[Activation]) -> list[dict[str, object]]:
    return [
        _provenance(version)
        | {
            "active": version.number == moves[-1].version,
            "activations": [m for m in moves if m.version == version.number],
        }
        for version in versions
    ]


def show_history(moves: Sequence[Activation]) -> None:
    rows = [
        (
            f"{'*' if move is moves[-1] else ' '} {move.version}",
            f"{move.at.astimezone():%Y-%m-%d %H:%M}",
            move.kind if move.kind != "promotion" else "proven" if move.proven else "unproven",
            move.proposal_id or "",
            move.reason,
        )
        for move in moves
    ]
    table(("version", "when", "how", "proposal", "why"), rows, unbroken=4)


def audit_json(entry: AuditEntry) -> dict[str, object]:
    return entry.model_dump() | {"details": json.loads(entry.details)}


def show_audit(entries: Sequence[AuditEntry]) -> None:
    rows = [(e.sequence, e.at[:19], e.actor, e.action, e.subject, e.details[1:-1]) for e in entries]
    table(("#", "when (UTC)", "who", "what", "subject", "details"), rows, unbroken=5)
