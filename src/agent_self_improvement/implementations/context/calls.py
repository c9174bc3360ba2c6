"""Says which tools an input is likely to need, and which values their arguments are likely to take."""

import threading
import zlib
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from pydantic import JsonValue
from pydantic_core import from_json

from agent_self_improvement.contracts.answers import FEWEST_CASES, known_values
from agent_self_improvement.contracts.artifacts import ExampleSet
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.context import Choice, Embedder, ToolOffer
from agent_self_improvement.contracts.text import as_text, tokens
from agent_self_improvement.implementations.context.classifier import LabelClassifier
from agent_self_improvement.implementations.context.tagger import Lexicon, Tagger, is_copied

SURE, SHORTLIST = 0.9, 3
NO_CALL = ""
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

    def advise(self, text: str, recipe: ExampleSet, group: str | None) -> tuple[ToolOffer | None, list[Case]]:
        """And the examples to show. An input that is unlike every case, or likely needs no tool, gets no offer."""
        guess, _ = self._classifier.guess(text, SHORTLIST, group)
        labels = guess.shortlist[: 1 if guess.confidence >= SURE else SHORTLIST]
        likely = {name for label in labels for name in label.split()}
        shown = [case for case in self._classifier.nearest(text, labels, recipe.count, group) if case.has_a_reply]
        if not guess.confidence or NO_CALL in labels[:1]:
            return None, shown
        fold, least = _fold(group) if group and group in self._groups else None, recipe.least_chance
        arguments = {name: self._tools[name].choices(text, least, fold) for name in likely} if least else {}
        return ToolOffer(frozenset(self._tools.keys() - likely), arguments), shown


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

    def choices(self, text: str, least_chance: float, fold: int | None) -> dict[str, Choice]:
        known = {name: known_values(values) for name, values in self._values.items() if name not in self._copied}
        choices = {name: Choice(tuple(values)) for name, values in known.items() if values}
        if self._copied and _is_short(text):
            with self._lock:
                chances = self._tagger(fold).chances(text)
            held = {name: self._choice(name, spans, least_chance) for name, spans in chances.items()}
            choices |= {name: choice for name, choice in held.items() if choice}
        return choices

    def _choice(self, name: str, spans: dict[str, float], least_chance: float) -> Choice | None:
        """None leaves it to the model: a number that is spelled out is no span to copy."""
        ranked, is_present = sorted(spans, key=lambda span: -spans[span]), sum(spans.values())
        if is_present < least_chance:
            return Choice(())
        likely = [span for span in ranked if spans[span] >= least_chance] or ranked[:SHORTLIST]
        is_text = any(isinstance(value, str) for value in self._values[name])
        values = likely if is_text else [number for span in likely for number in _number(span)]
        return Choice(tuple(values), is_present > 1 - least_chance) if len(values) == len(likely) else None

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


def _number(span: str) -> list[int | float]:
    with suppress(ValueError):
        number = from_json(span, allow_inf_nan=False)
        return [number] if type(number) in (int, float) else []
    return []
