"""A trajectory: the one record of what happened in a run. It is read from the run's event log."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Annotated, Literal, TypeVar

from pydantic import Field, JsonValue

from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.components.commands import FileChange
from agent_self_improvement.contracts.events import (
    BaseEvent,
    CallFailed,
    CommandRan,
    EarlierTurn,
    Event,
    FunctionReturned,
    HistorySummarised,
    ModelRequested,
    PaidCall,
    PaidReply,
    PromptBuilt,
    Sampled,
    Slice,
    StepFailed,
    StepFinished,
    StepStarted,
    ToolCalled,
    ToolOutcome,
    ToolReturned,
    erased_message,
    erased_tool,
)
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.images import Images
from agent_self_improvement.contracts.llm import FinishReason, Message, ToolCall, ToolSpec
from agent_self_improvement.contracts.records import Record, digest
from agent_self_improvement.contracts.runs import Run

Item = TypeVar("Item")
Purpose = Literal["answer", "summary", "sample"]

_PURPOSES: dict[type, Purpose] = {HistorySummarised: "summary", Sampled: "sample"}


class _Entry(Record):
    step: str
    """The step's path, such as `each[3]/draft`."""
    started_at: datetime
    ended_at: datetime | None = None
    """None if it is under way, or was cut off."""


class StepAttempt(_Entry):
    type: Literal["step"] = "step"
    step_type: str
    attempt: int
    output: JsonValue = None
    error: str | None = None


class ModelCall(_Entry):
    """One request to a model. `Trajectory.prompt` and `Trajectory.tools_offered` give what it held."""

    type: Literal["model_call"] = "model_call"
    model: str
    purpose: Purpose = "answer"
    messages: tuple[Slice, ...] = ()
    """Empty in a run from a release that did not record requests."""
    tools: tuple[Slice, ...] = ()
    reply: Message | None = None
    finish: FinishReason | None = None
    error: str | None = None
    usage: Usage = Usage()
    captured: bool = False
    """A wrapped function made it. Its messages are empty if the instrumentation left them out."""


class ToolUse(_Entry):
    """A tool call, with its result or its error. `outcome` says which."""

    type: Literal["tool_use"] = "tool_use"
    call: ToolCall
    outcome: ToolOutcome | None = None
    result: str = ""
    captured: bool = False

    @property
    def failed(self) -> bool:
        return self.outcome in ("refused", "denied", "outage")


class CommandRun(_Entry):
    """One run of the agent's command. What it printed to stdout is the answer."""

    type: Literal["command_run"] = "command_run"
    status: int | None
    """None if it was stopped."""
    stderr: str
    changes: tuple[FileChange, ...]


Entry = Annotated[StepAttempt | ModelCall | ToolUse | CommandRun, Field(discriminator="type")]


class Exchange(Record):
    """One turn of a conversation: the user's message, and the agent's answer."""

    input: str
    output: str
    """Empty if the turn failed, or if the user left with this message."""
    entries: Slice
    """What the agent did in between, as a part of the trajectory's entries."""


class Trajectory(Record):
    """Each step, model call and tool call of a run, in the order in which they began.

    Example:
        for call in run.trajectory.model_calls:
            print(run.trajectory.prompt(call), call.reply)
    """

    run_id: RunId
    input: str
    images: Images = ()
    output: str
    error: str | None = None
    entries: tuple[Entry, ...] = ()
    messages: tuple[Message, ...] = ()
    tools: tuple[ToolSpec, ...] = ()
    """Each distinct message and tool is held once, however many model calls it was sent in."""
    sources: tuple[str, ...] = ()
    """The ids of the cases, facts and other runs whose text the messages quote."""
    exchanges: tuple[Exchange, ...] = ()
    """The turns, if it is of a whole conversation. `input` is then the first message, and `output` the last answer."""

    @classmethod
    def of(cls, run: Run, earlier: Iterable[Run] = ()) -> "Trajectory":
        """`earlier` are its `quoted_runs`. A turn from one that is not given is named, without its text."""
        requests = [event for event in run.events if isinstance(event, ModelRequested)]
        turns = {each.id: cls.of(each).turns for each in earlier}
        return cls(
            run_id=run.id,
            input=run.input,
            images=run.images,
            output=run.output,
            error=run.error,
            entries=_EntryReader().read(run.events),
            messages=tuple(_resolve(message, turns) for request in requests for message in request.new_messages),
            tools=tuple(tool for request in requests for tool in request.new_tools),
            sources=tuple(dict.fromkeys(source for request in requests for source in request.sources)),
        )

    @property
    def steps(self) -> list[StepAttempt]:
        return [entry for entry in self.entries if isinstance(entry, StepAttempt)]

    @property
    def model_calls(self) -> list[ModelCall]:
        return [entry for entry in self.entries if isinstance(entry, ModelCall)]

    @property
    def tool_uses(self) -> list[ToolUse]:
        return [entry for entry in self.entries if isinstance(entry, ToolUse)]

    @property
    def command_runs(self) -> list[CommandRun]:
        return [entry for entry in self.entries if isinstance(entry, CommandRun)]

    @property
    def by_turn(self) -> list["Trajectory"]:
        """A trajectory for each turn of the conversation. That of a single run is its only turn."""
        turns = (
            {"input": it.input, "output": it.output, "entries": self.entries[it.entries.start : it.entries.stop]}
            for it in self.exchanges
        )
        later = {"images": (), "exchanges": ()}
        first = later | {"images": self.images}
        return [self.model_copy(update=turn | (later if n else first)) for n, turn in enumerate(turns)] or [self]

    def prompt(self, call: ModelCall) -> list[Message]:
        """The call's messages, exactly as they were sent."""
        return _select(self.messages, call.messages)

    def tools_offered(self, call: ModelCall) -> list[ToolSpec]:
        return _select(self.tools, call.tools)

    @property
    def passed_on(self) -> list[ToolCall]:
        """The calls to an application's own tools, which are the application's to make."""
        return [use.call for use in self.tool_uses if use.outcome == "passed_on"]

    @property
    def tool_turns(self) -> list[Message]:
        """The model's tool calls just as it made them, and the results that it got."""
        turns = []
        for entry in self.entries:
            match entry:
                case ModelCall(purpose="answer", reply=Message() as reply) if reply.calls:
                    turns.append(reply)
                case ToolUse() if entry.outcome not in (None, "passed_on"):
                    turns.append(Message(role="tool", text=entry.result, answers=entry.call))
        return turns

    @property
    def turns(self) -> list[Message]:
        """The run as part of a conversation. Its tool calls stay native: told in prose, a model learns to fake them."""
        if self.exchanges:
            parts = (it.model_copy(update={"run_id": RunId.of(self.run_id, n)}) for n, it in enumerate(self.by_turn))
            return [turn for part in parts for turn in part.turns if turn.text or turn.calls or turn.answers]
        turns = [Message(role="user", text=self.input, images=self.images)]
        for use in self.tool_uses:
            if use.outcome and not use.captured:  # A function is given only what was said.
                # Ids need only be unique within a run, and here several runs share a prompt.
                call = use.call.model_copy(update={"id": digest(self.run_id, len(turns))[:9]})
                turns += [Message(role="assistant", calls=(call,)), Message(role="tool", text=use.result, answers=call)]
        return [*turns, Message(role="assistant", text=self.output)]

    def without_prompts(self) -> "Trajectory":
        """What is kept once one of the `sources` has been deleted."""
        messages, tools = tuple(map(erased_message, self.messages)), tuple(map(erased_tool, self.tools))
        return self.model_copy(update={"messages": messages, "tools": tools, "sources": ()})


def quoted_runs(run: Run) -> set[RunId]:
    """The earlier runs whose turns were in this run's prompts."""
    requests = (event for event in run.events if isinstance(event, ModelRequested))
    return {it.run for request in requests for it in request.new_messages if isinstance(it, EarlierTurn)}


def _select(items: Sequence[Item], slices: Iterable[Slice]) -> list[Item]:
    return [item for each in slices for item in items[each.start : each.stop]]


def _resolve(message: Message | EarlierTurn, turns: Mapping[RunId, Sequence[Message]]) -> Message:
    if isinstance(message, Message):
        return message
    if message.run in turns:
        return turns[message.run][message.position]
    return Message(role=message.role, text=f"(a turn of {message.run})")


class _EntryReader:
    """Pairs the event that begins a step or a call with the one that ends it. Steps may interleave."""

    def __init__(self) -> None:
        self._entries: list[Entry] = []
        # The keys are a step's path, with an entry's type where there are two.
        self._open: dict[tuple[str, str], list[int]] = {}
        self._latest: dict[tuple[str, str], Entry] = {}
        self._last_event_at: dict[str, datetime] = {}
        self._models: dict[str, str] = {}

    def read(self, events: Iterable[Event]) -> tuple[Entry, ...]:
        for event in events:
            self._note(event)
            self._last_event_at[event.step] = event.at
        return tuple(self._entries)

    def _note(self, event: Event) -> None:  # noqa: C901 (a case for each kind of event)
        step, at = event.step, event.at
        match event:
            case StepStarted():
                self._begin(StepAttempt(step=step, started_at=at, step_type=event.step_type, attempt=event.attempt))
            case StepFinished():
                self._end("step", event, output=event.output)
            case StepFailed():
                self._end("step", event, error=event.error)
            case PromptBuilt():
                self._models[step] = event.model
            case ModelRequested():
                sent = {name: getattr(event, name) for name in ("model", "messages", "tools", "captured")}
                self._begin(ModelCall(step=step, started_at=at, **sent))
            case PaidReply() if event.usage.calls or not isinstance(event, FunctionReturned):
                purpose = _PURPOSES.get(type(event), "answer")
                self._end_model_call(event, reply=event.message, finish=event.finish, purpose=purpose)
            case CallFailed():
                self._end_model_call(event, error=event.error)
            case CommandRan():
                seen = {name: getattr(event, name) for name in ("status", "stderr", "changes")}
                self._begin(CommandRun(step=step, started_at=event.began, ended_at=at, **seen))
            case ToolCalled():
                self._begin(ToolUse(step=step, started_at=at, call=event.call, captured=event.captured))
            case ToolReturned():
                began = self._last_event_at.get(step, at)  # After any wait for a person's approval.
                self._end("tool_use", event, started_at=began, outcome=event.outcome, result=event.result)

    def _begin(self, entry: Entry) -> None:
        key = entry.step, entry.type
        if not _is_same_request(entry, self._latest.get(key)):
            self._open[key] = []
        self._open[key].append(len(self._entries))
        self._latest[key] = entry
        self._entries.append(entry)

    def _end(self, kind: str, event: BaseEvent, **ending: object) -> None:
        """What ends twice, such as a request that was retried, gets a second entry."""
        if (latest := self._latest.get(key := (event.step, kind))) is None:
            return
        if not self._open[key]:
            self._begin(latest.model_copy(update={"started_at": self._last_event_at[event.step]}))
        position = self._open[key].pop(0)
        self._entries[position] = self._entries[position].model_copy(update={"ended_at": event.at, **ending})

    def _end_model_call(self, event: PaidCall, **ending: object) -> None:
        latest = self._latest.get((event.step, "model_call"))
        is_recorded = isinstance(latest, ModelCall) and (latest.messages or latest.captured)
        if not is_recorded:  # Its release did not record requests.
            model, began = self._models.get(event.step, ""), self._last_event_at.get(event.step, event.at)
            self._begin(ModelCall(step=event.step, started_at=began, model=event.model or model))
        self._end("model_call", event, usage=event.usage, **ending)


def _is_same_request(entry: Entry, other: Entry | None) -> bool:
    """Samples of one request are sent side by side, so several of them can be open at once."""
    if not (isinstance(entry, ModelCall) and isinstance(other, ModelCall)):
        return False
    return (entry.model, entry.messages) == (other.model, other.messages)
