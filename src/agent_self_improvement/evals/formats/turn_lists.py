"""Makes a row for each turn of a conversation that is written as a list of questions and a list of answers."""

from collections.abc import Iterator
from typing import Any

from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.evals.formats.columns import ALTERNATIVES
from agent_self_improvement.tables.rows import Row, parsed_cell
from agent_self_improvement.text.formatting import as_text, counted

MOST_TURNS = 200
"""Each case repeats the turns before it."""


def by_turn(row: Row, question: str, answer: str) -> Iterator[tuple[Row, dict[str, Any]]]:
    """Each row, with the fields that tie it to the turns before."""
    cell = row.values.get(question)
    asked, answers = _list(cell), _list(row.values.get(answer))
    is_listed = asked and all(isinstance(it, str) for it in asked) and ALTERNATIVES not in row.values
    # In a cell, a list is only known not to be the message itself when its answers match it.
    if not is_listed or (isinstance(cell, str) and len(asked) != len(answers)):
        yield row, {}
    elif len(asked) == 1:
        only_answer = {answer: answers[0]} if len(answers) == 1 else {}
        yield Row(row.place, row.values | {question: asked[0]} | only_answer), {}
    elif len(asked) != len(answers) or len(asked) > MOST_TURNS:
        raise InputError(
            f"{row.place} lists {counted(len(asked), 'turn')}, which takes as many answers. "
            f"The limit is {MOST_TURNS} turns. "
            'Give an answer for each, or write a chat as "messages". '
            "To send the list as one message, write it as a string."
        )
    else:
        history, conversation = list[dict[str, str]](), digest(asked)[:16]
        for number, (text, reply) in enumerate(zip(asked, answers, strict=True), 1):
            turn = Row(f"{row.place}, turn {number}", row.values | {question: text, answer: reply})
            yield turn, {"history": [*history], "conversation": conversation}
            said = reply[0] if isinstance(reply, list) and reply and isinstance(reply[0], str) else reply
            history.append({"role": "user", "text": text})
            history += [] if said in (None, "") else [{"role": "assistant", "text": as_text(said)}]


def _list(cell: Any) -> list[Any]:
    return parsed if isinstance(parsed := parsed_cell(cell), list) else []
