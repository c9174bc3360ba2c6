"""What every context selector and embedder must do."""

from array import array

import pytest

from agent_self_improvement.contracts.components.context import ContextQuery, ContextSelector, Embedder, Summary
from agent_self_improvement.contracts.llm import Message
from agent_self_improvement.testing import samples

POOL = [samples.case(text) for text in ("My parcel is late", "I lost my card", "The card is lost, help", "Reset it")]
NEAREST = samples.with_examples(POOL, 2, "keywords")
HISTORY = tuple(
    Message(role=role, text=f"Turn {number} of a long talk") for number in range(6) for role in ("user", "assistant")
)


class ContextSelectorContract:
    """Needs `selector`."""

    def test_picks_the_nearest_examples_the_same_way_each_time(self, selector: ContextSelector) -> None:
        query = ContextQuery(NEAREST, "lost card", (), budget=1000)
        assert {case.id for case in selector.select(query).examples} == {POOL[1].id, POOL[2].id}
        assert selector.select(query) == selector.select(query)

    @pytest.mark.parametrize("budget", [0, 25, 60, 120, 10_000])
    def test_fits_the_budget_and_accounts_for_the_rest(self, selector: ContextSelector, budget: int) -> None:
        pack = selector.select(ContextQuery(NEAREST, "lost card", HISTORY, budget))
        assert sum(item.tokens for item in pack.included) <= budget
        assert bool(pack.left_out) == (len(pack.examples) < 2 or pack.history != HISTORY)
        assert pack.history == HISTORY[len(HISTORY) - len(pack.history) :]

    def test_a_summary_takes_the_place_of_the_turns_that_it_covers(self, selector: ContextSelector) -> None:
        pack = selector.select(ContextQuery(NEAREST, "lost card", HISTORY, 1000, summary=Summary("They talked.", 4)))
        assert (pack.summary, pack.history) == ("They talked.", HISTORY[8:])
        assert "summary" in [item.kind for item in pack.included]

    def test_a_texts_neighbours_are_the_others_nearest_first(self, selector: ContextSelector) -> None:
        texts = ["lost my card today", "my loan", "lost my card", "exchange rates"]
        (near,) = selector.neighbours(texts, [0], 2)
        assert (near[0][0], len(near) <= 2, 0 in dict(near)) == (2, True, False)
        assert all(0 < nearness <= 1 for _, nearness in near)

    def test_a_case_under_test_never_meets_itself_or_a_respelling(self, selector: ContextSelector) -> None:
        tested = samples.case("i LOST my card!", group="elsewhere")
        for blueprint in (NEAREST, samples.with_examples(POOL, 4)):
            pack = selector.select(ContextQuery(blueprint, tested.input, (), 1000, under_test=tested))
            assert pack.examples
            assert POOL[1] not in pack.examples


class EmbedderContract:
    """Needs `embedder`."""

    def test_gives_unit_vectors_that_are_near_for_near_meanings(self, embedder: Embedder) -> None:
        lost, missing, weather = embedder.embed(["I lost my card", "My bank card is missing", "Will it rain?"])
        assert _dot(lost, lost) == pytest.approx(1, abs=1e-3)
        assert _dot(lost, missing) > _dot(lost, weather)

    def test_a_vector_depends_on_its_text_alone(self, embedder: Embedder) -> None:
        (alone,) = embedder.embed(["I lost my card"])
        for _ in range(2):
            assert embedder.embed(["Some other, longer text", "I lost my card"], keep=True)[1] == alone


def _dot(first: bytes, second: bytes) -> float:
    return sum(a * b for a, b in zip(array("f", first), array("f", second), strict=True))
