"""Finds an erased user's wording in text that has no record of where it came from, and takes it out."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import regex

from agent_self_improvement.contracts.artifacts import RULES_HEADING
from agent_self_improvement.contracts.memory import terms_of
from agent_self_improvement.contracts.runs import ERASED
from agent_self_improvement.contracts.text import WORD, words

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
    """Without the commonest words of English, which tell nothing of anyone."""
    return {word for word in {word for text in texts for word in phrase(text)} if terms_of(word)}


def line_key(line: str) -> str:
    """The same for a line and for an item of a list that says it."""
    return _BULLET.sub("", line.strip())


@dataclass(frozen=True)
class Wording:
    passages: Collection[Phrase] = ()
    """What the user wrote, and what was written to or about them."""
    telling: Collection[str] = ()
    """The words that make a stretch of a passage theirs."""
    alone: Collection[str] = ()
    """The words that go wherever they stand."""
    whole: Collection[Phrase] = ()
    """The passages that go even with no telling word."""
    lines: Mapping[str, str] = field(default_factory=dict)
    """Lines that a model wrote from their text, each with what it had replaced."""

    def is_in(self, text: str) -> bool:
        return self.removed_from(text) != text

    def removed_from(self, text: str, mark: str = ERASED) -> str:
        if not (self.telling or self.alone or self.whole):
            return text
        found = list(_WORD.finditer(text))
        doomed = {at for stretch in self._stretches([_plain(each[0]) for each in found]) for at in stretch}
        pieces, done = [], 0
        for at in sorted(doomed):
            gap = text[done : found[at].start()]
            if at - 1 not in doomed or gap.strip(" "):  # What stands between words may be markup.
                pieces += [gap, mark]
            done = found[at].end()
        return "".join([*pieces, text[done:]])

    def removed_from_document(self, text: str) -> str:
        """For a prompt or a rubric. A model's line goes whole. One that a person has reworded loses only the user's."""
        kept = []
        for line in text.splitlines(keepends=True):
            earlier = self.lines.get(line_key(line))
            kept.append(line if earlier is None else earlier and f"{earlier}\n")
        result = self.removed_from("".join(kept))
        if result != text and result.rstrip().endswith(f"\n{RULES_HEADING}"):
            return f"{result.rstrip().removesuffix(RULES_HEADING).rstrip()}\n"
        return result

    def _stretches(self, said: Sequence[str]) -> Iterator[range]:
        start = 0
        for at, word in enumerate(said):
            if word in self.alone:
                yield range(at, at + 1)
            for passage in self._by_first_word.get(word, ()):
                if tuple(said[at : at + len(passage)]) == passage:
                    yield range(at, at + len(passage))
            if tuple(said[at : at + 2]) not in self._pairs:
                if at > start and any(each in self.telling for each in said[start : at + 1]):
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
