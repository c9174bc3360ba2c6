"""Parses a Chat Completions request. An unsupported parameter is refused unless its value has no effect."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, PositiveInt, model_validator
from pydantic_core import from_json

from agent_self_improvement.contracts.errors import InvalidField
from agent_self_improvement.contracts.llm import ANY_OBJECT, Controls, JsonSchema, Message, ToolCall, ToolSpec
from agent_self_improvement.contracts.overrides import RequestOverrides
from agent_self_improvement.server.common import Body

NEUTRAL: dict[str, tuple[object, ...]] = {
    "n": (1,),
    "frequency_penalty": (0,),
    "presence_penalty": (0,),
    "logprobs": (False,),
    "top_logprobs": (0,),
    "logit_bias": ({},),
    "metadata": ({},),
    "store": (True, False),  # It is about OpenAI's own log of completions, which is not asked to keep any.
    "service_tier": ("auto", "default"),
    "modalities": (["text"],),
    "include_obfuscation": (False,),
}
SPOKEN = ("audio", "function_call", "images")
"""These are part of what an assistant said, so to drop them would change the conversation."""
NO_ARGUMENTS: JsonSchema = {"type": "object", "properties": {}}


class _Part(Body):
    @model_validator(mode="before")
    @classmethod
    def _without_what_asks_for_nothing(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        return {key: value for key, value in fields.items() if value is not None and value not in NEUTRAL.get(key, ())}


def _joined(content: Any) -> Any:
    if not isinstance(content, list):
        return content
    if not all(
        isinstance(part, dict) and part.get("type") == "text" and isinstance(part.get("text"), str) for part in content
    ):
        raise ValueError("only text can be sent, and no image, audio or file")
    return "\n".join(part["text"] for part in content)


class _Echo(_Part):
    """Clients echo a reply with fields that their SDK or proxy added, and those are ignored."""

    model_config = ConfigDict(extra="ignore")


class CalledFunction(_Echo):
    name: str
    arguments: str = "{}"


class Call(_Echo):
    id: str
    type: Literal["function"] = "function"
    function: CalledFunction

    def read(self) -> ToolCall:
        try:
            return ToolCall(id=self.id, name=self.function.name, arguments=from_json(self.function.arguments or "{}"))
        except ValueError:
            return ToolCall(id=self.id, name=self.function.name, unreadable=self.function.arguments)


class Turn(_Part):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Annotated[str, BeforeValidator(_joined)] = ""
    name: str | None = None
    tool_calls: list[Call] = []
    tool_call_id: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _without_what_was_added_to_a_reply(cls, fields: Any) -> Any:
        if not isinstance(fields, dict) or fields.get("role") != "assistant":
            return fields
        return {key: value for key, value in fields.items() if key in cls.model_fields or (key in SPOKEN and value)}


class Function(_Part):
    name: str = Field(pattern=r"^[\w.-]{1,64}$")
    description: str = ""
    parameters: JsonSchema = NO_ARGUMENTS
    strict: bool = False


class ClientTool(_Part):
    type: Literal["function"]
    function: Function


class ReplySchema(_Part):
    name: str = ""
    description: str = ""
    shape: JsonSchema = Field(alias="schema")
    strict: bool = False


class ResponseFormat(_Part):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: ReplySchema | None = None

    def read(self) -> JsonSchema | None:
        if self.type != "json_schema":
            return ANY_OBJECT if self.type == "json_object" else None
        if not (given := self.json_schema) or given.shape.get("type") != "object":
            raise InvalidField("response_format", 'give a json_schema whose schema has "type": "object".')
        return {"description": given.description, **given.shape} if given.description else given.shape


class StreamOptions(_Part):
    include_usage: bool = False


class Completion(_Part):
    model: str = Field("asi", description="Any name. The active version decides which model answers.")
    messages: list[Turn] = Field(min_length=1)
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    user: str | None = None
    safety_identifier: str | None = Field(None, description="OpenAI's newer name for `user`.")
    tools: list[ClientTool] = []
    tool_choice: Literal["auto", "none", "required"] | ClientTool = "auto"
    parallel_tool_calls: bool = True
    response_format: ResponseFormat = ResponseFormat(type="text")
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, ge=0, le=1)
    stop: str | list[str] = []
    max_tokens: PositiveInt | None = None
    max_completion_tokens: PositiveInt | None = None

    def read(
        self, restore: Callable[[Sequence[Message]], Sequence[Message]]
    ) -> tuple[str, list[Message], RequestOverrides]:
        """Returns the input, the history and the overrides. `restore` completes the tool calls after the input."""
        turns = self._turns()
        last = max((n for n, turn in enumerate(turns) if turn.role == "user"), default=None)
        if last is None or turns[-1].role == "assistant":
            raise InvalidField(
                "messages", "there must be a user message, and the last must be the user's or a tool's result."
            )
        tools, choice = self._tools()
        stop = [self.stop] if isinstance(self.stop, str) else self.stop
        brief = RequestOverrides(
            system="\n\n".join(turn.content for turn in self.messages if turn.role in ("system", "developer")),
            tools=tools,
            since=tuple(restore(turns[last + 1 :])),
            output_schema=self.response_format.read(),
            temperature=self.temperature,
            max_output_tokens=self.max_completion_tokens or self.max_tokens,
            controls=Controls(
                top_p=None if self.top_p == 1 else self.top_p,
                stop=tuple(filter(None, stop)),
                tool_choice=choice,
                one_call=bool(tools) and not self.parallel_tool_calls,
            ),
        )
        return turns[last].text, turns[:last], brief

    def _turns(self) -> list[Message]:
        turns: list[Message] = []
        open_calls: dict[str | None, ToolCall] = {}
        for number, turn in enumerate(self.messages):
            if turn.role == "tool":
                if turn.tool_call_id not in open_calls:
                    raise InvalidField(f"messages.{number}", "its tool_call_id is not that of a call just before it.")
                turns.append(Message(role="tool", text=turn.content, answers=open_calls.pop(turn.tool_call_id)))
            elif turn.role == "user" or turn.role == "assistant":
                if open_calls:
                    break
                calls = tuple(call.read() for call in turn.tool_calls if turn.role == "assistant")
                open_calls = {call.id: call for call in calls}
                speaker = f"{turn.name}: " if turn.name and turn.role == "user" else ""
                turns.append(Message(role=turn.role, text=speaker + turn.content, calls=calls))
        if open_calls:
            raise InvalidField(
                "messages", f"each tool call needs a tool message after it, and {next(iter(open_calls))} has none."
            )
        return turns

    def _tools(self) -> tuple[tuple[ToolSpec, ...], Literal["auto", "none", "required"]]:
        tools, choice = tuple(ToolSpec(**dict(tool.function)) for tool in self.tools), self.tool_choice
        if len({tool.name for tool in tools}) < len(tools):
            raise InvalidField("tools", "two have the same name. Rename one.")
        if isinstance(choice, ClientTool):
            tools, choice = tuple(tool for tool in tools if tool.name == choice.function.name), "required"
        if choice == "required" and not tools:
            raise InvalidField("tool_choice", "it asks for a tool that is not among `tools`.")
        return tools, choice
