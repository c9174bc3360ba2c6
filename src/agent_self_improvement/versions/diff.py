"""One diff for every kind of artifact."""

import difflib
import json
from collections.abc import Iterator, Mapping, Sequence

from agent_self_improvement.contracts.artifacts import (
    PLAIN_AGENT,
    WORKFLOW,
    Artifact,
    ChangeSet,
    CodeTool,
    ExampleSet,
    ModelSettings,
    ReplyFormat,
    Step,
    ToolGrant,
    Workflow,
    working_text,
)
from agent_self_improvement.contracts.components.reporting import ArtifactDiff
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.text.formatting import as_text, counted, shorten
from agent_self_improvement.workflows.documents import flatten

_RANKINGS = {"keywords": "keywords", "hybrid": "keywords and embeddings"}


def diff(old: Mapping[str, Artifact], new: Mapping[str, Artifact]) -> list[ArtifactDiff]:
    diffs = []
    old, new = ({WORKFLOW: PLAIN_AGENT, **side} for side in (old, new))
    for name in ChangeSet.between(old, new).changes:
        before, after = (describe(side.get(name)).splitlines() for side in (old, new))
        _, _, *lines = list(difflib.unified_diff(before, after, lineterm="")) or ["", ""]
        diffs.append(ArtifactDiff(name=name, lines=tuple(lines)))
    return diffs


def headline(changes: Mapping[str, Artifact | None]) -> str:
    """A one-line summary of a change."""
    return f"{', '.join(_describe_change(name, part) for name, part in changes.items()) or 'Change nothing'}."


def _describe_change(name: str, artifact: Artifact | None) -> str:
    match artifact:
        case None:
            return f"Remove {name}"
        case ToolGrant():
            return f"Grant the tool {artifact.name}"
        case CodeTool():
            return f"Add its own code as the tool {artifact.name}"
        case ModelSettings(model=str()):
            return f"Change the settings, with the model {artifact.model}"
        case _:
            return f"Change {name}"


def describe(artifact: Artifact | None) -> str:
    """An artifact as a person would read it."""
    match artifact:
        case None:
            return ""
        case ExampleSet():
            return "\n".join(_example_lines(artifact))
        case ReplyFormat(shape=None):
            return "\n".join(["The model is told that earlier answers were:", *artifact.labels])
        case ReplyFormat():
            shape = json.dumps(artifact.shape, indent=2, ensure_ascii=False)
            return f"The model is told that earlier answers had this shape:\n{shape}"
        case ToolGrant():
            return f"May call {artifact.name}."
        case ModelSettings():
            fields = artifact.model_dump(exclude={"kind", "schema_version"}, exclude_none=True)
            return "\n".join(f"{name} = {value}" for name, value in fields.items())
        case CodeTool():
            return f"{artifact.code.rstrip()}\n\n# Its tests\n{artifact.tests}"
        case Workflow():
            return "\n".join(filter(None, [artifact.description, *_step_lines(artifact.steps, "")]))
        case _:
            return artifact.text


def _example_lines(examples: ExampleSet) -> Iterator[str]:
    pool = f"{counted(len(examples.cases), 'learn case')} (pool {digest(examples.cases)[:8]})"
    replies = {case_id: working_text(it) for case_id, it in sorted(examples.workings.items())}
    if examples.ranking is None:
        yield "Always show these examples:"
        for ref in examples.cases[: examples.count]:
            yield f"{ref.id}, answered: {replies[ref.id]}" if ref.id in replies else ref.id
    elif examples.ranking in _RANKINGS:
        yield f"Show the {counted(examples.count, 'example')} nearest to each input, by {_RANKINGS[examples.ranking]},"
        yield f"out of {pool}."
        if examples.workings:
            yield f"Each is shown with a reply that passed the scorer ({digest(examples.workings)[:8]}), such as:"
            yield from (f"  {shorten(reply, 200)}" for reply in [*replies.values()][:3])
        runs = (it for it in examples.workings.values() if not isinstance(it, str))
        # Anyone may have written a result, so whoever approves the examples sees them all.
        if results := sorted({" ".join(turn.text.split()) for run in runs for turn in run if turn.role == "tool"}):
            yield "They hold these results of tools:"
            yield from (f"  {result}" for result in results)
    else:
        labels = counted(examples.shortlist or examples.count, "likeliest label").removeprefix("1 ")
        source = labels if examples.ranking == "labels" else "likeliest tools"
        yield f"Show {counted(examples.count, 'example')} of the {source},"
        yield f"by a classifier fitted on {pool}."
    if examples.shortcut:
        yield f"If shortcuts are on, it answers by itself when {examples.shortcut:.0%} sure of a familiar input."
    if examples.proven_with:
        yield f"That holds for one prompt and model ({examples.proven_with[:8]})."
    if examples.least_chance:
        yield f"Offer a guess at the call, with the arguments that are at least {examples.least_chance:.0%} likely."
    if examples.nearest_first:
        yield "The nearest example goes first."


def _step_lines(steps: Sequence[Step], prefix: str) -> Iterator[str]:
    for step in steps:
        fields = {key: value for key, value in flatten(step).items() if key not in ("name", "steps")}
        yield from (f"{prefix}{step.name}.{key} = {as_text(value)}" for key, value in fields.items())
        yield from _step_lines(step.steps, f"{prefix}{step.name}/")
