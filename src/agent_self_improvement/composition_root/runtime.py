"""The parts that run the agent and change it: its tools, the kernel and the pipeline."""

from collections.abc import Callable
from functools import cached_property
from importlib.metadata import version
from typing import Any

from agent_self_improvement._util.data_files import DataFiles
from agent_self_improvement._util.processes import LocalProcesses
from agent_self_improvement.agent_tools.backstory import BackstoryTools
from agent_self_improvement.agent_tools.memory import MemoryTools
from agent_self_improvement.agent_tools.proposals import AgentProposals
from agent_self_improvement.agent_tools.self_model import SelfModel
from agent_self_improvement.agent_tools.self_modification import SelfModification
from agent_self_improvement.agent_tools.self_review import SelfReview
from agent_self_improvement.cases.labels import Labels
from agent_self_improvement.composition_root.folder import sqlite_url
from agent_self_improvement.composition_root.foundation import Foundation
from agent_self_improvement.consolidation.habits import Habits
from agent_self_improvement.consolidation.job import sum_up
from agent_self_improvement.consolidation.lessons import Consolidation
from agent_self_improvement.consolidation.procedures import Procedures
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.evaluation import Surroundings
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.tools import Tool, ToolRegistry, names_a_function
from agent_self_improvement.delegation.plans import PlanningTools, Plans
from agent_self_improvement.delegation.subagents import Delegation
from agent_self_improvement.delegation.workflow_library import WorkflowLibrary
from agent_self_improvement.evals.dispatch import Dispatcher
from agent_self_improvement.evals.errands import Errands
from agent_self_improvement.evals.evaluator import Evaluator
from agent_self_improvement.evals.judging.pairwise import Pairwise
from agent_self_improvement.evals.judging.rubric import RubricOr
from agent_self_improvement.experiments.alpha_budget import AlphaBudget
from agent_self_improvement.experiments.heldout_test import HeldoutTest
from agent_self_improvement.experiments.rubric import Rubric
from agent_self_improvement.feedback.recorder import FeedbackRecorder
from agent_self_improvement.memory.teachings import Teachings
from agent_self_improvement.ops.erasure import Erasure
from agent_self_improvement.ops.exports.outputs import Outputs
from agent_self_improvement.ops.exports.version_folder import VersionFolders
from agent_self_improvement.ops.worker import Worker
from agent_self_improvement.optimize.cycles import Cycles
from agent_self_improvement.optimize.improvement import Improvement
from agent_self_improvement.optimize.search import Search
from agent_self_improvement.proposals.ab_tests.controller import ABTestController
from agent_self_improvement.proposals.ab_tests.trials import Trials
from agent_self_improvement.proposals.edits import Editor
from agent_self_improvement.proposals.gates.chain import GateChain
from agent_self_improvement.proposals.gates.rolled_back import RolledBackGate
from agent_self_improvement.proposals.gates.withdrawn import WithdrawnGate
from agent_self_improvement.proposals.job_leases import Leases
from agent_self_improvement.proposals.pipeline import Pipeline
from agent_self_improvement.runtime.confidence.guidance import Guidance
from agent_self_improvement.runtime.kernel import Kernel
from agent_self_improvement.runtime.runner import Runner
from agent_self_improvement.runtime.tool_host import HostRules
from agent_self_improvement.runtime.tool_loop import ToolLoop
from agent_self_improvement.runtime.toolbox import Toolbox
from agent_self_improvement.tools.permissions import PermissionPolicy
from agent_self_improvement.traces.episodes import EpisodeFilter
from agent_self_improvement.traces.run_import import RunImporter
from agent_self_improvement.versions.history import Versions
from agent_self_improvement.versions.locks import Locks


class Runtime(Foundation):
    """One agent's parts. Each is built on first use, so that a rollback works even when a tool does not import."""

    def check_settings(self) -> None:
        """Raises for any name in the settings that leads nowhere. It writes nothing."""
        settings = self.settings
        for model in filter(
            None, (settings.model, settings.proposer_model, settings.judge_model, *settings.gates.allowed_models)
        ):
            self.catalog.describe(model)
        if settings.entry and settings.tools:
            raise InputError("An agent with an entry function uses that function's own tools. Remove `tools`.")
        self.family.improvement_factory.create_proposers(settings.proposers)
        _ = self.scorer, self.gates, self.kernel, dict(self.graphs.node_types)
        for reference in (*settings.tools, *(settings.permissions.on_request or ())):
            self.registry.load(reference)

    @cached_property
    def registry(self) -> ToolRegistry:
        return self.family.tool_factory.create_registry(
            self.settings, self._code, self.folder.environment, self.own_tools
        )

    @cached_property
    def permission_policy(self) -> PermissionPolicy:
        return PermissionPolicy(self.settings, self.registry.built_in)

    @cached_property
    def versions(self) -> Versions:
        return Versions(self.store, self.blueprints, self.backstory, self.validator)

    @cached_property
    def plans(self) -> Plans:
        return Plans(self.store)

    @cached_property
    def library(self) -> WorkflowLibrary:
        return WorkflowLibrary(
            self.store, self.blueprints, self.breakers, lambda: self.graphs, lambda: self.workflow_format
        )

    @cached_property
    def feedback_recorder(self) -> FeedbackRecorder:
        return FeedbackRecorder(self.store, self.memory_policy, Labels(self.settings, self.reader), self.trials)

    @cached_property
    def importer(self) -> RunImporter:
        reader = self.family.evaluation_factory.create_transcript_reader()
        return RunImporter(self.store, reader, self.feedback_recorder, self.settings.retention_days)

    @cached_property
    def own_tools(self) -> dict[str, Callable[..., Any]]:
        """They reach the kernel and the pipeline, which hold them in turn, so those are passed as promises."""
        plans, memory = self.plans, MemoryTools(self.store, self.memory_policy, self.recall)
        model = SelfModel(self.store, self.library, memory, lambda: self.kernel, lambda: self.workflow_format)
        filing = AgentProposals(self.store, self.library, lambda: self.pipeline)
        modification = SelfModification(self.store, self.library, filing, lambda: self.pipeline, lambda: self.editor)
        story = BackstoryTools(self.versions, filing, Locks(self.settings.gates.locked_sections))
        functions: list[Callable[..., Any]] = [
            *(model.whoami, model.workflow_inspect, model.platform_api, modification.workflow_modify),
            *(story.read_backstory, story.write_backstory),
            *(SelfReview(self.store).reflect, SelfReview(self.store).self_evaluate),
            *(self.library.workflow_discover, self.library.workflow_create),
            *(PlanningTools(plans).epics, PlanningTools(plans).tasks),
            *(Delegation(self.library, plans).spawn_and_await, memory.request_guidance),
            *(memory.memory_read, memory.memory_write),
        ]
        return {function.__name__: function for function in functions}

    @cached_property
    def reflection_tools(self) -> dict[str, Tool]:
        settings, policy = self.settings.reflection, self.memory_policy
        episode_filter = EpisodeFilter(settings.window, self.own_tools)
        consolidation = Consolidation(self.store, policy, episode_filter, settings.episodes_a_run)
        functions: list[Callable[..., Any]] = [
            Procedures(self.store, policy, episode_filter, settings).learn_procedures,
            Habits(self.store, self.library, lambda: self.pipeline, episode_filter, settings).propose_habits,
            *(consolidation.pick_episodes, consolidation.read_episode, consolidation.keep_lessons, sum_up),
        ]
        return {function.__name__: self.registry.wrap(function) for function in functions}

    @cached_property
    def kernel(self) -> Kernel:
        family, rules = self.family, HostRules(self.settings.breakers, self.graphs, self.own_tools)
        self.permission_policy.check()
        loop = ToolLoop(
            settings=self.settings,
            llm=family.llm_factory.create_client(self.catalog, self.store, self.settings),
            catalog=self.catalog,
            composer=family.prompt_factory.create_composer(),
            selector=self.selector,
            toolbox=Toolbox(
                self.permission_policy,
                self.registry,
                rules,
                self.settings.limits.tool_seconds,
                lambda: self.reflection_tools,
            ),
            breakers=self.breakers,
            recall=self.recall,
            entry=self.entry,
        )
        teachings = Teachings(self.store, self.memory_policy, self.recall)
        guidance = Guidance(self.settings.confidence, loop, self.signals, self.outcomes, teachings)
        return Kernel(loop, self.graphs, family.tool_factory.create_sandbox(self.settings), guidance)

    @cached_property
    def runner(self) -> Runner:
        tracer = self.family.reporting_factory.create_tracer(self.folder.code.name, self.folder.environment)
        runner = Runner(
            self.store,
            self.blueprints,
            self.breakers,
            LocalProcesses(),
            lambda: self.kernel,
            self.settings.limits.queued_runs,
        )
        runner.observers.append(tracer)
        return runner

    @cached_property
    def leases(self) -> Leases:
        return Leases(self.store, self.runner.processes)

    @cached_property
    def cycles(self) -> Cycles:
        settings = self.settings.cycles
        if settings.enabled is None:  # A user's function may have side effects, so it is never called unasked.
            settings = settings.model_copy(update={"enabled": self.settings.entry is None})
        return Cycles(self.store, settings, self.leases, lambda: self.improvement)

    @cached_property
    def worker(self) -> Worker:
        factory = self.family.workflow_factory
        return Worker(
            self.runner,
            self.settings,
            lambda: factory.create_engine(self.folder.queue_url(self.settings)),
            self.upkeep,
            self.cycles,
            self.announcer,
            Errands(self.runner, self.settings.limits.concurrency, lambda: self.evaluator, lambda: self.setup),
        )

    @cached_property
    def evaluator(self) -> Evaluator:
        scoring = Surroundings(
            settings=self.settings,
            folder=self.folder.code,
            embedder=self.embedder,
            tests=self.family.evaluation_factory.create_test_runner(self.folder.code, self.settings, self._secrets),
        )
        judge, model = self.family.evaluation_factory.create_judge(), self.settings.judge_model or self.settings.model
        scorer = RubricOr(self.scorer, judge.scorer, self.rubric_file)
        pairwise = Pairwise(self.store, judge, self.rubric_file, self.kernel.loop.llm, model)
        is_alone = self._clients or self.folder.is_export  # No other process has these models, or this store.
        dispatcher = None if is_alone else Dispatcher(self.store, self.runner.processes, lambda: self.setup)
        data = DataFiles(
            self.folder.code, self.folder.outputs_file and self.folder.outputs_file.with_name("data-files")
        )
        return Evaluator(self.store, self.kernel, scorer, scoring, self.code_fingerprint, data, pairwise, dispatcher)

    @cached_property
    def code_fingerprint(self) -> str:
        tools = filter(names_a_function, self.permission_policy.references.values())
        plugins = *self.settings.plugins.nodes.values(), *self.settings.plugins.providers.values()
        factories = filter(names_a_function, self.profile.factories.values())
        return self._code.fingerprint([*tools, *plugins, *factories, *filter(None, [self.settings.entry])])

    @cached_property
    def setup(self) -> str:
        """The same in two processes only if they would grade a case alike."""
        settings = self.settings.model_dump(exclude={"database": True, "limits": {"concurrency", "runs_a_worker"}})
        scorer = self._code.fingerprint([*filter(names_a_function, [self.settings.scorer])])
        return digest(version("agent-self-improvement"), settings, self.code_fingerprint, scorer, sorted(self._clients))

    @cached_property
    def rubric(self) -> Rubric:
        return Rubric(self.store, self.settings, self.rubric_file, self.blueprints, lambda: self.evaluator)

    @cached_property
    def gates(self) -> GateChain:
        extra = self.family.improvement_factory.create_gates([*self.profile.gates, *self.settings.gates.extra])
        history = WithdrawnGate(self.store), RolledBackGate(self.store)
        return GateChain(self.settings.gates, self.graphs, self.permission_policy, [*history, *extra])

    @cached_property
    def pipeline(self) -> Pipeline:
        heldout_test = HeldoutTest(self.evaluator, AlphaBudget(self.store), self.settings.evidence)
        return Pipeline(
            self.settings, self.blueprints, self.proposal_store, self.gates, self.evaluator, heldout_test, self.leases
        )

    @cached_property
    def trials(self) -> Trials:
        controller = ABTestController(
            self.store, self.settings, self.blueprints, self.proposal_store, self.runner.traffic
        )
        return Trials(self.store, controller, self.backstory, lambda: self.pipeline)

    @cached_property
    def improvement(self) -> Improvement:
        proposers = self.family.improvement_factory.create_proposers(self.settings.proposers)
        search = Search(proposers, self.evaluator, self.blueprints, self.gates, self.validator)
        return Improvement(self.pipeline, search, self.editor, self.backstory, self.rubric)

    @cached_property
    def editor(self) -> Editor:
        return Editor(self.workflow_format, self.graphs, self.catalog, self.kernel.loop.toolbox)

    @cached_property
    def version_folders(self) -> VersionFolders:
        return VersionFolders(
            self.store, self.blueprints, self.memory_policy, self.workflow_format, lambda: self.pipeline
        )

    @cached_property
    def outputs(self) -> Outputs:
        return Outputs(
            self.folder.path, self.folder.outputs_file, self.folder.make_private_folder, lambda: self.database_url
        )

    @cached_property
    def erasure(self) -> Erasure:
        factory = self.family.persistence_factory
        return Erasure(
            self.store,
            self.leases,
            self.backstory,
            self.rubric_file.path,
            self.outputs,
            lambda: self.reader,
            lambda file: factory.create_store(sqlite_url(file), self._secrets),
        )
