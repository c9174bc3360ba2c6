"""Fills a token budget with recalled facts, the conversation's latest turns and the best examples."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from operator import attrgetter
from typing import TypeVar, cast

from agent_self_improvement.context.calls import CallAdviser
from agent_self_improvement.context.classifier import LabelClassifier
from agent_self_improvement.context.ranking import Index
from agent_self_improvement.contracts.artifacts import EXAMPLES, Blueprint, ExampleSet
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.components.context import (
    CallHint,
    ContextItem,
    ContextPack,
    ContextQuery,
    Embedder,
    Guess,
    exchanges_in,
)
from agent_self_improvement.contracts.errors import SetupError
from agent_self_improvement.contracts.llm import TOKENS_AROUND_A_MESSAGE, Message
from agent_self_improvement.contracts.stored.memory import SHARED, Fact
from agent_self_improvement.text.formatting import estimate_tokens

Piece = TypeVar("Piece")
Fitted = TypeVar("Fitted", LabelClassifier, CallAdviser)

_TOKENS = attrgetter("estimated_tokens")
POOLS_KEPT = 4
EXAMPLES_RESERVE = 0.5
"""A long conversation cannot push the examples out of this share of the budget."""
FACTS_SHARE = 0.4
"""The most that facts may take. They go first, as a correction must not lose its place to an example."""


@dataclass(frozen=True)
class _Picks:
    cases: list[Case]
    """The best first."""
    guess: Guess | None = None
    hint: CallHint | None = None


class BudgetedSelector:
    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._index = lru_cache(maxsize=POOLS_KEPT)(self._build_index)
        self._fits: dict[tuple[type, str], object] = {}
        self._indexing = threading.Lock()

    def select(self, query: ContextQuery) -> ContextPack:
        recipe = query.blueprint.get(EXAMPLES, ExampleSet)
        picks = self._pick(query, recipe) if recipe and query.blueprint.examples and query.with_examples else _Picks([])
        hint = None if query.facts or query.history else picks.hint
        cases = map(query.blueprint.as_shown, picks.cases)
        examples = [(_example_item(case, has_hint=hint is not None), case) for case in cases]
        exchanges = _exchanges(query.history)[::-1]
        recalled = [(_fact_item(fact), fact) for fact in query.facts]
        facts = _fitting(recalled, int(query.budget * FACTS_SHARE))
        included = [item for item, _ in facts]

        reserve = min(sum(item.tokens for item, _ in examples), int(query.budget * EXAMPLES_RESERVE))
        room = query.budget - reserve - sum(item.tokens for item in included)
        summary = query.summary if query.summary and query.summary.tokens <= room else None
        if summary:
            included.append(ContextItem(kind="summary", ref=f"of turns to {summary.exchanges}", tokens=summary.tokens))
            room -= summary.tokens
        history: list[Message] = []
        for item, turns in exchanges[: len(exchanges) - (summary.exchanges if summary else 0)]:
            if (room := room - item.tokens) < 0:
                break  # A gap in a conversation misleads more than a late start.
            included.append(item)
            history[:0] = turns

        shown = _fitting(examples, query.budget - sum(item.tokens for item in included))
        included += [item for item, _ in shown]
        kept = {*map(id, included)}
        return ContextPack(
            examples=tuple(case for _, case in shown)[:: 1 if recipe and recipe.nearest_first else -1],
            history=tuple(history),
            included=tuple(included),
            left_out=tuple(item for item, _ in (*recalled, *exchanges, *examples) if id(item) not in kept),
            facts=tuple(fact for _, fact in facts),
            summary=summary.text if summary else "",
            guess=None if query.facts else picks.guess,
            hint=hint,
        )

    def neighbours(self, texts: Sequence[str], of: Sequence[int], count: int) -> Iterator[list[tuple[int, float]]]:
        try:
            index = Index(texts, self._embedder)
        except SetupError:
            index = Index(texts, None)
        return index.neighbours(of, count)

    def _pick(self, query: ContextQuery, recipe: ExampleSet) -> _Picks:
        group, can_fit = query.under_test.group if query.under_test else None, len(query.blueprint.examples) > 1
        if recipe.ranking == "labels" and can_fit:
            classifier = self._fitted(LabelClassifier, query.blueprint)
            guess = classifier.guess(query.input, recipe.shortlist or recipe.count, group)
            shown = classifier.nearest(query.input, guess.shortlist, recipe.count, group)
            return _Picks(shown, guess=guess if shown else None)
        if recipe.ranking == "calls" and can_fit:
            hint, shown = self._fitted(CallAdviser, query.blueprint).advise(query.input, recipe, group)
            return _Picks(shown, hint=hint)
        return _Picks(self._nearest(query, recipe))

    def _fitted(self, kind: type[Fitted], blueprint: Blueprint) -> Fitted:
        with self._indexing:
            if (key := (kind, blueprint.pool_fingerprint)) not in self._fits:
                kept = [*self._fits.items()][1 - POOLS_KEPT :]
                self._fits = dict(kept) | {key: kind(blueprint.examples, self._embedder)}
            return cast(Fitted, self._fits[key])

    def _nearest(self, query: ContextQuery, recipe: ExampleSet) -> list[Case]:
        pool = query.blueprint.examples
        ranked: Iterable[Case] = pool
        if recipe.ranking:
            with self._indexing:
                index = self._index(tuple(case.input for case in pool), recipe.ranking == "hybrid")
            ranked = (pool[position] for position in index.nearest_first(query.input))
        if tested := query.under_test:
            ranked = (case for case in ranked if case.group != tested.group and case.opening != tested.opening)
        return list(islice((case for case in ranked if query.blueprint.as_shown(case).has_a_reply), recipe.count))

    def _build_index(self, texts: tuple[str, ...], with_embeddings: bool) -> Index:
        return Index(texts, self._embedder if with_embeddings else None)


def _fitting(pieces: list[tuple[ContextItem, Piece]], room: int) -> list[tuple[ContextItem, Piece]]:
    kept = []
    for item, piece in pieces:
        if item.tokens <= room:
            room -= item.tokens
            kept.append((item, piece))
    return kept


def _fact_item(fact: Fact) -> ContextItem:
    tokens = estimate_tokens(fact.key + fact.value) + 2 * TOKENS_AROUND_A_MESSAGE
    return ContextItem(kind="fact" if fact.scope == SHARED else "user_fact", ref=fact.id, tokens=tokens)


def _example_item(case: Case, *, has_hint: bool) -> ContextItem:
    own = estimate_tokens(case.input + case.wanted * (2 if has_hint else 1)) + 2 * TOKENS_AROUND_A_MESSAGE
    results = sum(estimate_tokens(recording.model_dump_json()) for recording in case.recordings)
    earlier = sum(turn.estimated_tokens for turn in (*case.history, *(case.brief.since if case.brief else ())))
    return ContextItem(kind="example", ref=case.id, tokens=own + results + earlier)


@lru_cache(maxsize=4096)
def _turn_item(number: int, tokens: int) -> ContextItem:
    """Every prompt of a conversation lists all the earlier turns again."""
    return ContextItem(kind="turn", ref=str(number), tokens=tokens)


def _exchanges(history: Sequence[Message]) -> list[tuple[ContextItem, list[Message]]]:
    return [
        (_turn_item(number, sum(map(_TOKENS, turns))), turns) for number, turns in enumerate(exchanges_in(history), 1)
    ]
