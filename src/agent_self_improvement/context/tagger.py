"""Finds the arguments of one tool among an input's words, with a conditional random field fitted on cases."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np

from agent_self_improvement.contracts.components.context import Embedder
from agent_self_improvement.text.words import tokens

Features = dict[str, str | float]

OUTSIDE, BEGINS, CONTINUES = "O", "B", "I"
MEANING_DIMENSIONS, MEANING_WEIGHT = 32, 3.0
"""Each word also has a place among the others, so that an unseen city can be told from an unseen dish."""
TRAINING = {"c2": 0.05, "max_iterations": 40, "feature.possible_transitions": True, "feature.minfreq": -1e9}
NEGLIGIBLE_CHANCE = 0.01


class Lexicon:
    """Turns a text into the features of each of its words."""

    def __init__(self, texts: Sequence[str], embedder: Embedder) -> None:
        self._embedder = embedder
        words = sorted({word for text in texts for word in _words(text)})
        vectors = np.array([np.frombuffer(each, np.float32) for each in embedder.embed(words, keep=True)])
        self._centre = vectors.mean(axis=0)
        centred = vectors - self._centre
        self._axes = MEANING_WEIGHT * np.linalg.eigh(centred.T @ centred)[1][:, -MEANING_DIMENSIONS:]
        self._places = dict(zip(words, (centred @ self._axes).tolist(), strict=True))

    def features(self, text: str) -> list[Features]:
        spelled = ["", "", *(token[0] for token in tokens(text)), "", ""]
        folded, shapes = [word.casefold() for word in spelled], [*map(_shape, spelled)]
        return [
            {
                "bias": 1.0,
                "prefix": folded[at][:3],
                "suffix": folded[at][-3:],
                "size": f"{min(len(spelled[at]), 5)}{shapes[at]}",
                "before": " ".join(folded[at - 2 : at]),
                "after": " ".join(folded[at + 1 : at + 3]),
                **{f"word{step}": folded[at + step] for step in range(-2, 3)},
                **{f"shape{step}": shapes[at + step] for step in range(-1, 2)},
                **{f"meaning{axis}": value for axis, value in enumerate(self._place(folded[at]))},
            }
            for at in range(2, len(spelled) - 2)
        ]

    def _place(self, word: str) -> list[float]:
        """A word of a live input is not kept, as it may have to be erased."""
        if word in self._places:
            return list(self._places[word])
        return list(((np.frombuffer(self._embedder.embed([word])[0], np.float32) - self._centre) @ self._axes).tolist())


class Tagger:
    """Not safe to share between threads."""

    def __init__(self, samples: Sequence[tuple[str, Mapping[str, str]]], lexicon: Lexicon) -> None:
        """Each sample is an input, and the text of each argument that was copied from it."""
        import pycrfsuite

        self._lexicon, self._field = lexicon, pycrfsuite.Tagger()
        self._outside = set[str]()
        trainer = pycrfsuite.Trainer(params=TRAINING, verbose=False)
        for text, arguments in samples:
            trainer.append(lexicon.features(text), tags := _tags(text, arguments))
            self._outside.update(word for word, tag in zip(_words(text), tags, strict=True) if tag == OUTSIDE)
        with tempfile.TemporaryDirectory() as folder:
            trainer.train(path := str(Path(folder, "field")))
            self._field.open(path)

    def arguments(self, text: str, least_chance: float) -> dict[str, str] | None:
        """The likeliest span of the text for each argument. No two overlap.

        None if a span leaves a word beside it that no sample has outside a value, as it may well belong.
        """
        places, tags = tokens(text), self._field.labels()
        self._field.set(self._lexicon.features(text))
        marginals = {tag: [self._field.marginal(tag, at) for at in range(len(places))] for tag in tags}
        spans = [
            (chance, name, first, last)
            for name in (tag[1:] for tag in tags if tag[0] == BEGINS)
            for first, last, chance in _spans(
                marginals[BEGINS + name], [*marginals.get(CONTINUES + name, [0.0] * len(places)), 0.0]
            )
            if chance >= least_chance
        ]
        found, taken = dict[str, str](), set[int]()
        for _, name, first, last in sorted(spans, reverse=True):
            if name not in found and taken.isdisjoint(range(first, last + 1)):
                found[name] = text[places[first].start() : places[last].end()]
                taken.update(range(first, last + 1))
        beside = {at + step for at in taken for step in (-1, 1)} - taken
        is_doubtful = any(at in beside and word not in self._outside for at, word in enumerate(_words(text)))
        return None if is_doubtful or not found else found


def is_copied(value: str, text: str) -> bool:
    return BEGINS in _tags(text, {"": value})


def _spans(begins: Sequence[float], continues: Sequence[float]) -> Iterator[tuple[int, int, float]]:
    """A span's chance is taken from its words' own, as if each depended only on the one before."""
    for first, chance in enumerate(begins):
        for last in range(first, len(begins)):
            if chance < NEGLIGIBLE_CHANCE:
                break
            goes_on = min(1, continues[last + 1] / (begins[last] + continues[last]))
            yield first, last, chance * (1 - goes_on)
            chance *= goes_on


def _tags(text: str, arguments: Mapping[str, str]) -> list[str]:
    """The longest value is placed first, so that a short one is not found inside it."""
    words = _words(text)
    tags = [OUTSIDE] * len(words)
    for name, value in sorted(arguments.items(), key=lambda argument: -len(argument[1])):
        sought = _words(value)
        for start in range(len(words) if sought else 0):
            span = slice(start, start + len(sought))
            if words[span] == sought and set(tags[span]) == {OUTSIDE}:
                tags[span] = [BEGINS + name, *[CONTINUES + name] * (len(sought) - 1)]
                break
    return tags


def _words(text: str) -> list[str]:
    return [token[0].casefold() for token in tokens(text)]


def _shape(word: str) -> str:
    """'McD-12' has the shape 'XxX-9'."""
    kinds = ("X" if char.isupper() else "x" if char.isalpha() else "9" if char.isdigit() else char for char in word)
    return "".join(kind for kind, _ in groupby(kinds))
