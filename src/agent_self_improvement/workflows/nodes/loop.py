from pydantic import Field, JsonValue

from agent_self_improvement.contracts.components.workflow import (
    Branch,
    Node,
    Outline,
    StepContext,
    TemplateText,
    Varying,
)
from agent_self_improvement.text.formatting import as_text

MAX_ROUNDS = 1000
UNTRUE = ("", "false", "no", "none", "null", "0", "0.0", "[]", "{}")


class LoopNode(Node):
    """Repeats its `steps` at most `max` times, or `until` a template is true. They see `round`, from 1."""

    max: int = Field(ge=1, le=MAX_ROUNDS)
    until: Varying = ""
    output: TemplateText = "{{ previous }}"

    def outline(self) -> Outline:
        return Outline(templates=[self.until, self.output], body="sequence")

    async def run(self, context: StepContext) -> JsonValue:
        values = context.values
        for number in range(1, self.max + 1):
            values = await context.walk(Branch(str(number), context.body, {**values, "round": number}))
            if as_text(context.evaluate(self.until, values)).strip().casefold() not in UNTRUE:
                break
        return context.evaluate(self.output, values)
