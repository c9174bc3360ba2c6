"""Opens the objects that hold a row's input and answer, as LangSmith's `inputs` and `outputs` do, into columns."""

from typing import Any

from agent_self_improvement.evals.formats import chats, promptfoo
from agent_self_improvement.evals.formats.columns import Columns
from agent_self_improvement.tables.rows import Row, parsed_cell
from agent_self_improvement.text.words import same_name

OUTPUTS = ("outputs", "reference_outputs", "referenceOutputs")
BOOKKEEPING = {"id", "dataset_id", "created_at", "modified_at", "source_run_id", "attachments", "attachment_urls"}


def opened(rows: list[Row], names: list[str], columns: Columns) -> list[Row]:
    """The same list if there is nothing to open."""

    def lacks(chosen: str | None) -> bool:
        return bool(chosen) and not any(same_name(chosen or "", name) for name in names)

    def holding_objects(*candidates: str) -> list[str]:
        present = (name for name in names if any(same_name(name, each) for each in candidates))
        filled = {
            name: [row.values[name] for row in rows if row.values.get(name) not in (None, "")] for name in present
        }
        return [name for name, cells in filled.items() if cells and all(_object(it) is not None for it in cells)]

    inputs = holding_objects("inputs") if columns.input is None or lacks(columns.input) else []
    groups = dict.fromkeys(inputs, "inputs")
    if lacks(columns.input) or not any(columns.role(name) == "input" for name in names):
        groups |= dict.fromkeys(holding_objects("input"), "inputs")
        groups |= dict.fromkeys(holding_objects("vars", "variables"), "vars")
    if lacks(columns.expected) or (inputs and columns.expected is None):
        groups |= {name: "reference" if name in OUTPUTS[1:] else "outputs" for name in holding_objects(*OUTPUTS)}
    if lacks(columns.expected):
        groups |= dict.fromkeys(holding_objects("output", "expected", "expected_output"), "outputs")
    return [_opened(row, groups, is_langsmiths=bool(inputs)) for row in rows] if groups else rows


def _object(cell: Any) -> dict[str, Any] | None:
    return parsed if isinstance(parsed := parsed_cell(cell), dict) else None


def _opened(row: Row, groups: dict[str, str], *, is_langsmiths: bool) -> Row:
    values = dict[str, Any]()
    for name, value in row.values.items():
        if name in groups:
            for key, item in (_object(value) or {}).items():
                is_history = key in ("history", "chat_history") and (item == [] or chats.is_chat(item))
                values["history" if is_history else f"{groups[name]}.{key}"] = item
        elif is_langsmiths and name == "metadata":
            values |= promptfoo.metadata_columns(_object(value) or {})
        elif not (is_langsmiths and name in BOOKKEEPING):
            values[name] = value
    return Row(row.place, values)
