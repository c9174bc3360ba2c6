"""The base of every record, and the one way to hash content."""

import hashlib
import json
from collections.abc import Callable, Collection
from datetime import UTC, datetime
from functools import wraps
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import to_jsonable_python


class Record(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, json_schema_serialization_defaults_required=True
    )


_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=to_jsonable_python)


def digest(*parts: object) -> str:
    """The SHA-256 of the parts' canonical JSON: the same in every process, whatever the order of keys."""
    return hashlib.sha256(_CANONICAL.encode(parts).encode()).hexdigest()


Kind = TypeVar("Kind", bound=Record)
Value = TypeVar("Value")


def cached_in_slot(derive: Callable[[Kind], Value]) -> Callable[[Kind], Value]:
    """For a record's property `x`, whose class has the slot `_x`. `model_copy` would copy a `cached_property`."""
    slot = f"_{derive.__name__}"

    @wraps(derive)
    def read(record: Kind) -> Value:
        try:
            value: Value = object.__getattribute__(record, slot)
        except AttributeError:
            object.__setattr__(record, slot, value := derive(record))
        return value

    return read


def reworded(record: Kind, change: Callable[[str], str], fields: Collection[str]) -> Kind:
    old = record.model_dump(mode="json")
    return record if (new := reworded_json(old, change, fields)) == old else record.model_validate(new)


def reworded_json(value: Any, change: Callable[[str], str], fields: Collection[str] | None = None) -> Any:
    """Changes every string, or with `fields` those under a key of such a name, at any depth."""
    if isinstance(value, dict):
        return {key: reworded_json(it, change, None if key in (fields or ()) else fields) for key, it in value.items()}
    if isinstance(value, list):
        return [reworded_json(each, change, fields) for each in value]
    return change(value) if isinstance(value, str) and fields is None else value


def now() -> datetime:
    return datetime.now(UTC)


def explain(error: ValidationError) -> str:
    """A validation error on one line, for a person or a model to act on."""
    problems = []
    for problem in error.errors():
        place = ".".join(map(str, problem["loc"]))
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            message = "no such key"
        elif problem["type"] == "tuple_type":
            message = 'it must be a list, such as ["a", "b"]'
        elif problem["type"] == "string_pattern_mismatch":
            message = "a name has only letters, digits and underscores, 64 at most, and starts with no digit"
        problems.append(f"{place}: {message}" if place else message)
    return "; ".join(problems)
