import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_self_improvement.contracts.llm import Controls, Delta, LlmRequest
from agent_self_improvement.contracts.overrides import RequestOverrides
from agent_self_improvement.models.decorators.stop_sequences import StopEnforced
from tests.helpers.hosted import ANTHROPIC, OPENAI, reply


@pytest.mark.parametrize("name", [OPENAI, ANTHROPIC])
def test_a_reply_ends_at_a_stop_sequence_that_the_provider_does_not_take(hosted, name):
    agent, _ = hosted(name, ["billing\nBecause it is about an invoice."])
    brief = RequestOverrides(controls=Controls(stop=("\n",)))
    card = agent.eval([{"input": "My invoice", "expected": "billing", "asi_brief": brief.model_dump(mode="json")}])
    assert card.results[0].evaluation.output == "billing"


@given(st.lists(st.text("ab ", max_size=4)), st.lists(st.text("ab", min_size=1, max_size=3), min_size=1, max_size=3))
def test_the_stream_is_the_reply_however_it_is_cut_up(pieces, stops):
    class Streaming:
        async def complete(self, request):
            for delta in (Delta("a false start b"), Delta("", restart=True), *map(Delta, pieces)):
                request.on_text(delta)
            return reply("".join(pieces))

    def hear(delta):
        heard[:] = [] if delta.restart else [*heard, delta.text]

    heard = []
    request = LlmRequest("any", (), "run_1", controls=Controls(stop=stops), on_text=hear)
    text = asyncio.run(StopEnforced(Streaming()).complete(request)).message.text
    rest = "".join(pieces).removeprefix(text)
    assert "".join(heard) == text and not any(stop in text for stop in stops)
    assert not rest or rest.startswith(tuple(stops))
