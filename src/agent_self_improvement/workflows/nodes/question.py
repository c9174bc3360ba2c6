from agent_self_improvement.contracts.components.workflow import Node, Outline, StepContext, TemplateText

NOBODY = "Nobody could be asked, as this is an evaluation."


class QuestionNode(Node):
    """Waits for a person's answer, which is the output. An evaluation takes `stand_in`, or else the first option."""

    question: TemplateText
    options: tuple[str, ...] = ()
    stand_in: str | None = None

    def outline(self) -> Outline:
        return Outline(templates=[self.question, *self.options])

    async def run(self, context: StepContext) -> str:
        options = [context.render(option) for option in self.options]
        return await context.ask(context.render(self.question), options, self.stand_in or next(iter(options), NOBODY))
