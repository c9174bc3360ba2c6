"""What an application sends along with its input, when it talks to the agent as it would to a model."""

from agent_self_improvement.contracts.llm import Controls, JsonSchema, Message, ReasoningEffort, ToolSpec
from agent_self_improvement.contracts.records import Record


class RequestOverrides(Record):
    """It stays with the run, and with any case that is made of it, so that an experiment meets the same request."""

    system: str = ""
    """It goes before the version's own text, and may carry retrieved documents."""
    tools: tuple[ToolSpec, ...] = ()
    """The application runs these itself, so a call to one ends the run."""
    since: tuple[Message, ...] = ()
    """The tool calls that have followed the input, with their results."""
    output_schema: JsonSchema | None = None
    temperature: float | None = None
    max_output_tokens: int | None = None
    reasoning_effort: ReasoningEffort | None = None
    controls: Controls = Controls()

    @property
    def context(self) -> tuple[object, ...]:
        """What the right answer may depend on. Empty when it rests on the input alone."""
        parts = self.system, self.tools, self.since, self.output_schema
        return parts if any(parts) else ()

    @property
    def shapes_the_reply(self) -> bool:
        """Then the model's reply must reach the application as it is, with no step or repair in between."""
        return bool(self.tools or self.since or self.output_schema)


NO_OVERRIDES = RequestOverrides()
