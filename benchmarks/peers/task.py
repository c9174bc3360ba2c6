"""A task's folder, and the one rule by which every system's answers are marked."""

import ast
import csv
import inspect
import json
import math
import re
import runpy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from agent_self_improvement._util.loop import wait_for
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.llm import ToolCall
from agent_self_improvement.evals.scorers.function import FunctionScorer
from agent_self_improvement.evals.scorers.json_fields import JsonFields
from agent_self_improvement.testing import samples
from agent_self_improvement.tools.arguments import comparable
from agent_self_improvement.tools.function_tool import FunctionTool

NUMBER = re.compile(r"-?\d+(?:\.\d+)?")


@dataclass(frozen=True)
class Task:
    """`folder` holds `prompt.txt`, `cases` and `test` as CSV or JSON Lines, and perhaps `tools.py` or `scoring.py`."""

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
        return self._functions("tools.py")

    @cached_property
    def specs(self):
        return tuple(FunctionTool(name, function).spec for name, function in self.tools.items())

    @cached_property
    def scorer(self):
        if self._own_scorer:
            return self._own_scorer.name
        if self.tools:
            return "calls"
        if all(samples.case(row["input"], row["expected"]).expected_json for row in self.cases):
            return "json"
        return "number" if all(NUMBER.fullmatch(str(row["expected"])) for row in self.cases) else "exact"

    @property
    def expects_replies(self):
        """Whether `expected` is itself a right reply. To a task's own scorer it may be anything."""
        return not self._own_scorer

    @cached_property
    def labels(self):
        return tuple(sorted({row["expected"] for row in self.cases})) if self.scorer == "exact" else ()

    def longest_reply(self, endpoint):
        """In tokens. No label comes near it, and a model that rambles on is wrong anyway."""
        return 32 if self.scorer == "exact" else endpoint.max_output_tokens

    def mark(self, row, answer):
        """A score and its reason. `answer` is text, or for a task with tools a list of `{"name", "arguments"}`."""
        if scorer := self._own_scorer or (self.scorer == "json" and JsonFields()):
            made = {"calls": [ToolCall(**call) for call in answer]} if self.tools else {"output": answer}
            run = samples.run(input=row["input"], **made)
            score = wait_for(scorer.score(samples.case(row["input"], row["expected"]), run, None))
            return score.value, score.reason or "Right." * (score.value == 1)
        return (1.0, "Right.") if self._is_right(row, answer) else (0.0, f"Wrong. Expected: {row['expected']}")

    def _is_right(self, row, answer):
        if self.scorer == "calls":
            return _calls(answer) == _calls(row["expected"])
        if self.scorer == "number":
            numbers = NUMBER.findall(str(answer).replace(",", ""))
            return bool(numbers) and math.isclose(float(numbers[-1]), float(row["expected"]))
        return str(answer).strip().casefold() == row["expected"].casefold()

    @cached_property
    def _own_scorer(self):
        if not (self.folder / "scoring.py").exists():
            return None
        functions = self._functions("scoring.py")
        names = [name for name, it in functions.items() if [*inspect.signature(it).parameters] == ["case", "run"]]
        if len(names) != 1:
            raise InputError(f"{self.folder / 'scoring.py'} must define exactly one function of (case, run).")
        return FunctionScorer(f"scoring:{names[0]}", functions[names[0]], "")

    def _functions(self, file):
        if not (source := self.folder.resolve() / file).exists():
            return {}
        names = [node.name for node in ast.parse(source.read_bytes()).body if isinstance(node, ast.FunctionDef)]
        functions = runpy.run_path(str(source))
        return {name: functions[name] for name in names}

    def _rows(self, name):
        if len(paths := [*self.folder.glob(f"{name}.*")]) != 1:
            raise InputError(f"{self.folder} must hold either {name}.csv or {name}.jsonl.")
        with (path := paths[0]).open(newline="", encoding="utf-8") as file:
            rows = csv.DictReader(file) if path.suffix == ".csv" else map(json.loads, file)
            return [{"input": row["input"], "expected": row["expected"]} for row in rows]


def as_calls(calls: tuple[ToolCall, ...]):
    return [{"name": call.name, "arguments": call.arguments} for call in calls]


def _calls(calls):
    return [(call["name"], comparable(call["arguments"], None)) for call in calls]
