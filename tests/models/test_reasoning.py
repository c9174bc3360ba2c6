"""Reasoning in a reply's text, through the real SDK, whole and streamed."""

import pytest

from agent_self_improvement import Agent
from agent_self_improvement.contracts.llm import Delta
from agent_self_improvement.models.decorators.reasoning_tags import answer_in
from agent_self_improvement.testing import ScriptedModel
from tests.helpers.hosted import COMPATIBLE, EVERY, OLLAMA, reply
from tests.helpers.servers import BrokenStream

CLOSING_ONLY = "It is about a parcel, so not billing.\n</think>\n\nshipping"
REASONED = [
    CLOSING_ONLY,
    "<think>\nNot billing.\n</think>\n\nshipping",
    "\n<think></think>shipping",
    "Not billing.</think>shipping",
    "Not billing. </think> shipping",
    "Not billing </think>\n\nshipping",
    'They said "parcel"</think>shipping',
    "</think>shipping",
    "They ask about <think> tags.\n</think>\nshipping",
    "<think>I end with `</think>` soon.</think>shipping",
    "<think>One.</think>\n<think>Two.</think>\nshipping",
    '{"team": "billing"}? No.\n</think>\nshipping',
    "<thinking>Not billing.</thinking>\nshipping",
    "[THINK]Not billing.[/THINK]shipping",
    "<|channel|>analysis<|message|>Not billing.<|end|><|start|>assistant<|channel|>final<|message|>shipping",
]
ANSWERS = [
    "Put them in <think>like this</think> before the answer.",
    "Put them in <think> like this </think> before the answer.",
    "Open with <think> and go on.",
    "Close it with </think> before the answer.",
    "The tag is `</think>`.",
    "End with </think>",
    "Like this:\n<think>\nnotes\n</think>\nThen answer.",
    "Write:\n```\nnotes\n</think>\n```\nThen answer.",
    '{"template": "notes</think>answer"}',
    "<th",
    "  indented",
]


def heard(agent):
    deltas = []
    return agent.run("Hello", on_text=deltas.append), [None if delta.restart else delta.text for delta in deltas]


class Speller(ScriptedModel):
    """Streams a character at a time, so that every tag is split."""

    async def complete(self, request):
        given = reply(self._script(request))
        for character in given.message.text:
            request.on_text(Delta(character))
        return given


@pytest.mark.parametrize(
    ("text", "answer"), [*((each, "shipping") for each in REASONED), *((each, each) for each in ANSWERS)]
)
def test_the_answer_is_what_follows_the_reasoning(hosted, text, answer):
    assert answer_in(text) == answer
    agent, _ = hosted(COMPATIBLE, [text, text])
    run, pieces = heard(agent)
    assert (run.output, "".join(pieces), agent.run("Hello").output) == (answer, answer, answer)


@pytest.mark.parametrize("name", EVERY)
def test_no_provider_passes_reasoning_on_or_cuts_tags_from_an_answer(hosted, name):
    agent, _ = hosted(name, [REASONED[1], ANSWERS[0], *[reply("<think>It may be billing, or", "length")] * 2])
    assert [agent.run("Hello").output for _ in range(2)] == ["shipping", ANSWERS[0]]
    run, pieces = heard(agent)
    assert (run.failure, run.cut_short, pieces) == ("NoAnswer", True, [])


def test_tags_are_found_across_chunks(make_agent):
    agent = make_agent(clients={"test:agent": Speller([REASONED[1], ANSWERS[0]])})
    assert heard(agent)[1] == [*"shipping"]
    assert "".join(heard(agent)[1]) == ANSWERS[0]


def test_reasoning_that_was_streamed_as_an_answer_is_taken_back(hosted):
    agent, _ = hosted(COMPATIBLE, ["Plain", CLOSING_ONLY, CLOSING_ONLY])
    agent.run("Hello")
    assert heard(agent)[1][-2:] == [None, "shipping"]
    assert heard(Agent.open(agent.folder))[1] == ["shipping"]


def test_a_model_that_has_answered_plainly_streams_before_its_reply_ends(hosted):
    agent, _ = hosted(COMPATIBLE, ["Plain", BrokenStream("Half way")], limits={"attempts": 1})
    agent.run("Hello")
    assert heard(Agent.open(agent.folder))[1] == ["Half", " way"]


@pytest.mark.parametrize("name", [OLLAMA, COMPATIBLE])
def test_a_model_that_sends_no_opening_tag_and_is_cut_off_has_not_answered(hosted, name):
    agent, _ = hosted(name, [CLOSING_ONLY, *[reply("It may be billing, or", "length")] * 2])
    agent.run("Hello")
    run, pieces = heard(Agent.open(agent.folder))
    assert (run.failure, pieces) == ("NoAnswer", [])


@pytest.mark.parametrize(
    ("scorer", "said", "expected", "score"),
    [
        ("exact", CLOSING_ONLY, "shipping", 1),
        ("exact", ANSWERS[0], ANSWERS[0], 1),
        ("contains", "Could this be billing? No.\n</think>\n\ntechnical", "billing", 0),
        ("contains", reply("<think>It may be billing, or it may be", "length"), "billing", 0),
    ],
)
def test_a_scorer_sees_only_the_answer(hosted, scorer, said, expected, score):
    agent, _ = hosted(COMPATIBLE, lambda request: said, scorer=scorer)
    card = agent.eval([{"input": "Hello", "expected": expected}])
    assert (card.score, card.errors) == (score, 0)


def test_a_verdict_that_the_judge_only_drafted_does_not_count(hosted):
    verdicts = (
        'Perhaps {"reason": "Fine.", "verdict": "pass"}. No.\n</think>\n\n{"reason": "Wrong.", "verdict": "fail"}'
    )
    agent, _ = hosted(COMPATIBLE, ["Ten.", verdicts], scorer="judge")
    card = agent.eval([{"input": "How many days are in a fortnight?", "expected": "14"}])
    assert (card.score, card.errors) == (0, 0)
