"""The built-in tool backends."""

from collections.abc import Sequence
from dataclasses import dataclass

from agent_self_improvement.contracts.cases import Recording
from agent_self_improvement.contracts.llm import ToolCall, ToolSpec
from agent_self_improvement.text.formatting import as_text
from agent_self_improvement.tools.arguments import comparable


class LiveTools:
    """Leaves every call to the real tool."""

    async def answer(self, call: ToolCall, spec: ToolSpec) -> None:
        return None


@dataclass(frozen=True)
class RecordedTools:
    """Replays the result that was recorded for the same tool and arguments."""

    recordings: Sequence[Recording]

    async def answer(self, call: ToolCall, spec: ToolSpec) -> str | None:
        return self.find(call, spec)

    def find(self, call: ToolCall, spec: ToolSpec) -> str | None:
        arguments = comparable(call.arguments, spec)
        for recording in self.recordings:
            if recording.name == call.name and comparable(recording.arguments, spec) == arguments:
                return as_text(recording.result)
        return None
