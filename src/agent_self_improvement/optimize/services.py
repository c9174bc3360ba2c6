"""The parts of the agent that a search is built from."""

from collections.abc import Callable
from dataclasses import dataclass

from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.components.context import ContextSelector, Embedder
from agent_self_improvement.contracts.components.persistence import Store
from agent_self_improvement.contracts.components.prompts import PromptValidator
from agent_self_improvement.contracts.evaluation import Scorer
from agent_self_improvement.contracts.llm import Endpoint, LlmClient, ModelCatalog
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.evals.evaluator import Evaluator
from agent_self_improvement.evals.judging.rubric import RubricFile
from agent_self_improvement.proposals.gates.chain import GateChain
from agent_self_improvement.runtime.toolbox import Toolbox
from agent_self_improvement.user_code.entry import Declared
from agent_self_improvement.versions.blueprints import Blueprints


@dataclass(frozen=True)
class SearchServices:
    """These can read held-out cases, so an optimizer or a proposer is never handed them."""

    settings: Settings
    store: Store
    blueprints: Blueprints
    evaluator: Evaluator
    scorer: Scorer
    gates: GateChain
    validator: PromptValidator
    selector: ContextSelector
    embedder: Embedder
    toolbox: Toolbox
    llm: LlmClient
    catalog: ModelCatalog
    rubric: RubricFile
    declared: Declared
    """Empty unless the agent is a wrapped function."""
    own_code: Callable[[], str]
    """The source of the user's tools."""

    def endpoint(self, blueprint: Blueprint) -> Endpoint:
        return self.catalog.describe(blueprint.settings.model or self.settings.model)
