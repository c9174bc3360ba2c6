"""Finds an erased user's wording in text that has no record of where it came from, and takes it out."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import regex

from agent_self_improvement.contracts.artifacts import RULES_HEADING
from agent_self_improvement.contracts.events import ERASED
from agent_self_improvement.text.terms import terms_of
from agent_self_improvement.text.words import WORD, words

Phrase = tuple[str, ...]

# Escapes, entities, tags' names and style sheets are passed over, so the same words are found in JSON, XML and HTML.
_WORD = regex.compile(
    rf"(?:\\[nrt]|\\u[0-9a-f]{{4}}|&#?\w+;|</\w+>|<(?:div|td|tr|th|p|span)\b|(?s:<style>.*?</style>))(*SKIP)(*FAIL)|{WORD}",
    regex.V1,
)
_BULLET = regex.compile(r"^[-*] +")


def phrase(text: str) -> Phrase:
    return tuple(map(_plain, _WORD.findall(text)))


def vocabulary(texts: Iterable[str]) -> set[str]:
    """Returns the texts' words, without English stop words, which identify nobody."""
    return {word for word in {word for text in texts for word in phrase(text)} if terms_of(word)}


def line_key(line: str) -> str:
    """Normalises a line, so that it matches with or without a list bullet."""
    return _BULLET.sub("", line.strip())


@dataclass(frozen=True)
class Wording:
    passages: Collection[Phrase] = ()
    """What the user wrote, and what was written to or about them."""
    identifying: Collection[str] = ()
    """Words that identify the user. A quote from a passage is erased if it holds one."""
    alone: Collection[str] = ()
    """Words that are erased wherever they appear."""
    whole: Collection[Phrase] = ()
    """Passages that are erased even if they hold no identifying word."""
    lines: Mapping[str, str] = field(default_factory=dict)
    """Lines that a model wrote from their text, each with what it had replaced."""

    def is_in(self, text: str) -> bool:
        return self.removed_from(text) != text

    def removed_from(self, text: str, mark: str = ERASED) -> str:
        if not (self.identifying or self.alone or self.whole):
            return text
        found = list(_WORD.finditer(text))
        matched = {at for span in self._spans([_plain(each[0]) for each in found]) for at in span}
        pieces, done = [], 0
        for at in sorted(matched):
            gap = text[done : found[at].start()]
            if at - 1 not in matched or gap.strip(" "):  # What stands between words may be markup.
                pieces += [gap, mark]
            done = found[at].end()
        return "".join([*pieces, text[done:]])

    def removed_from_document(self, text: str) -> str:
        """Erases from a prompt or a rubric.

        A line that a model wrote is removed whole. A line that a person has reworded loses only the user's words.
        """
        kept = []
        for line in text.splitlines(keepends=True):
            earlier = self.lines.get(line_key(line))
            kept.append(line if earlier is None else earlier and f"{earlier}\n")
        result = self.removed_from("".join(kept))
        if result != text and result.rstrip().endswith(f"\n{RULES_HEADING}"):
            return f"{result.rstrip().removesuffix(RULES_HEADING).rstrip()}\n"
        return result

    def _spans(self, said: Sequence[str]) -> Iterator[range]:
        start = 0
        for at, word in enumerate(said):
            if word in self.alone:
                yield range(at, at + 1)
            for passage in self._by_first_word.get(word, ()):
                if tuple(said[at : at + len(passage)]) == passage:
                    yield range(at, at + len(passage))
            if tuple(said[at : at + 2]) not in self._pairs:
                if at > start and any(each in self.identifying for each in said[start : at + 1]):
                    yield range(start, at + 1)
                start = at + 1

    @cached_property
    def _pairs(self) -> set[Phrase]:
        return {pair for passage in self.passages for pair in pairwise(passage)}

    @cached_property
    def _by_first_word(self) -> Mapping[str, list[Phrase]]:
        index = defaultdict(list)
        for passage in filter(None, self.whole):
            index[passage[0]].append(passage)
        return index


def _plain(word: str) -> str:
    return word.lower() if word.isascii() else "".join(words(word))
