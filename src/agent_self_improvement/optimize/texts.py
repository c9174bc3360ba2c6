"""Every text that an agent is told, by name, and exact edits to those texts."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from agent_self_improvement.contracts.artifacts import (
    BACKSTORY,
    DESCRIPTION_PREFIX,
    EXAMPLES,
    FILE_PREFIX,
    FORMAT,
    PROMPT_PREFIX,
    SETTINGS,
    TEMPLATE,
    WORKFLOW,
    Artifact,
    Blueprint,
    Changes,
    ChangeSet,
    Rule,
    Step,
    SystemMessage,
    Template,
    ToolDescription,
)
from agent_self_improvement.contracts.errors import InputError, unknown
from agent_self_improvement.contracts.improvement import TextEdit
from agent_self_improvement.contracts.llm import ToolSpec
from agent_self_improvement.optimize.file_edits import with_body, with_line
from agent_self_improvement.prompts.locks import Locks
from agent_self_improvement.prompts.sections import LIST_MARKER
from agent_self_improvement.text.formatting import shorten
from agent_self_improvement.text.front_matter import body_of
from agent_self_improvement.text.words import bare
from agent_self_improvement.user_code.entry import MAIN, Declared

_PLACEHOLDER = re.compile(
    r"\{\{[^{}]+\}\}|\{%.+?%\}|\$?\{[A-Za-z_][\w.\[\]]*(?:[!:][^\s{}]+)?\}|%\(\w+\)[-.\d]*[sdfr]|\$[A-Z_]{2,}\b"
)
"""Ours, and those that a wrapped function or a command may fill in itself: Jinja's, Python's and the shell's."""
FILES = FILE_PREFIX.removesuffix("/")


@dataclass(frozen=True)
class Texts:
    blueprint: Blueprint
    defaults: Mapping[str, str] = field(default_factory=dict)
    """The texts in the user's code, which hold wherever the version has none of its own."""
    locks: Locks = field(default_factory=lambda: Locks(()))

    @cached_property
    def by_name(self) -> dict[str, str]:
        """A prompt includes its rules. A file is without its front matter, which no edit can reach."""
        blueprint = self.blueprint
        texts = (
            {BACKSTORY: blueprint.backstory_with_rules} if blueprint.backstory_with_rules or not blueprint.files else {}
        )
        texts |= {FILE_PREFIX + path: body_of(text) for path, text in blueprint.files.items()}
        texts |= self.defaults
        texts |= {PROMPT_PREFIX + name: blueprint.named_prompt(name, own) for name, own in self._prompts.items()}
        texts |= {name: template.text for name, template in blueprint.named(Template).items()}
        texts |= blueprint.step_prompts
        return texts | {name: description.text for name, description in blueprint.named(ToolDescription).items()}

    def parts_named(self, names: Sequence[str]) -> list[str]:
        """The parts that a user means. A prompt, a file, a tool or a step can be given by its own name alone."""
        known = {name: [name] for name in (*self.by_name, TEMPLATE, EXAMPLES, FORMAT, SETTINGS, "description", "step")}
        known |= {MAIN: [BACKSTORY], "prompt": [BACKSTORY, "prompt"], WORKFLOW: [WORKFLOW, "step"]}
        for kind, own, *_ in (name.split("/") for name in self.by_name if "/" in name):
            known[f"{kind}/{own}"] = [f"{kind}/{own}"]
            known.setdefault(own, [f"{kind}/{own}"])
        known |= {FILES: [FILES], **{path: [FILE_PREFIX + path] for path in self.blueprint.files}}
        if missing := [name for name in names if name not in known]:
            raise unknown("part", missing[0], known)
        return [part for name in names for part in known[name]]

    def changes_for(self, edit: TextEdit) -> Changes:
        """Raises InputError, in words that the edit's author can act on, if the edit does not apply."""
        if edit.part not in self.by_name:
            raise unknown("part", edit.part, self.by_name)
        if edit.part == BACKSTORY or edit.part.startswith(PROMPT_PREFIX):
            changes = self._edit_prompt(edit)
        elif edit.part.startswith(FILE_PREFIX):
            changes = self._edit_file(edit)
        else:
            changes = self._with_text(edit.part, _edited(self.by_name[edit.part], edit))
        changes = {name: new for name, new in changes.items() if new != self.blueprint.artifacts.get(name)}
        if not changes or edit.old == edit.new:
            raise InputError(f"The edit to {edit.part} changes nothing.")
        after = self.after(changes).by_name[edit.part]
        if lost := {*_PLACEHOLDER.findall(self.by_name[edit.part])} - {*_PLACEHOLDER.findall(after)}:
            raise InputError(f"The edit to {edit.part} loses the placeholder {min(lost)}.")
        return changes

    def after(self, changes: Changes) -> "Texts":
        return Texts(
            Blueprint(ChangeSet(changes=changes).applied_to(self.blueprint.artifacts)), self.defaults, self.locks
        )

    @property
    def _prompts(self) -> dict[str, str]:
        declared = (name for name in self.defaults if name.startswith(PROMPT_PREFIX))
        return {name.removeprefix(PROMPT_PREFIX): self.defaults[name] for name in declared} | self.blueprint.prompts

    def _edit_prompt(self, edit: TextEdit) -> Changes:
        """Rules stay apart from the prompt's own text, so that each can still be withdrawn."""
        prompt = None if edit.part == BACKSTORY else edit.part.removeprefix(PROMPT_PREFIX)
        own = self._prompts[prompt] if prompt else self.blueprint.backstory
        rules = [rule.text for rule in self.blueprint.rules_of(prompt).values()]
        if not (edit.old.strip() or own.strip() or rules):
            return {edit.part: SystemMessage(text=edit.new)}
        if not edit.old.strip():
            rules.append(_unlisted(edit.new))
        elif edit.old == self.by_name[edit.part] and rules:
            return {edit.part: SystemMessage(text=edit.new), **self.blueprint.with_rules([], prompt)}
        elif _matches(own, edit.old) or not rules:
            return {edit.part: SystemMessage(text=_edited(own, edit))}
        else:
            rules = [*map(_unlisted, _edited("".join(f"- {rule}\n" for rule in rules), edit).splitlines())]
        distinct = {bare(rule): rule for rule in reversed(rules) if bare(rule)}
        changes = self.blueprint.with_rules([it for it in dict.fromkeys(rules) if it in distinct.values()], prompt)
        # A version holds any prompt that it has rules for, or an export would leave them out.
        return changes | {edit.part: SystemMessage(text=own)} if prompt and changes else changes

    def _edit_file(self, edit: TextEdit) -> Changes:
        file, body = self.blueprint.named(SystemMessage)[edit.part], self.by_name[edit.part]
        edit = edit.model_copy(update={"new": edit.new.replace("\r\n", "\n")})
        edited = _edited(body, edit) if edit.old.strip() else with_line(body, edit.new, self.locks)
        return {edit.part: file.model_copy(update={"text": with_body(file.text, edited)})}

    def _with_text(self, part: str, text: str) -> Changes:
        if part == TEMPLATE:
            return {part: Template(text=text)}
        if part.startswith(DESCRIPTION_PREFIX):
            return {part: ToolDescription(text=text)}
        workflow, (_, step, key) = self.blueprint.workflow, part.split("/")
        return {WORKFLOW: workflow.model_copy(update={"steps": _with_config(workflow.steps, step, {key: text})})}


def texts_in_code(tools: Sequence[ToolSpec], declared: Declared) -> dict[str, str]:
    """The tools' own descriptions, and what a wrapped function declares."""
    texts = {PROMPT_PREFIX + name: text for name, text in declared.prompts.items() if name != MAIN}
    for tool in tools:
        texts[name := DESCRIPTION_PREFIX + tool.name] = tool.description
        arguments = tool.parameters.get("properties", {}).items()
        texts |= {f"{name}/{it}": schema.get("description", "") for it, schema in arguments if isinstance(schema, dict)}
    return texts | {DESCRIPTION_PREFIX + name: text for name, text in declared.descriptions.items()}


def part_of(name: str, artifact: Artifact | None) -> str:
    """The part that an artifact belongs to. A rule is part of its prompt."""
    if isinstance(artifact, Rule):
        return PROMPT_PREFIX + artifact.prompt if artifact.prompt else BACKSTORY
    return name


def _with_config(steps: Sequence[Step], name: str, config: dict[str, str]) -> tuple[Step, ...]:
    return tuple(
        step.model_copy(
            update={"config": {**step.config, **config}}
            if step.name == name
            else {"steps": _with_config(step.steps, name, config)}
        )
        for step in steps
    )


def _edited(text: str, edit: TextEdit) -> str:
    if not edit.old.strip():
        return f"{text.rstrip()} {edit.new.strip()}".strip()
    found = _matches(text, edit.old)
    if len(found) != 1:
        fault = f"is there {len(found)} times. Quote more of it" if found else "is not there. Quote it exactly"
        raise InputError(f"In {edit.part}, the passage {shorten(edit.old, 80)!r} {fault}.")
    before, new, after = text[: found[0].start()], edit.new.strip(), text[found[0].end() :]
    if not new:  # A deletion leaves no empty line, empty list item or stray space.
        if after[:1] in ("", "\n") and LIST_MARKER.fullmatch(marker := before.rpartition("\n")[2]):
            before = before.removesuffix(marker)
        before = before.rstrip(" ") if after[:1] in ("", "\n") else before
        after = after[1:] if after[:1].isspace() and before[-1:] in ("", "\n", after[:1]) else after
    return before + new + after


def _matches(text: str, passage: str) -> list[re.Match[str]]:
    """Models do not preserve spacing, so any white space matches any other. Part of a word does not match."""
    pattern = r"\s+".join(map(re.escape, passage.split()))
    return [*re.finditer(rf"(?a:(?!\B\w)){pattern}(?a:(?<!\w)|(?!\w))", text)]


def _unlisted(line: str) -> str:
    marker = LIST_MARKER.match(line)
    return " ".join(line[marker.end() if marker else 0 :].split())
