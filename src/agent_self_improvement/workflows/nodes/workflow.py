from pydantic import JsonValue

from agent_self_improvement.contracts.components.workflow import Node, Outline, StepContext, TemplateText, WorkflowName


class WorkflowNode(Node):
    """Runs one of the version's saved workflows on `input`, within this run."""

    workflow: WorkflowName
    input: TemplateText = "{{ previous }}"

    def outline(self) -> Outline:
        return Outline(templates=[self.input], workflows=[self.workflow])

    async def run(self, context: StepContext) -> JsonValue:
        return await context.run_workflow(self.workflow, context.render(self.input))
