"""Dresses code that the agent wrote as an ordinary function. Here it is only parsed; it runs in the sandbox."""

import ast
import inspect
from collections.abc import Callable
from typing import Any

from pydantic import JsonValue

from agent_self_improvement.contracts.artifacts import CodeTool
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.tools import Sandbox, tool
from agent_self_improvement.text.python_source import parse_python

TYPES = {"str": str, "int": int, "float": float, "bool": bool, "list": list, "dict": dict}


def as_function(artifact: CodeTool, sandbox: Sandbox) -> Callable[..., Any]:
    @tool(read_only=True)
    async def function(**arguments: JsonValue) -> JsonValue:
        result = await sandbox.run(f"{artifact.code}\n{artifact.name}(**_arguments)", {"_arguments": arguments})
        result.require_success()
        return result.printed if result.value is None else result.value

    try:
        definition = _definition(artifact)
        vars(function)["__signature__"] = inspect.Signature(_parameters(definition.args))
    except (ValueError, TypeError) as error:
        raise InputError(f"{artifact.name} cannot be a tool: {error}") from None
    function.__doc__ = ast.get_docstring(definition)
    return function


def _definition(artifact: CodeTool) -> ast.FunctionDef:
    for node in reversed(parse_python(artifact.code).body):
        if isinstance(node, ast.FunctionDef) and node.name == artifact.name and ast.get_docstring(node):
            return node
    raise ValueError(f"the code must hold `def {artifact.name}(...)`, with a docstring that says when to call it.")


def _parameters(arguments: ast.arguments) -> list[inspect.Parameter]:
    if arguments.vararg or arguments.kwarg or arguments.posonlyargs:
        raise ValueError("give it plain named parameters, with no *, ** or /.")
    defaults = [None] * (len(arguments.args) - len(arguments.defaults)) + arguments.defaults + arguments.kw_defaults
    return [
        inspect.Parameter(
            argument.arg,
            inspect.Parameter.KEYWORD_ONLY,
            annotation=TYPES.get(ast.unparse(argument.annotation).partition("[")[0], Any)
            if argument.annotation
            else Any,
            default=ast.literal_eval(default) if default else inspect.Parameter.empty,
        )
        for argument, default in zip([*arguments.args, *arguments.kwonlyargs], defaults, strict=True)
    ]
