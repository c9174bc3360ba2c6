from pydantic import Field

from agent_self_improvement.contracts.components.workflow import Jump, Node, Outline, StepContext, StepName, Varying
from agent_self_improvement.contracts.errors import AgentFailure
from agent_self_improvement.text.formatting import shorten
from agent_self_improvement.text.spelling import spelled_as


class SwitchNode(Node):
    """Goes to the step that `cases` names for `value`, or else to `default`. It passes `previous` on."""

    value: Varying = "{{ previous }}"
    cases: dict[str, StepName] = Field(min_length=1)
    default: StepName | None = None

    def outline(self) -> Outline:
        return Outline(templates=[self.value], jumps=[*self.cases.values(), *filter(None, [self.default])])

    async def run(self, context: StepContext) -> Jump:
        value = context.render(self.value)
        case = spelled_as(value, self.cases)
        target = self.default if case is None else self.cases[case]
        if target is None:
            raise AgentFailure(f"{shorten(value, 80)!r} is none of: {', '.join(self.cases)}. Add a case or a default.")
        return Jump(target, context.values["previous"])
