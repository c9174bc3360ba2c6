"""A pytest suite for each port. To hold an implementation to one, subclass it and supply its fixture:

class TestMyScorer(ScorerContract):
    @pytest.fixture
    def scorer(self):
        return MyScorer()
"""

import pkgutil

import pytest

pytest.register_assert_rewrite(*(module.name for module in pkgutil.iter_modules(__path__, f"{__name__}.")))

from agent_self_improvement.testing.suites.context import ContextSelectorContract, EmbedderContract
from agent_self_improvement.testing.suites.evaluation import CaseReaderContract, RunnerContract, ScorerContract
from agent_self_improvement.testing.suites.improvement import GateContract, ProposerContract, ReportRendererContract
from agent_self_improvement.testing.suites.llm import LlmClientContract
from agent_self_improvement.testing.suites.memory import MemoryStoreContract
from agent_self_improvement.testing.suites.optimizers import OptimizerContract
from agent_self_improvement.testing.suites.persistence import SchemaManagerContract, StoreContract
from agent_self_improvement.testing.suites.prompts import PromptComposerContract, PromptValidatorContract
from agent_self_improvement.testing.suites.sharing import CopyingContract, ServingContract, WorkersContract
from agent_self_improvement.testing.suites.tools import NodeContract, ToolContract
from agent_self_improvement.testing.suites.trials import LiveStoreContract, RatingRepositoryContract

__all__ = [
    "CaseReaderContract",
    "ContextSelectorContract",
    "CopyingContract",
    "EmbedderContract",
    "GateContract",
    "LiveStoreContract",
    "LlmClientContract",
    "MemoryStoreContract",
    "NodeContract",
    "OptimizerContract",
    "PromptComposerContract",
    "PromptValidatorContract",
    "ProposerContract",
    "RatingRepositoryContract",
    "ReportRendererContract",
    "RunnerContract",
    "SchemaManagerContract",
    "ScorerContract",
    "ServingContract",
    "StoreContract",
    "ToolContract",
    "WorkersContract",
]
