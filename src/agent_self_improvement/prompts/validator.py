"""What a prompt must keep, and what it must never hold."""

import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from agent_self_improvement.contracts.artifacts import TEMPLATE, Blueprint, Template
from agent_self_improvement.contracts.settings import GateSettings
from agent_self_improvement.prompts import secrets, templates
from agent_self_improvement.prompts.sections import section_key, sections_of


@dataclass(frozen=True)
class Validator:
    settings: GateSettings
    own_keys: Collection[str]

    def secrets_in(self, text: str) -> list[str]:
        own = ["a key from the environment"] if any(key in text for key in self.own_keys) else []
        return own or secrets.kinds_in(text)

    def forbidden_in(self, text: str) -> list[str]:
        if not self.settings.forbidden:
            return []
        folded = _fold(text)
        return [phrase for phrase in self.settings.forbidden if _fold(phrase) in folded]

    def check_template(self, template: str) -> None:
        templates.compiled(template)

    def check_bounded(self, texts: Iterable[str], /) -> None:
        templates.check_bounded(texts)

    def steps_read(self, template: str) -> set[str]:
        return templates.steps_read(template)

    def variables_read(self, blueprint: Blueprint, step_templates: Iterable[str], /) -> set[str]:
        return _variables(blueprint).union(*map(templates.variables_of, step_templates))

    def losses(self, baseline: Blueprint, candidate: Blueprint) -> list[str]:
        lost = _sections(baseline) - _sections(candidate)
        required = [name for name in self.settings.required_sections if section_key(name) in lost]
        variables = sorted(_variables(baseline) - _variables(candidate))
        return [
            *(f"the required section {name!r}" for name in required),
            *(f"the template variable {{{{ {name} }}}}" for name in variables),
        ]


def _fold(text: str) -> str:
    """Letter case, line breaks and invisible characters do not hide a phrase."""
    visible = (char for char in unicodedata.normalize("NFKC", text) if unicodedata.category(char) != "Cf")
    return " ".join("".join(visible).casefold().split())


def _sections(blueprint: Blueprint) -> set[str]:
    return {section.key for section in sections_of(blueprint.prompt)}


def _variables(blueprint: Blueprint) -> set[str]:
    template = blueprint.get(TEMPLATE, Template)
    in_message = templates.variables_of(template.text) if template else {"input"}
    return {*templates.placeholders("\n".join([blueprint.prompt, *blueprint.prompts.values()])), *in_message}
