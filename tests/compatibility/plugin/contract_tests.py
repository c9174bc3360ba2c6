"""Holds the plugin's parts to the suites that ship with agent-self-improvement."""

import pytest
from asi_brevity import BrevityProposer, BriefAndRight, ShortPromptGate

from agent_self_improvement.composition_root import create_runtime_family
from agent_self_improvement.testing import samples
from agent_self_improvement.testing.suites import GateContract, ProposerContract, ScorerContract


class TestScorer(ScorerContract):
    scorer = pytest.fixture(lambda self: BriefAndRight())
    context = pytest.fixture(lambda self: None)
    case = pytest.fixture(lambda self: samples.case("The capital of Peru?", "Lima"))
    right = pytest.fixture(lambda self: samples.run("Lima."))
    wrong = pytest.fixture(lambda self: samples.run("What a good question! It is Lima."))


class TestProposer(ProposerContract):
    proposer = pytest.fixture(lambda self: BrevityProposer())


class TestGate(GateContract):
    gate = pytest.fixture(lambda self: ShortPromptGate())


def test_the_profile_makes_a_whole_family():
    assert "ollama" in create_runtime_family("terse").llm_factory.providers()
