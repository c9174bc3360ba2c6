"""A function becomes a tool: its annotations are the schema, and its docstring the description."""

import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, Any

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import from_json, to_json

from agent_self_improvement.contracts.errors import AsiError, InfrastructureError, InputError
from agent_self_improvement.contracts.llm import ToolSpec
from agent_self_improvement.contracts.records import explain
from agent_self_improvement.contracts.side_effects import is_experiment
from agent_self_improvement.contracts.tools import Arguments, RunContext, ToolRefusal, ToolTraits
from agent_self_improvement.text.formatting import shorten, well_formed
from agent_self_improvement.text.spelling import spelled_as
from agent_self_improvement.user_code.calling import call_user_code

WRONG_CALL = (ValueError, LookupError)
"""What a function raises to say that the model asked for something that cannot be."""


class _WithoutTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


class FunctionTool:
    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self._function = function
        self.traits = ToolTraits.of(function)
        docs = docstring_parser.parse(inspect.getdoc(function) or "")
        try:
            parameters = inspect.signature(function, eval_str=True).parameters.values()
            self._for_context = [parameter.name for parameter in parameters if _wants_context(parameter)]
            self._for_model = [parameter for parameter in parameters if not _wants_context(parameter)]
            self._arguments = _arguments_model(self._for_model, {p.arg_name: p.description for p in docs.params})
            schema = self._arguments.model_json_schema(schema_generator=_WithoutTitles)
        except (PydanticUserError, NameError, ValueError) as error:
            cause = shorten(str(error).partition("\n")[0], 160)
            raise InputError(f"{name} cannot be a tool: {cause}\nGive it named parameters of JSON types.") from None
        del schema["title"]
        self.spec = ToolSpec(name=name, description=(docs.description or "").strip(), parameters=schema)

    async def prepare(self) -> None:
        pass

    check = prepare

    def validate(self, arguments: Arguments) -> None:
        self.keywords(arguments)

    async def call(self, arguments: Arguments, context: RunContext) -> str:
        keywords = self.keywords(arguments) | self.context_keywords(context)
        token = is_experiment.set(context.in_experiment)
        try:
            with as_tool_errors(self.spec.name):
                return as_result(await call_user_code(self._function, **keywords))
        finally:
            is_experiment.reset(token)

    def context_keywords(self, context: RunContext) -> dict[str, Any]:
        return dict.fromkeys(self._for_context, context)

    def keywords(self, arguments: Arguments) -> dict[str, Any]:
        try:
            try:
                validated = self._arguments.model_validate(arguments)
            except ValidationError as error:
                validated = self._arguments.model_validate({**arguments, **_mended(error)})
        except ValidationError as error:
            raise ToolRefusal(f"The call did not run, as its arguments are wrong. {explain(error)}.") from None
        return {parameter.name: value for parameter, (_, value) in zip(self._for_model, validated, strict=True)}


@contextmanager
def as_tool_errors(name: str) -> Iterator[None]:
    """Sorts what a user's tool raises into the model's mistakes and the tool's own failures."""
    try:
        yield
    except (ToolRefusal, AsiError):
        raise
    except WRONG_CALL as error:
        raise ToolRefusal(f"{type(error).__name__}: {error}") from error
    except Exception as error:
        raise InfrastructureError(f"The tool {name} failed with {type(error).__name__}: {error}") from error


def as_result(value: object) -> str:
    return well_formed(value) if isinstance(value, str) else to_json(value, fallback=str).decode()


def _mended(error: ValidationError) -> dict[str, Any]:
    """Slips of form that models often make, and that can mean only one thing."""
    mended: dict[str, Any] = {}
    for problem in error.errors():
        if len(problem["loc"]) != 1 or not isinstance(given := problem["input"], str):
            continue
        name, kind = str(problem["loc"][0]), problem["type"]
        if kind == "literal_error":
            mended[name] = spelled_as(given, re.findall(r"'([^']*)'", problem["ctx"]["expected"])) or given
        elif kind in ("dict_type", "model_type", "list_type"):
            mended[name] = [given] if kind == "list_type" and not given.startswith("[") else given
            with suppress(ValueError):
                mended[name] = from_json(given) if given.startswith(("{", "[")) else mended[name]
    return mended


def _wants_context(parameter: inspect.Parameter) -> bool:
    return parameter.annotation in (RunContext, RunContext | None)


def _arguments_model(parameters: list[inspect.Parameter], descriptions: dict[str, str | None]) -> type[BaseModel]:
    fields: dict[str, Any] = {}
    for position, parameter in enumerate(parameters):
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise ValueError(f"the parameter {parameter} cannot be passed by name.")
        annotation = Any if parameter.annotation is parameter.empty else parameter.annotation
        description = descriptions.get(parameter.name)
        # The name is an alias, because a parameter may be called `json`, `schema` or `_id` and a field may not.
        field = Field(alias=parameter.name, description=description) if description else Field(alias=parameter.name)
        default = ... if parameter.default is parameter.empty else parameter.default
        fields[f"argument_{position}"] = Annotated[annotation, field], default
    config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
    return create_model("Arguments", __config__=config, **fields)
