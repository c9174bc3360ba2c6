"""The parts that requests of both APIs are made of. What would be silently wrong is refused, and no more."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PrivateAttr, model_validator
from pydantic_core import from_json

from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.images import Detail, Image
from agent_self_improvement.contracts.llm import ANY_OBJECT, JsonSchema, ToolCall

IGNORED = {
    *("cache_control", "prompt_cache_breakpoint", "prompt_cache_options", "prompt_cache_retention"),
    *("include_obfuscation", "max_tool_calls", "prediction", "storage_routing", "truncation"),
}
"""None of these changes an answer. `max_tool_calls` is for OpenAI's own tools, and an overflow is always an error."""
NEUTRAL: dict[str, tuple[object, ...]] = {
    "n": (1,),
    "logprobs": (False,),
    "top_logprobs": (0,),
    "logit_bias": ({},),
    "service_tier": ("auto", "default"),
    "modalities": (["text"],),
    "background": (False,),
    "defer_loading": (False,),
}
"""These are refused at any other value."""
NO_ARGUMENTS: JsonSchema = {"type": "object", "properties": {}}

Verbosity = Literal["low", "medium", "high"]


class Part(BaseModel):
    # Frozen, since pydantic would copy a default that is not for each request.
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _without_what_asks_for_nothing(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        return {
            key: value
            for key, value in fields.items()
            if value is not None and key not in IGNORED and value not in NEUTRAL.get(key, ())
        }


class Echo(Part):
    """Clients send a reply back with fields that their SDK or proxy added, and those are ignored."""

    model_config = ConfigDict(extra="ignore")


class ImageAddress(Part):
    url: str
    detail: Detail = "auto"


class ContentPart(Echo):
    """A text or an image, in either API's spelling."""

    type: str
    text: str | None = None
    refusal: str | None = None
    image_url: Annotated[
        ImageAddress | None, BeforeValidator(lambda it: {"url": it} if isinstance(it, str) else it)
    ] = None
    detail: Detail | None = None
    _content: str | Image | None = PrivateAttr(None)

    @model_validator(mode="after")
    def _read(self) -> Self:
        match self.type:
            case "text" | "input_text" | "output_text" | "refusal":
                self._content = self.refusal if self.text is None else self.text
                if self._content is None:
                    raise ValueError("it has no text")
            case "image_url" | "input_image":
                self._content = self._image()
            case "reasoning" | "thinking" | "redacted_thinking":
                pass  # Another provider's, from before the conversation came here.
            case _:
                raise ValueError("only text and images can be sent, and no audio or file. Send a document's text")
        return self

    def _image(self) -> Image:
        if self.image_url is None:
            raise ValueError("give the image in image_url, as a data: URL. The gateway has no uploaded files")
        try:
            image = Image.from_url(self.image_url.url)
        except InputError as error:
            raise ValueError(str(error).removesuffix(".")) from None
        return image.model_copy(update={"detail": self.detail or self.image_url.detail})


Content = Annotated[
    list[ContentPart], BeforeValidator(lambda it: [{"type": "text", "text": it}] if isinstance(it, str) else it)
]


def parts_of(content: list[ContentPart]) -> list[str | Image]:
    return [part._content for part in content if part._content is not None]


def tool_call(call_id: str, name: str, arguments: str) -> ToolCall:
    try:
        return ToolCall(id=call_id, name=name, arguments=from_json(arguments or "{}"))
    except ValueError:
        return ToolCall(id=call_id, name=name, unreadable=arguments)


def _only_functions(kind: object) -> object:
    if kind != "function":
        raise ValueError("the gateway has only tools of type function, which your application runs")
    return kind


FunctionType = Annotated[Literal["function"], BeforeValidator(_only_functions)]


class Function(Part):
    name: str = Field(pattern=r"^[\w.-]{1,64}$")
    description: str = ""
    parameters: JsonSchema = NO_ARGUMENTS
    strict: bool = False


class ReplySchema(Part):
    name: str = ""
    description: str = ""
    shape: JsonSchema | None = Field(None, alias="schema")
    strict: bool = False

    def read(self, kind: str) -> JsonSchema | None:
        """`kind` is the format's `type`."""
        if kind != "json_schema":
            return ANY_OBJECT if kind == "json_object" else None
        if not self.shape or self.shape.get("type") != "object":
            raise ValueError('give a schema that has "type": "object"')
        return {"description": self.description, **self.shape} if self.description else self.shape


class StreamOptions(Part):
    include_usage: bool = False
