"""The plugin API: the records and Protocols that a plugin implements or is given. Nothing here does I/O.

    from agent_self_improvement.contracts import Case, Run, Score, Scorer

The submodules also hold records that the built-in features share. Only the names in `__all__` are for plugins.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agent_self_improvement.contracts.artifacts import (
        Artifact,
        Blueprint,
        ChangeSet,
        CodeTool,
        ExampleSet,
        ModelSettings,
        ReplyFormat,
        Rule,
        Step,
        SystemMessage,
        Template,
        ToolDescription,
        ToolGrant,
        Version,
        Workflow,
    )
    from agent_self_improvement.contracts.budget import Budget, Usage
    from agent_self_improvement.contracts.cases import Case, CaseContent
    from agent_self_improvement.contracts.components.context import ContextSelector, Embedder
    from agent_self_improvement.contracts.components.engine import Engine
    from agent_self_improvement.contracts.components.factories import (
        ContextFactory,
        EvaluationFactory,
        ImprovementFactory,
        LlmFactory,
        PersistenceFactory,
        PluginRegistry,
        PromptFactory,
        ReportingFactory,
        RuntimeFamily,
        RuntimeProfile,
        ToolFactory,
        WorkflowFactory,
    )
    from agent_self_improvement.contracts.components.optimizers import Candidate, Optimizer, Search
    from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
    from agent_self_improvement.contracts.components.prompts import PromptComposer, PromptValidator
    from agent_self_improvement.contracts.components.reporting import Report, ReportRenderer
    from agent_self_improvement.contracts.components.rollouts import Environment, ToolBackend
    from agent_self_improvement.contracts.components.workflow import Node, Outline, StepContext, WorkflowFormat
    from agent_self_improvement.contracts.errors import (
        AgentFailure,
        AsiError,
        InfrastructureError,
        InputError,
        ModelUnavailable,
        SetupError,
    )
    from agent_self_improvement.contracts.evaluation import (
        CaseReader,
        CaseResult,
        Evaluation,
        Score,
        Scorecard,
        Scorer,
        ScoringContext,
    )
    from agent_self_improvement.contracts.improvement import (
        Dossier,
        Draft,
        Gate,
        GateResult,
        Proposer,
        ProposerTraits,
        Workbench,
    )
    from agent_self_improvement.contracts.llm import (
        Endpoint,
        LlmClient,
        LlmReply,
        LlmRequest,
        Message,
        ModelCatalog,
        Provider,
        ToolCall,
        ToolSpec,
    )
    from agent_self_improvement.contracts.runs import Feedback, Run
    from agent_self_improvement.contracts.settings import Settings
    from agent_self_improvement.contracts.tools import RunContext, Tool, ToolRefusal, ToolRegistry, tool
    from agent_self_improvement.contracts.trajectory import ModelCall, StepAttempt, ToolUse, Trajectory

__all__ = [  # noqa: RUF022 (grouped by module)
    "Artifact", "Blueprint", "ChangeSet", "CodeTool", "ExampleSet",
    "ModelSettings", "ReplyFormat", "Rule", "Step", "SystemMessage",
    "Template", "ToolDescription", "ToolGrant", "Version", "Workflow",
    "Budget", "Usage",
    "Case", "CaseContent",
    "ContextSelector", "Embedder",
    "Engine",
    "AgentFailure", "AsiError", "InfrastructureError", "InputError", "ModelUnavailable",
    "SetupError",
    "CaseReader", "CaseResult", "Evaluation", "Score", "Scorecard",
    "Scorer", "ScoringContext",
    "ContextFactory", "EvaluationFactory", "ImprovementFactory", "LlmFactory", "PersistenceFactory",
    "PluginRegistry", "PromptFactory", "ReportingFactory", "RuntimeFamily", "RuntimeProfile",
    "ToolFactory", "WorkflowFactory",
    "Dossier", "Draft", "Gate", "GateResult", "Proposer", "ProposerTraits",
    "Workbench",
    "Endpoint", "LlmClient", "LlmReply", "LlmRequest", "Message",
    "ModelCatalog", "Provider", "ToolCall", "ToolSpec",
    "Candidate", "Optimizer", "Search",
    "Store", "UnitOfWork",
    "PromptComposer", "PromptValidator",
    "Report", "ReportRenderer",
    "Environment", "ToolBackend",
    "Feedback", "Run",
    "Settings",
    "RunContext", "Tool", "ToolRefusal", "ToolRegistry", "tool",
    "ModelCall", "StepAttempt", "ToolUse", "Trajectory",
    "Node", "Outline", "StepContext", "WorkflowFormat",
]  # fmt: skip

_MODULES = (
    "artifacts", "budget", "cases", "errors", "evaluation", "improvement", "llm", "runs", "settings", "tools",
    "trajectory", "components.context", "components.engine", "components.factories", "components.optimizers",
    "components.persistence", "components.prompts", "components.reporting", "components.rollouts",
    "components.workflow",
)  # fmt: skip


def __getattr__(name: str) -> object:
    # Imported on first use, since `asi --help` imports this package and should not wait for pydantic.
    if name in __all__:
        for module in _MODULES:
            if name in (names := vars(import_module(f"{__name__}.{module}"))):
                return names[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
