"""Checks what a run is asked to do, before anything is stored."""

from pydantic import ValidationError

from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.records import explain
from agent_self_improvement.contracts.runs import Task
from agent_self_improvement.contracts.text import stored_size

MAX_INPUT_CHARACTERS = 4_000_000
MAX_NAME_BYTES = 1000
"""Names are indexed, and PostgreSQL's indexes take neither a long value nor a NUL."""


def task_from(text: str, variables: object, **fields: object) -> Task:
    try:
        task = Task.model_validate({"input": text, "variables": variables or {}, **fields})
        stored_size(task.model_dump())
    except ValidationError as error:
        raise InputError(f"{explain(error)}. Give text, and variables that JSON can hold.") from None
    except ValueError:
        raise InputError(
            "The input holds bytes that are not UTF-8 text, or is nested too deeply. Decode or flatten it."
        ) from None
    if task.is_reflection:
        raise InputError(f"{task.workflow} reads every user's runs. Start it with `asi reflect`, or from a schedule.")
    if not task.input.strip():
        raise InputError("The input is empty. Give the agent some text to answer.")
    if task.user is not None:
        checked_name("user", task.user)
    if task.session:
        checked_name("session", task.session)
    if len(task.input) > MAX_INPUT_CHARACTERS:
        raise InputError(f"The input is over the limit of {MAX_INPUT_CHARACTERS:,} characters. Shorten it.")
    return task


def checked_name(kind: str, name: str) -> str:
    if not name.strip():
        raise InputError(f"The {kind}'s name is empty. Give one, or leave it out.")
    if "\0" in name or len(name.encode(errors="replace")) > MAX_NAME_BYTES:
        raise InputError(f"A {kind}'s name has at most {MAX_NAME_BYTES:,} bytes, and no NUL. Give another.")
    return name
