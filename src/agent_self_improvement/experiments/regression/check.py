"""Runs two sides on the same cases, and repeats those that differ. It proves no gain, so it spends no held-out try."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from agent_self_improvement.contracts.artifacts import FILE_PREFIX, Blueprint, ChangeSet
from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.errors import BudgetExhausted
from agent_self_improvement.contracts.evaluation import CaseResult, Scorecard
from agent_self_improvement.contracts.ids import CaseId
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.evals.evaluations import ERRORS_IN_A_ROW, Evaluations
from agent_self_improvement.evals.evaluator import Evaluator, PairedResult, unscored
from agent_self_improvement.evals.jobs import JobOptions
from agent_self_improvement.experiments.paired_scores import error_of
from agent_self_improvement.experiments.regression.baselines import Baselines
from agent_self_improvement.experiments.regression.repeats import RepeatTest, Scores
from agent_self_improvement.experiments.regression.scorecard import CaseChange, ChangeKind, ComparedScorecard
from agent_self_improvement.user_code.entry import MAIN
from agent_self_improvement.versions.prompt_files import change_to

FEW_CASES = 8


@dataclass(frozen=True)
class RegressionCheck:
    evaluations: Evaluations
    baselines: Baselines

    async def run(
        self, cases: list[Case], candidate: Blueprint, against: str | int, options: JobOptions
    ) -> ComparedScorecard:
        baseline, name = self.baselines.find(against)
        async with self.evaluations.job_for([baseline, candidate], cases, options) as job:
            paired = _PairedRun(self.evaluations.evaluator, baseline, candidate, job)
            await paired.run(cases)
            unread = await self._unread(paired)
        before, after = zip(*map(paired.first_of, cases), strict=True)
        return ComparedScorecard(
            candidate,
            after,
            job.spent,
            paired.stopped,
            job.user_meter.spent,
            self.evaluations.stored_trajectory,
            baseline=Scorecard(baseline, before, Usage()),
            baseline_name=name,
            differing=_differing(baseline, candidate),
            changes=paired.changes(),
            is_worse=paired.test.is_regression,
            unchecked=paired.unchecked,
            unread=unread,
        )

    async def _unread(self, paired: "_PairedRun") -> tuple[str, ...]:
        """The edited files that never reached the user's code. It may have read one text on both sides."""
        read = {name for result in paired.scored for name in result.evaluation.prompts_read}
        if not paired.evaluator.settings.is_wrapped or MAIN in read or paired.test.is_regression:
            return ()
        old, new = map(self.baselines.files.texts, (paired.baseline, paired.candidate))
        unseen = [path for path, text in new.items() if text not in (None, old.get(path)) and path not in read]
        if not paired.evaluator.settings.command:
            return tuple(unseen)
        # A read-only mount, and some disks, record no reads.
        return tuple([it for it in unseen if not await paired.beats(self._emptied(paired.candidate, it))])

    def _emptied(self, version: Blueprint, path: str) -> Blueprint:
        files, backstory = ({**version.files, path: ""}, None) if path in version.files else (version.files, "")
        return self.baselines.blueprints.changed(version, change_to(version, files, backstory))


@dataclass
class _PairedRun:
    evaluator: Evaluator
    baseline: Blueprint
    candidate: Blueprint
    job: Job
    stopped: str | None = None
    test: RepeatTest[CaseId] = field(default_factory=lambda: RepeatTest({}))
    _first: dict[CaseId, PairedResult] = field(default_factory=dict)
    _errors: dict[CaseId, str] = field(default_factory=dict)

    async def run(self, cases: Sequence[Case], title: str = "Running both sides") -> None:
        # Of two rows that are the same case, the golden one stays. Ids are hashes, so their order is as good as random.
        by_id = {case.id: case for case in sorted(cases, key=lambda case: (case.id, case.golden))}
        first = await self._round(title, [*by_id.values()], 0)
        self.test = RepeatTest(first)
        for number, undecided in enumerate(self.test.rounds(), 1):
            if self.stopped:
                return
            again = await self._round("Repeating the cases that differ", [by_id[key] for key in undecided], number)
            for key, scores in again.items():
                self.test.add(key, scores)

    @property
    def scored(self) -> list[CaseResult]:
        """The candidate's first tries."""
        return [new for _, new in self._first.values() if new.evaluation.score is not None]

    async def beats(self, other: Blueprint) -> bool:
        """Whether the candidate reliably does better on some case. A few cases usually show it, so they go first."""
        cases = [result.case for result in self.scored if result.evaluation.score]
        for part in filter(None, (cases[:FEW_CASES], cases[FEW_CASES:])):
            if self.stopped:
                break
            probe = _PairedRun(self.evaluator, self.candidate, other, self.job)
            await probe.run(part, "Emptying a file that no case was seen to read")
            if probe.test.broken:
                return True
            self.stopped = probe.stopped
        return False

    def first_of(self, case: Case) -> PairedResult:
        old, new = self._first.get(case.id) or [unscored(case, f"Not run. {self.stopped}")] * 2
        return CaseResult(case, old.evaluation), CaseResult(case, new.evaluation)

    def changes(self) -> tuple[CaseChange, ...]:
        kinds: dict[CaseId, ChangeKind] = dict.fromkeys(self.test.differences, "noise")
        undecided = self.test.undecided
        kinds |= dict.fromkeys([key for key in self._errors if key not in kinds or key in undecided], "error")
        kinds |= dict.fromkeys(self.test.fixed, "fixed")
        kinds |= dict.fromkeys(self.test.broken, "broken")
        return tuple(self._change(key, kind) for key, kind in kinds.items())

    @property
    def unchecked(self) -> int:
        """A case that the command crashes on under both sides, or that no run could score, hides no regression."""

        def is_harmless(it: CaseChange) -> bool:
            is_hopeless = (it.before.crashed and it.after.crashed) or self.evaluator.scorer.objection(it.case)
            return bool(is_hopeless) and not it.case.golden

        return sum(it.kind == "error" and not is_harmless(it) for it in self.changes())

    def _change(self, key: CaseId, kind: ChangeKind) -> CaseChange:
        (old, new), found = self._first[key], self.test.differences.get(key)
        scores = (found.first, *found.repeats) if found else ()
        error = self._errors[key] if kind == "error" else ""
        return CaseChange(new.case, kind, old.evaluation, new.evaluation, scores, error)

    async def _round(self, title: str, cases: Sequence[Case], number: int) -> dict[CaseId, Scores]:
        scores, errors, job = dict[CaseId, Scores](), 0, self.job.repetition(number)
        job.progress.stage(title, len(cases))
        try:
            async with self.evaluator.grade_pairs(self.baseline, self.candidate, cases, job) as pairs:
                async for old, new in pairs:
                    self._first.setdefault(key := new.case.id, (old, new))
                    if old.evaluation.score is not None and new.evaluation.score is not None:
                        scores[key], errors = (old.evaluation.score, new.evaluation.score), 0
                        continue
                    self._errors[key] = error_of((new, old)) or ""
                    errors += not self.evaluator.scorer.objection(new.case)
                    if errors == ERRORS_IN_A_ROW:
                        self.stopped = self._errors[key]
                        break
        except BudgetExhausted as error:
            self.stopped = str(error)
        return scores


def _differing(baseline: Blueprint, candidate: Blueprint) -> tuple[str, ...]:
    old, new = baseline.files, candidate.files
    notes = dict.fromkeys(new.keys() - old, " (new)") | dict.fromkeys(old.keys() - new, " (removed)")
    files = [path + notes.get(path, "") for path in old | new if old.get(path) != new.get(path)]
    if not files and [*old] != [*new]:
        files = ["the order of the files"]
    changed = ChangeSet.between(baseline.artifacts, candidate.artifacts).changes
    return (*files, *(name for name in changed if not name.startswith(FILE_PREFIX)))
