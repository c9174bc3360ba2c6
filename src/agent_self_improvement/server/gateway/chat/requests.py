"""A Chat Completions request."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from agent_self_improvement.contracts.images import Image
from agent_self_improvement.contracts.llm import JsonSchema, ReasoningEffort
from agent_self_improvement.server.gateway.conversation import Conversation
from agent_self_improvement.server.gateway.earlier_runs import EarlierRuns
from agent_self_improvement.server.gateway.fields import (
    Content,
    Echo,
    Function,
    FunctionType,
    Part,
    ReplySchema,
    Verbosity,
    parts_of,
    tool_call,
)
from agent_self_improvement.server.gateway.requests import GatewayRequest, Options, ToolMode, read_tool_choice

SPOKEN = ("audio", "function_call", "images")
"""These are part of what an assistant said, so to drop them would change the conversation."""


class CalledFunction(Echo):
    name: str
    arguments: str = "{}"


class Call(Echo):
    id: str
    type: FunctionType = "function"
    function: CalledFunction


class Turn(Part):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Content = []
    name: str | None = None
    tool_calls: list[Call] = []
    tool_call_id: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _without_what_was_added_to_a_reply(cls, fields: Any) -> Any:
        if not isinstance(fields, dict) or fields.get("role") != "assistant":
            return fields
        return {key: value for key, value in fields.items() if key in cls.model_fields or (key in SPOKEN and value)}

    def parts(self) -> list[str | Image]:
        parts = parts_of(self.content)
        if not (self.name and self.role == "user"):
            return parts
        match parts:
            case [str(first), *rest]:
                return [f"{self.name}: {first}", *rest]
        return [f"{self.name}:", *parts]


class ChatTool(Part):
    type: FunctionType
    function: Function


class AllowedChatTools(Part):
    mode: ToolMode = "required"
    tools: list[ChatTool] | None = None


def _as_allowed_tools(choice: Any) -> Any:
    match choice:
        case {"type": "allowed_tools", "allowed_tools": allowed}:
            return allowed
    return {"tools": [choice]}


class ResponseFormat(Part):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: ReplySchema = ReplySchema()

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        self.read()
        return self

    def read(self) -> JsonSchema | None:
        return self.json_schema.read(self.type)


class ChatRequest(GatewayRequest):
    messages: list[Turn] = Field(min_length=1)
    tools: list[ChatTool] = []
    tool_choice: Annotated[AllowedChatTools, read_tool_choice(_as_allowed_tools)] = AllowedChatTools(mode="auto")
    response_format: ResponseFormat = ResponseFormat(type="text")
    stop: str | list[str] = []
    max_tokens: PositiveInt | None = None
    max_completion_tokens: PositiveInt | None = None
    reasoning_effort: ReasoningEffort | None = None
    verbosity: Verbosity | None = None

    @property
    def may_name_a_run(self) -> bool:
        return self.messages[-1].role != "user"

    def conversation(self, earlier: EarlierRuns) -> Conversation:
        conversation = Conversation("messages")
        for number, turn in enumerate(self.messages):
            if turn.role == "tool":
                conversation.add_result(f"messages.{number}", turn.tool_call_id, turn.parts())
            else:
                calls = [tool_call(it.id, it.function.name, it.function.arguments) for it in turn.tool_calls]
                conversation.add(f"messages.{number}", turn.role, turn.parts(), calls)
        return conversation

    def options(self) -> Options:
        choice = self.tool_choice
        return Options(
            functions=[tool.function for tool in self.tools],
            tool_mode=choice.mode,
            only=None if choice.tools is None else [tool.function.name for tool in choice.tools],
            output_schema=self.response_format.read(),
            strict_schema=self.response_format.json_schema.strict,
            max_output_tokens=self.max_completion_tokens or self.max_tokens,
            reasoning_effort=self.reasoning_effort,
            verbosity=self.verbosity,
            stop=[self.stop] if isinstance(self.stop, str) else self.stop,
        )
