"""Types of step, and what the graph interpreter offers them."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal, Protocol

from pydantic import AfterValidator, ConfigDict, JsonValue, WithJsonSchema

from agent_self_improvement.contracts.artifacts import Step, Workflow
from agent_self_improvement.contracts.errors import InputError, InvalidStep
from agent_self_improvement.contracts.llm import JsonSchema
from agent_self_improvement.contracts.records import Record

Values = Mapping[str, JsonValue]
"""What templates see: the run's variables, `input`, `previous`, `error` and `steps`."""

END = "end"
MAX_CHARACTERS = 200_000


@dataclass(frozen=True)
class Outline:
    """All that a step refers to, so that a graph can be checked before it runs."""

    templates: Sequence[str] = ()
    jumps: Sequence[str] = ()
    """A step with any always leaves by one of them."""
    tools: Sequence[str] = ()
    calls: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The names of the arguments that it gives to each tool that it calls itself."""
    workflows: Sequence[str] = ()
    runs_code: bool = False
    body: Literal["sequence", "branches"] | None = None
    """How it treats the `steps` under it, if it has any."""


@dataclass(frozen=True)
class Jump:
    to: str
    output: JsonValue


@dataclass(frozen=True)
class Branch:
    """One pass through some of a step's body. Its label must be the same whenever the run is resumed."""

    label: str
    steps: Sequence[Step]
    values: Values = field(default_factory=dict)
    """Laid over the step's own."""


class StepContext(Protocol):
    """What a step may do. Each action is logged, and on a resume is answered from the log.

    So a step must act in the same order each time, and one action at a time: `fan_out` is for the rest.
    """

    @property
    def values(self) -> Values: ...

    @property
    def body(self) -> Sequence[Step]: ...

    def render(self, template: str) -> str: ...

    def evaluate(self, value: JsonValue, values: Values | None = None) -> JsonValue:
        """Fills each template in a value. One that is a single `{{ expression }}` keeps its type."""

    def pin(self, choose: Callable[[], list[JsonValue]]) -> list[JsonValue]:
        """What the step is to work through. Once chosen, it holds for a resume, even after an edit."""

    async def converse(self, message: str | None = None, *, tools: Iterable[str] | None = None) -> str:
        """Runs the model/tool loop to its answer.

        With no `message`, it answers the input, with examples. `tools` can only narrow the version's.
        """

    async def complete(self, message: str, *, system: str | None = None, schema: JsonSchema | None = None) -> str:
        """One model call, with no backstory, examples or tools."""

    async def call(self, tool: str, arguments: Values) -> str: ...

    async def execute(self, code: str) -> JsonValue: ...

    async def ask(self, question: str, options: Sequence[str], stand_in: str) -> str:
        """Waits for a person. An evaluation gets the `stand_in`."""

    async def walk(self, branch: Branch) -> Values:
        """The values as the branch left them. Its output is `previous`."""

    async def fan_out(self, branches: Sequence[Branch], width: int) -> list[JsonValue]:
        """Walks `width` branches at a time, and gives their outputs in order."""

    async def run_workflow(self, name: str, text: str) -> JsonValue: ...


class Node(Record):
    """A type of step. Its fields are the step's own keys, and its docstring is shown to the agent."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    @abstractmethod
    def outline(self) -> Outline: ...

    @abstractmethod
    async def run(self, context: StepContext) -> JsonValue | Jump: ...


class WorkflowFormat(Protocol):
    def parse(self, text: str) -> Workflow:
        """Raises InputError for what it cannot read."""

    def write(self, workflow: Workflow) -> str: ...

    def locate(self, error: InvalidStep, text: str) -> InputError:
        """The same error, with the step's line in this text."""


def _holds_a_template(text: str) -> str:
    if text and "{{" not in text and "{%" not in text:
        raise ValueError(f'it would never change. Write it as a template, in quotes: "{{{{ {text} }}}}"')
    return text


# A key's `format` picks its control in the page's form, and lets a renamed step be followed.
TemplateText = Annotated[str, WithJsonSchema({"type": "string", "format": "template"})]
PythonText = Annotated[str, WithJsonSchema({"type": "string", "format": "python"})]
StepName = Annotated[str, WithJsonSchema({"type": "string", "format": "step"})]
ToolName = Annotated[str, WithJsonSchema({"type": "string", "format": "tool"})]
WorkflowName = Annotated[str, WithJsonSchema({"type": "string", "format": "workflow"})]
Arguments = Annotated[dict[str, JsonValue], WithJsonSchema({"type": "object", "format": "arguments"})]

Varying = Annotated[TemplateText, AfterValidator(_holds_a_template)]
"""For a key where fixed text can only be a mistake."""


def templates_in(value: JsonValue) -> list[str]:
    if isinstance(value, dict | list):
        return [
            found for item in (value.values() if isinstance(value, dict) else value) for found in templates_in(item)
        ]
    return [value] if isinstance(value, str) else []
