"""The built-in tools that work on the agent itself, by name."""

from collections.abc import Callable, Collection
from typing import Any

from agent_self_improvement.agent_tools.backstory import BackstoryTools
from agent_self_improvement.agent_tools.memory import MemoryTools
from agent_self_improvement.agent_tools.planning import PlanningTools
from agent_self_improvement.agent_tools.proposals import AgentProposals
from agent_self_improvement.agent_tools.self_edits import Parts
from agent_self_improvement.agent_tools.self_model import SelfModel
from agent_self_improvement.agent_tools.self_modification import SelfModification
from agent_self_improvement.agent_tools.self_review import SelfReview
from agent_self_improvement.composition_root.foundation import Foundation
from agent_self_improvement.consolidation.habits import Habits
from agent_self_improvement.consolidation.job import sum_up
from agent_self_improvement.consolidation.lessons import Consolidation
from agent_self_improvement.consolidation.procedures import Procedures
from agent_self_improvement.contracts.tools import ToolRegistry
from agent_self_improvement.delegation.subagents import Delegation
from agent_self_improvement.prompts.locks import Locks
from agent_self_improvement.proposals.edits import Editor
from agent_self_improvement.proposals.pipeline import Pipeline
from agent_self_improvement.tools.permissions import PermissionPolicy
from agent_self_improvement.traces.episodes import EpisodeFilter

Functions = dict[str, Callable[..., Any]]


def build_own_tools(
    base: Foundation, permissions: PermissionPolicy, registry: ToolRegistry, editor: Editor, pipeline: Pipeline
) -> Functions:
    """The tools with which the agent sees and changes itself."""
    store, workflows, graphs, yaml = base.store, base.workflows, base.graphs, base.workflow_format
    memory = MemoryTools(store, base.memory_policy, base.recall)
    model = SelfModel(store, workflows, memory, base.settings, graphs, yaml, permissions)
    proposals = AgentProposals(store, workflows, base.blueprints, graphs, pipeline)
    sandbox = base.family.tool_factory.create_sandbox(base.settings)
    parts = Parts(editor, graphs, yaml, workflows, permissions, registry, sandbox)
    modification = SelfModification(store, base.blueprints, base.proposal_store, proposals, parts)
    backstory = BackstoryTools(base.versions, proposals, Locks(base.settings.gates.locked_sections))
    review, planning = SelfReview(store), PlanningTools(base.plans)
    return _by_name(
        *(model.whoami, model.workflow_inspect, model.platform_api, modification.workflow_modify),
        *(backstory.read_backstory, backstory.write_backstory, review.reflect, review.self_evaluate),
        *(workflows.workflow_discover, workflows.workflow_create, planning.epics, planning.tasks),
        Delegation(workflows, base.plans).spawn_and_await,
        *(memory.request_guidance, memory.memory_read, memory.memory_write),
    )


def build_consolidation_tools(base: Foundation, own_tools: Collection[str], pipeline: Pipeline) -> Functions:
    """The steps of `asi reflect`."""
    store, policy, settings = base.store, base.memory_policy, base.settings.reflection
    episodes = EpisodeFilter(settings.window, own_tools)
    lessons = Consolidation(store, policy, episodes, settings.episodes_a_run)
    return _by_name(
        Procedures(store, policy, episodes, settings).learn_procedures,
        Habits(store, base.workflows, base.blueprints, base.graphs, pipeline, episodes, settings).propose_habits,
        *(lessons.pick_episodes, lessons.read_episode, lessons.keep_lessons, sum_up),
    )


def _by_name(*functions: Callable[..., Any]) -> Functions:
    return {function.__name__: function for function in functions}
