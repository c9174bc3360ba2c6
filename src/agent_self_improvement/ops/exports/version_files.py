"""Converts a version to readable files and back. Reading never runs the code in them."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from pydantic import Field, ValidationError

from agent_self_improvement.contracts import artifacts as parts
from agent_self_improvement.contracts.artifacts import Artifact, Blueprint, ChangeSet
from agent_self_improvement.contracts.cases import CaseContent, CaseRef
from agent_self_improvement.contracts.components.workflow import WorkflowFormat
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.ids import CaseId, VersionId
from agent_self_improvement.contracts.records import Record, digest, explain
from agent_self_improvement.contracts.stored.memory import Entry
from agent_self_improvement.versions.backstory import changes_for

Line = TypeVar("Line", bound=Record)

MANIFEST, BACKSTORY, EXAMPLES, MEMORY = "version.json", "backstory.md", "examples.jsonl", "memory.jsonl"
TEMPLATE, WORKFLOW, SETTINGS = "template.jinja", "workflow.yaml", "asi.toml"
FOLDERS = "prompts/*.md", "workflows/*.yaml", "written_tools/*.py"
PATTERNS = (MANIFEST, BACKSTORY, EXAMPLES, MEMORY, TEMPLATE, WORKFLOW, SETTINGS, *FOLDERS)
TESTS = ".tests.py"
_IN_THE_MANIFEST = {
    parts.ModelSettings: parts.SETTINGS,
    parts.ExampleSet: parts.EXAMPLES,
    parts.ReplyFormat: parts.FORMAT,
    parts.ToolGrant: f"{parts.TOOL_PREFIX}.+",
    parts.ToolDescription: f"{parts.DESCRIPTION_PREFIX}.+",
    parts.SystemMessage: f"{parts.FILE_PREFIX}.+",
}
"""The kinds that have no file of their own, and the names that each may have."""


class Manifest(Record):
    format: Literal[1] = 1
    number: int = Field(ge=1, lt=2**31)
    id: VersionId
    parts: dict[str, dict[str, Any]] = {}
    marks: dict[str, str] = {}
    """Digests of the files that are not part of the version, so that an edit to one is noticed."""


class Example(CaseContent):
    id: CaseId | None = None
    working: parts.Working | None = None

    @property
    def content(self) -> CaseContent:
        return CaseContent(**{name: getattr(self, name) for name in CaseContent.model_fields})


@dataclass(frozen=True)
class Contents:
    number: int
    id: VersionId
    artifacts: Mapping[str, Artifact]
    examples: Mapping[CaseRef, CaseContent] = field(default_factory=dict)
    memory: Sequence[Entry] = ()
    edited: Sequence[str] = ()
    """The files beside the version that have changed since the export."""


def write(blueprint: Blueprint, memory: Sequence[Entry], format: WorkflowFormat, settings: str = "") -> dict[str, str]:
    """Returns the text of each file. The output is deterministic."""
    files = {BACKSTORY: blueprint.backstory_with_rules} | {
        f"prompts/{name}.md": blueprint.named_prompt(name) for name in blueprint.prompts
    }
    listed = {}
    for name, part in blueprint.artifacts.items():
        match part:
            case parts.Template():
                files[TEMPLATE] = part.text
            case parts.Workflow():
                saved = name.removeprefix(parts.WORKFLOW_PREFIX)
                files[WORKFLOW if name == parts.WORKFLOW else f"workflows/{saved}.yaml"] = format.write(part)
            case parts.CodeTool():
                files |= {f"written_tools/{part.name}.py": part.code, f"written_tools/{part.name}{TESTS}": part.tests}
            case _ if re.fullmatch(_IN_THE_MANIFEST.get(type(part), "(?!)"), name):
                own = part.model_dump(mode="json", exclude_defaults=True, exclude={"cases", "workings"})
                listed[name] = {"kind": part.kind, **own}
    if blueprint.get(parts.EXAMPLES, parts.ExampleSet):
        shown = {*CaseContent.model_fields, "id"} - {"conversation", "tags", "golden"}
        files[EXAMPLES] = _lines(
            Example(**{name: getattr(case, name) for name in shown}, working=blueprint.working_for(case))
            for case in blueprint.examples
        )
    if memory:
        files[MEMORY] = _lines(memory)
    files[SETTINGS] = settings
    marks = {name: mark_of(files.get(name, "")) for name in (MEMORY, SETTINGS)}
    manifest = Manifest(number=blueprint.number or 1, id=blueprint.id, marks=marks, parts=dict(sorted(listed.items())))
    return files | {MANIFEST: manifest.model_dump_json(indent=2) + "\n"}


def read(files: Mapping[str, str], format: WorkflowFormat) -> Contents:
    """Raises InputError, with the file and the line."""
    for name in {MANIFEST, BACKSTORY} - files.keys():
        raise InputError(f"It has no {name}. Give a folder that `asi export` made.")
    manifest = _record(Manifest, files[MANIFEST], MANIFEST)
    examples = list(_records(Example, files, EXAMPLES))
    refs = [CaseRef(id=each.id or CaseId.of(each.content.stamp), stamp=each.content.stamp) for each in examples]
    pool = {
        "cases": refs,
        "workings": {ref.id: it.working for ref, it in zip(refs, examples, strict=True) if it.working},
    }
    if examples and parts.EXAMPLES not in manifest.parts:
        manifest.parts[parts.EXAMPLES] = {"kind": "example_set", "count": len(examples)}
    found = {
        name: _part(name, fields | pool if name == parts.EXAMPLES else fields)
        for name, fields in manifest.parts.items()
    }
    for path, text in sorted(files.items()):
        try:
            found = ChangeSet(changes=_parts_in(path, text, files, Blueprint(found), format)).applied_to(found)
        except (InputError, ValidationError) as error:
            raise InputError(f"{path}: {explain(error) if isinstance(error, ValidationError) else error}") from None
    contents = {ref: each.content for ref, each in zip(refs, examples, strict=True)}
    edited = [name for name, mark in manifest.marks.items() if name in files and mark_of(files[name]) != mark]
    return Contents(manifest.number, manifest.id, found, contents, list(_records(Entry, files, MEMORY)), edited)


def mark_of(text: str) -> str:
    return digest(text.split())[:12]


def _parts_in(
    path: str, text: str, files: Mapping[str, str], so_far: Blueprint, format: WorkflowFormat
) -> dict[str, Artifact | None]:
    place, _, file = path.rpartition("/")
    name = file.partition(".")[0]
    if place and not re.fullmatch(parts.NAME_PATTERN, name):
        raise InputError("a name has only letters, digits and underscores. Rename it.")
    if path == BACKSTORY or place == "prompts":
        return changes_for(text, so_far, name if place else None)
    if path == TEMPLATE:
        return {parts.TEMPLATE: parts.Template(text=text)}
    if path == WORKFLOW or place == "workflows":
        return {parts.WORKFLOW_PREFIX + name if place else parts.WORKFLOW: format.parse(text)}
    if place == "written_tools" and not path.endswith(TESTS):
        tests = files.get(f"{place}/{name}{TESTS}", "")
        return {parts.TOOL_PREFIX + name: parts.CodeTool(name=name, code=text, tests=tests)}
    return {}


def _part(name: str, fields: Mapping[str, Any]) -> Artifact:
    try:
        (part,) = ChangeSet.model_validate({"changes": {name: fields}}).applied_to({}).values()
    except ValidationError as error:
        raise InputError(f"{MANIFEST}: {explain(error).replace('changes.', 'parts.')}. Correct it.") from None
    is_misnamed = isinstance(part, parts.ToolGrant) and name != parts.TOOL_PREFIX + part.name
    if is_misnamed or not re.fullmatch(_IN_THE_MANIFEST.get(type(part), "(?!)"), name):
        raise InputError(f"{MANIFEST}: the part {name!r} cannot be of the kind {part.kind!r}. Correct or remove it.")
    return part


def _lines(records: Iterable[Record]) -> str:
    rows = (each.model_dump(mode="json", exclude_defaults=True) for each in records)
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def _records(kind: type[Line], files: Mapping[str, str], name: str) -> Iterator[Line]:
    lines = enumerate(files.get(name, "").split("\n"), 1)
    return (_record(kind, line, f"{name}, line {number}") for number, line in lines if line.strip())


def _record(kind: type[Line], text: str, place: str) -> Line:
    try:
        return kind.model_validate_json(text)
    except ValidationError as error:
        is_newer = any(problem["loc"] == ("format",) for problem in error.errors())
        fix = "It is from a newer release, so upgrade" if is_newer else "Correct it"
        raise InputError(f"{place}: {explain(error)}. {fix}.") from None
