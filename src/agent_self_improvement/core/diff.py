"""One diff for every kind of artifact."""

import difflib
from collections.abc import Mapping

from agent_self_improvement.contracts.artifacts import (
    Artifact,
    ChangeSet,
    ExampleSet,
    ModelSettings,
    ToolGrant,
    Workflow,
)
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.reporting import ArtifactDiff
from agent_self_improvement.contracts.text import as_text, counted

_RANKINGS = {"keywords": "keywords", "hybrid": "keywords and embeddings"}


def diff(old: Mapping[str, Artifact], new: Mapping[str, Artifact]) -> list[ArtifactDiff]:
    diffs = []
    for name in ChangeSet.between(old, new).changes:
        before, after = (describe(side.get(name)).splitlines() for side in (old, new))
        _, _, *lines = list(difflib.unified_diff(before, after, lineterm="")) or ["", ""]
        diffs.append(ArtifactDiff(name=name, lines=tuple(lines)))
    return diffs


def describe(artifact: Artifact | None) -> str:
    """An artifact as a person would read it."""
    match artifact:
        case None:
            return ""
        case ExampleSet(ranking=ranking):
            if ranking is None:
                shown = artifact.cases[: artifact.count]
                return "\n".join(["Always show these examples:", *(ref.id for ref in shown)])
            return (
                f"Show the {counted(artifact.count, 'example')} nearest to each input, by {_RANKINGS[ranking]},\n"
                f"out of {counted(len(artifact.cases), 'learn case')} (pool {digest(artifact.cases)[:8]})."
            )
        case ToolGrant():
            return f"May call {artifact.name}."
        case ModelSettings():
            fields = artifact.model_dump(exclude={"kind", "schema_version"}, exclude_none=True)
            return "\n".join(f"{name} = {value}" for name, value in fields.items())
        case Workflow():
            return "\n".join(
                f"{step.name}.{key} = {as_text(value)}"
                for step in artifact.steps
                for key, value in {
                    "type": step.type,
                    **step.config,
                    **step.model_dump(exclude={"name", "config"}, exclude_defaults=True),
                }.items()
            )
        case _:
            return artifact.text
