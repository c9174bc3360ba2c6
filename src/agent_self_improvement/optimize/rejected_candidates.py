"""Remembers, across jobs, the ideas that lost on one version. Editing or erasing any case clears the slate."""

from dataclasses import dataclass
from functools import cached_property

from agent_self_improvement.contracts.artifacts import Blueprint, ChangeSet, ExampleSet
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.stored.search import RejectedCandidate
from agent_self_improvement.evals.evaluator import Evaluator


@dataclass(frozen=True)
class RejectedCandidates:
    evaluator: Evaluator
    base: Blueprint
    learn_cases: int
    job: Job

    @cached_property
    def recipes(self) -> list[ChangeSet]:
        """A loss lapses once the learn cases have doubled."""
        with self.evaluator.store.read() as uow:
            return [it.recipe for it in uow.results.setbacks(self._context) if self.learn_cases < 2 * it.learn_cases]

    def __contains__(self, change: ChangeSet) -> bool:
        return _recipe(change) in self.recipes

    def add(self, change: ChangeSet) -> None:
        with self.evaluator.store.write() as uow:
            uow.results.add_rejected(
                self._context, RejectedCandidate(recipe=_recipe(change), learn_cases=self.learn_cases)
            )

    @property
    def _context(self) -> str:
        scoring = self.evaluator.scoring.settings.model_dump(include={"scorer", "rubric", "judge_model"})
        return digest(self.evaluator.setting(self.base), scoring, self.job.cache_scope, self.job.memory_revision)


def _recipe(change: ChangeSet) -> ChangeSet:
    """A few more cases to pick examples from do not make an idea new."""
    return ChangeSet(
        changes={
            name: part.model_copy(update={"cases": (), "workings": {"": ""} if part.workings else {}})
            if isinstance(part, ExampleSet)
            else part
            for name, part in change.changes.items()
        }
    )
