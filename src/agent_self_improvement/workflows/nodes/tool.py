from agent_self_improvement.contracts.components.workflow import (
    Arguments,
    Node,
    Outline,
    StepContext,
    ToolName,
    templates_in,
)


class ToolNode(Node):
    """Calls one `tool`, with no model. Each text in `arguments` is a template."""

    tool: ToolName
    arguments: Arguments = {}

    def outline(self) -> Outline:
        return Outline(templates=templates_in(self.arguments), tools=[self.tool], calls={self.tool: [*self.arguments]})

    async def run(self, context: StepContext) -> str:
        return await context.call(self.tool, {name: context.evaluate(value) for name, value in self.arguments.items()})
