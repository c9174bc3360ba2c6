"""Proposes steps round a plain agent: reasoning, a check, a vote, or code that computes the answer."""

from dataclasses import dataclass, field

from agent_self_improvement.contracts.artifacts import (
    PLAIN_AGENT,
    SETTINGS,
    TEMPLATE,
    WORKFLOW,
    Artifact,
    ChangeSet,
    Step,
    Template,
    Workflow,
)
from agent_self_improvement.contracts.improvement import Draft, Workbench
from agent_self_improvement.contracts.stored.search import Cause

VOTING_TEMPERATURE = 0.7
REASONING = '{{ input }}\n\nThink it through step by step. Then end with a line that starts with "Answer:".'
CHECKING = (
    "{{ input }}\n\nA first answer was:\n{{ previous }}\n\n"
    "Check it. Reply with the right answer alone, in the form that your instructions ask for."
)
FORMULATING = (
    "{{ input }}\n\nA solution:\n{{ previous }}\n\n"
    "Write the whole calculation as one expression, with only numbers, brackets and + - * /. Write nothing else."
)

FINAL_ANSWER = 'previous.strip().removesuffix("Answer:").split("Answer:")[-1].strip()'
"""A model that must reply with the answer alone may give it first, and then an empty last line."""
MAJORITY = r"""import re
replies = [steps["agent"], steps["second"], steps["third"]]
ends = [(re.findall(r"-?\d+(?:\.\d+)?", reply.replace(",", "")) or [reply])[-1] for reply in replies]
replies[1] if ends[1] == ends[2] and ends[0] != ends[1] else replies[0]"""
CALCULATOR = r"""import re
rest = re.findall(r"\d+(?:\.\d+)?|[-+*/()]", previous.split("=")[0].replace(",", ""))

def factor():
    token = rest.pop(0)
    if token == "(":
        value = total()
        rest.pop(0)
        return value
    return -factor() if token == "-" else float(token)

def product():
    value = factor()
    while rest and rest[0] in "*/":
        value = value * factor() if rest.pop(0) == "*" else value / factor()
    return value

def total():
    value = product()
    while rest and rest[0] in "+-":
        value = value + product() if rest.pop(0) == "+" else value - product()
    return value

try:
    result = round(total(), 9)
    answer = steps["agent"] if rest else str(int(result) if result == int(result) else result)
except (IndexError, ValueError, ZeroDivisionError):
    answer = steps["agent"]
answer"""


@dataclass(frozen=True)
class _Pattern:
    rationale: str
    treats: tuple[Cause, ...]
    steps: tuple[Step, ...]
    also: dict[str, Artifact] = field(default_factory=dict)


def _code(name: str, code: str) -> Step:
    return Step(name=name, type="code", config={"code": code})


class WorkflowProposer:
    is_costly = adds_calls = True

    async def propose(self, workbench: Workbench) -> list[Draft]:
        blueprint = workbench.blueprint
        # A second agent step would call each tool again, and a person's own workflow is not for rearranging.
        if blueprint.tools or blueprint.workflow != PLAIN_AGENT or not workbench.constraints.steps:
            return []
        sampling = blueprint.settings.model_copy(update={"temperature": VOTING_TEMPERATURE})
        patterns = [
            _Pattern(
                "Reason step by step, and keep only the final answer.",
                ("arithmetic", "missing knowledge") * (TEMPLATE not in blueprint.artifacts and not blueprint.examples),
                (_code("final_answer", FINAL_ANSWER),),
                {TEMPLATE: Template(text=REASONING)},
            ),
            _Pattern(
                "Check the first answer in a second call.",
                ("format", "missing knowledge") * (not blueprint.examples),
                (Step(name="check", config={"prompt": CHECKING}),),
            ),
            _Pattern(
                "Have the model write its calculation out, and compute it in code.",
                ("arithmetic",),
                (Step(name="formula", type="model", config={"prompt": FORMULATING}), _code("compute", CALCULATOR)),
            ),
            _Pattern(
                "Answer three times, and take the number that most agree on.",
                ("arithmetic",),
                (Step(name="second"), Step(name="third"), _code("vote", MAJORITY)),
                {SETTINGS: sampling},
            ),
        ]
        return [
            Draft(
                change=ChangeSet(changes={WORKFLOW: Workflow(steps=(*PLAIN_AGENT.steps, *each.steps)), **each.also}),
                rationale=each.rationale,
                expected_benefit="Fewer slips, at the price of a slower answer.",
            )
            for each in patterns
            if workbench.diagnosis.causes.keys() & each.treats
        ]
