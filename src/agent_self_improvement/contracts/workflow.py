"""What the graph interpreter needs from each type of step."""

from collections.abc import Iterable
from typing import Protocol

from pydantic import JsonValue

StepConfig = dict[str, JsonValue]

END = "end"


class StepContext(Protocol):
    """What a step may do. The interpreter provides it."""

    def render(self, template: str) -> str:
        """Fills a template from the run's variables, `input`, `previous`, `error` and `steps.NAME`."""

    async def converse(self, message: str | None = None, *, tools: Iterable[str] | None = None) -> str:
        """Runs the model/tool loop to its answer.

        With no `message`, it answers the run's input, with examples. `tools` can only narrow the version's.
        """


class NodeType(Protocol):
    def templates(self, config: StepConfig) -> list[str]:
        """The templates in a step's configuration. Raises ValueError when the configuration is wrong."""

    async def run(self, config: StepConfig, context: StepContext) -> str: ...
