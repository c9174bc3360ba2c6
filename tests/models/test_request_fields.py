"""What an application sets on a request reaches each provider that has a use for it, and no other."""

import pytest

from agent_self_improvement.contracts.llm import Controls
from tests.helpers.hosted import ANTHROPIC, COMPATIBLE, GEMINI, OPENAI

HINTS = Controls(verbosity="low", seed=7, metadata={"team": "billing"}, prompt_cache_key="desk")
OPTIONAL_FIELD = {"type": "object", "properties": {"city": {"type": "string"}}}


def test_openai_gets_every_hint_but_the_seed_which_responses_lacks(send):
    _, (body,) = send(OPENAI, controls=HINTS, reasoning_effort="low")
    assert (body["text"]["verbosity"], body["reasoning"]["effort"]) == ("low", "low")
    assert (body["metadata"], body["prompt_cache_key"], "seed" in body) == ({"team": "billing"}, "desk", False)


def test_a_compatible_server_gets_the_seed_and_the_effort(send):
    _, (body,) = send(COMPATIBLE, controls=HINTS, reasoning_effort="none")
    assert (body["seed"], body["reasoning_effort"]) == (7, "none")
    assert not {"verbosity", "metadata", "prompt_cache_key"} & body.keys()


def test_gemini_gets_the_seed_and_the_effort(send):
    _, (body,) = send(GEMINI, controls=HINTS, reasoning_effort="high")
    assert body["generationConfig"]["seed"] == 7
    assert "HIGH" in body["generationConfig"]["thinkingConfig"].values()


def test_anthropic_gets_only_the_effort(send):
    _, (body,) = send(ANTHROPIC, controls=HINTS, reasoning_effort="low")
    assert body["thinking"]["type"] == "enabled"
    assert not {"seed", "verbosity", "metadata", "prompt_cache_key"} & body.keys()


@pytest.mark.parametrize("strict", [True, False])
def test_a_schema_is_strict_when_the_application_asks(send, strict):
    _, (body,) = send(OPENAI, output_schema=OPTIONAL_FIELD, controls=Controls(strict_schema=strict))
    assert body["text"]["format"]["strict"] is strict
