"""One real call of each kind that an agent needs of a model, with what to change if it does not work."""

from collections.abc import Sequence
from dataclasses import dataclass

from agent_self_improvement.contracts.artifacts import ModelSettings
from agent_self_improvement.contracts.errors import SetupError
from agent_self_improvement.contracts.llm import (
    Endpoint,
    JsonSchema,
    LlmClient,
    LlmReply,
    LlmRequest,
    Message,
    RequestRejected,
    ToolSpec,
    object_schema,
)
from agent_self_improvement.contracts.tools import Tool
from agent_self_improvement.runtime.answering import replies
from agent_self_improvement.text.model_json import own_object

CITY = object_schema(city={"type": "string"})
PROBE = ToolSpec(name="check_local_time", description="Gives the time in a city.", parameters=CITY)


@dataclass(frozen=True)
class Checked:
    summary: str
    advice: Sequence[str] = ()
    """What works, and could work better."""


@dataclass(frozen=True)
class ModelChecks:
    """Each check raises if the model cannot do what it asks."""

    llm: LlmClient
    endpoint: Endpoint
    settings: ModelSettings
    """Those that its real calls have, since a model may reason at length before it says anything."""

    async def text(self) -> Checked:
        reply, traits, effort = await self._ask("Say OK."), self.endpoint.traits, self.settings.reasoning_effort
        summary, advice = f"It answers ({reply.usage}).", []
        if not traits.takes_temperature(effort):
            summary += " It takes no temperature, so its answers may vary."
        if reply.finish == "length":
            advice.append("Its reply was cut short. For longer ones, raise max_output_tokens.")
        if reply.has_reasoned and not traits.efforts:
            advice.append(f"It reasons. So that its limit and its cost allow for that, {self._set('reasons = true')}")
        if "temperature" in reply.refused:
            advice.append(f"It refuses a temperature. So that none is tried, {self._set('takes_temperature = false')}")
        if "reasoning_effort" in reply.refused:
            advice.append(
                f"It refuses the effort {effort}. To drop that, propose `settings={{'reasoning_effort': ''}}`."
            )
        return Checked(summary, advice)

    async def tools(self, own: Sequence[Tool]) -> Checked:
        """The agent's own tools are offered too, as a provider may refuse one's schema. None is run."""
        for tool in own:
            await tool.prepare()
        fix = "Choose a stronger model."
        if self.endpoint.native_tools:
            fix = f"If it has no tool calling, {self._set('native_tools = false')}"
        try:
            reply = await self._ask(f"Use {PROBE.name} for Oslo.", tools=(*(tool.spec for tool in own), PROBE))
        except RequestRejected as error:
            raise SetupError(f"{error} {fix}") from None
        if not any(call.name == PROBE.name and "city" in call.arguments for call in reply.message.calls):
            raise SetupError(f"{self.endpoint.model} did not call the tool that it was told to. {fix}")
        return Checked(f"It calls a tool ({reply.usage}).")

    async def schema(self) -> Checked:
        reply = await self._ask("Which city is the capital of Norway?", schema=CITY)
        if own_object(reply.message.text, ["city"]) is None:
            advice = "Its reply ignored the schema, so a judge, a proposer or a step with choices may fail on it."
            return Checked(f"It answers ({reply.usage}).", [f"{advice} Turn on structured output in its server."])
        if "response_format" in reply.refused:
            return Checked(f"Its server takes no schema, and it keeps to one in the prompt ({reply.usage}).")
        return Checked(f"It keeps to a schema ({reply.usage}).")

    async def _ask(self, text: str, tools: tuple[ToolSpec, ...] = (), schema: JsonSchema | None = None) -> LlmReply:
        request = LlmRequest(
            self.endpoint.model,
            (Message(role="user", text=text),),
            trace_id="doctor",
            tools=tools,
            output_schema=schema,
            temperature=self.settings.temperature,
            max_output_tokens=self.settings.max_output_tokens,
            reasoning_effort=self.settings.reasoning_effort,
        )
        reply = await self.llm.complete(request)
        replies.usable(replies.to_log(reply, request, step=""), request)
        return reply

    def _set(self, setting: str) -> str:
        return f'set {setting} under [models."{self.endpoint.model}"] in asi.toml.'
