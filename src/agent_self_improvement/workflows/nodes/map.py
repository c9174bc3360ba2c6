from contextlib import suppress

from pydantic import Field, JsonValue
from pydantic_core import from_json

from agent_self_improvement.contracts.components.workflow import Branch, Node, Outline, StepContext, templates_in
from agent_self_improvement.contracts.errors import AgentFailure
from agent_self_improvement.text.formatting import as_text, shorten

MAX_ITEMS = 10_000


class MapNode(Node):
    """Runs its `steps` for each `item` of `items` (a list, or lines), side by side.

    The output is a list, or with `join` one text.
    """

    items: str | list[JsonValue] = "{{ previous }}"
    max_items: int = Field(100, ge=1, le=MAX_ITEMS)
    concurrency: int = Field(8, ge=1, le=1000)
    join: str | None = Field(None, max_length=200)

    def outline(self) -> Outline:
        return Outline(templates=templates_in(self.items), body="sequence")

    async def run(self, context: StepContext) -> JsonValue:
        items = context.pin(lambda: self._bounded(_listed(context.evaluate(self.items))))
        branches = [
            Branch(str(index), context.body, {"item": item, "index": index, "previous": item})
            for index, item in enumerate(items)
        ]
        outputs = await context.fan_out(branches, self.concurrency)
        return outputs if self.join is None else self.join.join(map(as_text, outputs))

    def _bounded(self, items: list[JsonValue]) -> list[JsonValue]:
        if len(items) > self.max_items:
            raise AgentFailure(f"There are {len(items):,} items, and the step's max_items is {self.max_items:,}.")
        return items


def _listed(items: JsonValue) -> list[JsonValue]:
    if isinstance(items, list):
        return items
    if not isinstance(items, str):
        raise AgentFailure(f"`items` must give a list or lines of text, and gave {shorten(as_text(items), 80)}.")
    lines = [line.strip() for line in items.splitlines() if line.strip() and not line.startswith("```")]
    with suppress(ValueError):
        if isinstance(parsed := from_json("\n".join(lines), allow_inf_nan=False), list):
            return parsed
    return [*lines]
