"""Rates the risk of a change, which decides whether it needs a person's review."""

from collections import Counter

from agent_self_improvement.contracts.artifacts import (
    Blueprint,
    CodeTool,
    ExampleSet,
    ReplyFormat,
    Rule,
    SystemMessage,
    Template,
    ToolDescription,
    ToolGrant,
    every_step,
    working_text,
)
from agent_self_improvement.contracts.proposals import Risk
from agent_self_improvement.contracts.records import digest


def risk_of(baseline: Blueprint, candidate: Blueprint) -> Risk:
    if new_permissions(baseline, candidate) or changes_model(baseline, candidate):
        return "high"
    return "medium" if adds_text(baseline, candidate) else "low"


def new_permissions(baseline: Blueprint, candidate: Blueprint) -> list[str]:
    grants = {name: tool for name, tool in candidate.tools.items() if isinstance(tool, ToolGrant)}
    return [name for name, grant in grants.items() if grant != baseline.tools.get(name)]


def changes_model(baseline: Blueprint, candidate: Blueprint) -> bool:
    return bool(new_models(baseline, candidate))


def new_models(baseline: Blueprint, candidate: Blueprint) -> list[str | None]:
    """The models that only the candidate uses. None stands for the model in asi.toml."""
    old, new = baseline.settings, candidate.settings
    first = [new.first_model] if new.first_model not in (None, old.first_model) else []
    return [*([new.model] if new.model != old.model else []), *first]


def adds_text(baseline: Blueprint, candidate: Blueprint) -> bool:
    """Whether it adds prompts, replies, code or steps. Those can hide behaviour that no case exercises."""
    return not _texts(candidate) <= _texts(baseline)


def _texts(blueprint: Blueprint) -> Counter[str]:
    """A multiset, since a second copy of a step repeats its side effects."""
    parts = blueprint.artifacts.values()
    texts = Counter(
        digest(part)
        for part in parts
        if isinstance(part, SystemMessage | Rule | Template | CodeTool | ToolDescription | ReplyFormat)
    )
    texts.update(working_text(it) for part in parts if isinstance(part, ExampleSet) for it in part.workings.values())
    for name, workflow in {"": blueprint.workflow, **blueprint.saved_workflows}.items():
        texts.update([name, *filter(None, [workflow.description])])
        texts.update(digest(step.type, step.config) for step in every_step(workflow.steps))
    return texts
