"""A Responses request."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, PositiveInt, Tag, field_validator, model_validator

from agent_self_improvement.contracts.errors import InvalidField
from agent_self_improvement.contracts.llm import Message, ReasoningEffort
from agent_self_improvement.contracts.overrides import NO_OVERRIDES
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.server.gateway.conversation import Conversation
from agent_self_improvement.server.gateway.earlier_runs import EarlierRuns, calls_for_the_application, derived_id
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


class MessageItem(Echo):
    role: Literal["system", "developer", "user", "assistant"]
    content: Content


class CallItem(Echo):
    call_id: str
    name: str
    arguments: str = "{}"


class ResultItem(Echo):
    call_id: str
    output: Content


class ItemReference(Echo):
    id: str


class ReasoningItem(Echo):
    """The gateway sends none, so this is from before the conversation came here. Only its provider can read it."""


def _type_of(item: Any) -> str | None:
    """In angle brackets, which keeps it out of an error's path."""
    if not isinstance(item, dict):
        return None
    return f"<{item.get('type') or ('item_reference' if item.keys() - {'type'} == {'id'} else 'message')}>"


Item = Annotated[
    Annotated[MessageItem, Tag("<message>")]
    | Annotated[CallItem, Tag("<function_call>")]
    | Annotated[ResultItem, Tag("<function_call_output>")]
    | Annotated[ItemReference, Tag("<item_reference>")]
    | Annotated[ReasoningItem, Tag("<reasoning>")],
    Discriminator(
        _type_of,
        custom_error_type="unknown_item",
        custom_error_message="an item must be a message, a function_call, a function_call_output or an item_reference",
    ),
]


def _as_items(given: Any) -> Any:
    return [{"role": "user", "content": given}] if isinstance(given, str) else given


class _Typed(Part):
    type: FunctionType


class FunctionTool(Function, _Typed):
    """Its type is checked first, as a tool of another type has no name."""


class AllowedTools(Part):
    type: Literal["allowed_tools"] = "allowed_tools"
    mode: ToolMode = "required"
    tools: list[FunctionTool] | None = None


def _as_allowed_tools(choice: Any) -> Any:
    match choice:
        case {"type": "allowed_tools"}:
            return choice
    return {"tools": [choice]}


class TextFormat(ReplySchema):
    type: Literal["text", "json_object", "json_schema"]

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        self.read(self.type)
        return self


class TextOptions(Part):
    format: TextFormat = TextFormat(type="text")
    verbosity: Verbosity | None = None


class Reasoning(Part):
    effort: ReasoningEffort | None = None
    mode: Literal["standard"] = "standard"
    summary: str | None = Field(None, description="No reasoning is returned, so this and the next two have no effect.")
    generate_summary: str | None = None
    context: str | None = None


class ResponsesRequest(GatewayRequest):
    input: Annotated[list[Item], BeforeValidator(_as_items, str | list[Item])]
    instructions: str = ""
    previous_response_id: str | None = None
    tools: list[FunctionTool] = []
    tool_choice: Annotated[AllowedTools, read_tool_choice(_as_allowed_tools)] = AllowedTools(mode="auto")
    text: TextOptions = TextOptions()
    reasoning: Reasoning = Reasoning()
    max_output_tokens: PositiveInt | None = None
    include: list[str] = Field([], description="Of what it may name, a reply here never has any.")

    @field_validator("include")
    @classmethod
    def _without_logprobs(cls, included: list[str]) -> list[str]:
        if any(name.endswith("logprobs") for name in included):
            raise ValueError("the gateway returns no logprobs, so leave them out")
        return included

    @property
    def can_be_continued(self) -> bool:
        return self.store

    @property
    def may_name_a_run(self) -> bool:
        return bool(self.previous_response_id) or not all(isinstance(item, MessageItem) for item in self.input)

    def conversation(self, earlier: EarlierRuns) -> Conversation:
        conversation = Conversation("input", self.instructions)
        if self.previous_response_id:
            _continue(conversation, earlier.stored_response(self.previous_response_id, "previous_response_id"))
        for number, item in enumerate(self.input):
            place = f"input.{number}"
            match item:
                case MessageItem():
                    conversation.add(place, item.role, parts_of(item.content))
                case CallItem():
                    conversation.add(place, "assistant", [], [tool_call(item.call_id, item.name, item.arguments)])
                case ResultItem():
                    conversation.add_result(place, item.call_id, parts_of(item.output))
                case ItemReference():
                    _add_referenced(conversation, place, item.id, earlier.stored_response(item.id, place))
        return conversation

    def options(self) -> Options:
        choice, form = self.tool_choice, self.text.format
        return Options(
            functions=self.tools,
            tool_mode=choice.mode,
            only=None if choice.tools is None else [tool.name for tool in choice.tools],
            output_schema=form.read(form.type),
            strict_schema=form.strict,
            max_output_tokens=self.max_output_tokens,
            reasoning_effort=self.reasoning.effort,
            verbosity=self.text.verbosity,
        )


def _continue(conversation: Conversation, run: Run) -> None:
    """Begins with all that the run was sent but its `instructions`, and with its reply."""
    conversation.system += run.gateway.system_messages if run.gateway else ()
    asked = Message(role="user", text=run.input, images=run.images)
    conversation.turns += [*run.history, asked, *(run.brief or NO_OVERRIDES).since]
    conversation.add("previous_response_id", "assistant", [run.output], calls_for_the_application(run))


def _add_referenced(conversation: Conversation, place: str, item_id: str, run: Run) -> None:
    calls = {derived_id("fc", run.id, number): call for number, call in enumerate(calls_for_the_application(run))}
    if item_id in calls:
        conversation.add(place, "assistant", [], [calls[item_id]])
    elif item_id == derived_id("msg", run.id):
        conversation.add(place, "assistant", [run.output])
    else:
        raise InvalidField(place, "that response has no item with this id. Send the item itself.")
