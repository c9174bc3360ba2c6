"""A run's log, indexed by step. A new event and an old one take the same path in, so a resume sees what a run saw."""

from dataclasses import dataclass, field, replace

from pydantic import JsonValue

from agent_self_improvement.contracts import events
from agent_self_improvement.contracts.events import Event, ModelReplied, StepFailed, StepFinished, ToolReturned
from agent_self_improvement.contracts.ids import QuestionId, RunId
from agent_self_improvement.contracts.llm import ToolCall


@dataclass
class CallHistory:
    call: ToolCall
    number: int
    starts: int = 0
    repeatable: bool = True
    awaited: QuestionId | None = None
    children: tuple[RunId, ...] = ()
    result: ToolReturned | None = None


@dataclass
class StepHistory:
    """What the latest attempt at a step has done."""

    attempt: int
    step_type: str
    replies: list[ModelReplied] = field(default_factory=list)
    returned: list[str] = field(default_factory=list)
    """The answers of a wrapped function."""
    calls: list[CallHistory] = field(default_factory=list)
    calls_made: int = 0
    has_begun: bool = False
    """Its prompt has been sent, and it has not failed since."""
    samples: list[events.Sampled] = field(default_factory=list)
    scored: events.ConfidenceScored | None = None
    pinned: JsonValue = None
    outcome: StepFinished | StepFailed | None = None

    def note(self, event: Event) -> None:
        match event:
            case ModelReplied(finish="stop" | "length"):
                self.replies.append(event)
            case events.FunctionReturned():
                self.returned.append(event.message.text)
            case events.ToolCalled():
                self.calls.append(CallHistory(event.call, self.calls_made))
                self.calls_made += 1
            case events.PromptBuilt():
                self.has_begun = True
            case events.Sampled():
                self.samples.append(event)
            case events.ConfidenceScored():
                self.scored = event
            case events.ValuePinned():
                self.pinned = event.value
            case StepFinished() | StepFailed():
                self._end(event)
            case _ if self.calls:
                _note_in_call(self.calls[-1], event)

    def _end(self, event: StepFinished | StepFailed) -> None:
        self.outcome = event
        if isinstance(event, StepFailed):
            self._forget_what_was_fatal()

    def _forget_what_was_fatal(self) -> None:
        """To resume a step that a reply or a result failed is to ask again, not to read the same thing back."""
        self.scored, self.has_begun = None, False
        del self.returned[-1:]
        if self.replies:
            self.replies = self.replies if self.replies[-1].message.calls else self.replies[:-1]
        elif self.calls and (result := self.calls[-1].result) and result.outcome in ("refused", "denied", "outage"):
            last = self.calls.pop()
            if last.starts and not last.repeatable and result.outcome != "refused":
                self.calls.append(replace(last, result=None))  # It may have taken effect, so it is in doubt.


def _note_in_call(call: CallHistory, event: Event) -> None:
    match event:
        case events.ToolStarted():
            call.starts, call.repeatable, call.awaited = call.starts + 1, event.repeatable, None
        case events.QuestionAsked():
            call.awaited = event.question_id
        case events.ChildrenSpawned():
            call.children = event.runs
        case ToolReturned():
            call.result = event


@dataclass
class Replay:
    steps: dict[str, StepHistory] = field(default_factory=dict)
    answers: dict[QuestionId, str] = field(default_factory=dict)
    confidence: float | None = None
    _with_side_effects: set[str] = field(default_factory=set)

    def note(self, event: Event) -> None:
        match event:
            case events.StepStarted():
                self.steps[event.step] = StepHistory(event.attempt, event.step_type)
            case events.QuestionAnswered():
                self.answers[event.question_id] = event.answer
            case events.ConfidenceScored():
                self.confidence = event.confidence
            case events.ToolStarted(repeatable=False) | events.ChildrenSpawned(repeatable=False):
                self._with_side_effects.add(event.step)
        if logged := self.steps.get(event.step):
            logged.note(event)

    def has_side_effects(self, path: str) -> bool:
        """Whether this step, or one inside it, began something that must not happen twice."""
        return any(
            step == path or step.startswith((f"{path}[", f"{path}#", f"{path}/")) for step in self._with_side_effects
        )
