"""How a result shows itself at the Python prompt and in a notebook."""

from collections.abc import Mapping, Sequence
from html import escape

from agent_self_improvement.text.formatting import shorten

LONGEST_IN_A_LINE, LONGEST_IN_A_CELL = 200, 2000
CELL_STYLE = "text-align: left; vertical-align: top; white-space: pre-wrap"


class Displayable:
    """Prints a result's main fields, where the default would print everything that it refers to."""

    def _main_fields(self) -> Mapping[str, object]:
        """Those that are None are not shown."""
        raise NotImplementedError

    def _detail_rows(self) -> Sequence[Mapping[str, object]]:
        """A second table, which only a notebook shows."""
        return ()

    def __repr__(self) -> str:
        fields = (f"{name}={_inline(value)}" for name, value in self._main_fields().items() if value is not None)
        return f"{type(self).__name__}({', '.join(fields)})"

    def __str__(self) -> str:
        return repr(self)

    def _repr_html_(self) -> str:
        fields = self._main_fields().items()
        tables = [[_cell("th", name) + _cell("td", value) for name, value in fields if value is not None]]
        if details := self._detail_rows():
            header = "".join(_cell("th", name) for name in details[0])
            tables.append([header, *("".join(_cell("td", value) for value in row.values()) for row in details)])
        return "".join(f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>" for rows in tables)


def _inline(value: object) -> str:
    if isinstance(value, str):
        return repr(shorten(value, LONGEST_IN_A_LINE))
    return str(value) if isinstance(value, int | float | tuple) else f"<{value}>"


def _cell(tag: str, value: object) -> str:
    text = "" if value is None else str(value)
    if len(text) > LONGEST_IN_A_CELL:
        text = f"{text[:LONGEST_IN_A_CELL]}…"
    # Without these classes, Jupyter typesets the text between two dollar signs as mathematics.
    return f'<{tag} class="tex2jax_ignore mathjax_ignore" style="{CELL_STYLE}">{escape(text)}</{tag}>'
