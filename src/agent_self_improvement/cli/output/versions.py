"""Prints versions."""

from collections.abc import Sequence

from agent_self_improvement.cli.output.terminal import err, say, table
from agent_self_improvement.contracts.artifacts import Blueprint, Rule, SystemMessage, ToolGrant
from agent_self_improvement.contracts.stored.history import Activation
from agent_self_improvement.text.formatting import counted
from agent_self_improvement.versions.diff import describe
from agent_self_improvement.versions.history import RuleOrigin


def show_version(blueprint: Blueprint, rules: Sequence[RuleOrigin]) -> None:
    version = blueprint.version
    assert version
    origin = f", from version {version.parent}, {'proven' if version.proven else 'unproven'}" if version.parent else ""
    say(f"Version {version.number}, by {version.author}{origin}: {version.rationale}", "bold")
    for path, text in blueprint.files.items():
        say(f"\n{path}", "bold")
        say(text.replace("\r\n", "\n").rstrip())
    say(f"\n{blueprint.backstory_with_rules.rstrip()}\n" if blueprint.backstory_with_rules else "")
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


def note_unwritten(paths: Sequence[str]) -> None:
    for path in paths:
        say(
            f"{path} was not written, as it has an edit that was never proposed. "
            "Test that with `asi propose`, or discard it with git and run `asi restore`.",
            "yellow",
            to=err,
        )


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
