"""Runs an edit that has not been proposed on one input, beside the active version."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from pydantic import JsonValue

from agent_self_improvement._util.run_inputs import task_from
from agent_self_improvement.contracts.artifacts import WORKFLOW, Blueprint
from agent_self_improvement.contracts.cases import Case, CaseContent
from agent_self_improvement.contracts.components.prompts import PromptValidator
from agent_self_improvement.contracts.evaluation import Evaluation
from agent_self_improvement.contracts.ids import CaseId
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.evals.evaluator import Evaluator
from agent_self_improvement.evals.jobs import CollectedNotes, JobOptions
from agent_self_improvement.optimize.improvement import Improvement
from agent_self_improvement.proposals.edits import Edit
from agent_self_improvement.versions.blueprints import Blueprints


class Preview(Record):
    version: int | None
    """The active one."""
    active: Evaluation
    draft: Evaluation
    notes: tuple[str, ...]
    """What was held back, such as tools with side effects."""


@dataclass(frozen=True)
class Previews:
    _blueprints: Blueprints
    _improvement: Improvement
    _evaluator: Evaluator
    _validator: PromptValidator

    async def run(self, edit: Edit, text: str, variables: Mapping[str, JsonValue]) -> Preview:
        """Both run as in an evaluation: no side effect happens, and no run, case or proposal is made."""
        task, notes = task_from(text, variables), CollectedNotes()
        edit.require_no_secret(self._validator)
        active = self._blueprints.active()
        draft = self._blueprints.changed(active, self._improvement.change_for(edit, active))
        versions = [_running(each, edit.name if edit.workflow else None) for each in (active, draft)]
        content = CaseContent(input=task.input, variables=task.variables)
        case = Case(**dict(content), id=CaseId.of("preview", content.stamp), group=content.stamp)
        evaluator = self._evaluator
        job = evaluator.pinning_memory(JobOptions(progress=notes).job(evaluator.settings.limits))
        evaluator.preflight.announce_tools(draft, job)
        try:
            old, new = await evaluator.answers(versions[0], versions[1], case, job)
        finally:
            await evaluator.release(job)
        return Preview(version=active.number, active=old.evaluation, draft=new.evaluation, notes=tuple(notes.texts))


def _running(version: Blueprint, workflow: str | None) -> Blueprint:
    """A case runs the main workflow, so a saved one takes its place. A version that lacks it runs as it is."""
    if workflow not in version.saved_workflows:
        return version
    return replace(version, artifacts={**version.artifacts, WORKFLOW: version.saved_workflows[workflow]})
