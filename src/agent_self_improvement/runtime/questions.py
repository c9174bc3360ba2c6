"""The open questions, and answering them."""

from collections.abc import Sequence
from dataclasses import dataclass

from agent_self_improvement._util.run_inputs import MAX_INPUT_CHARACTERS
from agent_self_improvement.contracts.components.persistence import Store
from agent_self_improvement.contracts.errors import InputError, NotFound
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.contracts.stored.questions import Question
from agent_self_improvement.runtime.durability import waits
from agent_self_improvement.runtime.runner import Runner
from agent_self_improvement.text.formatting import well_formed


@dataclass(frozen=True)
class Questions:
    _store: Store
    _runner: Runner

    def list(self) -> Sequence[Question]:
        """Lists the open questions, oldest first."""
        with self._store.read() as uow:
            return uow.questions.all(status="open")

    def get(self, question_id: str) -> Question:
        """Returns the question with this id, open or not."""
        with self._store.read() as uow:
            question = uow.questions.get(question_id)
        if question is None:
            raise NotFound(f"There is no question {question_id!r}.")
        return question

    async def answer(self, question_id: str, text: str) -> Run:
        """Answers a question, and resumes its run until that ends or waits again.

        Args:
            question_id: The question's id.
            text: Your answer.
        """
        if not text.strip() or len(text) > MAX_INPUT_CHARACTERS:
            raise InputError(f"An answer needs some text, and {MAX_INPUT_CHARACTERS:,} characters at most.")
        with self._store.write() as uow:
            question = waits.answer(uow, question_id, well_formed(text))
        return await self._runner.settle(question.root)
