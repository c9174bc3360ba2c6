from agent_self_improvement.contracts.components.workflow import Node, Outline, StepContext, TemplateText
from agent_self_improvement.contracts.errors import AgentFailure
from agent_self_improvement.contracts.llm import object_schema
from agent_self_improvement.text.formatting import as_text, shorten
from agent_self_improvement.text.model_json import own_object
from agent_self_improvement.text.spelling import spelled_as


class ModelNode(Node):
    """One model call, with no backstory or tools. With `choices`, the output is one of them."""

    prompt: TemplateText
    system: TemplateText = ""
    choices: tuple[str, ...] = ()

    def outline(self) -> Outline:
        return Outline(templates=[self.prompt, self.system])

    async def run(self, context: StepContext) -> str:
        prompt, system = context.render(self.prompt), context.render(self.system)
        if not self.choices:
            return await context.complete(prompt, system=system)
        reply = await context.complete(
            f'{prompt}\n\nReply {{"choice": ...}}, with one of: {as_text([*self.choices])}',
            system=system,
            schema=object_schema(choice={"type": "string", "enum": [*self.choices]}),
        )
        found = own_object(reply, ["choice"], shown=[prompt])
        choice = spelled_as(as_text(found["choice"]) if found else reply, self.choices)
        if choice is None:
            raise AgentFailure(f"The model said {shorten(reply, 80)!r}, and not one of: {', '.join(self.choices)}.")
        return choice
