"""The `Search` that an optimizer is handed."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache

from agent_self_improvement.contracts.budget import Budget
from agent_self_improvement.contracts.components.optimizers import SHARE_OF_A_STAGE, Candidate, Mutation
from agent_self_improvement.contracts.errors import BudgetExhausted, InputError, StoreError, unknown
from agent_self_improvement.contracts.improvement import Draft, Proposer, ProposerTraits
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.stored.search import Diagnosis
from agent_self_improvement.experiments.learn_scorer import LearnScorer
from agent_self_improvement.experiments.successive_halving import ROUNDS, SuccessiveHalving
from agent_self_improvement.optimize.search.history import pool_of, recipe_of
from agent_self_improvement.optimize.search.pool import Pool
from agent_self_improvement.optimize.services import SearchServices
from agent_self_improvement.optimize.training_data import TrainingData
from agent_self_improvement.optimize.workbench.provenance import Provenance
from agent_self_improvement.optimize.workbench.replies import Replies
from agent_self_improvement.optimize.workbench.workbench import LearnWorkbench
from agent_self_improvement.text.formatting import shorten
from agent_self_improvement.text.terms import terms_of

GROWTH = 1.5
"""The same examples count as a new edit once their pool has grown this much."""


class LearnSearch(LearnScorer):
    def __init__(
        self,
        services: SearchServices,
        proposers: Mapping[str, Proposer],
        optimizer: str,
        pool: Pool,
        data: TrainingData,
        job: Job,
    ) -> None:
        super().__init__(services.evaluator, data.sample, job, also=data.for_study)
        self.baseline = pool.baseline
        self.margin = pool.task.margin
        self.proposers = {name: ProposerTraits.of(proposer) for name, proposer in proposers.items()}
        self.diagnosis = Diagnosis()
        self.notes = [*data.notes]
        self._whole_budget = self.calls_left, self.usd_left
        self._services = services
        self._working = dict(proposers)
        self._pool = pool
        self._data = data
        self._replies = Replies(data, services.validator)
        words_in_code = cache(lambda: terms_of(services.own_code()))
        has_environment = services.settings.environment is not None
        self._provenance = {
            name: Provenance(name, words_in_code, has_environment=has_environment) for name in proposers
        }
        self._made: dict[str, int] = {}
        """The recipe of each proposed edit, with the largest example pool that it had."""
        # The optimizer can read every case, so what it writes may draw on any end user's.
        is_untrusted = not all(case.is_trusted for case in (*data.all_learn, *data.corrected))
        self._optimizers_provenance = Provenance(optimizer, words_in_code, is_untrusted=is_untrusted)
        self._optimizers_provenance.note_cases(self.cases)

    @property
    def calls_left(self) -> float:
        return self._job.budget.calls_left

    @property
    def usd_left(self) -> float:
        return self._job.budget.usd_left

    @contextmanager
    def keeping_back(self, share: float) -> Iterator[None]:
        job, whole = self._job, self._job.budget
        calls, usd = (1 - share) * whole.max_calls, (1 - share) * whole.max_usd
        self._job = replace(job, budget=Budget(calls - whole.spent.calls, usd - (whole.spent.usd or 0), whole))
        try:
            yield
        finally:
            self._job = job

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    async def diagnose(self) -> Diagnosis:
        await SuccessiveHalving(self, self.baseline, self.cases[: ROUNDS[0]]).survey()  # It shows what a case costs.
        runs = SHARE_OF_A_STAGE * self.baseline.runs_within(*self._whole_budget)
        most = math.ceil(min(runs, len(self._data.all_learn)))
        self._data = replace(self._data, for_study=self._data.for_study[:most])
        await SuccessiveHalving(self, self.baseline, self.cases[: max(most, ROUNDS[0])]).survey()
        self.diagnosis = self.workbench(self.baseline).diagnosis
        return self.diagnosis

    async def propose(self, proposer: str, parent: Candidate, *, new_only: bool = False) -> list[Candidate]:
        if proposer not in self.proposers:
            raise unknown("proposer", proposer, self.proposers)
        workbench, treats = self._workbench(parent, self._provenance[proposer]), self.proposers[proposer].treats
        if proposer not in self._working or (treats is not None and not workbench.diagnosis.allows(*treats)):
            return []
        try:
            drafts = await self._working[proposer].propose(workbench)
            chosen = [workbench.mutations(draft) for draft in drafts if self._is_new(draft) or not new_only]
        except (BudgetExhausted, StoreError):
            raise
        except Exception as error:
            del self._working[proposer]
            self.note(f"The {proposer} proposer was skipped: {shorten(str(error) or repr(error), 300)}")
            return []
        return [candidate for mutations in chosen if (candidate := self._admit(mutations, parent))]

    def workbench(self, parent: Candidate) -> LearnWorkbench:
        return self._workbench(parent, self._optimizers_provenance)

    def add(self, draft: Draft, parent: Candidate) -> Candidate | None:
        return self._admit(self.workbench(parent).mutations(draft), parent)

    def merge(self, parent: Candidate, other: Candidate) -> Candidate | None:
        # What the parent has had and has since replaced or taken out must not come back.
        had = {mutation for each in parent.lineage for mutation in each.mutations}
        with suppress(InputError):
            return self._pool.add([each for each in other.mutations if each not in had], parent, other)
        return None

    def without(self, parent: Candidate, mutations: Collection[Mutation]) -> Candidate | None:
        with suppress(InputError):
            return self._pool.remove(mutations, parent)
        return None

    def reject(self, candidate: Candidate) -> None:
        if candidate.parents:
            self._pool.rejected_on(candidate.parents[0]).add(candidate.submission.change)

    def _admit(self, mutations: Sequence[Mutation], parent: Candidate) -> Candidate | None:
        try:
            return self._pool.add(mutations, parent)
        except InputError as error:
            self.note(f"Not tried: a change by {mutations[0].submission.author}. {error}")
            return None

    def _is_new(self, draft: Draft) -> bool:
        """Also remembers the draft."""
        recipe, size = digest(recipe_of(draft.change)), pool_of(draft.change.changes)
        if is_new := recipe not in self._made or size > GROWTH * self._made[recipe]:
            self._made[recipe] = size
        return is_new

    def _workbench(self, parent: Candidate, provenance: Provenance) -> LearnWorkbench:
        shared = self._pool, self._replies, self._data, self._services, self._job
        return LearnWorkbench(parent, provenance, *shared, self.note)
