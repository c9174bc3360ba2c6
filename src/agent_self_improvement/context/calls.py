"""Says which tools an input is likely to need, and guesses their arguments."""

import threading
import zlib
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from pydantic import JsonValue
from pydantic_core import from_json

from agent_self_improvement.context.answers import FEWEST_CASES, known_values
from agent_self_improvement.context.classifier import LabelClassifier
from agent_self_improvement.context.tagger import Lexicon, Tagger, is_copied
from agent_self_improvement.contracts.artifacts import ExampleSet
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.components.context import CallHint, Embedder
from agent_self_improvement.contracts.llm import ToolCall
from agent_self_improvement.text.formatting import as_text
from agent_self_improvement.text.words import tokens

LIKELY, SHORTLIST = 0.5, 3
COPIED_SHARE = 0.95
MOST_TOKENS, MOST_CASES_A_TOOL = 200, 400
FOLDS = 5
"""A case under test is tagged by a field that never saw its fifth of the cases."""


class CallAdviser:
    def __init__(self, pool: Sequence[Case], embedder: Embedder) -> None:
        self._classifier = LabelClassifier(pool, embedder, _tools_called)
        calls = defaultdict[str, list[Case]](list)
        for case in pool:
            for name in {call.name for call in case.expected_calls or ()}:
                calls[name].append(case)
        self._tools = {name: _Arguments(name, cases[:MOST_CASES_A_TOOL], embedder) for name, cases in calls.items()}
        self._groups = {case.group for case in pool}

    def advise(self, text: str, recipe: ExampleSet, group: str | None) -> tuple[CallHint | None, list[Case]]:
        """And the examples to show. There is a hint only where one kind of case is likelier than all the rest."""
        guess = self._classifier.guess(text, SHORTLIST, group)
        is_likely = guess.confidence >= LIKELY
        labels = guess.shortlist[: 1 if is_likely else SHORTLIST]
        shown = [case for case in self._classifier.nearest(text, labels, recipe.count, group) if case.has_a_reply]
        if not (is_likely and recipe.least_chance and labels[0]):
            return None, shown
        fold = _fold(group) if group and group in self._groups else None
        calls, values = [], dict[str, list[str]]()
        for name in labels[0].split():
            if (arguments := self._tools[name].guess(text, recipe.least_chance, fold)) is None:
                return None, shown
            calls.append(ToolCall(name=name, arguments=arguments))
            values |= self._tools[name].usual
        return CallHint(tuple(calls), values), shown


class _Arguments:
    """What the cases show of one tool's arguments."""

    def __init__(self, tool: str, cases: Sequence[Case], embedder: Embedder) -> None:
        self._embedder, self._lock, self._taggers = embedder, threading.Lock(), dict[int | None, Tagger]()
        calls = [(case, call.arguments) for case in cases for call in case.expected_calls or () if call.name == tool]
        self._values = values = defaultdict[str, list[JsonValue]](list)
        copies = defaultdict[str, int](int)
        for case, arguments in calls:
            for name, value in arguments.items():
                if value is not None:
                    values[name].append(value)
                    copies[name] += isinstance(value, str | int | float) and is_copied(as_text(value), case.input)
        # A tool that one input calls twice has two values for an argument, and a tagger cannot pair them up.
        self._calls = [each for each in calls if _is_short(each[0].input)] if len(calls) == len(cases) else []
        enough = len(self._calls) >= FEWEST_CASES
        self._copied = {name for name in values if enough and copies[name] >= COPIED_SHARE * len(values[name])}
        self.usual = {name: it for name in values if name not in self._copied and (it := known_values(values[name]))}

    def guess(self, text: str, least_chance: float, fold: int | None) -> dict[str, JsonValue] | None:
        """The arguments that are copied from the text. None where a guess could mislead."""
        if not (self._copied and _is_short(text)):
            return None
        with self._lock:
            spans = self._tagger(fold).arguments(text, least_chance)
        return None if spans is None else {name: self._typed(name, span) for name, span in spans.items()}

    def _typed(self, name: str, span: str) -> JsonValue:
        if not any(isinstance(value, str) for value in self._values[name]):
            with suppress(ValueError):
                number: JsonValue = from_json(span, allow_inf_nan=False)
                return number
        return span

    def _tagger(self, fold: int | None) -> Tagger:
        if fold not in self._taggers:
            samples = [
                (
                    case.input,
                    {name: as_text(it) for name, it in given.items() if name in self._copied and it is not None},
                )
                for case, given in self._calls
                if _fold(case.group) != fold
            ]
            self._taggers[fold] = Tagger(samples, self._lexicon)
        return self._taggers[fold]

    @cached_property
    def _lexicon(self) -> Lexicon:
        return Lexicon([case.input for case, _ in self._calls], self._embedder)


def _tools_called(case: Case) -> str:
    return " ".join(sorted({call.name for call in case.expected_calls or ()}))


def _fold(group: str) -> int:
    return zlib.crc32(group.encode()) % FOLDS


def _is_short(text: str) -> bool:
    return 0 < len(tokens(text)) <= MOST_TOKENS
