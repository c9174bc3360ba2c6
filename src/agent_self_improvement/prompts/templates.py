"""Two kinds of template: sandboxed Jinja, and the backstory's plain text with `{{ name }}` placeholders."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import jinja2
from jinja2 import meta, nodes
from jinja2.environment import TemplateExpression
from jinja2.sandbox import ImmutableSandboxedEnvironment
from pydantic import JsonValue

from agent_self_improvement.contracts.components.prompts import Variables
from agent_self_improvement.contracts.errors import AgentFailure, InputError
from agent_self_improvement.text.formatting import as_text

MAX_CHARACTERS = 8_000_000
MOST_OPERATIONS = 12
BOUNDED_FILTERS = ("default", "first", "float", "fromjson", "int", "last", "length", "lower", "trim", "upper")
_BOUNDED_NODES = (
    *(nodes.Output, nodes.TemplateData, nodes.Name, nodes.Getattr, nodes.Getitem, nodes.Const, nodes.Neg),
    *(nodes.If, nodes.CondExpr, nodes.Compare, nodes.Operand, nodes.And, nodes.Or, nodes.Not),
)
_PLACEHOLDER = re.compile(r"\{\{([^{}]+)\}\}")
_NAME = re.compile(r"""(?=.*\w)[^"':\n]+""")
"""Unlike the JSON in doubled braces that Python's format strings hold."""
_ONE_EXPRESSION = re.compile(r"\{\{(?![-+])((?:(?!\}\}).)*)(?<!-)\}\}\n?", re.DOTALL)


class _Environment(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """A step may be called `items` or `values`."""
        return obj[attribute] if isinstance(obj, dict) and attribute in obj else super().getattr(obj, attribute)


# Taking the context keeps Jinja from working out constants as it compiles, before a template has been vetted.
@jinja2.pass_context
def _shown(context: object, value: Any) -> Any:
    return json.dumps(value, ensure_ascii=False, default=list) if isinstance(value, list | dict) else value


_JINJA = _Environment(undefined=jinja2.StrictUndefined, finalize=_shown, optimized=False)
_JINJA.filters["fromjson"] = lambda value: json.loads(value) if isinstance(value, str) else value
del _JINJA.filters["random"], _JINJA.globals["lipsum"]  # A resumed run must fill each template as it did before.


def placeholders(text: str) -> list[str]:
    return [name for name in dict.fromkeys(map(_name, _PLACEHOLDER.findall(text))) if _NAME.fullmatch(name)]


def unfilled(text: str, variables: Variables) -> list[str]:
    return [name for name in placeholders(text) if _value(name, variables) is None]


def fill(text: str, variables: Variables) -> str:
    """Any text is a valid backstory, so everything but a placeholder with a value stays as typed."""
    return _PLACEHOLDER.sub(lambda found: found[0] if (it := _value(_name(found[1]), variables)) is None else it, text)


def _name(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


def _value(name: str, variables: Variables) -> str | None:
    """A name with a dot that is no variable's own reads a field of one, as in `customer.name`."""
    named = {_name(key): value for key, value in variables.items()}
    if name in named:
        return as_text(named[name])
    outer, _, field = name.partition(".")
    return _value(field, inner) if isinstance(inner := named.get(outer), dict) else None


@lru_cache(maxsize=4096)
def compiled(template: str) -> jinja2.Template:
    with _parsing():
        return _JINJA.from_string(template)


def variables_of(template: str) -> set[str]:
    compiled(template)
    return meta.find_undeclared_variables(_JINJA.parse(template))


def steps_read(template: str) -> set[str]:
    if "steps" not in template:
        return set()
    with _parsing():
        tree = _JINJA.parse(template)
    methods = [call.node for call in tree.find_all(nodes.Call)]
    reads = (read for read in tree.find_all(nodes.Getattr) if read.node == nodes.Name("steps", "load"))
    return {read.attr for read in reads if read not in methods}


def check_bounded(templates: Iterable[str]) -> None:
    with _parsing():
        found = [node for template in templates for node in _JINJA.parse(template).find_all(nodes.Node)]
    if sum(isinstance(node, nodes.Filter | nodes.Operand) for node in found) > MOST_OPERATIONS:
        raise InputError(f"A step of yours may hold {MOST_OPERATIONS} filters and comparisons. Use a code step.")
    for node in found:
        if not (node.name in BOUNDED_FILTERS if isinstance(node, nodes.Filter) else isinstance(node, _BOUNDED_NODES)):
            raise InputError(
                "A template of yours may hold only values such as {{ steps.NAME }}, comparisons, `if`, and these "
                f"filters: {', '.join(BOUNDED_FILTERS)}. For anything else, use a code step."
            )


def render(template: str, variables: Variables) -> str:
    pieces, size = [], 0
    with _filling():
        for piece in compiled(template).generate(variables):
            pieces.append(piece)
            if (size := size + len(piece)) > MAX_CHARACTERS:
                raise ValueError(f"it gives over {MAX_CHARACTERS:,} characters")
    return "".join(pieces)


def evaluate(template: str, variables: Variables) -> JsonValue:
    if not (only := _ONE_EXPRESSION.fullmatch(template)):
        return render(template, variables)
    with _filling():
        value = _expression(only[1])(variables)
        return value if isinstance(value, str) else json.loads(json.dumps(value, default=list, allow_nan=False))


@lru_cache(maxsize=4096)
def _expression(source: str) -> TemplateExpression:
    return _JINJA.compile_expression(source, undefined_to_none=False)


@contextmanager
def _parsing() -> Iterator[None]:
    try:
        yield
    except jinja2.TemplateSyntaxError as error:
        raise InputError(f"The template does not parse, at its line {error.lineno}: {error.message}") from None
    except (RecursionError, SyntaxError, ValueError):
        raise InputError("The template is too deep or too long to parse. Simplify it.") from None


@contextmanager
def _filling() -> Iterator[None]:
    try:
        yield
    except jinja2.UndefinedError as error:
        fix = "Give it with `variables={'NAME': 'VALUE'}`."
        if "has no" in str(error):
            fix = "steps.NAME is the output itself, and only of a step that has run. `| fromjson` reads JSON from text."
        raise AgentFailure(f"A template lacks a value: {error}. {fix}") from None
    except Exception as error:
        raise AgentFailure(f"A template could not be filled: {error}. Correct it, or roll back.") from None
