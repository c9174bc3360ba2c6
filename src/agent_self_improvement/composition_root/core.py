"""The parts that run a version, score it and gate it: the kernel, the evaluator and the pipeline."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Self

from agent_self_improvement._util.once import locked_cached_property
from agent_self_improvement._util.processes import LocalProcesses
from agent_self_improvement.agent_folder.folder import BACKSTORY_FILE, RUBRIC_FILE, SETTINGS_FILE, AgentFolder
from agent_self_improvement.composition_root.entry_function import build_entry
from agent_self_improvement.composition_root.foundation import Foundation
from agent_self_improvement.composition_root.lazy import lazy_attributes
from agent_self_improvement.composition_root.own_tools import Functions, build_consolidation_tools, build_own_tools
from agent_self_improvement.contracts.components.commands import COMMAND_SCORER
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.evaluation import Scorer, Surroundings
from agent_self_improvement.contracts.llm import LlmClient, ModelCatalog
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.contracts.tools import Tool, ToolRegistry
from agent_self_improvement.evals.evaluator import Evaluator
from agent_self_improvement.evals.judging.pairwise import Pairwise
from agent_self_improvement.evals.judging.rubric import RubricOr
from agent_self_improvement.evals.known_tools import WithKnownTools
from agent_self_improvement.evals.preflight import Preflight
from agent_self_improvement.evals.resumption import Resumption
from agent_self_improvement.evals.rollouts.simulation import Simulation
from agent_self_improvement.evals.workers.dispatch import Dispatcher
from agent_self_improvement.experiments.alpha_budget import AlphaBudget
from agent_self_improvement.experiments.heldout_test import HeldoutTest
from agent_self_improvement.memory.guidance import GuidanceMemory
from agent_self_improvement.proposals.edits import Editor
from agent_self_improvement.proposals.gates.chain import GateChain
from agent_self_improvement.proposals.job_leases import Leases
from agent_self_improvement.proposals.pipeline import Pipeline
from agent_self_improvement.runtime.answering.command import CommandAgent
from agent_self_improvement.runtime.confidence.guidance import Guidance
from agent_self_improvement.runtime.functions.wrapped_function import WrappedFunction
from agent_self_improvement.runtime.kernel import Kernel
from agent_self_improvement.runtime.model_caller import ModelCaller
from agent_self_improvement.runtime.prompt_builder import PromptBuilder
from agent_self_improvement.runtime.tool_host import HostRules
from agent_self_improvement.runtime.tool_loop import ToolLoop
from agent_self_improvement.runtime.toolbox import Toolbox
from agent_self_improvement.tools.environments.definition import EnvironmentClass
from agent_self_improvement.tools.permissions import PermissionPolicy
from agent_self_improvement.tools.references import names_a_function
from agent_self_improvement.user_code.declared_prompts import require_pinned_prompts
from agent_self_improvement.user_code.entry import declared_by
from agent_self_improvement.workspaces.pool import FolderCopies


class Core(Foundation):
    """Building it imports none of the user's code, so listing and rollback work when that is broken.

    The parts that may import it are cached properties. Other parts reach them through `_lazy`, which builds nothing
    until it is used.
    """

    def __init__(self, folder: AgentFolder, settings: Settings, clients: Mapping[str, LlmClient]) -> None:
        super().__init__(folder, settings, clients)
        self.processes = LocalProcesses()
        self.leases = Leases(self.store, self.processes)

    @property
    def _lazy(self) -> Self:
        return lazy_attributes(self)

    @locked_cached_property
    def own_tools(self) -> Functions:
        """The one cycle: these tools use the pipeline, which uses the kernel, which offers these tools."""
        parts = self._lazy
        return build_own_tools(self, parts.permission_policy, parts.registry, parts.editor, parts.pipeline)

    @locked_cached_property
    def reflection_tools(self) -> dict[str, Tool]:
        functions = build_consolidation_tools(self, self.own_tools, self._lazy.pipeline)
        return {name: self.registry.wrap(function) for name, function in functions.items()}

    @locked_cached_property
    def registry(self) -> ToolRegistry:
        return self.family.tool_factory.create_registry(
            self.settings, self.code, self.folder.environment, self.own_tools
        )

    @locked_cached_property
    def permission_policy(self) -> PermissionPolicy:
        own = self.environment.references if self.environment and not self.settings.entry else ()
        return PermissionPolicy(self.settings, self.registry.built_in, own)

    @locked_cached_property
    def environment(self) -> EnvironmentClass | None:
        return EnvironmentClass.load(self.settings.environment, self.code) if self.settings.environment else None

    @locked_cached_property
    def simulation(self) -> Simulation:
        return Simulation(self.settings, self.llm, self.catalog, self.environment)

    @locked_cached_property
    def toolbox(self) -> Toolbox:
        self.permission_policy.check()
        rules = HostRules(self.settings.breakers, self.graphs, self.own_tools)
        seconds = self.settings.limits.tool_seconds
        return Toolbox(self.permission_policy, self.registry, rules, seconds, lambda: self.reflection_tools)

    @locked_cached_property
    def catalog(self) -> ModelCatalog:
        return self.family.llm_factory.create_catalog(self.settings, self.folder.environment, self.clients)

    @locked_cached_property
    def llm(self) -> LlmClient:
        return self.family.llm_factory.create_client(self.catalog, self.store, self.settings)

    @locked_cached_property
    def entry(self) -> WrappedFunction | None:
        if self.settings.entry is None:
            return None
        function = self.code.load(self.settings.entry)
        return build_entry(
            function, declared_by(function), self.settings, self.catalog, self.settings.limits.model_seconds
        )

    @locked_cached_property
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

    @locked_cached_property
    def command(self) -> CommandAgent | None:
        line, seconds = self.settings.command, self.settings.limits.model_seconds
        return CommandAgent(line, seconds, self.workspaces.open_alone) if line else None

    @locked_cached_property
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

    @locked_cached_property
    def preflight(self) -> Preflight:
        if self.settings.entry and self.settings.files:
            require_pinned_prompts(self.settings, self.code.source([self.settings.entry]))
        return Preflight(self.settings, self.catalog, self.toolbox, self.simulation.tool_names)

    @locked_cached_property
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
        reads_calls = environment is not None or self.settings.scorer == "calls"
        return WithKnownTools(scorer, names, on_request, checks_expected_calls=reads_calls)

    @locked_cached_property
    def evaluator(self) -> Evaluator:
        settings, folder, factory = self.settings, self.folder, self.family.evaluation_factory
        judge, tests = factory.create_judge(), factory.create_test_runner(folder.code, settings, self.secrets)
        # No other process has these models, this store or this folder as it stands.
        is_alone = self.clients or not folder.keeps_history or settings.runs_commands
        return Evaluator(
            store=self.store,
            kernel=self.kernel,
            preflight=self.preflight,
            tools_fingerprint=self.code_fingerprint,
            scorer=RubricOr(self.scorer, judge.scorer, self.rubric_file),
            scoring=Surroundings(settings=settings, folder=folder.code, embedder=self.embedder, tests=tests),
            resumption=Resumption(
                self.store,
                self.processes,
                folder.environment,
                folder.code,
                self._versioned_files,
                self._kept_from_commands,
            ),
            pairwise=Pairwise(self.store, judge, self.rubric_file, self.llm, settings.judge_model or settings.model),
            simulation=self.simulation,
            workspaces=self.workspaces if settings.runs_commands else None,
            dispatcher=None if is_alone else Dispatcher(self.store, self.processes, lambda: self.setup),
        )

    @locked_cached_property
    def gates(self) -> GateChain:
        extra = self.family.improvement_factory.create_gates([*self.profile.gates, *self.settings.gates.extra])
        return GateChain(self.settings.gates, self.graphs, self.permission_policy, self.store, extra)

    @locked_cached_property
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
        )

    @locked_cached_property
    def editor(self) -> Editor:
        return Editor(self.workflow_format, self.graphs, self.catalog, self.toolbox, self.permission_policy)

    @locked_cached_property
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

    @locked_cached_property
    def setup(self) -> str:
        """The same in two processes only if they would grade a case alike."""
        settings = self.settings.model_dump(exclude={"database": True, "limits": {"concurrency", "runs_a_worker"}})
        is_a_command = self.settings.scorer.startswith(COMMAND_SCORER)
        scorer = "" if is_a_command else self.code.fingerprint([*filter(names_a_function, [self.settings.scorer])])
        return digest(version("agent-self-improvement"), settings, self.code_fingerprint, scorer, sorted(self.clients))
