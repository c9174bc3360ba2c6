"""Measures the judge against people: on their blind picks, and on a liked answer beside a disliked one."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

from agent_self_improvement._util.concurrency import in_order
from agent_self_improvement.cases.split import hidden_cases
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.components.judging import Agreement, JudgeInput
from agent_self_improvement.contracts.components.persistence import UnitOfWork
from agent_self_improvement.contracts.errors import InfrastructureError
from agent_self_improvement.contracts.ids import CaseId
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.evals.judging.pairwise import LOSS, TIE, WIN, Pairwise
from agent_self_improvement.experiments.paired_scores import require_working

MOST_PAIRS = 40

RankedPair = tuple[CaseId, JudgeInput, JudgeInput]
"""The answer that people preferred comes first."""


async def measure(pairwise: Pairwise, job: Job, width: int) -> Agreement:
    with pairwise.store.read() as uow:
        pairs = list(islice(chain(_picked(uow), _rated(uow)), MOST_PAIRS))
    errors: list[str] = []

    async def ask(pair: RankedPair) -> float:
        try:
            return await pairwise.score(*pair, replace(job, cache_scope=""))
        except InfrastructureError as error:
            errors.append(str(error))
            return TIE  # Leaving out the pairs that it cannot judge would flatter it.
        finally:
            job.progress.advance(job.spent)

    if pairs:
        job.progress.stage("Checking the judge against people", len(pairs))
    async with in_order(ask, pairs, width) as results:
        scores = Counter([score async for score in results])
    require_working(errors, len(pairs) - len(errors), final=True)
    return Agreement(agreed=scores[WIN], tied=scores[TIE], disagreed=scores[LOSS])


def _picked(uow: UnitOfWork) -> Iterator[RankedPair]:
    """One pick for each case, the latest."""
    made = (pick for each in uow.proposals.all() for pick in each.picks if pick.by == "person")
    # After an undo, a pick may count for less than the person chose.
    picks = {pick.case_id: pick for pick in made if pick.difference and pick.at_most in (None, 1)}
    cases = uow.cases.by_ids(picks)
    for pick in reversed(picks.values()):
        ids = (pick.candidate_id, pick.baseline_id)[:: 1 if pick.difference > 0 else -1]
        answers = uow.results.by_ids(ids)
        if (case := cases.get(pick.case_id)) and case.is_open and len(answers) == len(ids):
            better, worse = (JudgeInput(case, answers[each].answer) for each in ids)
            yield case.id, better, worse


def _rated(uow: UnitOfWork) -> Iterator[RankedPair]:
    """Held-out runs only: the rubric was drafted from the others. No answer is used twice."""
    liked: list[tuple[Case, str]] = []
    disliked: list[tuple[Case, str]] = []
    for case in sorted(hidden_cases(uow), key=lambda case: case.id):
        if (reception := case.reception) and (reception.is_liked or reception.is_disliked):
            (liked if reception.is_liked else disliked).append((case, reception.answer))
    for good, bad in zip(liked, disliked, strict=False):
        yield good[0].id, JudgeInput(*good), JudgeInput(*bad)
