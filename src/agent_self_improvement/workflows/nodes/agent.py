from agent_self_improvement.contracts.components.workflow import Node, Outline, StepContext, TemplateText, ToolName


class AgentNode(Node):
    """The model/tool loop. With no `prompt`, it answers the input. `tools` narrows the version's."""

    prompt: TemplateText | None = None
    tools: tuple[ToolName, ...] | None = None

    def outline(self) -> Outline:
        return Outline(templates=[self.prompt or ""], tools=self.tools or ())

    async def run(self, context: StepContext) -> str:
        return await context.converse(context.render(self.prompt) if self.prompt else None, tools=self.tools)
