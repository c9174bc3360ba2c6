"""The composition root: one agent's parts, wired together."""

from collections.abc import Mapping
from functools import cached_property
from importlib.metadata import version

from agent_self_improvement._util.processes import LocalProcesses
from agent_self_improvement.agent_tools.assistants import Assistant
from agent_self_improvement.cases.labels import Labels
from agent_self_improvement.composition_root import builders
from agent_self_improvement.composition_root.entry_calls import as_entry
from agent_self_improvement.composition_root.folder import AgentFolder
from agent_self_improvement.composition_root.foundation import Foundation
from agent_self_improvement.composition_root.lazy import lazy
from agent_self_improvement.consolidation.job import ReflectionJob
from agent_self_improvement.contracts.entry import declared_prompts
from agent_self_improvement.contracts.llm import LlmClient, ModelCatalog
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.contracts.tools import Tool, ToolRegistry, names_a_function
from agent_self_improvement.evals.dispatch import Dispatcher
from agent_self_improvement.evals.evaluations import Evaluations
from agent_self_improvement.evals.evaluator import Evaluator
from agent_self_improvement.evals.task_runner import EvalTaskRunner
from agent_self_improvement.experiments.rubric import Rubric
from agent_self_improvement.feedback.label_queue import LabelQueue
from agent_self_improvement.feedback.recorder import FeedbackRecorder
from agent_self_improvement.feedback.trends import Trends
from agent_self_improvement.memory.files import Files
from agent_self_improvement.ops.canvas import Canvas
from agent_self_improvement.ops.exports.version_folder import VersionFolders
from agent_self_improvement.ops.jobs.actions import JobActions
from agent_self_improvement.ops.jobs.queue import JobQueue
from agent_self_improvement.ops.jobs.runner import JobRunner
from agent_self_improvement.ops.queries import Queries
from agent_self_improvement.ops.status import StatusBoard
from agent_self_improvement.ops.tokens import Tokens
from agent_self_improvement.ops.worker import Worker
from agent_self_improvement.optimize.improvement import Improvement
from agent_self_improvement.proposals.blind_picks import BlindPicks
from agent_self_improvement.proposals.edits import Editor
from agent_self_improvement.proposals.gates.chain import GateChain
from agent_self_improvement.proposals.job_leases import Leases
from agent_self_improvement.proposals.pipeline import Pipeline
from agent_self_improvement.proposals.review import Proposals
from agent_self_improvement.reports.builder import Reports
from agent_self_improvement.runtime.answering.wrapped_function import WrappedFunction
from agent_self_improvement.runtime.confidence.calibration import Confidence
from agent_self_improvement.runtime.kernel import Kernel
from agent_self_improvement.runtime.questions import Questions
from agent_self_improvement.runtime.runner import Runner
from agent_self_improvement.runtime.tool_host import HostRules
from agent_self_improvement.runtime.toolbox import Toolbox
from agent_self_improvement.storage.audit_log import AuditLog
from agent_self_improvement.tools.permissions import PermissionPolicy
from agent_self_improvement.traces.episodes import Episodes


class Runtime(Foundation):
    """Adds the parts that run the agent and change it.

    Building it imports none of the user's code, so listing and rollback work when that is broken. The parts that may
    import it are cached properties, and the others hold lazy proxies of them.
    """

    def __init__(self, folder: AgentFolder, settings: Settings, clients: Mapping[str, LlmClient]) -> None:
        super().__init__(folder, settings, clients)
        store, blueprints, proposal_store = self.store, self.blueprints, self.proposal_store
        kernel, pipeline = lazy(lambda: self.kernel), lazy(lambda: self.pipeline)

        self.processes = LocalProcesses()
        self.runner = Runner(store, blueprints, self.breakers, self.processes, kernel, settings.limits.queued_runs)
        self.runner.observers.append(self.family.reporting_factory.create_tracer(folder.code.name, folder.environment))
        self.questions, self.reflection = Questions(store, self.runner), ReflectionJob(store, self.runner)
        self.confidence = Confidence(settings.confidence, self.outcomes)

        self.leases = Leases(store, self.processes)
        self.proposals = Proposals(proposal_store, blueprints, pipeline)
        self.picks = BlindPicks(proposal_store, blueprints, pipeline)
        self.trials = builders.build_trials(self, self.runner.traffic, pipeline, kernel)
        self.rubric = Rubric(store, settings, self.rubric_file, blueprints, lazy(lambda: self.evaluator.pairwise))
        self.cycles = builders.build_cycles(self, self.leases, lazy(lambda: self.improvement))

        labels = Labels(settings, self.case_reader)
        self.feedback_recorder = FeedbackRecorder(store, self.memory_policy, labels, self.trials)
        self.runs = builders.build_runs(self, self.runner, self.feedback_recorder)
        self.label_queue, self.trends = LabelQueue(store, self.rubric_file), Trends(store)
        self.files, self.episodes = Files(store, self.memory_policy), Episodes(store)

        self.audit, self.queries = AuditLog(store), Queries(store)
        self.tokens = Tokens(store, settings.limits.requests_a_token)
        self.erasure = builders.build_erasure(self, self.leases)
        self.canvas = Canvas(store, blueprints, proposal_store, self.graphs, self.workflow_format)
        self.version_folders = VersionFolders(
            store, blueprints, self.memory_policy, self.validator, self.workflow_format, pipeline, kernel
        )
        self.job_queue = JobQueue(store, settings.limits, self.validator, lambda: self.setup)
        improvement, evaluations = lazy(lambda: self.improvement), lazy(lambda: self.evaluations)
        job_actions = JobActions(improvement, evaluations, pipeline, proposal_store, blueprints, self.leases)
        self.worker = Worker(
            self.runner,
            settings,
            lambda: self.family.workflow_factory.create_engine(folder.queue_url(settings)),
            self.retention,
            self.cycles,
            self.webhook_outbox,
            lambda: self.setup,
            EvalTaskRunner(store, self.processes, blueprints, lambda: self.evaluator),
            JobRunner(store, self.processes, lambda: self.setup, job_actions.perform),
        )

    @cached_property
    def own_tools(self) -> builders.Functions:
        """The one cycle: these tools use the pipeline, which uses the kernel, which offers these tools."""
        return builders.build_own_tools(
            self,
            permissions=lazy(lambda: self.permission_policy),
            registry=lazy(lambda: self.registry),
            editor=lazy(lambda: self.editor),
            pipeline=lazy(lambda: self.pipeline),
        )

    @cached_property
    def reflection_tools(self) -> dict[str, Tool]:
        functions = builders.build_consolidation_tools(self, self.own_tools, lazy(lambda: self.pipeline))
        return {name: self.registry.wrap(function) for name, function in functions.items()}

    @cached_property
    def registry(self) -> ToolRegistry:
        return self.family.tool_factory.create_registry(
            self.settings, self.code, self.folder.environment, self.own_tools
        )

    @cached_property
    def permission_policy(self) -> PermissionPolicy:
        return PermissionPolicy(self.settings, self.registry.built_in)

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
        return WrappedFunction(as_entry(function), declared_prompts(function), self.settings.limits.model_seconds)

    @cached_property
    def kernel(self) -> Kernel:
        return builders.build_kernel(self, self.catalog, self.llm, self.toolbox, self.entry)

    @cached_property
    def evaluator(self) -> Evaluator:
        is_alone = self.clients or self.folder.is_export  # No other process has these models, or this store.
        dispatcher = None if is_alone else Dispatcher(self.store, self.processes, lambda: self.setup)
        return builders.build_evaluator(self, self.kernel, self.llm, self.code_fingerprint, dispatcher)

    @cached_property
    def gates(self) -> GateChain:
        return builders.build_gates(self, self.permission_policy)

    @cached_property
    def pipeline(self) -> Pipeline:
        return builders.build_pipeline(self, self.gates, self.evaluator, self.toolbox, self.leases)

    @cached_property
    def editor(self) -> Editor:
        return Editor(self.workflow_format, self.graphs, self.catalog, self.toolbox, self.permission_policy)

    @cached_property
    def improvement(self) -> Improvement:
        optimizer = builders.build_optimizer(self, self.evaluator, self.gates, self.toolbox, self.llm, self.catalog)
        return builders.build_improvement(self, self.pipeline, optimizer, self.editor, self.rubric, self.kernel)

    @cached_property
    def evaluations(self) -> Evaluations:
        return Evaluations(self.blueprints, self.evaluator, self.case_sources)

    @cached_property
    def reports(self) -> Reports:
        return builders.build_reports(self)

    @cached_property
    def status_board(self) -> StatusBoard:
        return StatusBoard(
            self.store,
            self.settings,
            self.blueprints,
            self.backstory,
            self.permission_policy,
            self.breakers,
            self.processes,
            self.rubric_file,
        )

    @cached_property
    def code_fingerprint(self) -> str:
        tools = filter(names_a_function, self.permission_policy.references.values())
        plugins = *self.settings.plugins.nodes.values(), *self.settings.plugins.providers.values()
        factories = filter(names_a_function, self.profile.factories.values())
        return self.code.fingerprint([*tools, *plugins, *factories, *filter(None, [self.settings.entry])])

    @cached_property
    def setup(self) -> str:
        """The same in two processes only if they would grade a case alike."""
        settings = self.settings.model_dump(exclude={"database": True, "limits": {"concurrency", "runs_a_worker"}})
        scorer = self.code.fingerprint([*filter(names_a_function, [self.settings.scorer])])
        return digest(version("agent-self-improvement"), settings, self.code_fingerprint, scorer, sorted(self.clients))

    def assistant(self, user: str) -> Assistant:
        return builders.build_assistant(self, user, self.feedback_recorder, lazy(lambda: self.pipeline))
