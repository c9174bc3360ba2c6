"""The Agent: what Python users and the command line both hold."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from agent_self_improvement._util.loop import wait_for
from agent_self_improvement._util.run_inputs import ImageSource, checked_name, images_from, task_from
from agent_self_improvement.agent_folder.folder import AgentFolder
from agent_self_improvement.agent_tools.assistants import Assistant
from agent_self_improvement.composition_root import Runtime
from agent_self_improvement.composition_root.opening import (
    catch_up,
    create_runtime,
    find_export,
    open_runtime,
    open_without_a_store,
)
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.evaluation import CaseSource, ReadOptions, Scorecard
from agent_self_improvement.contracts.jobs import Progress
from agent_self_improvement.contracts.llm import Delta, LlmClient, ignore_text
from agent_self_improvement.contracts.runs import LateOutcome, Run
from agent_self_improvement.contracts.stored.history import Activation
from agent_self_improvement.evals.evaluations import NO_EDITS
from agent_self_improvement.evals.jobs import JobOptions
from agent_self_improvement.feedback.recorder import Receipt
from agent_self_improvement.ops.status import Status
from agent_self_improvement.proposals.edits import Edit
from agent_self_improvement.proposals.outcome import Outcome
from agent_self_improvement.reports.builder import Reports
from agent_self_improvement.transfer import Exports


class Agent:
    """An LLM agent with a version history, cases to measure it on, and the means to improve it.

    Get one from `Agent.create`, `Agent.open` or `Agent.load`. The sync methods also work in a notebook.

    Attributes:
        folder: The folder that holds asi.toml.
        cases: The cases that versions are trained and tested on.
        scenarios: Drafts of cases from stored conversations.
        versions: The version history.
        proposals: Proposed changes, to approve or reject.
        reports: Reports on proposals.
        trials: A/B tests on live traffic.
        cycles: Automatic improvement cycles.
        runs: Past and queued runs.
        insights: What goes wrong most in the runs.
        questions: Questions that runs are waiting on.
        to_label: The runs most worth labelling.
        picks: Blind comparisons of two versions' answers.
        rubric: The rubric for the LLM judge.
        trends: Success, ratings, cost and latency over time.
        confidence: The calibration of the confidence score.
        memory: Remembered facts.
        files: Attached text files.
        episodes: Search over past runs.
        reflection: The job that turns recent runs into memories.
        workflows: Saved workflows.
        plans: Epics and tasks.
        worker: Processes queued and scheduled work.
        breakers: Circuit breakers.
        tokens: API tokens.
        audit: The audit log.
        exports: Exports of a version or the whole store.
        upkeep: Removal of expired facts and old runs.
        erasure: Erasure of an end user's data.

    Example:
        ```python
        agent = Agent.create("support-bot", "ollama:llama3.2", backstory="Route the ticket.")
        agent.cases.add("tickets.csv")
        print(agent.improve().summary)
        ```
    """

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
        self.browse, self.canvas, self.job_queue = runtime.queries, runtime.canvas, runtime.job_queue
        self.workflow_editor = runtime.workflow_editor
        self.scenarios, self.previews, self.results = runtime.scenarios, runtime.previews, runtime.results
        self.insights, self.traces = runtime.insights, runtime.traces
        self.exports = Exports(runtime, runtime.version_folders)
        catch_up(runtime)

    @classmethod
    def create(
        cls,
        folder: str | Path,
        model: str | None = None,
        *,
        backstory: str | None = None,
        files: Sequence[str | Path] = (),
        sections: bool = False,
        clients: Mapping[str, LlmClient] | None = None,
        **settings: Any,
    ) -> "Agent":
        """Creates an agent in a folder, and stores its first version.

        Args:
            folder: Where to write asi.toml, backstory.md and the store. It may hold other files.
            model: The model as `PROVIDER:NAME`, such as `ollama:llama3.2`.
            backstory: The system prompt. The default is the folder's backstory.md, if it has one.
            files: Text files in the folder that are the prompts, in place of a backstory. They are improved in place.
            sections: Add sections for identity, capabilities, guidelines and a quality checklist to the backstory.
            clients: Your own model clients by model name, such as a `testing.ScriptedModel`.
            **settings: Any keys of asi.toml.

        Example:
            ```python
            agent = Agent.create("support-bot", "ollama:llama3.2", backstory="Route the ticket.", scorer="exact")
            ```
        """
        tracked = [files] if isinstance(files, str | Path) else files
        return cls(create_runtime(folder, model, backstory, sections, clients, {**settings, "files": tracked}))

    @classmethod
    def open(cls, folder: str | Path = ".", *, clients: Mapping[str, LlmClient] | None = None) -> "Agent":
        """Opens an existing agent. If it has no store, as in a fresh clone, one is created.

        Args:
            folder: The agent's folder, or any folder inside it.
            clients: Your own model clients by model name, such as a `testing.ScriptedModel`.
        """
        if (home := AgentFolder.find(folder)).is_export:
            raise InputError(
                f"{home.path} is an exported version, which has no store. It can be run and scored (in Python, "
                "through Agent.load). For anything else, go to the agent that it came from."
            )
        return cls(open_runtime(home, clients))

    @classmethod
    def load(cls, folder: str | Path, *, clients: Mapping[str, LlmClient] | None = None) -> "Agent":
        """Loads an exported version to run or score. It has no store, so it records and learns nothing.

        Args:
            folder: A folder that `asi export` wrote.
            clients: Your own model clients by model name, such as a `testing.ScriptedModel`.
        """
        return cls(open_runtime(find_export(folder), clients))

    @classmethod
    def for_checks(
        cls,
        folder: str | Path = ".",
        *,
        cache: str | Path | None = None,
        clients: Mapping[str, LlmClient] | None = None,
    ) -> "Agent":
        """Opens an agent to score it. Unlike `open`, it creates no store in a fresh clone, and writes nothing there.

        Args:
            folder: The agent's folder, or any folder inside it.
            cache: A folder to keep results in, if the agent has no store. Without one, nothing is kept.
            clients: Your own model clients by model name, such as a `testing.ScriptedModel`.

        Example:
            ```python
            card = Agent.for_checks().eval("cases.csv", against="main")
            print(card.fixed, card.broken, card.regressed)
            ```
        """
        home = AgentFolder.find(folder)
        if home.is_export or home.has_been_opened:
            return cls(open_runtime(home, clients))
        return cls(open_without_a_store(home, None if cache is None else Path(cache), clients))

    @cached_property
    def id(self) -> str:
        with self._runtime.store.read() as uow:
            return uow.state.get().id

    def assistant(self, user: str) -> Assistant:
        """Returns the operations that `asi mcp` serves to a coding assistant."""
        return self._runtime.assistant(checked_name("user", user))

    @property
    def reports(self) -> Reports:
        return self._runtime.reports

    @property
    def status(self) -> Status:
        """The active version, what waits for a person, and what to do next."""
        return self._runtime.status_board.read()

    @property
    def unwritten_files(self) -> list[str]:
        """The tracked files that activation and rollback leave alone, as their edits were never proposed."""
        return self._runtime.prompt_files.unproposed()

    def run(
        self,
        text: str,
        *,
        images: Sequence[ImageSource] = (),
        user: str | None = None,
        session: str | None = None,
        variables: Mapping[str, JsonValue] | None = None,
        workflow: str | None = None,
        version: int | None = None,
        on_text: Callable[[Delta], None] = ignore_text,
    ) -> Run:
        """Runs the agent on one input, and records the run.

        Args:
            text: The input.
            images: Images to send with it. Each is a file's path, its bytes or a URL.
            user: The end user's name or id.
            session: A conversation's id. Runs in one session see its earlier turns.
            variables: Values for the prompt's `{{ placeholders }}`.
            workflow: A saved workflow to run instead of the main one.
            version: A version's number. The default is the active one.
            on_text: Called with each piece of the answer as it streams.

        Returns:
            The run. A failure is not raised: it is in the run's `status` and `error`.

        Example:
            ```python
            run = agent.run("Where is my card?", user="ann", session="monday")
            print(run.output)
            ```
        """
        task = task_from(text, variables, images=images_from(images), user=user, session=session, workflow=workflow)
        return wait_for(self._runtime.runner.run(task, on_text, version))

    async def arun(
        self,
        text: str,
        *,
        images: Sequence[ImageSource] = (),
        user: str | None = None,
        session: str | None = None,
        variables: Mapping[str, JsonValue] | None = None,
        workflow: str | None = None,
        version: int | None = None,
        on_text: Callable[[Delta], None] = ignore_text,
    ) -> Run:
        """Runs the agent on one input, as `run` does, from async code.

        Args:
            text: The input.
            images: Images to send with it. Each is a file's path, its bytes or a URL.
            user: The end user's name or id.
            session: A conversation's id. Runs in one session see its earlier turns.
            variables: Values for the prompt's `{{ placeholders }}`.
            workflow: A saved workflow to run instead of the main one.
            version: A version's number. The default is the active one.
            on_text: Called with each piece of the answer as it streams.
        """
        task = task_from(text, variables, images=images_from(images), user=user, session=session, workflow=workflow)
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
        """Records feedback on a run.

        On an end user's run, a correction or a right answer applies only to that user, unless you share it.

        Args:
            run_id: The run's id.
            rating: From 0 (bad) to 1 (good).
            correction: What the agent should know or do. It is remembered from the next run.
            expected: The right answer, which turns the run into a case.
            comment: A note. It is not added to memory.
            completed: Whether the user's task got done.
            outcome: How it turned out later: "good" or "bad".
            user: The end user who gave the feedback. Without one, it is yours.
            share: Apply your correction or right answer to every user.
            key: An idempotency key. Feedback that is sent again with the same key counts once.

        Returns:
            The stored feedback, with `notes` on what was learned from it.

        Example:
            ```python
            agent.feedback(run.id, rating=0, expected="card_arrival")
            ```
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
        against: str | int | None = None,
        model: str | None = None,
        input: str | None = None,
        expected: str | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
        repeats: int = 1,
        max_calls: int | None = None,
        max_usd: float | None = None,
        use_cache: bool = True,
        resume: bool = False,
        progress: Progress | None = None,
    ) -> Scorecard:
        """Scores the prompt files as they stand, or a stored version, on cases. Tools with side effects are not run.

        Args:
            cases: A file or a list of rows, which are not stored. The default is the stored cases.
            version: A version's number. The default is the active one, with any edits that its files have.
            against: A git ref or a version's number to compare with. The result then also has `baseline_score`,
                `fixed`, `broken`, `changes` and `regressed`.
            model: Score the version on this model instead of its own.
            input: The column of inputs, if the headers do not make it clear.
            expected: The column of expected answers, if the headers do not make it clear.
            encoding: The file's encoding, if it is not UTF-8.
            sheet: The sheet to read, in a workbook with several.
            repeats: How many times to try each case. The result's `pass_k` then says how reliable the agent is.
            max_calls: The most model calls to make. By default there is no limit.
            max_usd: The most US dollars to spend. By default there is no limit.
            use_cache: Whether to reuse the model's stored replies.
            resume: Also reuse the last job's results of your own code. Give it if nothing that code reads has changed.
            progress: Receives notes and progress as the work goes on.

        Returns:
            The mean score and each case's result. A case with an error is left out of the mean.

        Example:
            ```python
            card = agent.eval([{"input": "My card never arrived", "expected": "card_arrival"}])
            print(card.score, card.worst(3))
            ```
        """
        evaluations = self._runtime.evaluations
        options = JobOptions(max_calls, max_usd, use_cache=use_cache, progress=progress, resume=resume)
        reading = ReadOptions(input=input, expected=expected, encoding=encoding, sheet=sheet)
        chosen = evaluations.read_cases(cases, reading, progress or Progress())
        files, stored = self._runtime.prompt_files, self.versions.get(version)
        edited = files.names_in(edits := files.edits(stored) if version is None else NO_EDITS)
        if against is None:
            if edited and progress:
                progress.note(f"Scoring {', '.join(edited)} as edited, and not the active version {stored.number}.")
            card = wait_for(evaluations.score(chosen, stored.number, model, options, repeats, edits))
        elif model or repeats != 1:
            raise InputError("`against=` compares prompts on one model, and chooses its own repeats. Give it alone.")
        else:
            candidate = self._runtime.blueprints.changed(stored, edits)
            card = wait_for(self._runtime.regression_check.run(chosen, candidate, against, options))
        return replace(card, edited=edited)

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
        only: Sequence[str] = (),
        insight: str | None = None,
        use_cache: bool = True,
        resume: bool = False,
        progress: Progress | None = None,
    ) -> Outcome:
        """Searches for a better version, and activates it if it wins on held-out cases and passes every gate.

        Args:
            max_calls: The most model calls to make. The default is `limits.max_calls`.
            max_usd: The most US dollars to spend. The default is `limits.max_usd`.
            review: Wait for a person's approval, even if the change passes.
            dry_run: Only estimate the cost and the smallest provable gain.
            refit: Also train on the held-out cases, which leaves no test set.
            migrate_to: Tune the agent for this model, and test the move to it.
            optimizer: The optimizer's name, or `module:name` for your own. The default is the setting `optimizer`.
            only: The parts that may change, such as `["backstory", "description/look_up"]`. The default is all.
            insight: The id of an insight to work on. Its runs become cases that check for its fault.
            use_cache: Whether to reuse the model's stored replies.
            resume: Also reuse the last job's results of your own code. Give it if nothing that code reads has changed.
            progress: Receives notes and progress as the work goes on.

        Returns:
            The verdict, its reasons, and the version that is now active.

        Example:
            ```python
            outcome = agent.improve(max_calls=500)
            print(outcome.summary)
            ```
        """
        self._require_store()
        options = JobOptions(max_calls, max_usd, review, use_cache, progress, resume)
        improvement = self._runtime.improvement.with_optimizer(optimizer, [only] if isinstance(only, str) else only)
        improvement = improvement.with_insight(insight, refit=refit)
        if migrate_to is not None:
            if refit or dry_run or insight:
                raise InputError("A migration cannot also be a refit, a dry run or a fix. Migrate first.")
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
        """Tests your own edit, and activates it if it wins on held-out cases and passes every gate.

        With no backstory, workflow or settings, the edit is the prompt files as they stand.

        Args:
            backstory: The text of a new system prompt.
            workflow: The YAML text of a new workflow.
            name: Save the prompt or workflow under this name, beside the main one.
            settings: Version settings to change, such as `{"temperature": 0}`.
            rationale: Why you made the edit.
            required_tests: Tests that must pass. Each is `tag:NAME`, a case's id or a pytest path.
            max_calls: The most model calls to make. The default is `limits.max_calls`.
            max_usd: The most US dollars to spend. The default is `limits.max_usd`.
            review: Wait for a person's approval, even if the change passes.
            progress: Receives notes and progress as the work goes on.

        Returns:
            The verdict, its reasons, and the version that is now active.

        Example:
            ```python
            outcome = agent.propose(backstory="Route the ticket. Reply with the team only.")
            ```
        """
        self._require_store()
        edit = Edit(backstory, workflow, settings, name)
        options = JobOptions(max_calls, max_usd, review, progress=progress)
        return wait_for(self._runtime.improvement.propose(edit, rationale, required_tests, options))

    def rollback(self, version: int | None = None, *, reason: str = "") -> Activation:
        """Activates an earlier version. It applies from the next run, in every process.

        Args:
            version: The version to return to. The default undoes the last change.
            reason: Your reason, which is kept in the history.

        Returns:
            The activation, with the new `version` and the `previous` one.
        """
        return self.versions.roll_back(version, reason)

    def restore(self) -> list[str]:
        """Writes the active version's text to each tracked file that differs, and returns their paths.

        It raises, and writes nothing, if that would lose an edit that was never proposed.
        """
        self._require_store()
        return self._runtime.prompt_files.restore()

    def _require_store(self) -> None:
        if self._runtime.folder.is_export:
            raise InputError("A loaded version has no store, so this would be lost. Use the agent that it came from.")
        if not self._runtime.folder.keeps_history:
            raise InputError("This agent was opened only for checks, so this would be lost. Use Agent.open.")
