from pydantic import JsonValue

from agent_self_improvement.contracts.components.workflow import Branch, Node, Outline, StepContext


class ParallelNode(Node):
    """Runs all its `steps` side by side, and joins their outputs in an object, by name."""

    def outline(self) -> Outline:
        return Outline(body="branches")

    async def run(self, context: StepContext) -> JsonValue:
        outputs = await context.fan_out([Branch("", [step]) for step in context.body], len(context.body))
        return {step.name: output for step, output in zip(context.body, outputs, strict=True)}
