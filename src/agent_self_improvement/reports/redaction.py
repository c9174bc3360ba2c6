"""Takes the keys that people pasted out of what is written to a file."""

from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json, to_json

from agent_self_improvement.contracts.components.persistence import StoredRow
from agent_self_improvement.contracts.components.prompts import PromptValidator
from agent_self_improvement.contracts.records import Kind, reworded, reworded_json
from agent_self_improvement.prompts.secrets import without_secrets

NAMES = ("user", "heard_from", "session", "judge")
"""A column repeats each of these, and must go on matching it."""
VERSIONED = "artifacts", "change"
"""A version's parts are named by their hash. The safety gate has kept secrets out of them."""


@dataclass(frozen=True)
class KeyRemover:
    _validator: PromptValidator

    def __call__(self, text: str) -> str:
        return without_secrets(text, self._validator.secrets_in)

    def from_record(self, record: Kind) -> Kind:
        return reworded(record, self, type(record).model_fields)

    def from_row(self, row: StoredRow) -> StoredRow:
        table, columns = row
        if "body" not in columns or table in VERSIONED:
            return row
        old = from_json(columns["body"])
        new = {name: self._from_field(name, value) for name, value in old.items()}
        return row if new == old else (table, {**columns, "body": to_json(new).decode()})

    def _from_field(self, name: str, value: Any) -> Any:
        return value if name in (*NAMES, *VERSIONED) else reworded_json(value, self)
