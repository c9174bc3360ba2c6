"""A task's folder, and the one rule by which every system's answers are marked."""

import ast
import csv
import json
import math
import re
import runpy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from agent_self_improvement.contracts.llm import ToolCall
from agent_self_improvement.contracts.tools import comparable
from agent_self_improvement.tools.function_tool import FunctionTool

NUMBER = re.compile(r"-?\d+(?:\.\d+)?")


@dataclass(frozen=True)
class Task:
    """`folder` holds `prompt.txt`, `cases` and `test` as CSV or JSON Lines, and `tools.py` if the task has tools."""

    folder: Path

    @cached_property
    def prompt(self):
        return (self.folder / "prompt.txt").read_text()

    @cached_property
    def cases(self):
        return self._rows("cases")

    @cached_property
    def test(self):
        return self._rows("test")

    @cached_property
    def tools(self):
        if not (source := self.folder / "tools.py").exists():
            return {}
        names = [node.name for node in ast.parse(source.read_bytes()).body if isinstance(node, ast.FunctionDef)]
        functions = runpy.run_path(source)
        return {name: functions[name] for name in names}

    @cached_property
    def specs(self):
        return tuple(FunctionTool(name, function).spec for name, function in self.tools.items())

    @cached_property
    def scorer(self):
        if self.tools:
            return "calls"
        return "number" if all(NUMBER.fullmatch(row["expected"]) for row in self.cases) else "exact"

    @cached_property
    def labels(self):
        return tuple(sorted({row["expected"] for row in self.cases})) if self.scorer == "exact" else ()

    @property
    def longest_reply(self):
        """In tokens. No label comes near it, and a model that rambles on is wrong anyway."""
        return 32 if self.scorer == "exact" else 256

    def is_right(self, row, answer):
        """`answer` is text, or for a task with tools a list of `{"name": ..., "arguments": ...}`."""
        if self.scorer == "calls":
            return _calls(answer) == _calls(row["expected"])
        if self.scorer == "number":
            numbers = NUMBER.findall(str(answer).replace(",", ""))
            return bool(numbers) and math.isclose(float(numbers[-1]), float(row["expected"]))
        return str(answer).strip().casefold() == row["expected"].casefold()

    def _rows(self, name):
        (path,) = self.folder.glob(f"{name}.*")
        with path.open(newline="") as file:
            rows = csv.DictReader(file) if path.suffix == ".csv" else map(json.loads, file)
            return [{"input": row["input"], "expected": row["expected"]} for row in rows]


def as_calls(calls: tuple[ToolCall, ...]):
    return [{"name": call.name, "arguments": call.arguments} for call in calls]


def _calls(calls):
    return [(call["name"], comparable(call["arguments"], None)) for call in calls]
