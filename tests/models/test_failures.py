"""Whose fault a provider's error is, and how long a call waits."""

import pytest

from agent_self_improvement.contracts.errors import SetupError
from tests.helpers import desk
from tests.helpers.hosted import ANTHROPIC, AZURE, COMPATIBLE, OPENAI, OPENROUTER
from tests.helpers.servers import HttpError, Verbatim

FILTERED = {"code": "content_filter", "message": "The response was filtered.", "param": "prompt"}
FLAGGED = {
    "code": 403,
    "message": "Your input was flagged",
    "metadata": {"reasons": ["violence"], "flagged_input": "x"},
}
NO_CREDIT = {"error": {"code": 402, "message": "Insufficient credits"}}
OVERFLOW = {"error": {"code": 400, "message": "This endpoint's maximum context length is 8192 tokens."}}


@pytest.mark.parametrize(
    ("name", "error"),
    [
        (AZURE, HttpError(400, {"error": FILTERED})),
        (COMPATIBLE, HttpError(400, {"error": FILTERED})),
        (OPENAI, HttpError(400, {"error": {"code": "invalid_prompt", "message": "Your prompt was flagged."}})),
        (OPENROUTER, HttpError(403, {"error": FLAGGED})),
        (COMPATIBLE, HttpError(403, {"error": FLAGGED})),
        (OPENROUTER, Verbatim([{"error": FLAGGED}])),
    ],
)
def test_moderation_fails_one_case_and_blames_no_setting(hosted, name, error):
    agent, server = hosted(name, lambda request: error)
    card = agent.eval(desk.cases(1))
    assert (card.score, card.errors, len(server.bodies)) == (0, 0, 1)
    assert "blocked" in card.results[0].evaluation.reason


def test_any_other_403_is_about_the_key(hosted):
    agent, _ = hosted(OPENROUTER, lambda request: HttpError(403, {"error": {"code": 403, "message": "Key disabled"}}))
    with pytest.raises(SetupError, match="OPENROUTER_API_KEY"):
        agent.eval(desk.cases(1))


@pytest.mark.parametrize(("name", "wrap"), [(COMPATIBLE, dict), (OPENROUTER, dict), (OPENROUTER, lambda it: [it])])
@pytest.mark.parametrize(("error", "cause"), [(NO_CREDIT, "quota"), (OVERFLOW, "context limit")])
def test_an_error_inside_a_200_is_read_and_not_retried(hosted, name, wrap, error, cause):
    agent, server = hosted(name, lambda request: Verbatim(wrap(error)))
    assert cause in agent.run("Hello").error
    assert len(server.bodies) == 1


@pytest.mark.parametrize(("status", "least", "most"), [(529, 80, 102), (429, 80, 102), (500, 0, 10)])
def test_only_a_busy_provider_is_given_over_a_minute(hosted, monkeypatch, status, least, most):
    waits = []

    async def note(seconds):
        waits.append(seconds)

    monkeypatch.setattr("stamina._core._smart_sleep", note)
    agent, server = hosted(ANTHROPIC, lambda request: HttpError(status, {"error": {"message": "Not now"}}))
    agent.run("Hello")
    assert len(server.bodies) == 5 and least < sum(waits) < most


def test_a_stream_may_outlast_the_time_out_while_it_keeps_coming(hosted):
    agent, server = hosted(COMPATIBLE, ["Warm", "word " * 30], limits={"model_seconds": 1.5, "attempts": 1})
    agent.run("Hello", on_text=print)
    server.seconds_an_event = 0.06
    assert agent.run("Hello", on_text=print).output.split() == ["word"] * 30
