"""Two kinds of template: sandboxed Jinja, and the backstory's plain text with `{{ name }}` placeholders."""

import re
from functools import lru_cache

import jinja2
from jinja2 import meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from agent_self_improvement.contracts.errors import AgentFailure, InputError
from agent_self_improvement.contracts.prompts import Variables
from agent_self_improvement.contracts.text import as_text

_PLACEHOLDER = re.compile(r"\{\{\s*([^\W\d]\w*)\s*\}\}")
_JINJA = ImmutableSandboxedEnvironment(undefined=jinja2.StrictUndefined)


def placeholders(text: str) -> list[str]:
    return list(dict.fromkeys(_PLACEHOLDER.findall(text)))


def fill(text: str, variables: Variables) -> str:
    """Any text is a valid backstory, so everything but a placeholder with a value stays as typed."""
    return _PLACEHOLDER.sub(lambda found: as_text(variables.get(found[1], found[0])), text)


@lru_cache(maxsize=256)
def compiled(template: str) -> jinja2.Template:
    try:
        return _JINJA.from_string(template)
    except jinja2.TemplateSyntaxError as error:
        raise InputError(f"The template does not parse, at its line {error.lineno}: {error.message}") from None


def variables_of(template: str) -> set[str]:
    compiled(template)
    return meta.find_undeclared_variables(_JINJA.parse(template))


def render(template: str, variables: Variables) -> str:
    try:
        return compiled(template).render(variables)
    except jinja2.UndefinedError as error:
        raise AgentFailure(f"A template lacks a value: {error}. Give it with --var NAME=VALUE.") from None
    except Exception as error:
        raise AgentFailure(f"A template could not be filled: {error}. Correct it, or roll back.") from None
