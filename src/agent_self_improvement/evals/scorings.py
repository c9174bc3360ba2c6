"""Keeps each version's latest scores on the stored cases, for the table of results."""

from collections import Counter

from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.components.persistence import UnitOfWork
from agent_self_improvement.contracts.evaluation import Evaluation, Scorecard
from agent_self_improvement.contracts.ids import CaseId, EvaluationId
from agent_self_improvement.contracts.stored.scorings import CaseScore, Scoring

ERROR_KEY = "error"
"""No lookup uses it, so an error is shown and never reused."""


def keep(uow: UnitOfWork, card: Scorecard, version: int, conditions: str, not_run: set[CaseId]) -> None:
    results = [result for result in card.results if result.case.id not in not_run]
    failed = [result.evaluation for result in results if result.evaluation.score is None]
    still_stored = uow.cases.by_ids([each.case_id for each in failed])
    errors = {each.case_id: _named_by_its_error(each) for each in failed if each.case_id in still_stored}
    for each in errors.values():
        uow.results.add(ERROR_KEY, each)
    scored = [result.evaluation for result in results if result.evaluation.score is not None]
    commonest = Counter(each.error for each in errors.values()).most_common(1)
    scoring = Scoring(
        version=version,
        score=card.score,
        cases=len(scored),
        repeats=len(card.pass_k),
        usage=sum((each.usage for each in scored), Usage()),
        cause=card.stopped or (commonest[0][0] if commonest else None),
        conditions=conditions,
    )
    scores = {
        it.case.id: CaseScore(it.case.stamp, errors.get(it.case.id, it.evaluation).id, it.evaluation.score)
        for it in results
    }
    uow.results.save_scoring(scoring, scores)


def _named_by_its_error(evaluation: Evaluation) -> Evaluation:
    """So that an outage that lasts for several scorings is stored once."""
    return evaluation.model_copy(update={"id": EvaluationId.of(evaluation.case_id, evaluation.error)})
