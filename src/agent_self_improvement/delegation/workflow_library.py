"""Stored workflows: those saved in the version, and the drafts that the agent made for one user."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Annotated, Any

from pydantic import Field

from agent_self_improvement.contracts.artifacts import NAME_PATTERN, Blueprint, Workflow
from agent_self_improvement.contracts.components.persistence import Store
from agent_self_improvement.contracts.components.workflow import WorkflowFormat
from agent_self_improvement.contracts.errors import BreakerOpen, InputError, InvalidStep, unknown
from agent_self_improvement.contracts.proposals import AGENT
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.runs import owner_of
from agent_self_improvement.contracts.stored.delegation import WorkflowDraft
from agent_self_improvement.contracts.tools import RunContext, ToolDenied, tool
from agent_self_improvement.feedback.track_record import TrackRecord, track_record
from agent_self_improvement.runtime.limits.breakers import Breakers
from agent_self_improvement.storage import audit
from agent_self_improvement.text.formatting import as_text
from agent_self_improvement.text.python_source import unfenced
from agent_self_improvement.text.words import words
from agent_self_improvement.versions.blueprints import Blueprints
from agent_self_improvement.versions.diff import describe
from agent_self_improvement.workflows.graph import GraphChecker
from agent_self_improvement.workflows.graph_edits import GraphEditor

TRACK_RECORD_RUNS = 100
MAX_RESULTS = 5
STEM_LETTERS = 5


class Listing(Record):
    name: str
    description: str
    saved: bool
    """It is part of the version, and not a draft."""
    record: TrackRecord
    fit: float = 1.0

    @property
    def rank(self) -> float:
        """A good record at most doubles a workflow's rank, so it cannot make up for a poor fit."""
        return self.fit * (1 + self.record.score)


@dataclass(frozen=True)
class WorkflowLibrary:
    _store: Store
    _blueprints: Blueprints
    _breakers: Breakers
    _graphs: GraphChecker
    _format: WorkflowFormat

    def list(self, query: str = "", *, user: str | None = None) -> Sequence[Listing]:
        """Lists the stored workflows, best first.

        Args:
            query: List only workflows that share a word with this.
            user: The end user whose drafts to include.
        """
        blueprint = self._blueprints.active()
        return self._ranked(self.stored(blueprint, user), blueprint, query)

    def text(self, name: str | None = None, *, user: str | None = None) -> str:
        """Returns a workflow as YAML.

        Args:
            name: The workflow's name. The default is the main one.
            user: The end user whose drafts to include.
        """
        blueprint = self._blueprints.active()
        return self._format.write(self.find(name, blueprint, user) if name else blueprint.workflow)

    def stored(self, blueprint: Blueprint, user: str | None) -> dict[str, Workflow]:
        with self._store.read() as uow:
            return {draft.name: draft.workflow for draft in uow.drafts.all(user=user)} | blueprint.saved_workflows

    def visible(self, context: RunContext) -> dict[str, Workflow]:
        """An experiment sees only what its version holds."""
        blueprint = context.host.blueprint
        return blueprint.saved_workflows if context.in_experiment else self.stored(blueprint, owner_of(context))

    def find(self, name: str, blueprint: Blueprint, user: str | None) -> Workflow:
        if name not in (stored := self.stored(blueprint, user)):
            raise unknown("workflow", name, stored)
        return stored[name]

    def record_of(self, workflow: Workflow) -> TrackRecord:
        with self._store.read() as uow:
            return track_record(uow, uow.runs.of_workflow(workflow.id, TRACK_RECORD_RUNS))

    def count_self_change(self) -> None:
        try:
            self._breakers.count_self_change()
        except BreakerOpen as refusal:
            raise ToolDenied(refusal.breaker, f"Carry on as you are, and tell the operator: {refusal}") from None

    @tool(read_only=True)
    def workflow_discover(self, query: str, context: RunContext) -> object:
        """Find stored workflows for a task, the best first, by how well they fit and how well they have done.

        Args:
            query: The task, in a few words.
        """
        stored = self.visible(context)
        found = self._ranked(stored, context.host.blueprint, query, with_records=not context.in_experiment)
        return found[:MAX_RESULTS] or f"None fits. Stored workflows: {', '.join([*stored][:50]) or 'none'}."

    @tool(idempotent=True)
    def workflow_create(
        self,
        name: Annotated[str, Field(pattern=NAME_PATTERN)],
        context: RunContext,
        description: str = "",
        spec: str | dict[str, Any] | tuple[Any, ...] | None = None,
        template: str | None = None,
        changes: dict[str, dict[str, Any]] | None = None,
    ) -> str:
        """Make a workflow that spawn_and_await can run. It may use only your own tools.

        Args:
            description: What it is for, so that workflow_discover finds it.
            spec: YAML such as `steps: [{name: short, type: model, prompt: "Shorten: {{ input }}"}]`.
            template: In place of a spec, a stored workflow to copy.
            changes: Keys to change in the copy, by the name of their step.
        """
        blueprint, graphs = context.host.blueprint, self._graphs
        text = unfenced(as_text({"steps": [*spec]} if isinstance(spec, tuple) else spec or ""))
        if bool(spec) == bool(template):
            raise InputError("Give either `spec` or `template`.")
        if name in blueprint.saved_workflows:
            raise InputError(f"{name} is a saved workflow. Give yours another name.")
        workflow = self.find(template, blueprint, owner_of(context)) if template else self._format.parse(text)
        for step, fields in (changes or {}).items():
            workflow = GraphEditor(graphs).update(workflow, step, fields)
        workflow = workflow.model_copy(update={"description": description or workflow.description})
        try:
            graphs.validate_draft(workflow, blueprint, sorted(context.permissions))
        except InvalidStep as error:
            raise self._format.locate(error, text) from None
        self._save_draft(WorkflowDraft(name=name, workflow=workflow, user=owner_of(context), run_id=context.run_id))
        return f"Made {name}. Run it with spawn_and_await."

    def _save_draft(self, draft: WorkflowDraft) -> None:
        prompts, text = self._graphs.prompts, describe(draft.workflow)
        if prompts.secrets_in(text) or prompts.forbidden_in(text):
            raise ToolDenied("safety", "The workflow holds a secret, or text that the operator forbids. Leave it out.")
        self.count_self_change()
        with self._store.write() as uow:
            uow.drafts.save(draft)
            audit.record(uow, AGENT, "workflow.drafted", draft.workflow.id, run=draft.run_id)

    def _ranked(
        self, stored: dict[str, Workflow], blueprint: Blueprint, query: str, *, with_records: bool = True
    ) -> Sequence[Listing]:
        listings = [
            Listing(
                name=name,
                description=stored[name].description,
                saved=name in blueprint.saved_workflows,
                record=self.record_of(stored[name]) if with_records else TrackRecord(),
                fit=round(fit, 2),
            )
            for name, fit in _fits(query, stored).items()
            if fit > 0
        ]
        return sorted(listings, key=lambda listing: -listing.rank)


def _fits(query: str, stored: dict[str, Workflow]) -> dict[str, float]:
    """The share of the query's words that each has, with rare words weighing more, and a title more than a step."""
    wanted = _stems(query)
    if not wanted:
        return dict.fromkeys(stored, 1.0)
    found = {
        name: dict.fromkeys(_stems(describe(workflow)), 0.5)
        | dict.fromkeys(_stems(f"{name} {workflow.description}"), 1)
        for name, workflow in stored.items()
    }
    spread = Counter(stem for stems in found.values() for stem in stems)
    weights = {stem: math.log(1 + len(stored) / max(spread[stem], 1)) for stem in wanted}
    return {name: fmean([stems.get(stem, 0) for stem in weights], [*weights.values()]) for name, stems in found.items()}


def _stems(text: str) -> set[str]:
    return {word.removesuffix("s")[:STEM_LETTERS] for word in words(text) if len(word) > 2 or not word.isascii()}
