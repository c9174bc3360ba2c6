"""A run's log, indexed by step. A new event and an old one take the same path in, so a resume sees what a run saw."""

from dataclasses import dataclass, field, replace

from pydantic import JsonValue

from agent_self_improvement.contracts import runs
from agent_self_improvement.contracts.ids import QuestionId, RunId
from agent_self_improvement.contracts.llm import ToolCall
from agent_self_improvement.contracts.runs import Event, ModelReplied, StepFailed, StepFinished, ToolReturned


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
    samples: list[runs.Sampled] = field(default_factory=list)
    scored: runs.ConfidenceScored | None = None
    pinned: JsonValue = None
    outcome: StepFinished | StepFailed | None = None

    def note(self, event: Event) -> None:
        match event:
            case ModelReplied(finish="stop" | "length"):
                self.replies.append(event)
            case runs.FunctionReturned():
                self.returned.append(event.message.text)
            case runs.ToolCalled():
                self.calls.append(CallHistory(event.call, self.calls_made))
                self.calls_made += 1
            case runs.PromptBuilt():
                self.has_begun = True
            case runs.Sampled():
                self.samples.append(event)
            case runs.ConfidenceScored():
                self.scored = event
            case runs.ValuePinned():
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
        case runs.ToolStarted():
            call.starts, call.repeatable, call.awaited = call.starts + 1, event.repeatable, None
        case runs.QuestionAsked():
            call.awaited = event.question_id
        case runs.ChildrenSpawned():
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
            case runs.StepStarted():
                self.steps[event.step] = StepHistory(event.attempt, event.step_type)
            case runs.QuestionAnswered():
                self.answers[event.question_id] = event.answer
            case runs.ConfidenceScored():
                self.confidence = event.confidence
            case runs.ToolStarted(repeatable=False) | runs.ChildrenSpawned(repeatable=False):
                self._with_side_effects.add(event.step)
        if logged := self.steps.get(event.step):
            logged.note(event)

    def has_side_effects(self, path: str) -> bool:
        """Whether this step, or one inside it, began something that must not happen twice."""
        return any(
            step == path or step.startswith((f"{path}[", f"{path}#", f"{path}/")) for step in self._with_side_effects
        )
