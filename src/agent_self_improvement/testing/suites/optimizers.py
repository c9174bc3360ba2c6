"""What every optimizer must do. It runs in a real agent, with a scripted model."""

from pathlib import Path

import pytest

from agent_self_improvement.agent import Agent
from agent_self_improvement.contracts.llm import LlmRequest
from agent_self_improvement.testing.scripted import ScriptedModel

PROMPT = "Name the colour."
COLOURS = ("red", "green", "blue")
CASES = [{"input": f"Item {number} is {COLOURS[number % 3]}", "expected": COLOURS[number % 3]} for number in range(90)]


class OptimizerContract:
    """Needs `optimizer`: its registered name, or `module:name`. If it asks a model, override `reply` too."""

    @pytest.fixture
    def reply(self) -> str:
        return ""

    def test_finds_a_gain_when_any_change_to_the_prompt_helps(self, optimizer: str, reply: str, tmp_path: Path) -> None:
        outcome = _create_agent(tmp_path, reply, can_learn=True).improve(optimizer=optimizer)
        assert outcome.verdict == "approved"
        assert any(candidate.is_kept and candidate.score == 1 for candidate in outcome.candidates)

    def test_has_no_finalist_when_nothing_helps(self, optimizer: str, reply: str, tmp_path: Path) -> None:
        outcome = _create_agent(tmp_path, reply, can_learn=False).improve(optimizer=optimizer)
        assert outcome.proposal is None
        assert any(candidate.parents and candidate.score == 0 for candidate in outcome.candidates)

    def test_ends_when_the_budget_runs_out(self, optimizer: str, reply: str, tmp_path: Path) -> None:
        outcome = _create_agent(tmp_path, reply, can_learn=False).improve(optimizer=optimizer, max_calls=30)
        assert 0 < outcome.usage.calls <= 30


def _create_agent(folder: Path, reply: str, *, can_learn: bool) -> Agent:
    def answer(request: LlmRequest) -> str:
        *context, question = request.messages
        is_changed = [message.text.strip() for message in context] != [PROMPT]
        return question.text.split()[-1] if can_learn and is_changed else "No idea."

    agent = Agent.create(
        folder,
        "test:agent",
        backstory=PROMPT,
        clients={"test:agent": ScriptedModel(answer), "test:proposer": ScriptedModel(lambda _: reply)},
        proposer_model="test:proposer",
        embeddings=False,
    )
    agent.cases.add(CASES)
    return agent
