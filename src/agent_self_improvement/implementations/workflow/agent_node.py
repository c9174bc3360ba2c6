"""The step that runs the model/tool loop."""

from pydantic import ValidationError

from agent_self_improvement.contracts.records import Record, explain
from agent_self_improvement.contracts.workflow import StepConfig, StepContext


class AgentConfig(Record):
    prompt: str | None = None
    """A template for the message. With none, the step answers the run's input."""
    tools: tuple[str, ...] | None = None


class AgentNode:
    def templates(self, config: StepConfig) -> list[str]:
        try:
            prompt = AgentConfig.model_validate(config).prompt
        except ValidationError as error:
            raise ValueError(f"{explain(error)}. An agent step takes: {', '.join(AgentConfig.model_fields)}.") from None
        return [prompt] if prompt else []

    async def run(self, config: StepConfig, context: StepContext) -> str:
        step = AgentConfig.model_validate(config)
        return await context.converse(context.render(step.prompt) if step.prompt else None, tools=step.tools)
