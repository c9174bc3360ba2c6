"""What makes a workflow valid, and where each step leads."""

from collections import Counter
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter

from agent_self_improvement.contracts.artifacts import TEMPLATE, Blueprint, Step, Template, Workflow
from agent_self_improvement.contracts.errors import InputError, unknown
from agent_self_improvement.contracts.prompts import PromptValidator
from agent_self_improvement.contracts.workflow import END, NodeType


def successors(workflow: Workflow) -> dict[str, str]:
    """Where each step leads when it succeeds."""
    following = [step.name for step in workflow.steps[1:]] + [END]
    return {step.name: step.next or after for step, after in zip(workflow.steps, following, strict=True)}


def validate(blueprint: Blueprint, node_types: Mapping[str, NodeType], prompts: PromptValidator) -> None:
    """Raises InputError for a version that could not run at all."""
    workflow = blueprint.workflow
    if template := blueprint.get(TEMPLATE, Template):
        prompts.check_template(template.text)
    names = Counter(step.name for step in workflow.steps)
    for step in workflow.steps:
        try:
            _validate_step(step, names, node_types, prompts)
        except (InputError, ValueError) as error:
            raise InputError(f"Step {step.name!r}: {error}") from None
    leads = successors(workflow)
    edges = {step.name: {leads[step.name], step.on_failure or END} for step in workflow.steps}
    try:
        TopologicalSorter(edges).prepare()
    except CycleError as error:
        cycle = " -> ".join(reversed(error.args[1]))
        raise InputError(f"These steps could go round for ever: {cycle}. Send one of them to {END!r}.") from None


def _validate_step(
    step: Step, names: Counter[str], node_types: Mapping[str, NodeType], prompts: PromptValidator
) -> None:
    if step.name == END or names[step.name] > 1:
        raise InputError(f"each step needs a name of its own, other than {END!r}.")
    if step.type not in node_types:
        raise unknown("step type", step.type, node_types)
    for target in filter(None, (step.next, step.on_failure)):
        if target not in names and target != END:
            raise unknown("step", target, [*names, END])
    for template in node_types[step.type].templates(step.config):
        prompts.check_template(template)
