"""Choosing what enters a prompt besides the instructions and the input."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.llm import Message
from agent_self_improvement.contracts.memory import Fact
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.text import estimate_tokens

TOKENS_AROUND_A_SUMMARY = 25


class ContextItem(Record):
    """Names a piece of context without holding its text, so that the text stays erasable."""

    kind: Literal["example", "turn", "summary", "fact", "user_fact"]
    ref: str
    tokens: int


def exchanges_in(history: Sequence[Message]) -> list[list[Message]]:
    """Each user turn with the replies to it, which are kept or left out together."""
    groups: list[list[Message]] = []
    for turn in history:
        if turn.role == "user" or not groups:
            groups.append([])
        groups[-1].append(turn)
    return groups


@dataclass(frozen=True)
class Summary:
    text: str
    exchanges: int
    """It stands for this many of the history's first."""

    @property
    def tokens(self) -> int:
        return estimate_tokens(self.text) + TOKENS_AROUND_A_SUMMARY


@dataclass(frozen=True)
class ContextQuery:
    blueprint: Blueprint
    input: str
    history: tuple[Message, ...]
    budget: int
    with_examples: bool = True
    under_test: Case | None = None
    """Neither this case nor its group may serve as an example."""
    facts: Sequence[Fact] = ()
    """Those that were recalled, the best first."""
    summary: Summary | None = None


@dataclass(frozen=True)
class Guess:
    """What a classifier makes of an input."""

    labels: tuple[str, ...]
    shortlist: tuple[str, ...]
    """The likeliest first."""
    confidence: float
    """The chance that the first is right."""


@dataclass(frozen=True)
class Choice:
    """The values that an argument may take for one input. With none, it is to be left out."""

    values: tuple[str | int | float, ...]
    is_required: bool = False


@dataclass(frozen=True)
class ToolOffer:
    """What the cases say of the tools that an input needs."""

    unlikely: frozenset[str]
    arguments: Mapping[str, Mapping[str, Choice]]
    """By tool. An argument that is not here is free."""


@dataclass(frozen=True)
class ContextPack:
    examples: tuple[Case, ...] = ()
    history: tuple[Message, ...] = ()
    included: tuple[ContextItem, ...] = ()
    left_out: tuple[ContextItem, ...] = ()
    facts: tuple[Fact, ...] = ()
    preamble: str = ""
    """An application's own system message."""
    summary: str = ""
    """Of the turns before `history`."""
    guess: Guess | None = None
    """None when memory had something to say, since a correction must be able to overrule the classifier."""
    offer: ToolOffer | None = None
    """None then too, and in a later turn, whose arguments may come from an earlier one."""


class ContextSelector(Protocol):
    def select(self, query: ContextQuery) -> ContextPack:
        """The same query always gives the same pack, and the pack fits the budget."""

    def neighbours(self, texts: Sequence[str], of: Sequence[int], count: int) -> Iterator[list[tuple[int, float]]]:
        """For each position in `of`, up to `count` other texts, nearest first: the position and a nearness up to 1."""


class Embedder(Protocol):
    def embed(self, texts: Sequence[str], *, keep: bool = False) -> list[bytes]:
        """A unit vector of float32 for each text. `keep` stores them for later processes.

        Raises SetupError when there is no embedding model to be had.
        """
