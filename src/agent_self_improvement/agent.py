"""The Agent: what Python users and the command line both hold."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from agent_self_improvement._util.files import make_folder
from agent_self_improvement._util.loop import wait_for
from agent_self_improvement._util.run_inputs import checked_name, task_from
from agent_self_improvement.agent_tools.assistants import Assistant
from agent_self_improvement.composition_root import Runtime
from agent_self_improvement.composition_root.folder import AgentFolder, checked
from agent_self_improvement.composition_root.folder_plugins import FolderPlugins
from agent_self_improvement.composition_root.opening import find_export, open_runtime
from agent_self_improvement.composition_root.user_code import FolderCode
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.evaluation import CaseSource, ReadOptions, Scorecard
from agent_self_improvement.contracts.improvement import Activation, Outcome
from agent_self_improvement.contracts.jobs import Progress
from agent_self_improvement.contracts.llm import Delta, LlmClient, ignore_text
from agent_self_improvement.contracts.runs import LateOutcome, Run
from agent_self_improvement.evals.jobs import JobOptions
from agent_self_improvement.feedback.recorder import Receipt
from agent_self_improvement.ops.status import Status
from agent_self_improvement.prompts.section_edits import with_framework
from agent_self_improvement.proposals.edits import Edit
from agent_self_improvement.reports.builder import Reports
from agent_self_improvement.transfer import Exports


class Agent:
    """Get one with `Agent.create`, `Agent.open` or `Agent.load`."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.folder = runtime.folder.path
        self.runs, self.questions, self.confidence = runtime.runs, runtime.questions, runtime.confidence
        self.versions, self.workflows, self.plans = runtime.versions, runtime.workflows, runtime.plans
        self.cases, self.rubric, self.to_label = runtime.cases, runtime.rubric, runtime.label_queue
        self.proposals, self.picks, self.trials = runtime.proposals, runtime.picks, runtime.trials
        self.cycles, self.jobs, self.trends = runtime.cycles, runtime.leases, runtime.trends
        self.memory, self.files = runtime.memory, runtime.files
        self.episodes, self.reflection = runtime.episodes, runtime.reflection
        self.worker, self.breakers, self.tokens = runtime.worker, runtime.breakers, runtime.tokens
        self.upkeep, self.erasure, self.audit = runtime.retention, runtime.erasure, runtime.audit
        self.browse, self.canvas, self.exports = runtime.queries, runtime.canvas, Exports(runtime)
        runtime.catch_up()

    @classmethod
    def create(
        cls,
        folder: str | Path,
        model: str | None = None,
        *,
        backstory: str | None = None,
        sections: bool = False,
        clients: Mapping[str, LlmClient] | None = None,
        **settings: Any,
    ) -> "Agent":
        """Makes an agent in a folder, which may hold other files. `settings` are those of `asi.toml`.

        `clients` serves models by name from your own objects, such as `testing.ScriptedModel`. `sections` gives the
        backstory an identity, capabilities, guidelines and a quality checklist, where it lacks them.
        """
        home = AgentFolder(Path(folder).expanduser().resolve())
        if home.settings_file.exists():
            raise InputError(f"{home.path} already holds an agent. Edit its asi.toml, or choose another folder.")
        model = model or FolderPlugins(FolderCode(home.code)).load("profiles", settings.get("profile", "default")).model
        if not model:
            raise InputError(
                "An agent needs a model. Give `model=`, such as gemini:gemini-3.5-flash-lite or ollama:llama3.2.",
                code="missing_model",
            )
        if settings.get("scorer") == "judge":
            settings.setdefault("judge_model", model)
        runtime = Runtime(home, checked({"model": model, **settings}), clients or {})
        runtime.check_settings()
        text = runtime.starting_backstory() if backstory is None else backstory
        first = runtime.first_version(with_framework(text) if sections else text)
        make_folder(home.path)
        if runtime.is_initialised():
            raise InputError(
                f"The store for {home.path} already holds an agent. Restore its asi.toml, or move the store away."
            )
        home.write_settings(runtime.settings)
        runtime.initialise(first)
        if sections:
            runtime.backstory.note_proposed(text)
        return cls(runtime)

    @classmethod
    def open(cls, folder: str | Path = ".", *, clients: Mapping[str, LlmClient] | None = None) -> "Agent":
        """Opens the agent in this folder or above it. With no store, as in a fresh clone, it starts one."""
        if (home := AgentFolder.find(folder)).is_export:
            raise InputError(
                f"{home.path} is an exported version, which has no store. It can be run and scored (in Python, "
                "through Agent.load). For anything else, go to the agent that it came from."
            )
        return cls(open_runtime(home, clients))

    @classmethod
    def load(cls, folder: str | Path, *, clients: Mapping[str, LlmClient] | None = None) -> "Agent":
        """Runs a version that `asi export` wrote. It has no store, so it writes nothing and learns nothing."""
        return cls(open_runtime(find_export(folder), clients))

    @cached_property
    def id(self) -> str:
        with self._runtime.store.read() as uow:
            return uow.state.get().id

    def assistant(self, user: str) -> Assistant:
        """What `asi mcp` serves."""
        return self._runtime.assistant(checked_name("user", user))

    @property
    def reports(self) -> Reports:
        return self._runtime.reports

    @property
    def status(self) -> Status:
        return self._runtime.status_board.read()

    def run(
        self,
        text: str,
        *,
        user: str | None = None,
        session: str | None = None,
        variables: Mapping[str, JsonValue] | None = None,
        workflow: str | None = None,
        version: int | None = None,
        on_text: Callable[[Delta], None] = ignore_text,
    ) -> Run:
        """Answers with the active version or a numbered one, and records the run. A failed run has its `error` set."""
        task = task_from(text, variables, user=user, session=session, workflow=workflow)
        return wait_for(self._runtime.runner.run(task, on_text, version))

    async def arun(
        self,
        text: str,
        *,
        user: str | None = None,
        session: str | None = None,
        variables: Mapping[str, JsonValue] | None = None,
        workflow: str | None = None,
        version: int | None = None,
        on_text: Callable[[Delta], None] = ignore_text,
    ) -> Run:
        task = task_from(text, variables, user=user, session=session, workflow=workflow)
        return await self._runtime.runner.run(task, on_text, version)

    def feedback(
        self,
        run_id: str,
        *,
        rating: float | None = None,
        correction: str | None = None,
        expected: str | None = None,
        comment: str | None = None,
        completed: bool | None = None,
        outcome: LateOutcome | None = None,
        user: str | None = None,
        share: bool = False,
        key: str | None = None,
    ) -> Receipt:
        """Records a judgement of a run. `rating` is from 0 to 1, and `user` the end user who gave it, if one did.

        `completed` says whether the task got done, and `outcome` whether it later turned out "good" or "bad". Feedback
        that is sent again with the same `key` counts once, whatever came between.

        On an end user's run, a correction or a right answer holds for that user. `share` gives yours to everyone.
        """
        self._require_store()
        texts = {"correction": correction, "expected": expected, "comment": comment}
        return self._runtime.feedback_recorder.take(
            run_id, rating=rating, completed=completed, outcome=outcome, user=user, share=share, key=key, **texts
        )

    def eval(
        self,
        cases: CaseSource | None = None,
        *,
        version: int | None = None,
        model: str | None = None,
        input: str | None = None,
        expected: str | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
        max_calls: int | None = None,
        max_usd: float | None = None,
        use_cache: bool = True,
        progress: Progress | None = None,
    ) -> Scorecard:
        """Scores a version on the stored cases, or on these, which are not stored. Nothing with side effects runs."""
        evaluations = self._runtime.evaluations
        options = JobOptions(max_calls, max_usd, use_cache=use_cache, progress=progress)
        reading = ReadOptions(input=input, expected=expected, encoding=encoding, sheet=sheet)
        chosen = evaluations.read_cases(cases, reading, progress or Progress())
        return wait_for(evaluations.score(chosen, version, model, options))

    def improve(
        self,
        *,
        max_calls: int | None = None,
        max_usd: float | None = None,
        review: bool = False,
        dry_run: bool = False,
        refit: bool = False,
        migrate_to: str | None = None,
        optimizer: str | None = None,
        use_cache: bool = True,
        progress: Progress | None = None,
    ) -> Outcome:
        """Searches for a better version, and activates it if the held-out cases prove it.

        `refit` gives the proven recipe the held-out cases too. `migrate_to` searches on another model.
        `optimizer` names an installed optimizer, or yours as `module:name`, in place of the one in asi.toml.
        """
        self._require_store()
        options = JobOptions(max_calls, max_usd, review, use_cache, progress)
        improvement = self._runtime.improvement.with_optimizer(optimizer)
        if migrate_to is not None:
            if refit or dry_run:
                raise InputError("A migration cannot also be a refit or a dry run. Migrate first.")
            return wait_for(improvement.migrate(migrate_to, options))
        return wait_for((improvement.refit if refit else improvement.improve)(options, dry_run=dry_run))

    def propose(
        self,
        *,
        backstory: str | None = None,
        workflow: str | None = None,
        name: str | None = None,
        settings: Mapping[str, object] | None = None,
        rationale: str = "",
        required_tests: Sequence[str] = (),
        max_calls: int | None = None,
        max_usd: float | None = None,
        review: bool = False,
        progress: Progress | None = None,
    ) -> Outcome:
        """Sends your own edit down the same path. `backstory` and `workflow` are the new texts."""
        self._require_store()
        edit = Edit(backstory, workflow, settings, name)
        options = JobOptions(max_calls, max_usd, review, progress=progress)
        return wait_for(self._runtime.improvement.propose(edit, rationale, required_tests, options))

    def rollback(self, version: int | None = None, *, reason: str = "") -> Activation:
        """Undoes the last change, or returns to a numbered version. It holds from the next run, in every process."""
        return self.versions.roll_back(version, reason)

    def _require_store(self) -> None:
        if self._runtime.folder.is_export:
            raise InputError("A loaded version has no store, so this would be lost. Use the agent that it came from.")
