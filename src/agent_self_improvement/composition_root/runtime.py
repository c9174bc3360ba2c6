"""The composition root: one agent's parts, wired together."""

from collections.abc import Mapping
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path

from agent_self_improvement._util.git import Git
from agent_self_improvement._util.processes import LocalProcesses
from agent_self_improvement.agent_folder.database_urls import sqlite_url
from agent_self_improvement.agent_folder.folder import BACKSTORY_FILE, RUBRIC_FILE, SETTINGS_FILE, AgentFolder
from agent_self_improvement.agent_tools.assistants import Assistant
from agent_self_improvement.cases.labels import Labels
from agent_self_improvement.composition_root.entry_function import build_captured_calls, build_entry
from agent_self_improvement.composition_root.foundation import Foundation
from agent_self_improvement.composition_root.lazy import lazy, lazy_attributes
from agent_self_improvement.composition_root.own_tools import Functions, build_consolidation_tools, build_own_tools
from agent_self_improvement.consolidation.job import ReflectionJob
from agent_self_improvement.contracts.components.commands import COMMAND_SCORER
from agent_self_improvement.contracts.components.persistence import Store
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.evaluation import Scorer, Surroundings
from agent_self_improvement.contracts.llm import LlmClient, ModelCatalog
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.contracts.tools import Tool, ToolRegistry
from agent_self_improvement.evals.dispatch import Dispatcher
from agent_self_improvement.evals.evaluations import Evaluations
from agent_self_improvement.evals.evaluator import Evaluator
from agent_self_improvement.evals.judging.pairwise import Pairwise
from agent_self_improvement.evals.judging.rubric import RubricOr
from agent_self_improvement.evals.known_tools import WithKnownTools
from agent_self_improvement.evals.preflight import Preflight
from agent_self_improvement.evals.resumption import Resumption
from agent_self_improvement.evals.rollouts.simulation import Simulation
from agent_self_improvement.evals.task_runner import EvalTaskRunner
from agent_self_improvement.experiments.alpha_budget import AlphaBudget
from agent_self_improvement.experiments.heldout_test import HeldoutTest
from agent_self_improvement.experiments.regression.baselines import Baselines
from agent_self_improvement.experiments.regression.check import RegressionCheck
from agent_self_improvement.experiments.rubric import Rubric
from agent_self_improvement.feedback.label_queue import LabelQueue
from agent_self_improvement.feedback.recorder import FeedbackRecorder
from agent_self_improvement.feedback.trends import Trends
from agent_self_improvement.insights.tracker import Insights
from agent_self_improvement.memory.files import Files
from agent_self_improvement.memory.guidance import GuidanceMemory
from agent_self_improvement.ops.erasure import Erasure
from agent_self_improvement.ops.exports.version_folder import VersionFolders
from agent_self_improvement.ops.status import StatusBoard
from agent_self_improvement.ops.tokens import Tokens
from agent_self_improvement.optimize.cycles import Cycles
from agent_self_improvement.optimize.improvement import Improvement
from agent_self_improvement.optimize.search.runner import OptimizerRunner
from agent_self_improvement.optimize.services import SearchServices
from agent_self_improvement.page.canvas.canvas import Canvas
from agent_self_improvement.page.canvas.editor import WorkflowEditor
from agent_self_improvement.page.previews import Previews
from agent_self_improvement.page.queries import Queries
from agent_self_improvement.proposals.ab_tests.controller import ABTestController
from agent_self_improvement.proposals.ab_tests.trials import Trials
from agent_self_improvement.proposals.blind_picks import BlindPicks
from agent_self_improvement.proposals.edits import Editor
from agent_self_improvement.proposals.gates.chain import GateChain
from agent_self_improvement.proposals.job_leases import Leases
from agent_self_improvement.proposals.pipeline import Pipeline
from agent_self_improvement.proposals.review import Proposals
from agent_self_improvement.reports.builder import Reports
from agent_self_improvement.reports.redaction import KeyRemover
from agent_self_improvement.runtime.answering.command import CommandAgent
from agent_self_improvement.runtime.confidence.calibration import Confidence
from agent_self_improvement.runtime.confidence.guidance import Guidance
from agent_self_improvement.runtime.functions.wrapped_function import WrappedFunction
from agent_self_improvement.runtime.kernel import Kernel
from agent_self_improvement.runtime.model_caller import ModelCaller
from agent_self_improvement.runtime.prompt_builder import PromptBuilder
from agent_self_improvement.runtime.questions import Questions
from agent_self_improvement.runtime.runner import Runner
from agent_self_improvement.runtime.tool_host import HostRules
from agent_self_improvement.runtime.tool_loop import ToolLoop
from agent_self_improvement.runtime.toolbox import Toolbox
from agent_self_improvement.storage.audit import AuditLog
from agent_self_improvement.tools.environments.definition import EnvironmentClass
from agent_self_improvement.tools.permissions import PermissionPolicy
from agent_self_improvement.tools.references import names_a_function
from agent_self_improvement.traces.episodes import Episodes
from agent_self_improvement.traces.logged_runs import LoggedRuns
from agent_self_improvement.traces.receiver import TraceReceiver
from agent_self_improvement.traces.run_import import RunImporter
from agent_self_improvement.traces.runs import Runs
from agent_self_improvement.traces.scenarios import Scenarios
from agent_self_improvement.user_code.declared_prompts import require_pinned_prompts
from agent_self_improvement.user_code.entry import Declared, declared_by
from agent_self_improvement.worker.jobs.actions import JobActions
from agent_self_improvement.worker.jobs.queue import JobQueue
from agent_self_improvement.worker.jobs.runner import JobRunner
from agent_self_improvement.worker.worker import Worker
from agent_self_improvement.workspaces.pool import FolderCopies


class Runtime(Foundation):
    """Adds the parts that run the agent and change it.

    Building it imports none of the user's code, so listing and rollback work when that is broken. The parts that may
    import it are cached properties. The others reach them through `_lazy`, which builds nothing until it is used.
    """

    def __init__(self, folder: AgentFolder, settings: Settings, clients: Mapping[str, LlmClient]) -> None:
        super().__init__(folder, settings, clients)
        self._lazy = lazy_attributes(self)
        self.processes = LocalProcesses()
        self._build_runner()
        self._build_review()
        self._build_feedback()
        self._build_operations()
        self._build_worker()

    def _build_runner(self) -> None:
        store, folder, most_queued = self.store, self.folder, self.settings.limits.queued_runs
        self.runner = Runner(store, self.blueprints, self.breakers, self.processes, self._lazy.kernel, most_queued)
        self.runner.observers.append(self.family.reporting_factory.create_tracer(folder.code.name, folder.environment))

    def _build_review(self) -> None:
        store, settings, blueprints, pipeline = self.store, self.settings, self.blueprints, self._lazy.pipeline
        self.leases = Leases(store, self.processes)
        self.proposals = Proposals(self.proposal_store, blueprints, pipeline)
        self.picks = BlindPicks(self.proposal_store, blueprints, pipeline)
        self.trials = Trials(store, settings, self.proposal_store, blueprints, pipeline, self._lazy.preflight)
        self.rubric = Rubric(store, settings, self.rubric_file, blueprints, lazy(lambda: self.evaluator.pairwise))
        cycles = settings.cycles
        if cycles.enabled is None:  # A user's own code may have side effects, so it is never called unasked.
            cycles = cycles.model_copy(update={"enabled": not settings.is_wrapped})
        self.insights = Insights(store, settings, blueprints, self.rubric_file, self._lazy.llm)
        self.cycles = Cycles(store, cycles, self.leases, self._lazy.improvement, self.insights)

    def _build_feedback(self) -> None:
        store, settings = self.store, self.settings
        ab_tests = ABTestController(store, settings, self.blueprints, self.proposal_store, self.runner.traffic)
        labels = Labels(settings, self.case_reader)
        self.feedback_recorder = FeedbackRecorder(store, self.memory_policy, labels, ab_tests)
        logged = LoggedRuns(build_captured_calls(settings, self._lazy.catalog), settings.retention_days)
        importer = RunImporter(store, self.feedback_recorder, logged)
        self.traces = TraceReceiver(store, logged, settings.traces)
        self.runs = Runs(store, self.runner, importer, settings.limits.runs_a_server)
        self.label_queue, self.trends = LabelQueue(store, self.rubric_file), Trends(store)
        self.questions, self.reflection = Questions(store, self.runner), ReflectionJob(store, self.runner)
        self.scenarios = Scenarios(store, settings, self._lazy.llm, partial(self.outputs.add, "cases"))
        self.confidence = Confidence(settings.confidence, self.outcomes)

    def _build_operations(self) -> None:
        store, blueprints, yaml = self.store, self.blueprints, self.workflow_format

        def open_file(file: Path) -> Store:
            return self.family.persistence_factory.create_store(sqlite_url(file), self.secrets)

        self.files, self.episodes = Files(store, self.memory_policy), Episodes(store)
        self.audit, self.queries = AuditLog(store), Queries(store)
        self.tokens = Tokens(store, self.settings.limits.requests_a_token)
        self.erasure = Erasure(
            store, self.leases, self.prompt_files, self.rubric_file.path, self.outputs, self.case_reader, open_file
        )
        self.canvas = Canvas(store, blueprints, self.proposal_store, self.graphs)
        self.workflow_editor = WorkflowEditor(blueprints, self._lazy.editor)
        self.previews = Previews(blueprints, self._lazy.improvement, self._lazy.evaluator, self.validator)
        self.version_folders = VersionFolders(
            store, blueprints, self.memory_policy, self.validator, yaml, self._lazy.pipeline, self._lazy.kernel
        )

    def _build_worker(self) -> None:
        store, settings, parts = self.store, self.settings, self._lazy
        self.job_queue = JobQueue(store, settings.limits, self.validator, lambda: self.setup)
        actions = JobActions(
            parts.improvement,
            parts.evaluations,
            parts.pipeline,
            self.proposal_store,
            self.blueprints,
            self.leases,
            self.insights,
        )
        self.worker = Worker(
            self.runner,
            settings,
            lambda: self.family.workflow_factory.create_engine(self.folder.queue_url(settings)),
            self.retention,
            self.cycles,
            self.webhook_outbox,
            lambda: self.setup,
            EvalTaskRunner(store, self.processes, self.blueprints, lambda: self.evaluator),
            JobRunner(store, self.processes, lambda: self.setup, actions.perform),
        )

    @cached_property
    def own_tools(self) -> Functions:
        """The one cycle: these tools use the pipeline, which uses the kernel, which offers these tools."""
        parts = self._lazy
        return build_own_tools(self, parts.permission_policy, parts.registry, parts.editor, parts.pipeline)

    @cached_property
    def reflection_tools(self) -> dict[str, Tool]:
        functions = build_consolidation_tools(self, self.own_tools, self._lazy.pipeline)
        return {name: self.registry.wrap(function) for name, function in functions.items()}

    @cached_property
    def registry(self) -> ToolRegistry:
        return self.family.tool_factory.create_registry(
            self.settings, self.code, self.folder.environment, self.own_tools
        )

    @cached_property
    def permission_policy(self) -> PermissionPolicy:
        own = self.environment.references if self.environment and not self.settings.entry else ()
        return PermissionPolicy(self.settings, self.registry.built_in, own)

    @cached_property
    def environment(self) -> EnvironmentClass | None:
        return EnvironmentClass.load(self.settings.environment, self.code) if self.settings.environment else None

    @cached_property
    def simulation(self) -> Simulation:
        return Simulation(self.settings, self.llm, self.catalog, self.environment)

    @cached_property
    def toolbox(self) -> Toolbox:
        self.permission_policy.check()
        rules = HostRules(self.settings.breakers, self.graphs, self.own_tools)
        seconds = self.settings.limits.tool_seconds
        return Toolbox(self.permission_policy, self.registry, rules, seconds, lambda: self.reflection_tools)

    @cached_property
    def catalog(self) -> ModelCatalog:
        return self.family.llm_factory.create_catalog(self.settings, self.folder.environment, self.clients)

    @cached_property
    def llm(self) -> LlmClient:
        return self.family.llm_factory.create_client(self.catalog, self.store, self.settings)

    @cached_property
    def entry(self) -> WrappedFunction | None:
        if self.settings.entry is None:
            return None
        function = self.code.load(self.settings.entry)
        return build_entry(
            function, declared_by(function), self.settings, self.catalog, self.settings.limits.model_seconds
        )

    @cached_property
    def workspaces(self) -> FolderCopies:
        folder, prompts = self.folder, self.prompt_files
        return FolderCopies(folder.code, folder.dotenv, prompts.texts, self._kept_from_commands, self.settings.linked)

    @property
    def _versioned_files(self) -> set[str]:
        """A result's key has the version and the settings that matter already."""
        return {*self.settings.files, BACKSTORY_FILE, RUBRIC_FILE, SETTINGS_FILE}

    def _kept_from_commands(self) -> set[str]:
        """Whatever holds the expected answers."""
        return {*self.case_sources.files(), *self.outputs.holding_cases(), *self.folder.store_files(self.database_url)}

    @cached_property
    def command(self) -> CommandAgent | None:
        line, seconds = self.settings.command, self.settings.limits.model_seconds
        return CommandAgent(line, seconds, self.workspaces.open_alone) if line else None

    @cached_property
    def kernel(self) -> Kernel:
        settings = self.settings
        models = ModelCaller(settings.model, self.llm, self.catalog, self.breakers)
        composer = self.family.prompt_factory.create_composer()
        prompts = PromptBuilder(composer, self.selector, self.recall, models, settings.summarise_history)
        loop = ToolLoop(settings, models, prompts, composer, self.toolbox, self.entry or self.command)
        past_guidance = GuidanceMemory(self.store, self.memory_policy, self.recall)
        guidance = Guidance(settings.confidence, models, self.recall, self.signals, self.outcomes, past_guidance)
        sandbox = self.family.tool_factory.create_sandbox(settings)
        return Kernel(settings.breakers, loop, models, self.toolbox, composer, self.graphs, sandbox, guidance)

    @cached_property
    def preflight(self) -> Preflight:
        if self.settings.entry and self.settings.files:
            require_pinned_prompts(self.settings, self.code.source([self.settings.entry]))
        return Preflight(
            self.settings, self.catalog, self.toolbox, self.settings.is_wrapped, self.simulation.tool_names
        )

    @cached_property
    def scorer(self) -> Scorer:
        if self.settings.scorer == "judge" and not self.settings.judge_model:
            raise InputError(
                "The judge scorer needs a model pinned apart from the agent's. Set judge_model in asi.toml."
            )
        environment = self.environment
        if self.settings.scorer == "state" and not (environment and environment.has_state):
            fix = f"Add a method `state` to {environment.reference}." if environment else "Give `environment=`."
            raise InputError(f"The state scorer needs an environment with a state. {fix}", code="invalid_environment")
        scorer = self.family.evaluation_factory.create_scorer(self.settings.scorer, self.code)
        if self.entry and not environment:
            return scorer  # A function's own tools are not known until it calls them.
        declared = self.entry.declared.descriptions if self.entry else self.permission_policy.given
        on_request = () if self.entry else self.permission_policy.references
        names = {*self.simulation.tool_names, *(name for name in declared if "/" not in name)}
        return WithKnownTools(scorer, names, on_request, checks_expected_calls=environment is not None)

    @cached_property
    def evaluator(self) -> Evaluator:
        settings, folder, factory = self.settings, self.folder, self.family.evaluation_factory
        judge, tests = factory.create_judge(), factory.create_test_runner(folder.code, settings, self.secrets)
        # No other process has these models, this store or this folder as it stands.
        is_alone = self.clients or not folder.keeps_history or settings.runs_commands
        return Evaluator(
            store=self.store,
            kernel=self.kernel,
            models=self.kernel.models,
            toolbox=self.toolbox,
            composer=self.kernel.composer,
            preflight=self.preflight,
            tools_fingerprint=self.code_fingerprint,
            scorer=RubricOr(self.scorer, judge.scorer, self.rubric_file),
            scoring=Surroundings(settings=settings, folder=folder.code, embedder=self.embedder, tests=tests),
            resumption=Resumption(
                self.store,
                self.processes,
                folder.environment,
                partial(Git(folder.code).checkout, self._versioned_files),
            ),
            pairwise=Pairwise(self.store, judge, self.rubric_file, self.llm, settings.judge_model or settings.model),
            simulation=self.simulation,
            workspaces=self.workspaces if settings.runs_commands else None,
            dispatcher=None if is_alone else Dispatcher(self.store, self.processes, lambda: self.setup),
        )

    @cached_property
    def gates(self) -> GateChain:
        extra = self.family.improvement_factory.create_gates([*self.profile.gates, *self.settings.gates.extra])
        return GateChain(self.settings.gates, self.graphs, self.permission_policy, self.store, extra)

    @cached_property
    def pipeline(self) -> Pipeline:
        return Pipeline(
            self.settings,
            self.blueprints,
            self.proposal_store,
            self.gates,
            self.evaluator,
            HeldoutTest(self.evaluator, AlphaBudget(self.store), self.settings.evidence),
            self.leases,
            self.graphs,
            self.toolbox,
        )

    @cached_property
    def editor(self) -> Editor:
        return Editor(self.workflow_format, self.graphs, self.catalog, self.toolbox, self.permission_policy)

    @cached_property
    def improvement(self) -> Improvement:
        services = SearchServices(
            settings=self.settings,
            store=self.store,
            blueprints=self.blueprints,
            evaluator=self.evaluator,
            scorer=self.evaluator.scorer,
            gates=self.gates,
            validator=self.validator,
            selector=self.selector,
            embedder=self.embedder,
            toolbox=self.toolbox,
            llm=self.llm,
            catalog=self.catalog,
            rubric=self.rubric_file,
            declared=self.entry.declared if self.entry else Declared(),
            own_code=lambda: self.code.source([*filter(names_a_function, self.permission_policy.references.values())]),
        )
        proposers = self.family.improvement_factory.create_proposers(self.settings.proposers)
        return Improvement(
            services=services,
            pipeline=self.pipeline,
            proposal_store=self.proposal_store,
            leases=self.leases,
            heldout_test=self.pipeline.heldout_test,
            optimizer=OptimizerRunner(services, self.plugins, proposers, self.settings.optimizer),
            editor=self.editor,
            files=self.prompt_files,
            rubric=self.rubric,
            insights=self.insights,
            preflight=self.preflight,
            folder=self.folder.code,
        )

    @cached_property
    def evaluations(self) -> Evaluations:
        return Evaluations(self.blueprints, self.evaluator, self.case_sources)

    @cached_property
    def regression_check(self) -> RegressionCheck:
        folder = self.folder
        baselines = Baselines(self.prompt_files, self.blueprints, SETTINGS_FILE, folder.keeps_history, folder.is_export)
        return RegressionCheck(self.evaluations, baselines)

    @cached_property
    def reports(self) -> Reports:
        return Reports(
            self.store,
            self.proposal_store,
            self.blueprints,
            self.prompt_files,
            partial(self.outputs.add, "report"),
            KeyRemover(self.validator),
            self.family.reporting_factory.create_renderers(),
        )

    @cached_property
    def status_board(self) -> StatusBoard:
        return StatusBoard(
            self.store,
            self.settings,
            self.blueprints,
            self.prompt_files,
            lambda: self.permission_policy,
            self.breakers,
            self.processes,
            self.rubric_file,
        )

    @cached_property
    def code_fingerprint(self) -> str:
        """An edit that changes it outdates a verdict. It is empty if none of the user's code runs."""
        tools = filter(names_a_function, self.permission_policy.references.values())
        plugins = *self.settings.plugins.nodes.values(), *self.settings.plugins.providers.values()
        factories = filter(names_a_function, self.profile.factories.values())
        named = filter(None, [self.settings.entry, self.settings.environment])
        python = self.code.fingerprint([*tools, *plugins, *factories, *named])
        if not self.settings.runs_commands:
            return python
        words = f"{self.settings.command} {self.settings.scorer.removeprefix(COMMAND_SCORER)}".split()
        return digest(python, self.settings.command, self.code.scripts({*words} - self._versioned_files))

    @cached_property
    def setup(self) -> str:
        """The same in two processes only if they would grade a case alike."""
        settings = self.settings.model_dump(exclude={"database": True, "limits": {"concurrency", "runs_a_worker"}})
        is_a_command = self.settings.scorer.startswith(COMMAND_SCORER)
        scorer = "" if is_a_command else self.code.fingerprint([*filter(names_a_function, [self.settings.scorer])])
        return digest(version("agent-self-improvement"), settings, self.code_fingerprint, scorer, sorted(self.clients))

    def assistant(self, user: str) -> Assistant:
        return Assistant(
            user,
            self.store,
            self.memory,
            self.memory_policy,
            self.feedback_recorder,
            self.breakers,
            self.blueprints,
            self.proposal_store,
            self._lazy.pipeline,
        )
