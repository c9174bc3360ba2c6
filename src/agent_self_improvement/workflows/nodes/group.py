from pydantic import JsonValue

from agent_self_improvement.contracts.components.workflow import Branch, Node, Outline, StepContext


class GroupNode(Node):
    """Runs its `steps` in order as one step: a branch of several, or several under one time-out."""

    def outline(self) -> Outline:
        return Outline(body="sequence")

    async def run(self, context: StepContext) -> JsonValue:
        return (await context.walk(Branch("", context.body)))["previous"]
