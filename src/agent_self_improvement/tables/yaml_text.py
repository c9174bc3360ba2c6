"""Turns YAML into JSON, so that one reader serves both."""

import json
import re
from collections import Counter
from typing import TYPE_CHECKING, Any

import yaml

from agent_self_improvement.contracts.errors import InputError

if TYPE_CHECKING or not yaml.__with_libyaml__:
    from yaml import SafeLoader
else:
    from yaml import CSafeLoader as SafeLoader

MAX_CHARACTERS, MAX_DEPTH = 20_000_000, 100


class _AsTyped(SafeLoader):
    """YAML would make False of `no`, 8 of `010` and 630 of `10:30`. Here only what JSON spells the same is no text."""

    yaml_implicit_resolvers: dict[Any, Any] = {}

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = Counter(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
        if twice := [key for key, count in keys.items() if count > 1 and key != "<<"]:
            line = node.start_mark.line + 1
            raise InputError(f"the item at line {line} has {twice[0]!r} twice. Remove one, or start an item with '- '.")
        return super().construct_mapping(node, deep)


for _tag, _pattern in {
    "null": "~|null|",
    "bool": "true|false",
    "int": r"0|-?[1-9][0-9]{0,99}",
    "float": r"(?=.{3,16}\Z)-?(?:0(?!\.0000)|[1-9][0-9]*)\.(?:0|[0-9]*[1-9])",
    "merge": "<<",
}.items():
    _AsTyped.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(rf"(?:{_pattern})\Z"), None)


def as_json(text: str) -> str:
    """Several documents are one list."""
    try:
        _refuse_huge(text)
        documents = [each for each in yaml.load_all(text, _AsTyped) if each is not None]
        items = [item for each in documents for item in (each if isinstance(each, list) else [each])]
        return json.dumps(documents[0] if len(documents) == 1 else items, default=str)
    except (yaml.YAMLError, ValueError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        place, problem = f"line {mark.line + 1}" if mark else "it", getattr(error, "problem", error)
        raise InputError(
            f"{place} is not YAML ({problem}). Indent with spaces, and quote text that holds ': '."
        ) from None


def _refuse_huge(text: str) -> None:
    """Counts an alias as what it stands for, as a few lines of them can stand for gigabytes."""
    too_large = InputError(f"it is over YAML's limit of {MAX_CHARACTERS:,} characters, with aliases. Use JSON Lines.")
    if len(text) > MAX_CHARACTERS:
        raise too_large
    size, sizes, opened = 0, dict[str | None, int](), list[tuple[str | None, int]]()
    for event in yaml.parse(text, _AsTyped):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, size))
            size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = size - before
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = len(event.value) + 1
            size += sizes[event.anchor]
        elif isinstance(event, yaml.AliasEvent):
            size += sizes.get(event.anchor, 1)
        if len(opened) > MAX_DEPTH:
            raise InputError(f"it is nested over {MAX_DEPTH} deep. Simplify it.")
        if size > MAX_CHARACTERS:
            raise too_large
