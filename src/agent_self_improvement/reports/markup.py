"""Markdown in which text from cases and models is never a link, a mention or a heading."""

import re
from collections.abc import Iterable, Sequence

from agent_self_improvement.text.formatting import shorten

MOST_ROWS, LONGEST_CELL = 20, 200


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *([cell.replace("|", "\\|") for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def case_table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """A heading that counts the rows, and a table of the first ones."""
    cut = f", the first {MOST_ROWS} shown" if len(rows) > MOST_ROWS else ""
    cells = ([code(shorten(text, LONGEST_CELL)) for text in row] for row in rows[:MOST_ROWS])
    return f"### {title} ({len(rows)}{cut})\n\n{table(header, cells)}"


def _ticks_beyond(text: str, least: int) -> str:
    return "`" * max(least, 1 + max(map(len, re.findall("`+", text)), default=0))


def code(text: str) -> str:
    line = " ".join(text.split())
    ticks = _ticks_beyond(line, 1)
    return f"{ticks} {line} {ticks}" if line else ""


def fenced(lines: Iterable[str], language: str) -> str:
    text = "\n".join(lines)
    fence = _ticks_beyond(text, 3)
    return f"{fence}{language}\n{text}\n{fence}"
