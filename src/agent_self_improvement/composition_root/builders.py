"""How each larger feature is put together. A builder takes the foundation, and the other features that it uses."""

from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import Any

from agent_self_improvement._util.data_files import DataFiles
from agent_self_improvement.agent_tools.assistants import Assistant
from agent_self_improvement.agent_tools.backstory import BackstoryTools
from agent_self_improvement.agent_tools.memory import MemoryTools
from agent_self_improvement.agent_tools.proposals import AgentProposals
from agent_self_improvement.agent_tools.self_edits import Parts
from agent_self_improvement.agent_tools.self_model import SelfModel
from agent_self_improvement.agent_tools.self_modification import SelfModification
from agent_self_improvement.agent_tools.self_review import SelfReview
from agent_self_improvement.composition_root.folder import sqlite_url
from agent_self_improvement.composition_root.foundation import Foundation
from agent_self_improvement.composition_root.lazy import lazy
from agent_self_improvement.consolidation.habits import Habits
from agent_self_improvement.consolidation.job import sum_up
from agent_self_improvement.consolidation.lessons import Consolidation
from agent_self_improvement.consolidation.procedures import Procedures
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.evaluation import (
    Scorer,
    Surroundings,
)
from agent_self_improvement.contracts.llm import LlmClient, ModelCatalog
from agent_self_improvement.contracts.persistence import Store
from agent_self_improvement.contracts.tools import ToolRegistry
from agent_self_improvement.delegation.plans import PlanningTools
from agent_self_improvement.delegation.subagents import Delegation
from agent_self_improvement.evals.dispatch import Dispatcher
from agent_self_improvement.evals.evaluator import Evaluator
from agent_self_improvement.evals.judging.pairwise import Pairwise
from agent_self_improvement.evals.judging.rubric import RubricOr
from agent_self_improvement.evals.preflight import Preflight
from agent_self_improvement.experiments.alpha_budget import AlphaBudget
from agent_self_improvement.experiments.heldout_test import HeldoutTest
from agent_self_improvement.experiments.rubric import Rubric
from agent_self_improvement.feedback.recorder import FeedbackRecorder
from agent_self_improvement.memory.teachings import Teachings
from agent_self_improvement.ops.erasure import Erasure
from agent_self_improvement.optimize.cycles import Cycles
from agent_self_improvement.optimize.improvement import Improvement
from agent_self_improvement.optimize.runner import OptimizerRunner
from agent_self_improvement.optimize.services import SearchServices
from agent_self_improvement.proposals.ab_tests.controller import ABTestController
from agent_self_improvement.proposals.ab_tests.trials import Trials
from agent_self_improvement.proposals.edits import Editor
from agent_self_improvement.proposals.gates.chain import GateChain
from agent_self_improvement.proposals.job_leases import Leases
from agent_self_improvement.proposals.pipeline import Pipeline
from agent_self_improvement.reports.builder import Reports
from agent_self_improvement.reports.redaction import KeyRemover
from agent_self_improvement.runtime.answering.wrapped_function import WrappedFunction
from agent_self_improvement.runtime.confidence.guidance import Guidance
from agent_self_improvement.runtime.kernel import Kernel
from agent_self_improvement.runtime.model_caller import ModelCaller
from agent_self_improvement.runtime.prompt_builder import PromptBuilder
from agent_self_improvement.runtime.runner import Runner
from agent_self_improvement.runtime.tool_loop import ToolLoop
from agent_self_improvement.runtime.toolbox import Toolbox
from agent_self_improvement.tools.permissions import PermissionPolicy
from agent_self_improvement.traces.episodes import EpisodeFilter
from agent_self_improvement.traces.run_import import RunImporter
from agent_self_improvement.traces.runs import Runs
from agent_self_improvement.versions.locks import Locks
from agent_self_improvement.versions.traffic import TrafficRouter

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


def build_assistant(base: Foundation, user: str, recorder: FeedbackRecorder, pipeline: Pipeline) -> Assistant:
    return Assistant(
        user,
        base.store,
        base.memory,
        base.memory_policy,
        recorder,
        base.breakers,
        base.blueprints,
        base.proposal_store,
        pipeline,
    )


def build_kernel(
    base: Foundation, catalog: ModelCatalog, llm: LlmClient, toolbox: Toolbox, entry: WrappedFunction | None
) -> Kernel:
    settings = base.settings
    models = ModelCaller(settings.model, llm, catalog, base.breakers)
    composer = base.family.prompt_factory.create_composer()
    prompts = PromptBuilder(composer, base.selector, base.recall, models, settings.summarise_history)
    loop = ToolLoop(settings, models, prompts, composer, toolbox, entry)
    teachings = Teachings(base.store, base.memory_policy, base.recall)
    guidance = Guidance(settings.confidence, models, base.recall, base.signals, base.outcomes, teachings)
    sandbox = base.family.tool_factory.create_sandbox(settings)
    return Kernel(settings.breakers, loop, models, toolbox, composer, base.graphs, sandbox, guidance)


def build_preflight(base: Foundation, kernel: Kernel) -> Preflight:
    return Preflight(base.settings, kernel.models.catalog, kernel.toolbox, wraps_function=kernel.loop.entry is not None)


def build_scorer(base: Foundation) -> Scorer:
    if base.settings.scorer == "judge" and not base.settings.judge_model:
        raise InputError("The judge scorer needs a model pinned apart from the agent's. Set judge_model in asi.toml.")
    return base.family.evaluation_factory.create_scorer(base.settings.scorer, base.code)


def build_evaluator(
    base: Foundation, kernel: Kernel, llm: LlmClient, code_fingerprint: str, dispatcher: Dispatcher | None
) -> Evaluator:
    settings, factory = base.settings, base.family.evaluation_factory
    tests = factory.create_test_runner(base.folder.code, settings, base.secrets)
    scoring = Surroundings(settings=settings, folder=base.folder.code, embedder=base.embedder, tests=tests)
    judge = factory.create_judge()
    scorer = RubricOr(build_scorer(base), judge.scorer, base.rubric_file)
    pairwise = Pairwise(base.store, judge, base.rubric_file, llm, settings.judge_model or settings.model)
    outputs = base.folder.outputs_file
    data = DataFiles(base.folder.code, outputs and outputs.with_name("data-files"))
    return Evaluator(
        store=base.store,
        kernel=kernel,
        models=kernel.models,
        toolbox=kernel.toolbox,
        composer=kernel.composer,
        preflight=build_preflight(base, kernel),
        scorer=scorer,
        scoring=scoring,
        tools_fingerprint=code_fingerprint,
        data_files=data,
        pairwise=pairwise,
        dispatcher=dispatcher,
    )


def build_gates(base: Foundation, permissions: PermissionPolicy) -> GateChain:
    extra = base.family.improvement_factory.create_gates([*base.profile.gates, *base.settings.gates.extra])
    return GateChain(base.settings.gates, base.graphs, permissions, base.store, extra)


def build_pipeline(
    base: Foundation, gates: GateChain, evaluator: Evaluator, toolbox: Toolbox, leases: Leases
) -> Pipeline:
    test = HeldoutTest(evaluator, AlphaBudget(base.store), base.settings.evidence)
    return Pipeline(
        base.settings, base.blueprints, base.proposal_store, gates, evaluator, test, leases, base.graphs, toolbox
    )


def build_optimizer(
    base: Foundation, evaluator: Evaluator, gates: GateChain, toolbox: Toolbox, llm: LlmClient, catalog: ModelCatalog
) -> OptimizerRunner:
    services = SearchServices(
        settings=base.settings,
        store=base.store,
        blueprints=base.blueprints,
        evaluator=evaluator,
        scorer=evaluator.scorer,
        gates=gates,
        validator=base.validator,
        selector=base.selector,
        embedder=base.embedder,
        toolbox=toolbox,
        llm=llm,
        catalog=catalog,
    )
    proposers = base.family.improvement_factory.create_proposers(base.settings.proposers)
    return OptimizerRunner(services, base.plugins, proposers, base.settings.optimizer)


def build_improvement(
    base: Foundation, pipeline: Pipeline, optimizer: OptimizerRunner, editor: Editor, rubric: Rubric, kernel: Kernel
) -> Improvement:
    return Improvement(
        services=optimizer.services,
        pipeline=pipeline,
        proposal_store=base.proposal_store,
        leases=pipeline.leases,
        heldout_test=pipeline.heldout_test,
        optimizer=optimizer,
        editor=editor,
        backstory=base.backstory,
        rubric=rubric,
        preflight=build_preflight(base, kernel),
        folder=base.folder.code,
    )


def build_cycles(base: Foundation, leases: Leases, improvement: Improvement) -> Cycles:
    settings = base.settings.cycles
    if settings.enabled is None:  # A user's function may have side effects, so it is never called unasked.
        settings = settings.model_copy(update={"enabled": base.settings.entry is None})
    return Cycles(base.store, settings, leases, improvement)


def build_trials(base: Foundation, traffic: TrafficRouter, pipeline: Pipeline, kernel: Kernel) -> Trials:
    controller = ABTestController(base.store, base.settings, base.blueprints, base.proposal_store, traffic)
    preflight = lazy(lambda: build_preflight(base, kernel))
    return Trials(base.store, controller, base.proposal_store, base.blueprints, pipeline, preflight)


def build_runs(base: Foundation, runner: Runner, recorder: FeedbackRecorder) -> Runs:
    reader = lazy(base.family.evaluation_factory.create_transcript_reader)
    importer = RunImporter(base.store, reader, recorder, base.settings.retention_days)
    return Runs(base.store, runner, importer, base.settings.limits.runs_a_server)


def build_erasure(base: Foundation, leases: Leases) -> Erasure:
    def open_file(file: Path) -> Store:
        return base.family.persistence_factory.create_store(sqlite_url(file), base.secrets)

    return Erasure(base.store, leases, base.backstory, base.rubric_file.path, base.outputs, base.case_reader, open_file)


def build_reports(base: Foundation) -> Reports:
    factory = base.family.reporting_factory
    return Reports(
        base.store,
        base.proposal_store,
        base.blueprints,
        base.backstory.path,
        partial(base.outputs.add, "report"),
        KeyRemover(base.validator),
        factory.create_renderers(),
        factory.create_scorecard_renderers(),
    )


def _by_name(*functions: Callable[..., Any]) -> Functions:
    return {function.__name__: function for function in functions}
