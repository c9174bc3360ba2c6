"""Fills a token budget with the conversation's latest turns and the best examples."""

import threading
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice

from agent_self_improvement.contracts.artifacts import EXAMPLES, ExampleSet
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.context import ContextItem, ContextPack, ContextQuery, Embedder
from agent_self_improvement.contracts.llm import TOKENS_AROUND_A_MESSAGE, Message
from agent_self_improvement.contracts.text import estimate_tokens
from agent_self_improvement.implementations.context.ranking import Index

EXAMPLES_RESERVE = 0.5
"""A long conversation cannot push the examples out of this share of the budget."""


class BudgetedSelector:
    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._index = lru_cache(maxsize=4)(self._build_index)
        self._indexing = threading.Lock()

    def select(self, query: ContextQuery) -> ContextPack:
        examples = [(_example_item(case), case) for case in self._examples(query)]
        exchanges = _exchanges(query.history)[::-1]
        room = query.budget - min(sum(item.tokens for item, _ in examples), int(query.budget * EXAMPLES_RESERVE))

        included: list[ContextItem] = []
        history: list[Message] = []
        for item, turns in exchanges:
            if (room := room - item.tokens) < 0:
                break  # A gap in a conversation misleads more than a late start.
            included.append(item)
            history[:0] = turns

        room = query.budget - sum(item.tokens for item in included)
        shown: list[Case] = []
        for item, case in examples:
            if item.tokens <= room:
                room -= item.tokens
                included.append(item)
                shown.insert(0, case)  # The best goes last, where a model heeds it most.

        left_out = [item for item, _ in (*exchanges, *examples) if item not in included]
        return ContextPack(tuple(shown), tuple(history), tuple(included), tuple(left_out))

    def _examples(self, query: ContextQuery) -> list[Case]:
        recipe, pool = query.blueprint.get(EXAMPLES, ExampleSet), query.blueprint.examples
        if not (recipe and pool and query.with_examples):
            return []
        ranked: Iterable[Case] = pool
        if recipe.ranking:
            with self._indexing:
                index = self._index(tuple(case.input for case in pool), recipe.ranking == "hybrid")
            ranked = (pool[position] for position in index.nearest_first(query.input))
        if tested := query.under_test:
            ranked = (case for case in ranked if case.group != tested.group and case.opening != tested.opening)
        return list(islice(ranked, recipe.count))

    def _build_index(self, texts: tuple[str, ...], with_embeddings: bool) -> Index:
        return Index(texts, self._embedder if with_embeddings else None)


def _example_item(case: Case) -> ContextItem:
    own = estimate_tokens(case.input + case.wanted) + 2 * TOKENS_AROUND_A_MESSAGE
    results = sum(estimate_tokens(recording.model_dump_json()) for recording in case.recordings)
    earlier = sum(turn.estimated_tokens for turn in case.history)
    return ContextItem(kind="example", ref=case.id, tokens=own + results + earlier)


def _exchanges(history: Sequence[Message]) -> list[tuple[ContextItem, list[Message]]]:
    """Each user turn with the replies to it, which are kept or left out together."""
    groups: list[list[Message]] = []
    for turn in history:
        if turn.role == "user" or not groups:
            groups.append([])
        groups[-1].append(turn)
    return [
        (ContextItem(kind="turn", ref=str(number), tokens=sum(turn.estimated_tokens for turn in turns)), turns)
        for number, turns in enumerate(groups, 1)
    ]
