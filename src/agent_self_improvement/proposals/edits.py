"""Turns what a person asks for into a change set."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pydantic import ValidationError

from agent_self_improvement.contracts.artifacts import (
    DESCRIPTION_PREFIX,
    EXAMPLES,
    FILE_PREFIX,
    NAME_PATTERN,
    SETTINGS,
    TEMPLATE,
    TOOL_PREFIX,
    WORKFLOW,
    WORKFLOW_PREFIX,
    Blueprint,
    Changes,
    ChangeSet,
    ExampleSet,
    ModelSettings,
    ReplyFormat,
    SystemMessage,
    Template,
    ToolDescription,
    Workflow,
    every_step,
)
from agent_self_improvement.contracts.components.prompts import PromptValidator
from agent_self_improvement.contracts.components.workflow import WorkflowFormat
from agent_self_improvement.contracts.errors import InputError, InvalidStep, unknown
from agent_self_improvement.contracts.llm import ModelCatalog
from agent_self_improvement.contracts.records import explain
from agent_self_improvement.runtime.toolbox import Toolbox
from agent_self_improvement.tools.permissions import PermissionPolicy
from agent_self_improvement.tools.references import tool_name
from agent_self_improvement.versions.backstory import changes_for
from agent_self_improvement.versions.prompt_files import as_prompt
from agent_self_improvement.workflows.graph import GraphChecker

DESCRIPTION_NAME = f"{DESCRIPTION_PREFIX}[^/]+(/[^/]+)?"
MODEL_KEYS = tuple(ModelSettings.model_fields.keys() - {"kind", "schema_version"})
KEYS = (*MODEL_KEYS, "template", "tools", "examples", "workflows", "format", "descriptions")


@dataclass(frozen=True)
class Edit:
    backstory: str | None = None
    workflow: str | None = None
    settings: Mapping[str, object] | None = None
    name: str | None = None
    """Saves `workflow`, or else the prompt in `backstory`, under this name, beside the main one.

    `description/TOOL` and `description/TOOL/ARGUMENT` take the text as that description.
    """
    files: Mapping[str, str] | None = None
    """New text for tracked files, by their paths."""

    @property
    def is_empty(self) -> bool:
        return (self.backstory, self.workflow, self.name) == (None, None, None) and not (self.settings or self.files)

    def require_no_secret(self, validator: PromptValidator) -> None:
        """A gate would reject an edit that holds a secret, but only after it had been stored or sent."""
        texts = self.backstory, self.workflow, json.dumps(self.settings), *(self.files or {}).values()
        for text in filter(None, texts):
            if kinds := validator.secrets_in(text):
                raise InputError(
                    f"The edit holds a secret ({kinds[0]}). Take it out, and keep secrets in .env.", code="secret"
                )


@dataclass(frozen=True)
class Editor:
    format: WorkflowFormat
    graphs: GraphChecker
    catalog: ModelCatalog
    toolbox: Toolbox
    permissions: PermissionPolicy

    def change_for(self, edit: Edit, baseline: Blueprint) -> ChangeSet:
        if edit.backstory is None and edit.workflow is None and not (edit.settings or edit.files):
            raise InputError(
                "There is nothing to propose. Edit a prompt file, or give `backstory=`, `workflow=` or `settings=`.",
                code="empty_edit",
            )
        if edit.name is not None and (edit.workflow is None) == (edit.backstory is None):
            raise InputError("With `name=`, give either `workflow=` or `backstory=`.")
        if edit.backstory is not None and edit.name and re.fullmatch(DESCRIPTION_NAME, edit.name):
            described: Changes = {edit.name: ToolDescription(text=edit.backstory.strip())}
            changed = _applied(described | self.set(edit.settings or {}, baseline), baseline)
            return ChangeSet.between(baseline.artifacts, changed.artifacts)
        if edit.name is not None and not re.fullmatch(NAME_PATTERN, edit.name):
            raise InputError(f"{edit.name!r} cannot name a workflow or a prompt. Use letters, digits and underscores.")
        changes = {} if edit.backstory is None else changes_for(edit.backstory, baseline, edit.name)
        changes |= _files(edit.files or {}, baseline) | self.set(edit.settings or {}, baseline)
        if edit.workflow is not None:
            changes |= self._workflow(edit.workflow, edit.name, _applied(changes, baseline))
        return ChangeSet.between(baseline.artifacts, _applied(changes, baseline).artifacts)

    def set(self, values: Mapping[str, object], baseline: Blueprint) -> Changes:
        try:
            return self._set(values, baseline)
        except ValidationError as error:
            raise InputError(f"That value does not fit. {explain(error)}.") from None

    def check_calls(self, workflow: Workflow, blueprint: Blueprint) -> None:
        """Only the arguments' names, as their values are not known until it runs."""
        for step in every_step(workflow.steps):
            calls = self.graphs.node(step).outline().calls
            for name, tool in self.toolbox.permitted(blueprint, calls).items():
                schema = tool.spec.parameters
                wrong = (
                    set(calls[name]).difference(schema["properties"])
                    if schema.get("additionalProperties") is False
                    else ()
                )
                for argument in wrong:
                    raise InvalidStep(step.name, str(unknown(f"argument of {name}", argument, schema["properties"])))
                if lacking := [each for each in schema.get("required", ()) if each not in calls[name]]:
                    raise InvalidStep(step.name, f"{name} needs these `arguments` too: {', '.join(lacking)}.")

    def _workflow(self, text: str, name: str | None, candidate: Blueprint) -> Changes:
        workflow = self.format.parse(text)
        changes: Changes = {WORKFLOW_PREFIX + name if name else WORKFLOW: workflow}
        try:
            self.graphs.validate_workflow(workflow, _applied(changes, candidate))
            self.check_calls(workflow, candidate)
        except InvalidStep as error:
            raise self.format.locate(error, text) from None
        return changes if name or workflow != candidate.workflow else {}

    def _set(self, values: Mapping[str, object], baseline: Blueprint) -> Changes:
        for key in values.keys() - KEYS:
            raise unknown("setting", key, KEYS)
        changes = self._model_settings({key: values[key] for key in values if key in MODEL_KEYS}, baseline)
        if "template" in values:
            changes[TEMPLATE] = Template(text=str(values["template"])) if values["template"] else None
        if "tools" in values:
            changes |= self._tools(values["tools"], baseline)
        if "workflows" in values:
            changes |= _only_workflows(_listed(values["workflows"]), baseline)
        for key, kind in (("format", ReplyFormat), ("descriptions", ToolDescription)):
            changes |= _removal(key, values[key], baseline.named(kind)) if key in values else {}
        if "examples" in values:
            changes[EXAMPLES] = _recounted(values["examples"], baseline)
        return changes

    def _model_settings(self, values: dict[str, object], baseline: Blueprint) -> Changes:
        merged = baseline.settings.model_dump() | values
        settings = ModelSettings.model_validate({key: value for key, value in merged.items() if value != ""})
        for model in filter(None, (settings.model, settings.first_model)):
            self.catalog.describe(model)
        return {} if settings == baseline.settings else {SETTINGS: settings}

    def _tools(self, value: object, baseline: Blueprint) -> Changes:
        names, usable = [tool_name(name) for name in _listed(value)], self.permissions.usable(baseline)
        for name in {*names} - {*self.permissions.references, *baseline.tools}:
            raise InputError(
                f"{unknown('tool', name, self.permissions.references)} Add it to `tools` in asi.toml first."
            )
        dropped: Changes = {TOOL_PREFIX + name: None for name in baseline.tools if name not in names}
        wanted = (name for name in names if name not in usable and name in self.permissions.references)
        return dropped | {TOOL_PREFIX + name: self.permissions.grant(name) for name in wanted}


def _applied(changes: Changes, baseline: Blueprint) -> Blueprint:
    return Blueprint(ChangeSet(changes=changes).applied_to(baseline.artifacts))


def _files(texts: Mapping[str, str], baseline: Blueprint) -> Changes:
    changes: Changes = {}
    for path, text in texts.items():
        if (file := baseline.get(FILE_PREFIX + path, SystemMessage)) is None:
            raise unknown("tracked file", path, baseline.files)
        changes[FILE_PREFIX + path] = file.model_copy(update={"text": as_prompt(text.encode(), path)})
    return changes


def _listed(value: object) -> list[str]:
    items = value if isinstance(value, list | tuple) else str(value).split(",")
    return [str(item).strip() for item in items if str(item).strip()]


def _only_workflows(names: list[str], baseline: Blueprint) -> Changes:
    for name in {*names}.difference(baseline.saved_workflows):
        raise unknown("saved workflow", name, baseline.saved_workflows)
    return {WORKFLOW_PREFIX + name: None for name in baseline.saved_workflows if name not in names}


def _removal(key: str, value: object, names: Iterable[str]) -> Changes:
    if value:
        raise InputError(
            f"Only the optimizer sets the {key}. To remove it, give `settings={{{key!r}: ''}}`.", code="learned_setting"
        )
    return dict.fromkeys(names)


def _recounted(count: object, baseline: Blueprint) -> ExampleSet | None:
    if str(count) == "0":
        return None
    examples = baseline.get(EXAMPLES, ExampleSet)
    if examples is None:
        raise InputError("This version has no examples to show more or fewer of. `asi improve` can add some.")
    return ExampleSet.model_validate(dict(examples) | {"count": count})
