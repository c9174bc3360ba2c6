"""What a request of either API holds, and the task that it becomes."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field, StringConstraints, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from agent_self_improvement._util.run_inputs import task_from
from agent_self_improvement.contracts.errors import InvalidField
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.llm import Controls, JsonSchema, Message, ReasoningEffort, ToolSpec
from agent_self_improvement.contracts.overrides import RequestOverrides
from agent_self_improvement.contracts.runs import GatewayOrigin, Task
from agent_self_improvement.contracts.stored.tokens import Token
from agent_self_improvement.server.common import Body, end_user
from agent_self_improvement.server.gateway.conversation import Conversation
from agent_self_improvement.server.gateway.earlier_runs import EarlierRuns
from agent_self_improvement.server.gateway.fields import Function, Part, StreamOptions, Verbosity
from agent_self_improvement.traces.runs import Runs

ToolMode = Literal["auto", "none", "required"]
Metadata = dict[Annotated[str, StringConstraints(max_length=64)], Annotated[str, StringConstraints(max_length=512)]]


@dataclass
class Options:
    """The options that the two APIs spell differently."""

    functions: Sequence[Function]
    tool_mode: ToolMode
    only: Collection[str] | None
    """The names that `tool_choice` narrows the functions to."""
    output_schema: JsonSchema | None
    strict_schema: bool
    max_output_tokens: int | None
    reasoning_effort: ReasoningEffort | None
    verbosity: Verbosity | None
    stop: Sequence[str] = ()

    def tools(self) -> tuple[ToolSpec, ...]:
        names = {function.name for function in self.functions}
        if len(names) < len(self.functions):
            raise InvalidField("tools", "two have the same name. Rename one.")
        offered = [function for function in self.functions if self.only is None or function.name in self.only]
        if not names.issuperset(self.only or ()) or (self.tool_mode == "required" and not offered):
            raise InvalidField("tool_choice", "it asks for a tool that is not among `tools`.")
        return tuple(
            ToolSpec(name=it.name, description=it.description, parameters=it.parameters, strict=it.strict)
            for it in offered
        )


class GatewayRequest(Part, Body):
    model: str = Field("asi", description="Any name. The active version decides which model answers.")
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    store: bool = Field(True, description="Whether a later request may continue it. The run is recorded either way.")
    user: str | None = None
    safety_identifier: str | None = Field(None, description="OpenAI's newer name for `user`.")
    parallel_tool_calls: bool = True
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, ge=0, le=1)
    frequency_penalty: float = Field(0, ge=-2, le=2)
    presence_penalty: float = Field(0, ge=-2, le=2)
    seed: int | None = Field(None, ge=-(2**63), lt=2**63)
    metadata: Metadata = Field({}, max_length=16)
    prompt_cache_key: str | None = None

    @abstractmethod
    def conversation(self, earlier: EarlierRuns) -> Conversation: ...

    @abstractmethod
    def options(self) -> Options: ...

    @property
    @abstractmethod
    def may_name_a_run(self) -> bool:
        """Whether `task` may have to read the store."""

    @property
    def can_be_continued(self) -> bool:
        return False

    def task(self, runs: Runs, caller: Token, run_id: RunId) -> Task:
        earlier = EarlierRuns(runs, caller, self.user or self.safety_identifier or None)
        conversation = self.conversation(earlier)
        history, asked, since = conversation.divide()
        system = "\n\n".join(filter(None, [conversation.instructions, *conversation.system]))
        brief = self._overrides(system, earlier.restore(since))
        inherited = tuple(conversation.system) if self.can_be_continued else ()
        return task_from(
            asked.text,
            None,
            images=asked.images,
            user=end_user(caller, earlier.user, run_id),
            history=history,
            brief=brief,
            token=caller.name,
            gateway=GatewayOrigin(can_be_continued=self.can_be_continued, system_messages=inherited),
        )

    def _overrides(self, system: str, since: Sequence[Message]) -> RequestOverrides:
        options = self.options()
        tools = options.tools()
        return RequestOverrides(
            system=system,
            tools=tools,
            since=tuple(since),
            output_schema=options.output_schema,
            temperature=self.temperature,
            max_output_tokens=options.max_output_tokens,
            reasoning_effort=options.reasoning_effort,
            controls=Controls(
                top_p=None if self.top_p == 1 else self.top_p,
                frequency_penalty=self.frequency_penalty or None,
                presence_penalty=self.presence_penalty or None,
                stop=tuple(filter(None, options.stop)),
                tool_choice=options.tool_mode,
                one_call=bool(tools) and not self.parallel_tool_calls,
                strict_schema=options.strict_schema,
                verbosity=options.verbosity,
                seed=self.seed,
                metadata=self.metadata,
                prompt_cache_key=self.prompt_cache_key,
            ),
        )


def read_tool_choice(as_allowed_tools: Callable[[Any], Any]) -> WrapValidator:
    """A mode, one function and a list of allowed ones are all read as the last."""

    def read(choice: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        try:
            return validate({"mode": choice} if isinstance(choice, str) else as_allowed_tools(choice))
        except ValidationError:
            raise ValueError("give auto, none, required, one of your functions, or allowed_tools") from None

    return WrapValidator(read, Any)
