"""Finds the failures that a proposer studies."""

from collections.abc import Sequence
from dataclasses import dataclass

from agent_self_improvement._util.concurrency import in_order
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.components.optimizers import Candidate
from agent_self_improvement.contracts.evaluation import CaseResult, Evaluation
from agent_self_improvement.contracts.ids import EvaluationId
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.experiments.paired_scores import require_working
from agent_self_improvement.optimize.services import SearchServices
from agent_self_improvement.optimize.training_data import TrainingData, is_safe
from agent_self_improvement.optimize.workbench.provenance import Provenance
from agent_self_improvement.optimize.workbench.transcripts import whole_transcript

MOST_TIMES_IN_A_ROW = 2
"""A failure that has been shown this often makes way for new ones."""
MOST_TRIED_AGAIN, FURTHER_TRIES = 4, 2
STUDIED_FOR_EACH_RETRY = 5
"""A small budget studies few cases, and so tries few again."""


@dataclass(frozen=True)
class FailureFinder:
    candidate: Candidate
    provenance: Provenance
    data: TrainingData
    services: SearchServices
    job: Job

    async def find(self, count: int) -> tuple[list[CaseResult], list[CaseResult]]:
        """Those that the scorer failed, and those that a person disliked or corrected."""
        disliked = self._least_shown(self._disliked)[:count]
        # Where people have said which answers are bad, no judge is paid to find more.
        missed = await self._missed([it for it in self._worth_running() if not (disliked and it.is_open)], count)
        # People's complaints take the places that failures leave, and at least half.
        heard = disliked or self._least_shown(self._rated_badly(self.data.corrected))
        heard = heard[: max(count - len(missed), count // 2)]
        return missed[: count - len(heard)], heard

    async def successes_beside(self, failures: Sequence[CaseResult]) -> list[CaseResult]:
        """Tries the failed conversations again, and gives those that then pass."""
        most = min(MOST_TRIED_AGAIN, len(self.data.for_study) // STUDIED_FOR_EACH_RETRY)
        conversations = [it for it in failures if it.case.is_conversation][:most]
        if conversations:
            self.job.progress.stage("Trying failed conversations again", len(conversations))
        async with in_order(self._another_try, conversations, MOST_TRIED_AGAIN) as results:
            return [result async for result in results if result and self.may_show(result)]

    async def _another_try(self, failure: CaseResult) -> CaseResult | None:
        blueprint, case = self.candidate.blueprint, failure.case
        for number in range(1, FURTHER_TRIES + 1):
            result = await self.services.evaluator.grade(blueprint, case, self.job.repetition(number))
            if result.evaluation.passed or whole_transcript(result) == whole_transcript(failure):
                break  # After the very same conversation, a third would hardly differ.
        self.job.progress.advance(self.job.spent)
        return result if result.evaluation.passed else None

    def may_show(self, result: CaseResult) -> bool:
        """A secret anywhere in a run does not go on to the proposer's model."""
        if secrets := self.services.validator.secrets_in(whole_transcript(result)):
            self.job.announce(f"Runs that hold a secret ({secrets[0]}) are not shown to the writer (proposer_model).")
        return not secrets

    async def _missed(self, cases: Sequence[Case], count: int) -> list[CaseResult]:
        found: list[CaseResult] = []
        errors: list[str] = []
        scored = 0
        self.job.progress.stage("Looking for failures to learn from", len(cases))
        async with self.services.evaluator.grade_each(self.candidate.blueprint, cases, self.job) as results:
            async for result in results:
                self.provenance.studied.add(result.case.id)
                if not result.case.is_open:  # There, a candidate's results are those of a comparison.
                    self.candidate.results[result.case.id] = result
                if result.evaluation.error:
                    errors.append(result.evaluation.error)
                    require_working(errors, scored)
                    continue
                scored += 1
                if result.evaluation.missed and self.may_show(result):
                    found.append(result)
                if len(found) == count:
                    break
        return found

    def _worth_running(self) -> list[Case]:
        """Known failures come first, as they cost least to find. A case that an ancestor passed is not run again."""
        lineage = self.candidate.lineage
        ancestors = [lineage[0].parents[0], *lineage] if lineage else [self.candidate]
        known = {case_id: result.evaluation for each in ancestors for case_id, result in each.results.items()}
        shown = self.provenance.times_shown
        cases = [case for case in self.data.for_study if case.id not in known or not known[case.id].passed]
        return sorted(cases, key=lambda case: (shown[case.id] // MOST_TIMES_IN_A_ROW, case.id not in known))

    def _least_shown(self, results: Sequence[CaseResult]) -> list[CaseResult]:
        return sorted(results, key=lambda result: self.provenance.times_shown[result.case.id])

    @property
    def _disliked(self) -> list[CaseResult]:
        """Answers that people rated badly, the newest first. They cost nothing to find, and need no judge."""
        learn, version = self.data.sound, self.candidate.blueprint.number
        found = self._rated_badly([it for it in learn if it.reception and it.reception.version in (None, version)])
        # Studied cases are left out of the change's test, so half of those that may be bad are kept for it.
        unrated = sum(not case.reception or case.reception.rating is None for case in learn)
        return found[: (len(found) + unrated) // 2]

    def _rated_badly(self, cases: Sequence[Case]) -> list[CaseResult]:
        found = []
        for case in reversed(cases):
            if not ((heard := case.reception) and heard.is_disliked):
                continue
            reason = f"A person disliked it. {heard.comment}".strip()
            evaluation = Evaluation(
                id=EvaluationId.random(), case_id=case.id, score=0, reason=reason, output=heard.answer
            )
            if not case.is_personal and is_safe(case, self.services.validator):
                found.append(CaseResult(case, evaluation))
        return found
