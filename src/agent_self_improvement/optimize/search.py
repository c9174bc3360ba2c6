"""The `Search` that an optimizer is handed. It keeps the pool of candidates, and checks each one that joins."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

from agent_self_improvement.context.answers import labels_of
from agent_self_improvement.contracts.artifacts import EXAMPLES, Blueprint, ChangeSet, ExampleSet
from agent_self_improvement.contracts.errors import BudgetExhausted, StoreError, unknown
from agent_self_improvement.contracts.evaluation import CaseResult
from agent_self_improvement.contracts.improvement import Dossier, Draft, Proposer, ProposerTraits, Submission
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.optimizers import Candidate
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.stored.search import Diagnosis
from agent_self_improvement.contracts.text import shorten
from agent_self_improvement.experiments.learn_scorer import LearnScorer
from agent_self_improvement.experiments.successive_halving import SuccessiveHalving
from agent_self_improvement.optimize.history import ProposalHistory, RejectedCandidates, pool_of
from agent_self_improvement.optimize.services import SearchServices
from agent_self_improvement.optimize.training_data import TrainingData
from agent_self_improvement.optimize.workbench import CasesSeen, LearnWorkbench
from agent_self_improvement.traces.diagnosis import diagnose


@dataclass(frozen=True)
class SearchTask:
    """What one search starts from."""

    baseline: Blueprint
    history: ProposalHistory = field(default_factory=ProposalHistory)
    margin: float = 0
    may_change_model: bool = True


class LearnSearch(LearnScorer):
    def __init__(
        self,
        services: SearchServices,
        proposers: Mapping[str, Proposer],
        optimizer: str,
        task: SearchTask,
        data: TrainingData,
        job: Job,
    ) -> None:
        super().__init__(services.evaluator, data.sample, job)
        self.baseline = Candidate.baseline(task.baseline)
        self.margin = task.margin
        self.proposers = {name: ProposerTraits.of(proposer) for name, proposer in proposers.items()}
        self.candidates = [self.baseline]
        self.diagnosis = Diagnosis()
        self.notes = [*data.notes]
        self.rejected_before = 0
        """How many edits were left out because they lost in an earlier search."""
        self._services = services
        self._proposers = proposers
        self._optimizer = optimizer
        self._task = task
        self._data = data
        self._diagnosed: Sequence[CaseResult] = ()
        self._rejected: dict[Candidate, RejectedCandidates] = {}
        # The optimizer can read every case, so what it writes may draw on any end user's.
        self._seen_by_optimizer = CasesSeen(end_users=[case.ref for case in self.cases if not case.is_the_operators])

    @property
    def calls_left(self) -> float:
        return self._job.budget.calls_left

    def note(self, text: str) -> None:
        self.notes.append(text)

    async def diagnose(self) -> Diagnosis:
        self._diagnosed = await SuccessiveHalving(self, self.baseline, self.cases).survey()
        self.diagnosis = diagnose(self._diagnosed, labels_of(self._data.showable))
        return self.diagnosis

    async def propose(self, proposer: str, parent: Candidate) -> list[Candidate]:
        if proposer not in self.proposers:
            raise unknown("proposer", proposer, self.proposers)
        workbench, treats = self._workbench(parent, CasesSeen()), self.proposers[proposer].treats
        if treats is not None and not workbench.diagnosis.allows(*treats):
            return []
        try:
            drafts = await self._proposers[proposer].propose(workbench)
            edits = [workbench.submission(draft, proposer) for draft in drafts]
        except (BudgetExhausted, StoreError):
            raise
        except Exception as error:
            self.note(f"The {proposer} proposer was skipped: {shorten(str(error) or repr(error), 300)}")
            return []
        return [candidate for edit in edits if (candidate := self._admit(edit, parent))]

    def workbench(self, parent: Candidate) -> LearnWorkbench:
        return self._workbench(parent, self._seen_by_optimizer)

    def add(self, draft: Draft, parent: Candidate) -> Candidate | None:
        edit = self.workbench(parent).submission(draft, self._optimizer)
        untrusted = not all(case.is_trusted for case in (*self._data.all_learn, *self._data.corrected))
        return self._admit(edit.model_copy(update={"untrusted": untrusted}), parent)

    def merge(self, parent: Candidate, other: Candidate) -> Candidate | None:
        missing = [each for each in other.lineage if each not in parent.lineage]
        return self._admit(combine_edits(missing), parent, other) if missing else None

    def reject(self, candidate: Candidate) -> None:
        if candidate.parents:
            self._rejected_on(candidate.parents[0]).add(candidate.submission.change)

    def _workbench(self, parent: Candidate, seen: CasesSeen) -> LearnWorkbench:
        results = self._diagnosed if parent is self.baseline else [*parent.results.values()]
        return LearnWorkbench(
            blueprint=parent.blueprint,
            diagnosis=diagnose(results, labels_of(self._data.showable)),
            unpromoted=[*self._task.history.unpromoted, *self._rejected_on(parent).recipes],
            _results=results,
            _seen=seen,
            _data=self._data,
            _may_change_model=self._task.may_change_model,
            _services=self._services,
            _job=self._job,
        )

    def _admit(self, edit: Submission, parent: Candidate, *others: Candidate) -> Candidate | None:
        edit = self._pin_shortcut(edit, parent.blueprint)
        siblings = (each for each in self.candidates if each.parents[:1] == (parent,))
        if self._is_premature(edit.change) or any(each.submission.change == edit.change for each in siblings):
            return None
        if edit.change in self._rejected_on(parent):
            self.rejected_before += 1
            return None
        blueprint = self._services.blueprints.candidate(parent.blueprint, edit)
        results = self._services.gates.check(Dossier(edit, parent.blueprint, blueprint, self._data.all_learn))
        objections = [result.reason for result in results if result.outcome == "fail"]
        if edit.change in self._task.history.rejected:
            objections.append("It was already rejected.")
        if objections:
            self.note(f"Not tried: a change by {edit.author}. {' '.join(objections)}")
            return None
        self.candidates.append(candidate := Candidate(str(len(self.candidates)), blueprint, edit, (parent, *others)))
        return candidate

    def _is_premature(self, change: ChangeSet) -> bool:
        """A cycle waits until an example pool has doubled. Testing one that has barely grown would waste a try."""
        return self._job.is_rationed and 0 < pool_of(change.changes) < 2 * self._task.history.largest_pool

    def _pin_shortcut(self, edit: Submission, parent: Blueprint) -> Submission:
        """Records the prompt and model that a shortcut is tested with, because its proof holds for no others."""
        examples = edit.change.changes.get(EXAMPLES)
        if not (isinstance(examples, ExampleSet) and examples.shortcut):
            return edit
        blueprint = self._services.blueprints.candidate(parent, edit)
        setup = blueprint.setup_with(self._services.endpoint(blueprint).model)
        changes = {**edit.change.changes, EXAMPLES: examples.model_copy(update={"proven_with": setup})}
        return edit.model_copy(update={"change": ChangeSet(changes=changes)})

    def _rejected_on(self, parent: Candidate) -> RejectedCandidates:
        if parent not in self._rejected:
            scoring = self._services.settings.model_dump(include={"scorer", "rubric", "judge_model"})
            setting = self._evaluator.setting(parent.blueprint)
            context = digest(setting, scoring, self._job.cache_scope, self._job.memory_revision)
            self._rejected[parent] = RejectedCandidates(self._services.store, context, len(self._data.all_learn))
        return self._rejected[parent]


def combine_edits(candidates: Sequence[Candidate]) -> Submission:
    """The candidates' edits as one. Where two change the same artifact, the later wins."""
    edits = [candidate.submission for candidate in candidates]
    return Submission(
        change=ChangeSet(changes={name: part for edit in edits for name, part in edit.change.changes.items()}),
        author=" + ".join(dict.fromkeys(edit.author for edit in edits)),
        rationale=" ".join(edit.rationale for edit in edits),
        expected_benefit=" ".join(edit.expected_benefit for edit in edits).strip(),
        required_tests=tuple(dict.fromkeys(chain.from_iterable(edit.required_tests for edit in edits))),
        sources={name: refs for edit in edits for name, refs in edit.sources.items()},
        studied=frozenset().union(*(edit.studied for edit in edits)),
        untrusted=any(edit.untrusted for edit in edits),
    )
