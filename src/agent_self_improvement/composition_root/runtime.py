"""The composition root: one agent's parts, wired together."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from agent_self_improvement._util.once import locked_cached_property
from agent_self_improvement.agent_folder.database_urls import sqlite_url
from agent_self_improvement.agent_folder.folder import SETTINGS_FILE, AgentFolder
from agent_self_improvement.agent_tools.assistants import Assistant
from agent_self_improvement.cases.labels import Labels
from agent_self_improvement.composition_root.core import Core
from agent_self_improvement.composition_root.entry_function import build_captured_calls
from agent_self_improvement.composition_root.lazy import lazy
from agent_self_improvement.consolidation.job import ReflectionJob
from agent_self_improvement.contracts.components.persistence import Store
from agent_self_improvement.contracts.llm import LlmClient
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.evals.evaluations import Evaluations
from agent_self_improvement.evals.workers.task_runner import EvalTaskRunner
from agent_self_improvement.experiments.regression.baselines import Baselines
from agent_self_improvement.experiments.regression.check import RegressionCheck
from agent_self_improvement.experiments.rubric import Rubric
from agent_self_improvement.feedback.label_queue import LabelQueue
from agent_self_improvement.feedback.recorder import FeedbackRecorder
from agent_self_improvement.feedback.trends import Trends
from agent_self_improvement.insights.tracker import Insights
from agent_self_improvement.memory.files import Files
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
from agent_self_improvement.proposals.review import Proposals
from agent_self_improvement.reports.builder import Reports
from agent_self_improvement.reports.redaction import KeyRemover
from agent_self_improvement.runtime.confidence.calibration import Confidence
from agent_self_improvement.runtime.questions import Questions
from agent_self_improvement.runtime.runner import Runner
from agent_self_improvement.storage.audit import AuditLog
from agent_self_improvement.tools.references import names_a_function
from agent_self_improvement.traces.episodes import Episodes
from agent_self_improvement.traces.logged_runs import LoggedRuns
from agent_self_improvement.traces.receiver import TraceReceiver
from agent_self_improvement.traces.run_import import RunImporter
from agent_self_improvement.traces.runs import Runs
from agent_self_improvement.traces.scenarios import Scenarios
from agent_self_improvement.user_code.entry import Declared
from agent_self_improvement.worker.jobs.actions import JobActions
from agent_self_improvement.worker.jobs.queue import JobQueue
from agent_self_improvement.worker.jobs.runner import JobRunner
from agent_self_improvement.worker.worker import Worker


class Runtime(Core):
    """Adds the features that the Python API, the commands and the server offer."""

    def __init__(self, folder: AgentFolder, settings: Settings, clients: Mapping[str, LlmClient]) -> None:
        super().__init__(folder, settings, clients)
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

    @locked_cached_property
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

    @locked_cached_property
    def evaluations(self) -> Evaluations:
        return Evaluations(self.blueprints, self.evaluator, self.case_sources)

    @locked_cached_property
    def regression_check(self) -> RegressionCheck:
        folder = self.folder
        baselines = Baselines(self.prompt_files, self.blueprints, SETTINGS_FILE, folder.keeps_history, folder.is_export)
        return RegressionCheck(self.evaluations, baselines)

    @locked_cached_property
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

    @locked_cached_property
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
