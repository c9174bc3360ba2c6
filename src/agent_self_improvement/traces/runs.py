"""Stored runs: looking at them, steering them, and the feedback on them."""

import asyncio
from collections.abc import Callable, Mapping, MutableSequence, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import JsonValue

from agent_self_improvement._util.run_inputs import ImageSource, images_from, task_from
from agent_self_improvement.contracts.components.persistence import Store
from agent_self_improvement.contracts.errors import Conflict, InputError, Overloaded
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.llm import Delta, ignore_text
from agent_self_improvement.contracts.proposals import OPERATOR
from agent_self_improvement.contracts.runs import Feedback, Run, Task
from agent_self_improvement.contracts.trajectory import Trajectory, quoted_runs
from agent_self_improvement.runtime.durability import run_control
from agent_self_improvement.runtime.durability.leases import is_held, state_of
from agent_self_improvement.runtime.runner import SECONDS_BETWEEN_LOOKS, Runner
from agent_self_improvement.storage import audit
from agent_self_improvement.traces.run_import import ImportedRuns, RunImporter


@dataclass(frozen=True)
class Runs:
    _store: Store
    _runner: Runner
    _importer: RunImporter
    _most_at_once: int
    _performing: MutableSequence[RunId] = field(default_factory=list)

    def list(self, limit: int = 50) -> Sequence[Run]:
        """Lists runs, newest first, without their events.

        Args:
            limit: The most to return.
        """
        with self._store.read() as uow:
            return uow.runs.latest(limit)

    def get(self, run_id: str) -> Run:
        """Returns the run with this id, with its events."""
        with self._store.read() as uow:
            return run_control.find(uow, run_id)

    def trajectory(self, run_id: str) -> Trajectory:
        """What happened in a run: its steps, its tool calls, and each request to a model as it was sent.

        Args:
            run_id: The run's id.

        Example:
            trajectory = agent.runs.trajectory(run.id)
            first_prompt = trajectory.prompt(trajectory.model_calls[0])
        """
        with self._store.read() as uow:
            run = run_control.find(uow, run_id)
            return Trajectory.of(run, uow.runs.as_turns(quoted_runs(run)))

    def image(self, image_id: str) -> bytes:
        """Returns the bytes of an image that a run or a case holds.

        Args:
            image_id: The `id` of one of its `images`.
        """
        with self._store.read() as uow:
            return uow.images.get(image_id)

    def enqueue(
        self,
        text: str,
        *,
        images: Sequence[ImageSource] = (),
        user: str | None = None,
        session: str | None = None,
        variables: Mapping[str, JsonValue] | None = None,
        workflow: str | None = None,
    ) -> Run:
        """Queues a run for a worker, and returns at once.

        Args:
            text: The input.
            images: Images to send with it. Each is a file's path, its bytes or a URL.
            user: The end user's name or id.
            session: A conversation's id.
            variables: Values for the prompt's `{{ placeholders }}`.
            workflow: A saved workflow to run instead of the main one.
        """
        task = task_from(text, variables, images=images_from(images), user=user, session=session, workflow=workflow)
        return self._runner.enqueue(task)

    def submit(self, task: Task, run_id: RunId, *, version: int | None = None) -> Run:
        """As `enqueue`, for the server. If the id has been used for the same task, it gives that run."""
        return self._runner.enqueue(task, run_id, version)

    async def perform(
        self,
        task: Task,
        run_id: RunId,
        *,
        on_text: Callable[[Delta], None] = ignore_text,
        version: int | None = None,
        may_exist: bool = False,
    ) -> Run:
        """As `Agent.arun`, for the server. A run that `may_exist` is done once, however many requests wait for it."""
        if len(self._performing) >= self._most_at_once:
            raise Overloaded(f"This server has {self._most_at_once} runs under way (limits.runs_a_server).", 1)
        self._performing.append(run_id)
        try:
            return await self._runner.run(task, on_text, version, run_id=run_id, may_exist=may_exist)
        finally:
            self._performing.remove(run_id)

    def import_file(
        self,
        file: str | Path,
        *,
        columns: Mapping[str, str] | None = None,
        scale: str | None = None,
        reviewed: bool = False,
        encoding: str | None = None,
        sheet: str | None = None,
    ) -> ImportedRuns:
        """Imports past conversations as completed runs, with their feedback.

        Args:
            file: A JSON Lines, JSON, CSV, TSV or XLSX file of chats, requests or traces, or a folder of exports.
            columns: The column for each role, such as `{"user": "email"}`.
            scale: The worst and best rating, such as `"1-5"`.
            reviewed: Trust end users' feedback as your own.
            encoding: The file's encoding, if it is not UTF-8.
            sheet: The sheet to read, in a workbook with several.
        """
        return self._importer.add(Path(file), columns or {}, scale, encoding, sheet, reviewed=reviewed)

    def pause(self, run_id: str) -> Run:
        """Pauses a run and its sub-agents. A call in progress finishes first."""
        with self._store.write() as uow:
            return run_control.find(uow, run_control.pause(uow, run_id))

    def cancel(self, run_id: str) -> Run:
        """Cancels a run and its sub-agents, including calls in progress. It cannot be resumed."""
        with self._store.write() as uow:
            run_control.cancel(uow, run_id)
            return run_control.find(uow, run_id)

    async def resume(self, run_id: str, *, keep_version: bool = False) -> Run:
        """Resumes a run, and returns when it ends or waits for a person.

        A paused or failed run moves to the active version. A run whose process died stays on its own version.

        Args:
            run_id: The run's id.
            keep_version: Stay on the version that the run began with.
        """
        while (root := self._requeue(run_id, keep_version)) is None:
            await asyncio.sleep(SECONDS_BETWEEN_LOOKS)
        return await self._runner.settle(root.id)

    async def settle(self, run_id: str) -> Run:
        """Returns a queued run once it has ended or waits for a person. It runs here unless another process has it."""
        with self._store.read() as uow:
            root = run_control.find_root(uow, run_id)
        return await self._runner.settle(root.id)

    def _requeue(self, run_id: str, keep_version: bool) -> Run | None:
        """Queues the run's root and returns it. Returns None while a paused run is still finishing a call."""
        with self._store.write() as uow:
            root = run_control.find_root(uow, run_id)
            if root.status in ("completed", "cancelled"):
                raise Conflict(f"{root.id} has ended as {root.status}, so there is nothing to resume.")
            if root.status in ("paused", "failed"):
                if root.status == "paused" and is_held(state_of(uow, root.id), self._runner.processes):
                    return None
                versions = self._runner.traffic.pinned(uow, root), self._runner.blueprints.active_in(uow)
                if not keep_version and (obstacle := run_control.obstacle_to_switch(root, *versions)):
                    raise InputError(
                        f"{obstacle}. Resume it with `keep_version=True`, or cancel it.", code="version_changed"
                    )
                run_control.requeue(uow, root.id, follow_active=not keep_version)
                audit.record(uow, OPERATOR, "run.resumed", root.id)
            return root

    def children(self, run: Run) -> Sequence[Run]:
        with self._store.read() as uow:
            return [child for child in uow.runs.descendants(run.root or run.id) if child.parent == run.id]

    def feedback_on(self, run_id: str) -> Sequence[Feedback]:
        with self._store.read() as uow:
            return uow.runs.feedback(run_control.find(uow, run_id).id)
