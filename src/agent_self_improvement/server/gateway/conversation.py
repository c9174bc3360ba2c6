"""Gathers a request's messages, and divides them into a run's history, its input and the tool calls since."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from agent_self_improvement.contracts.errors import InvalidField
from agent_self_improvement.contracts.images import Image, joined
from agent_self_improvement.contracts.llm import Message, ToolCall


@dataclass
class Conversation:
    """Each `place` is a message's path in the request, for errors."""

    parameter: str
    """The one that lists the messages."""
    instructions: str = ""
    """They go before the system messages, and hold for this request alone."""
    system: list[str] = field(default_factory=list)
    turns: list[Message] = field(default_factory=list)
    _open_calls: dict[str | None, ToolCall] = field(default_factory=dict)

    def add(self, place: str, role: str, parts: list[str | Image], calls: Sequence[ToolCall] = ()) -> None:
        text, images = joined(parts)
        if role == "user":
            self._require_results()
            self.turns.append(Message(role="user", text=text, images=images))
        elif images:
            raise InvalidField(place, "only a user's message or a tool's result can hold an image. Move it to one.")
        elif role == "assistant":
            self._add_reply(text, calls)
        elif text not in self.system:  # A client may send again the one that it inherits.
            self.system.append(text)

    def add_result(self, place: str, call_id: str | None, parts: list[str | Image]) -> None:
        if call_id not in self._open_calls:
            raise InvalidField(place, "its call's id is not that of a call just before it.")
        text, images = joined(parts)
        self.turns.append(Message(role="tool", text=text, images=images, answers=self._open_calls.pop(call_id)))

    def divide(self) -> tuple[list[Message], Message, list[Message]]:
        self._require_results()
        if self.system and not any(turn.role == "user" for turn in self.turns):  # A run needs an input.
            self.turns.insert(0, Message(role="user", text=self.system.pop()))
        last = max((n for n, turn in enumerate(self.turns) if turn.role == "user"), default=None)
        if last is None or self.turns[-1].role == "assistant":
            raise InvalidField(
                self.parameter, "there must be a user message, and the last must be the user's or a tool's result."
            )
        # A provider wants its signatures back only within the turn that made them.
        history = [turn.model_copy(update={"opaque": None}) if turn.opaque else turn for turn in self.turns[:last]]
        return history, self.turns[last], self.turns[last + 1 :]

    def _add_reply(self, text: str, calls: Sequence[ToolCall]) -> None:
        """A reply's text and each of its calls may come as separate items."""
        before = self.turns[-1] if self.turns else None
        if before and before.role == "assistant" and (calls or before.calls):
            text, calls = "\n".join(filter(None, [before.text, text])), (*self.turns.pop().calls, *calls)
        else:
            self._require_results()
        self._open_calls = {call.id: call for call in calls}
        self.turns.append(Message(role="assistant", text=text, calls=tuple(calls)))

    def _require_results(self) -> None:
        if self._open_calls:
            raise InvalidField(
                self.parameter,
                f"each tool call needs its result after it, and {next(iter(self._open_calls))} has none.",
            )
