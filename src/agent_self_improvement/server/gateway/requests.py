"""What a request of either API holds, and the task that it becomes."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Sequence
from typing import Annotated, Any, Literal

from pydantic import Field, StringConstraints, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from agent_self_improvement._util.run_inputs import task_from
from agent_self_improvement.contracts.errors import InvalidField
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.llm import Controls, ToolSpec
from agent_self_improvement.contracts.overrides import RequestOverrides
from agent_self_improvement.contracts.runs import GatewayOrigin, Task
from agent_self_improvement.contracts.stored.tokens import Token
from agent_self_improvement.server.common import end_user
from agent_self_improvement.server.gateway.conversation import Conversation
from agent_self_improvement.server.gateway.earlier_runs import EarlierRuns
from agent_self_improvement.server.gateway.fields import Function, Part, StreamOptions
from agent_self_improvement.traces.runs import Runs

ToolMode = Literal["auto", "none", "required"]
Metadata = dict[Annotated[str, StringConstraints(max_length=64)], Annotated[str, StringConstraints(max_length=512)]]


class GatewayRequest(Part):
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
    def own_overrides(self) -> RequestOverrides:
        """Those that the two APIs spell differently."""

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
        brief = self._overrides().model_copy(update={"system": system, "since": tuple(earlier.restore(since))})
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

    def _overrides(self) -> RequestOverrides:
        own = self.own_overrides()
        shared = Controls(
            top_p=None if self.top_p == 1 else self.top_p,
            frequency_penalty=self.frequency_penalty or None,
            presence_penalty=self.presence_penalty or None,
            one_call=bool(own.tools) and not self.parallel_tool_calls,
            seed=self.seed,
            metadata=self.metadata,
            prompt_cache_key=self.prompt_cache_key,
        )
        controls = own.controls.model_copy(update=shared.model_dump(exclude_defaults=True))
        return own.model_copy(update={"temperature": self.temperature, "controls": controls})


def read_tool_choice(as_allowed_tools: Callable[[Any], Any]) -> WrapValidator:
    """A mode, one function and a list of allowed ones are all read as the last."""

    def read(choice: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        try:
            return validate({"mode": choice} if isinstance(choice, str) else as_allowed_tools(choice))
        except ValidationError:
            raise ValueError("give auto, none, required, one of your functions, or allowed_tools") from None

    return WrapValidator(read, Any)


def tools_to_offer(functions: Sequence[Function], mode: ToolMode, only: Collection[str] | None) -> tuple[ToolSpec, ...]:
    """`only` are the names that `tool_choice` narrows them to."""
    names = {function.name for function in functions}
    if len(names) < len(functions):
        raise InvalidField("tools", "two have the same name. Rename one.")
    offered = [function for function in functions if only is None or function.name in only]
    if not names.issuperset(only or ()) or (mode == "required" and not offered):
        raise InvalidField("tool_choice", "it asks for a tool that is not among `tools`.")
    return tuple(ToolSpec(**function.model_dump(include=set(Function.model_fields))) for function in offered)
