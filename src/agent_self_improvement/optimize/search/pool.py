"""The candidates of one search, and the checks that each must pass to join them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from agent_self_improvement.contracts.artifacts import EXAMPLES, Blueprint, ChangeSet, ExampleSet
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.components.optimizers import Candidate, Mutation
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.improvement import Dossier, SearchConstraints, Submission
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.llm import ToolSpec
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.optimize.search.history import ProposalHistory, RejectedCandidates, pool_of
from agent_self_improvement.optimize.search.mutations import extended, replay
from agent_self_improvement.optimize.services import SearchServices
from agent_self_improvement.optimize.texts import FILES, Texts, part_of, texts_in_code
from agent_self_improvement.prompts.locks import Locks


@dataclass(frozen=True)
class SearchTask:
    """What one search starts from."""

    baseline: Blueprint
    history: ProposalHistory = field(default_factory=ProposalHistory)
    margin: float = 0
    may_change_model: bool = True
    only: Sequence[str] = ()
    """The parts that may change. Empty allows all."""


class Pool:
    def __init__(
        self, services: SearchServices, task: SearchTask, tools: Sequence[ToolSpec], learn: Sequence[Case], job: Job
    ) -> None:
        self.tools = tools
        self._locks = Locks(services.settings.gates.locked_sections)
        self._defaults = texts_in_code(tools, services.declared)
        # Any other part would live only in the store, and the user's own program reads only the files.
        only = task.only or ([FILES] if task.baseline.files else [])
        self.task = replace(task, only=self.texts(task.baseline).parts_named(only))
        self.baseline = Candidate.baseline(task.baseline)
        self.candidates = [self.baseline]
        self.rejected_before = 0
        """How many edits were left out because they lost in an earlier search."""
        self._services = services
        self._learn = learn
        self._job = job
        self._rejected: dict[Candidate, RejectedCandidates] = {}

    def texts(self, blueprint: Blueprint) -> Texts:
        return Texts(blueprint, self._defaults, self._locks)

    def add(self, added: Sequence[Mutation], parent: Candidate, *others: Candidate) -> Candidate | None:
        """Returns None for a change that is not worth a word, such as a repeat. Raises as `check` does."""
        if not (added and all(map(self._is_allowed, added))):
            return None
        mutations = extended(parent.mutations, added)
        whole, blueprint = self.build(mutations)
        change = ChangeSet.between(parent.blueprint.artifacts, blueprint.artifacts)
        siblings = (each.submission.change for each in self.candidates if each.parents[:1] == (parent,))
        if not change.changes or self._is_premature(change) or change in siblings:
            return None
        if change in self.rejected_on(parent):
            self.rejected_before += 1
            return None
        self._check_with_history(whole, blueprint)
        step = replay(added, self.texts(parent.blueprint)).model_copy(update={"change": change})
        return self._join(blueprint, step, (parent, *others), mutations)

    def remove(self, removed: Collection[Mutation], parent: Candidate) -> Candidate:
        """Raises InputError if what is left cannot stand without them."""
        mutations = tuple(each for each in parent.mutations if each not in removed)
        whole, blueprint = self.build(mutations)
        if mutations:
            self._check_with_history(whole, blueprint)
        change = ChangeSet.between(parent.blueprint.artifacts, blueprint.artifacts)
        step = Submission(change=change, author="cleanup", rationale="Take out what contributes nothing.")
        return self._join(blueprint, step, (parent,), mutations)

    def build(self, mutations: Sequence[Mutation]) -> tuple[Submission, Blueprint]:
        """The mutations as one change to the baseline, and the version that it makes."""
        baseline, services = self.task.baseline, self._services
        whole = replay(mutations, self.texts(baseline))
        examples = whole.change.changes.get(EXAMPLES)
        if isinstance(examples, ExampleSet) and examples.shortcut:
            # A shortcut's proof holds only for the prompt and model that it is tested with.
            unpinned = Blueprint(whole.change.applied_to(baseline.artifacts))
            pinned = examples.model_copy(update={"proven_with": unpinned.setup_with(services.endpoint(unpinned).model)})
            whole = whole.model_copy(update={"change": ChangeSet(changes={**whole.change.changes, EXAMPLES: pinned})})
        return whole, services.blueprints.candidate(baseline, whole)

    def check(self, whole: Submission, blueprint: Blueprint) -> None:
        """Raises InputError if a gate would refuse it whatever its scores, or it changes any text's locked section."""
        results = self._services.gates.check(Dossier(whole, self.task.baseline, blueprint, self._learn))
        if objections := [result.reason for result in results if result.outcome == "fail"]:
            raise InputError(" ".join(objections))
        # The gates see only the prompts that a version holds, and not those in the user's code.
        new = self.texts(blueprint).by_name
        for name, old in self.texts(self.task.baseline).by_name.items():
            if old != new.get(name, old) and (breaches := [*self._locks.breaches(old, new[name])]):
                raise InputError(" ".join(breaches))

    def rejected_on(self, parent: Candidate) -> RejectedCandidates:
        if parent not in self._rejected:
            scoring = self._services.settings.model_dump(include={"scorer", "rubric", "judge_model"})
            setting = self._services.evaluator.setting(parent.blueprint)
            context = digest(setting, scoring, self._job.cache_scope, self._job.memory_revision)
            self._rejected[parent] = RejectedCandidates(self._services.store, context, len(self._learn))
        return self._rejected[parent]

    def _check_with_history(self, whole: Submission, blueprint: Blueprint) -> None:
        """Apart from `check`, whose reasons a writer may read. It must not learn how a held-out test went."""
        self.check(whole, blueprint)
        if whole.change in self.task.history.rejected:
            raise InputError("It was already rejected.")

    def _join(
        self, blueprint: Blueprint, step: Submission, parents: tuple[Candidate, ...], mutations: tuple[Mutation, ...]
    ) -> Candidate:
        self.candidates.append(candidate := Candidate(str(len(self.candidates)), blueprint, step, parents, mutations))
        return candidate

    def _is_allowed(self, mutation: Mutation) -> bool:
        old, changes = self.task.baseline.artifacts, mutation.submission.change.changes
        parts = [mutation.edit.part] if mutation.edit else [part_of(it, changes[it] or old.get(it)) for it in changes]
        return all(map(SearchConstraints(only=self.task.only).allows, parts))

    def _is_premature(self, change: ChangeSet) -> bool:
        """A cycle waits until an example pool has doubled. Testing one that has barely grown would waste a try."""
        return self._job.is_rationed and 0 < pool_of(change.changes) < 2 * self.task.history.largest_pool
