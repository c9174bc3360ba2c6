"""Turns what a person asks for into a change set."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from pydantic import ValidationError

from agent_self_improvement.contracts.artifacts import (
    EXAMPLES,
    SETTINGS,
    TEMPLATE,
    TOOL_PREFIX,
    WORKFLOW,
    Artifact,
    Blueprint,
    ChangeSet,
    ExampleSet,
    ModelSettings,
    Template,
    ToolGrant,
    Workflow,
)
from agent_self_improvement.contracts.errors import InputError, unknown
from agent_self_improvement.contracts.llm import ModelCatalog
from agent_self_improvement.contracts.records import explain
from agent_self_improvement.contracts.tools import tool_name
from agent_self_improvement.services.backstory import changes_for

Changes = dict[str, Artifact | None]

MODEL_KEYS = tuple(ModelSettings.model_fields.keys() - {"kind", "schema_version"})
KEYS = (*MODEL_KEYS, "template", "tools", "examples")


@dataclass(frozen=True)
class Edit:
    backstory: str | None = None
    workflow: str | None = None
    settings: Mapping[str, object] | None = None


@dataclass(frozen=True)
class Editor:
    parse_workflow: Callable[[str], Workflow]
    catalog: ModelCatalog
    allowed_tools: Collection[str]

    def change_for(self, edit: Edit, baseline: Blueprint) -> ChangeSet:
        if edit.backstory is None and edit.workflow is None and not edit.settings:
            raise InputError("There is nothing to propose. Give --backstory FILE, --workflow FILE or --set KEY=VALUE.")
        changes = {} if edit.backstory is None else changes_for(edit.backstory, baseline)
        if edit.workflow is not None and (workflow := self.parse_workflow(edit.workflow)) != baseline.workflow:
            changes[WORKFLOW] = workflow
        try:
            changes |= self._set(edit.settings or {}, baseline)
        except ValidationError as error:
            raise InputError(f"That value does not fit. {explain(error)}.") from None
        return ChangeSet.between(baseline.artifacts, ChangeSet(changes=changes).applied_to(baseline.artifacts))

    def _set(self, values: Mapping[str, object], baseline: Blueprint) -> Changes:
        for key in values.keys() - set(KEYS):
            raise unknown("setting", key, KEYS)
        changes = self._model_settings({key: values[key] for key in values if key in MODEL_KEYS}, baseline)
        if "template" in values:
            changes[TEMPLATE] = Template(text=str(values["template"])) if values["template"] else None
        if "tools" in values:
            changes |= self._tools(values["tools"], baseline)
        if "examples" in values:
            changes[EXAMPLES] = _recounted(values["examples"], baseline)
        return changes

    def _model_settings(self, values: dict[str, object], baseline: Blueprint) -> Changes:
        merged = baseline.settings.model_dump() | values
        settings = ModelSettings.model_validate({key: value for key, value in merged.items() if value != ""})
        if settings.model:
            self.catalog.describe(settings.model)
        return {} if settings == baseline.settings else {SETTINGS: settings}

    def _tools(self, value: object, baseline: Blueprint) -> Changes:
        listed = value if isinstance(value, list | tuple) else str(value).split(",")
        names = [tool_name(str(name).strip()) for name in listed if str(name).strip()]
        for name in set(names) - {*self.allowed_tools, *baseline.tools}:
            raise InputError(f"{unknown('tool', name, self.allowed_tools)} Add it to `tools` in asi.toml first.")
        dropped: Changes = {TOOL_PREFIX + name: None for name in baseline.tools}
        return dropped | {TOOL_PREFIX + name: ToolGrant(name=name) for name in names}


def _recounted(count: object, baseline: Blueprint) -> ExampleSet | None:
    if str(count) == "0":
        return None
    examples = baseline.get(EXAMPLES, ExampleSet)
    if examples is None:
        raise InputError("This version has no examples to show more or fewer of. `asi improve` can add some.")
    return ExampleSet.model_validate(dict(examples) | {"count": count})
