"""A person's draft of a workflow, the edits to it, and what the editor says of it."""

from typing import Annotated, Literal

from pydantic import Field

from agent_self_improvement.contracts.artifacts import (
    Blueprint,
    Step,
    Workflow,
)
from agent_self_improvement.contracts.components.workflow import StepName
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.page.canvas.drawing import Graph
from agent_self_improvement.workflows.forms import FormField


class DraftStep(Step):
    """A step whose numbers may be out of range, as they can be while someone types."""

    next: StepName | None = None
    on_failure: StepName | None = Field(None, description="Where to go if it fails. With none, the run fails.")
    retries: int = Field(0, description="How many more times to try it.")
    timeout: float | None = Field(None, description="In seconds.")
    protected: bool = Field(False, description="The agent cannot change it, remove it or lead round it.")
    steps: tuple["DraftStep", ...] = ()

    @property
    def plain(self) -> Step:
        return Step.model_construct(**{**dict(self), "steps": tuple(step.plain for step in self.steps)})


class EditedWorkflow(Record):
    base: int = Field(ge=1, le=2**53, description="The version that the draft was made from.")
    description: str = ""
    steps: tuple[DraftStep, ...] = Field(min_length=1)

    @classmethod
    def of(cls, workflow: Workflow, base: Blueprint) -> "EditedWorkflow":
        steps = [step.model_dump() for step in workflow.steps]
        return cls.model_validate({"base": base.number, "description": workflow.description, "steps": steps})

    @property
    def workflow(self) -> Workflow:
        return Workflow.model_construct(
            description=self.description.strip(), steps=tuple(step.plain for step in self.steps)
        )


class AddStep(Record):
    action: Literal["add"]
    step: DraftStep
    place: Literal["before", "after", "inside", "beside"] = Field(description="`beside` leads nothing to the step.")
    anchor: str


class RenameStep(Record):
    action: Literal["rename"]
    name: str
    to: str


class RemoveStep(Record):
    action: Literal["remove"]
    name: str


class KeepDraft(Record):
    """Moves the draft to the active version, though it replaces what that changed in the same steps."""

    action: Literal["keep"]


Rearrangement = Annotated[AddStep | RenameStep | RemoveStep | KeepDraft, Field(discriminator="action")]


class Fault(Record):
    step: str | None = None
    key: str | None = None
    message: str


class CheckedWorkflow(Record):
    draft: EditedWorkflow
    """It is on the active version, with that version's changes merged in, unless there are clashes."""
    clashes: tuple[str, ...]
    """The steps that both the draft and a later version changed."""
    graph: Graph
    removed: tuple[str, ...]
    faults: tuple[Fault, ...]
    variables: tuple[str, ...]
    """Those that a run must be given. They are listed once there is no fault."""
    is_active: bool
    """The active version has just this workflow."""
    text: str
    """As YAML, to try or to propose."""


class PaletteItem(Record):
    name: str
    description: str
    form: tuple[FormField, ...]


class StepType(PaletteItem):
    holds_steps: bool


class Palette(Record):
    types: tuple[StepType, ...]
    common: tuple[FormField, ...]
    """The keys that a step of any type has."""
    tools: tuple[PaletteItem, ...]
    workflows: tuple[str, ...]
