"""Live runs, and the feedback on them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pydantic import ValidationError

from agent_self_improvement.contracts.errors import InputError, MachineryError, SetupError
from agent_self_improvement.contracts.ids import FeedbackId, RunId
from agent_self_improvement.contracts.llm import Delta
from agent_self_improvement.contracts.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.records import explain
from agent_self_improvement.contracts.runs import Feedback, Run, Task
from agent_self_improvement.core.blueprints import Blueprints
from agent_self_improvement.core.execution import Execution
from agent_self_improvement.core.journal import Journal
from agent_self_improvement.core.kernel import Kernel

MOST_EARLIER_RUNS = 100
MAX_INPUT_CHARACTERS = 4_000_000


@dataclass(frozen=True)
class Runner:
    store: Store
    blueprints: Blueprints
    kernel: Kernel

    async def run(self, task: Task, on_text: Callable[[Delta], None]) -> Run:
        """A run that fails, for whatever reason, is stored and returned with its `error`."""
        _require_runnable(task)
        with self.store.read() as uow:
            blueprint = self.blueprints.active_in(uow)
            earlier = uow.runs.conversation(task.session, task.user, MOST_EARLIER_RUNS) if task.session else []
        journal = Journal(
            Run(**dict(task), id=RunId.random(), version=blueprint.number, version_id=blueprint.id), self.store
        )
        history = tuple(turn for run in earlier for turn in run.turns)
        try:
            return await self.kernel.run(Execution(blueprint, journal, history, on_text=on_text))
        except (MachineryError, SetupError):
            return journal.run


def _require_runnable(task: Task) -> None:
    if not task.input.strip():
        raise InputError("The input is empty. Give the agent some text to answer.")
    try:
        task.model_dump_json()
    except ValueError:
        raise InputError("The input holds bytes that are not UTF-8 text. Decode it first.") from None
    if len(task.input) > MAX_INPUT_CHARACTERS:
        raise InputError(f"The input is over the limit of {MAX_INPUT_CHARACTERS:,} characters. Shorten it.")


@dataclass(frozen=True)
class Runs:
    _store: Store

    def list(self, limit: int = 50) -> Sequence[Run]:
        """The newest first, without their events."""
        with self._store.read() as uow:
            return uow.runs.latest(limit)

    def get(self, run_id: str) -> Run:
        with self._store.read() as uow:
            return _find(uow, run_id)

    def feedback_on(self, run_id: str) -> Sequence[Feedback]:
        with self._store.read() as uow:
            return uow.runs.feedback(_find(uow, run_id).id)

    def add_feedback(
        self, run_id: str, rating: float | None, correction: str | None, expected: str | None, user: str | None
    ) -> Feedback:
        """The same feedback given twice is stored once."""
        if rating is None and not correction and not expected:
            raise InputError("The feedback is empty. Give a rating, a correction or the expected answer.")
        with self._store.write() as uow:
            run = _find(uow, run_id)
            try:
                given = Feedback(
                    id=FeedbackId.random(),
                    run_id=run.id,
                    rating=rating,
                    correction=correction,
                    expected=expected,
                    user=user,
                )
            except ValidationError as error:
                raise InputError(f"{explain(error)}. A rating runs from 0 (bad) to 1 (good).") from None
            feedback = given.model_copy(update={"id": FeedbackId.of(given.model_dump(exclude={"id", "created_at"}))})
            uow.runs.add_feedback(feedback)
        return feedback


def _find(uow: UnitOfWork, run_id: str) -> Run:
    run = uow.runs.get(run_id)
    if run is None:
        raise InputError(f"There is no run {run_id!r}. `asi runs` lists them.")
    return run
