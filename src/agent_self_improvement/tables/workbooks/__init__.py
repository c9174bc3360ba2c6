"""Reads a sheet of a workbook, with each cell as the text that was typed."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from agent_self_improvement.contracts.errors import InputError, unknown
from agent_self_improvement.tables import rows
from agent_self_improvement.tables.rows import ColumnRoles, Record, Row
from agent_self_improvement.tables.workbooks import cells, ods, xls, xlsx
from agent_self_improvement.tables.workbooks.cells import Merge, Sheet


def read(path: Path, columns: ColumnRoles, sheet: str | None) -> list[Row]:
    sheets_of = {".xls": xls.sheets, ".ods": ods.sheets}.get(path.suffix.lower(), xlsx.sheets)
    try:
        with sheets_of(path) as sheets:
            return _rows_in(_chosen(sheets, columns, sheet), columns)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror or error}. Check the path.") from None
    except Exception:  # A damaged file fails in whichever parser meets the damage.
        raise InputError(
            "it is damaged, has a password, or is not a workbook. Save it again as .xlsx.", code="damaged_file"
        ) from None


def _chosen(sheets: list[Sheet], columns: ColumnRoles, name: str | None) -> Sheet:
    if name is not None:
        named = [sheet for sheet in sheets if sheet.title.casefold() == name.casefold()]
        if not named:
            raise unknown("sheet", name, (sheet.title for sheet in sheets))
        return named[0]
    visible = [sheet for sheet in sheets if sheet.is_visible] or sheets
    tops = [list(islice(_records(sheet), rows.LINES_ABOVE_A_HEADER)) for sheet in visible]
    filled = [sheet for sheet, top in zip(visible, tops, strict=True) if top]
    fitting = [sheet for sheet, top in zip(visible, tops, strict=True) if top and _has_a_header(top, columns)]
    if len(fitting) > 1:
        raise InputError(
            f"{' and '.join(repr(sheet.title) for sheet in fitting)} could each be it. Choose with `sheet=`.",
            code="ambiguous_sheet",
            sheets=[sheet.title for sheet in fitting],
        )
    return (fitting or filled or visible)[0]


def _has_a_header(top: list[Record], columns: ColumnRoles) -> bool:
    try:
        columns.roles([name.strip() for name in top[_header_in(top, columns)][1] if name.strip()])
    except InputError:
        return False
    return True


def _header_in(top: list[Record], columns: ColumnRoles) -> int:
    return rows.header_among([cells for _, cells in top], columns)


def _rows_in(sheet: Sheet, columns: ColumnRoles) -> list[Row]:
    records = _records(sheet, sheet.merges())
    top = list(islice(records, rows.LINES_ABOVE_A_HEADER))
    return rows.tabular(chain(top[_header_in(top, columns) :], records), columns, "Name the column, or empty it.")


def _records(sheet: Sheet, merges: Iterable[Merge] = ()) -> Iterator[Record]:
    """A cell that is merged downwards is in each of its rows, unless the row holds nothing else."""
    starting = dict[int, list[Merge]]()
    for merge in merges:
        starting.setdefault(merge.top, []).append(merge)
    seen, above = 0, dict[int, tuple[int, str]]()
    for number, texts in sheet.rows():
        cells.require_room(seen := seen + len(texts) + len(above) + 1)
        if not any(text.strip() for text in texts):
            continue
        above = {column: merged for column, merged in above.items() if merged[0] >= number}
        for column, (_, text) in above.items():
            texts += [""] * (column + 1 - len(texts))
            texts[column] = text
        above |= {it.column: (it.bottom, texts[it.column]) for it in starting.get(number, ()) if it.column < len(texts)}
        yield f"sheet {sheet.title!r}, row {number}", texts
