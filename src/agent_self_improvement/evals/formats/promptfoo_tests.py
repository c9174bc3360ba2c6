"""Turns promptfoo's tests, from a list or a whole config, into rows like those of its CSV."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path
from typing import Any

from agent_self_improvement._util.files import read_text
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.evals.formats import promptfoo
from agent_self_improvement.tables.json_text import is_a_config
from agent_self_improvement.tables.rows import Row
from agent_self_improvement.text.formatting import as_text, shorten

MOST_CASES = 100_000
FILE = "file://"
DATA = (".yaml", ".yml", ".json")
TABLES = (*DATA, ".jsonl", ".csv", ".tsv", ".xlsx", ".xls", ".ods")
TEXTS = (*DATA, ".txt", ".md", ".html", ".xml", ".csv", ".sql")
_OWN_KEYS = {"description", "vars", "assert", "metadata", "options", "threshold", "provider", "providers", "prompts"}

Fields = dict[str, Any]


@dataclass(frozen=True)
class ConfigFiles:
    """Those that a config names. It may come from anyone, so it reaches only what is in sight beside it."""

    folder: Path | None
    rows_of: Callable[[Path, str | None], list[Row]]

    def find(self, reference: str, suffixes: tuple[str, ...]) -> list[Path]:
        name = Path(reference.removeprefix(FILE))
        if "://" in reference.removeprefix(FILE) or name.suffix.lower() not in suffixes:
            raise InputError(
                f"{shorten(reference, 80)} cannot be read, as no code is run and nothing is fetched. "
                f"Save what it gives as one of {', '.join(suffixes)}."
            )
        folder = self.folder.resolve() if self.folder else None
        is_inside = not name.is_absolute() and ".." not in name.parts
        found = sorted(folder.glob(str(name))) if folder and is_inside else []
        if not (folder and found and all(_is_in_sight(path.resolve(), folder) for path in found)):
            raise InputError(
                f"{shorten(reference, 80)} is not in this file's folder or below it, or is hidden. "
                "Move it there, and import with `asi cases add FILE`."
            )
        return found

    def rows(self, reference: str) -> list[Row]:
        name, _, sheet = reference.partition("#")
        found = self.find(name, TABLES)
        return [
            Row(f"{path.name}, {it.place}", it.values) for path in found for it in self.rows_of(path, sheet or None)
        ]

    def filled(self, value: Any) -> Any:
        if not (isinstance(value, str) and value.startswith(FILE)):
            return value
        texts = [read_text(path).strip() for path in self.find(value, TEXTS)]
        return texts[0] if len(texts) == 1 else texts


def _is_in_sight(path: Path, folder: Path) -> bool:
    return path.is_relative_to(folder) and not any(part.startswith(".") for part in path.relative_to(folder).parts)


def are_tests(rows: list[Row], names: list[str]) -> bool:
    if len(rows) == 1 and is_a_config(rows[0].values):
        return True
    if "assert" in names:
        return any(isinstance(row.values.get("assert"), list) for row in rows)
    return "vars" in names and set(names) <= _OWN_KEYS


def as_rows(rows: list[Row], files: ConfigFiles) -> list[Row]:
    config = rows[0].values if len(rows) == 1 and is_a_config(rows[0].values) else {}
    default = _mapping(config.get("defaultTest"), "defaultTest", files)
    tests = _in_config(config, files) if config else iter(rows)
    each = (row for test in tests for row in _rows(test.place, _merged(default, test, files), config, files))
    if len(found := list(islice(each, MOST_CASES + 1))) > MOST_CASES:
        raise InputError(f"its tests make over {MOST_CASES:,} cases. Split it.")
    return found


def _in_config(config: Fields, files: ConfigFiles) -> Iterator[Row]:
    yield from _listed(config.get("tests"), "test", files)
    for scenario in _listed(config.get("scenarios"), "scenario", files):
        shared, tests = ([*_listed(scenario.values.get(key), key, files)] for key in ("config", "tests"))
        for common, test in product(shared or [Row("", {})], tests or [Row("test 1", {})]):
            yield Row(f"{scenario.place}, {test.place}", _merged(common.values, test, files))


def _listed(value: Any, noun: str, files: ConfigFiles) -> Iterator[Row]:
    for number, item in enumerate(value if isinstance(value, list) else filter(None, [value]), 1):
        if isinstance(item, dict) and "path" not in item:
            yield Row(f"{noun.removesuffix('s')} {number}", item)
            continue
        for row in files.rows(as_text(item["path"] if isinstance(item, dict) else item)):
            if row.values.keys() & {"vars", "assert", "tests"}:
                yield row
            else:
                own = {name: cell for name, cell in row.values.items() if promptfoo.is_column(name)}
                yield Row(row.place, own | {"vars": {k: v for k, v in row.values.items() if k not in own}})


def _mapping(value: Any, place: str, files: ConfigFiles) -> Fields:
    if isinstance(value, str) and value.lower().endswith(DATA):
        return {key: item for row in files.rows(value) for key, item in row.values.items()}
    if not isinstance(value, dict | None):
        raise InputError(f"{place} must hold names and values, as in `name: value`. Correct it.")
    return value or {}


def _merged(default: Fields, test: Row, files: ConfigFiles) -> Fields:
    merged = default | test.values
    for key in ("vars", "metadata", "options"):
        theirs, own = (_mapping(each.get(key), f"{test.place}: {key}", files) for each in (default, test.values))
        merged[key] = theirs | own
    sources = [test.values] if merged["options"].get("disableDefaultAsserts") else [default, test.values]
    lists = [each.get("assert") or [] for each in sources]
    if not all(isinstance(each, list) for each in lists):
        raise InputError(f"{test.place}: assert must be a list. Start each assertion with '- type:'.")
    return merged | {"assert": [assertion for each in lists for assertion in each]}


def _rows(place: str, test: Fields, config: Fields, files: ConfigFiles) -> Iterator[Row]:
    """A variable that is a list of texts makes a test of each."""
    options = test["options"]
    own = {key: value for key, value in test.items() if key not in _OWN_KEYS}
    own |= {f"__{key}": value for key in ("prefix", "suffix", "transform") if (value := options.get(key))}
    own |= {"__threshold": test["threshold"]} if "threshold" in test else {}
    own |= {promptfoo.LISTED: [_resolved(it, config, files) for it in test["assert"]]} if test["assert"] else {}
    own |= promptfoo.metadata_columns(test["metadata"])
    choices = {}
    for name, given in test["vars"].items():
        value = files.filled(given)
        varies = (
            isinstance(value, list) and value and isinstance(value[0], str) and not options.get("disableVarExpansion")
        )
        choices[name] = [*map(files.filled, value)] if varies else [value]
    if math.prod(map(len, choices.values())) > MOST_CASES:
        raise InputError(f"the lists in the vars of {place} make over {MOST_CASES:,} cases. Shorten them.")
    for values in product(*choices.values()):
        chosen = dict(zip(choices, values, strict=True))
        filled = {name: promptfoo.filled(it, chosen) if isinstance(it, str) else it for name, it in chosen.items()}
        yield Row(place, {f"vars.{name}": value for name, value in filled.items()} | own)


def _resolved(assertion: Any, config: Fields, files: ConfigFiles) -> Any:
    """With a `$ref` to the config followed, and a value that is a text file read."""
    if isinstance(assertion, dict) and as_text(reference := assertion.get("$ref", "")).startswith("#/"):
        target: Any = config
        for key in reference[2:].split("/"):
            target = target.get(key) if isinstance(target, dict) else None
        assertion = target or assertion
    if isinstance(assertion, dict) and as_text(assertion.get("value")).lower().endswith((".txt", ".md")):
        return assertion | {"value": files.filled(assertion["value"])}
    return assertion
