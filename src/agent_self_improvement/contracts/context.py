"""Choosing what enters a prompt besides the instructions and the input."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.llm import Message
from agent_self_improvement.contracts.memory import Fact
from agent_self_improvement.contracts.records import Record


class ContextItem(Record):
    """Names a piece of context without holding its text, so that the text stays erasable."""

    kind: Literal["example", "turn", "fact", "user_fact"]
    ref: str
    tokens: int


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


@dataclass(frozen=True)
class ContextPack:
    examples: tuple[Case, ...] = ()
    history: tuple[Message, ...] = ()
    included: tuple[ContextItem, ...] = ()
    left_out: tuple[ContextItem, ...] = ()
    facts: tuple[Fact, ...] = ()


class ContextSelector(Protocol):
    def select(self, query: ContextQuery) -> ContextPack:
        """The same query always gives the same pack, and the pack fits the budget."""


class Embedder(Protocol):
    def embed(self, texts: Sequence[str], *, keep: bool = False) -> list[bytes]:
        """A unit vector of float32 for each text. `keep` stores them for later processes.

        Raises SetupError when there is no embedding model to be had.
        """
