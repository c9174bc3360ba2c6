"""Conversations as a person reads them."""

from collections.abc import Iterator

from agent_self_improvement.contracts.evaluation import Scorecard
from agent_self_improvement.contracts.llm import Message


def transcript_rows(card: Scorecard) -> Iterator[dict[str, object]]:
    for result in card.results:
        for number, evaluation in enumerate(result.every_try, 1):
            trajectory = card.trajectory(evaluation)
            yield {
                "case": result.case.id,
                "try": number,
                "scenario": result.case.scenario,
                "score": evaluation.score,
                "reason": evaluation.error or evaluation.reason,
                "turns": [*map(_as_row, trajectory.turns if trajectory else ())],
            }


def _as_row(turn: Message) -> dict[str, object]:
    calls = [call.model_dump(include={"name", "arguments"}) for call in turn.calls]
    return {"role": turn.role} | ({"calls": calls} if calls else {"text": turn.text})
