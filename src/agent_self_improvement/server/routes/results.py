"""Routes for the table of results."""

from typing import Annotated, Literal

from fastapi import Depends, Query

from agent_self_improvement.contracts.components.reporting import SideBySide
from agent_self_improvement.contracts.evaluation import Evaluation
from agent_self_improvement.contracts.ids import EvaluationId
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.page.origins import Origin
from agent_self_improvement.page.results.reader import ResultFilter, ResultRow, ResultSummary, Shown
from agent_self_improvement.reports.conversations import side_by_side
from agent_self_improvement.server.common import LARGEST_NUMBER, Paging, TheAgent, for_operators

router = for_operators("results")


class AnswerDetail(Record):
    evaluation: Evaluation
    baseline: Evaluation | None
    conversations: SideBySide | None
    """Turn by turn, if both are whole conversations."""


async def _filter(
    version: Annotated[int | None, Query(ge=1, le=LARGEST_NUMBER, description="The default is the active one.")] = None,
    against: Annotated[int | None, Query(ge=1, le=LARGEST_NUMBER, description="A version to compare with.")] = None,
    split: Literal["learn", "heldout"] | None = None,
    tag: str | None = None,
    q: Annotated[str, Query(max_length=500, description="Text to look for.")] = "",
) -> ResultFilter:
    return ResultFilter(version, against, split, tag, q.strip())


Filter = Annotated[ResultFilter, Depends(_filter)]


@router.get("/results")
def list_results(agent: TheAgent, only: Filter, pager: Paging, show: Shown | None = None) -> list[ResultRow]:
    """Each case with its result in the version's latest scoring. Broken, fixed and wrong cases come first."""
    return pager.items(agent.results.rows(only, show, pager.window))


@router.get("/results/summary")
def summarise_results(agent: TheAgent, only: Filter) -> ResultSummary:
    """The score and the count of each outcome, in all and by tag."""
    return agent.results.summary(only)


@router.get("/results/answers/{evaluation_id}")
def get_answer(evaluation_id: EvaluationId, agent: TheAgent, against: EvaluationId | None = None) -> AnswerDetail:
    """One answer with its trajectory. `against` is another version's answer to the same case."""
    new, old = agent.results.evaluation(evaluation_id), agent.results.evaluation(against) if against else None
    return AnswerDetail(evaluation=new, baseline=old, conversations=side_by_side(old, new) if old else None)


@router.get("/results/answers/{evaluation_id}/origins")
def get_answer_origins(
    evaluation_id: EvaluationId,
    agent: TheAgent,
    entry: Annotated[int, Query(ge=0, le=LARGEST_NUMBER)],
    version: Annotated[int | None, Query(ge=1, le=LARGEST_NUMBER, description="The default is the active one.")] = None,
) -> list[Origin]:
    """Where each part of a prompt came from, as for a run. `version` is the one that gave the answer."""
    return agent.results.origins(evaluation_id, entry, version)
