"""Conversations as a person reads them."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from agent_self_improvement.contracts.components.reporting import Line, SideBySide, TurnPair
from agent_self_improvement.contracts.evaluation import Evaluation, Scorecard
from agent_self_improvement.contracts.llm import Message
from agent_self_improvement.contracts.trajectory import Trajectory


def side_by_side(before: Evaluation, after: Evaluation) -> SideBySide | None:
    """None unless both are whole conversations."""
    old, new = before.trajectory, after.trajectory
    if not (old and new and old.exchanges and new.exchanges):
        return None
    sides = zip_longest(map(_lines, old.by_turn), map(_lines, new.by_turn), fillvalue=())
    turns = tuple(TurnPair(before=first, after=second) for first, second in sides)
    numbered = [*enumerate(turns, 1)]
    return SideBySide(
        turns=turns,
        parts_at=next((number for number, turn in numbered if turn.before != turn.after), None),
        calls_part_at=next((number for number, it in numbered if _calls(it.before) != _calls(it.after)), None),
        before_reason=before.reason,
        after_reason=after.reason,
    )


def _lines(turn: Trajectory) -> tuple[Line, ...]:
    lines = [Line(kind="user", text=turn.input)]
    for use in turn.tool_uses:
        call = use.call.model_copy(update={"arguments": dict(sorted(use.call.arguments.items()))})
        lines += [Line(kind="call", text=str(call)), Line(kind="result", text=use.result)]
    return tuple(line for line in (*lines, Line(kind="agent", text=turn.output)) if line.text)


def _calls(lines: Sequence[Line]) -> list[Line]:
    return [line for line in lines if line.kind == "call"]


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
