"""The tools with which the agent inspects itself. Each view lists its fields, so a new field stays hidden."""

import inspect
import math
from collections import Counter
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from agent_self_improvement.agent_tools.memory import MemoryTools
from agent_self_improvement.agent_tools.proposals import status_for_the_agent
from agent_self_improvement.cases.visibility import own_feedback, own_runs
from agent_self_improvement.contracts.artifacts import Workflow, every_step
from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.components.workflow import WorkflowFormat
from agent_self_improvement.contracts.errors import InputError, unknown
from agent_self_improvement.contracts.proposals import AGENT
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.contracts.tools import RunContext, ToolDenied, tool
from agent_self_improvement.delegation.workflow_library import WorkflowLibrary
from agent_self_improvement.text.formatting import shorten
from agent_self_improvement.tools.permissions import PermissionPolicy
from agent_self_improvement.workflows.graph import GraphChecker

RESOURCES = ("config", "capabilities", "step_types", "budget", "history", "run", "proposals", "versions")
MAX_LISTED = 10


@dataclass(frozen=True)
class SelfModel:
    _store: Store
    _library: WorkflowLibrary
    _memory: MemoryTools
    _settings: Settings
    _graphs: GraphChecker
    _format: WorkflowFormat
    _permissions: PermissionPolicy

    @tool(read_only=True)
    def whoami(self, context: RunContext) -> dict[str, object]:
        """Say what you are: your version, model, steps, tools, memory, recent results and the budget that is left."""
        return {
            **self._config(context),
            "steps": [step.name for step in every_step(context.host.workflow.steps)],
            "tools": sorted(context.permissions),
            "user": context.user,
            "remembers": self._memory.summary(context),
            "earlier_runs": Counter(run.status for run in own_runs(self._store, context)),
            "budget_left": self._budget(context),
        }

    @tool(read_only=True)
    def workflow_inspect(self, context: RunContext, name: str | None = None) -> dict[str, object]:
        """Show your workflow, the tools that you have, and those that you could ask for.

        Args:
            name: A stored workflow to show in place of your own.
        """
        stored: dict[str, Workflow] = self._library.visible(context)
        name = None if name in ("main", "workflow") and name not in stored else name
        if name and name not in stored:
            raise unknown("workflow", name, stored)
        return {
            "version": context.host.blueprint.number,
            "workflow": self._format.write(stored[name] if name else context.host.workflow),
            **self._capabilities(context),
            "stored_workflows": [*stored],
        }

    @tool(read_only=True)
    def platform_api(
        self,
        resource: Annotated[str, Field(json_schema_extra={"enum": [*RESOURCES]})],
        context: RunContext,
        id: str = "",
    ) -> object:
        """Look something up about yourself. `step_types` says how to write a workflow.

        Args:
            id: The run to show, for the resource `run`.
        """
        if resource not in RESOURCES:
            raise ToolDenied("visibility", f"You cannot read {resource!r}. You can read: {', '.join(RESOURCES)}.")
        return self._run(id, context) if resource == "run" else getattr(self, f"_{resource}")(context)

    def _config(self, context: RunContext) -> dict[str, object]:
        blueprint = context.host.blueprint
        settings = blueprint.settings.model_dump(exclude={"kind", "schema_version"}, exclude_none=True)
        model = blueprint.settings.model or self._settings.model
        return {"version": blueprint.number, **settings, "model": model, "examples": len(blueprint.examples)}

    def _capabilities(self, context: RunContext) -> dict[str, object]:
        policy = self._permissions
        return {
            "tools": sorted(context.permissions),
            "each_call_needs_approval": sorted(policy.needs_approval & context.permissions),
            "can_ask_for": sorted(policy.references.keys() - set(policy.usable(context.host.blueprint))),
        }

    def _step_types(self, context: RunContext) -> dict[str, object]:
        return {
            "every step": "Has `name` and `type`, and may have `next`, `retries`, `timeout` and `on_failure`.",
            "templates": "Text may hold {{ input }}, {{ previous }}, {{ steps.NAME }} and {{ error }}.",
            **{
                name: {"does": " ".join((inspect.getdoc(kind) or "").split()), "keys": [*kind.model_fields]}
                for name, kind in self._graphs.node_types.items()
            },
        }

    def _budget(self, context: RunContext) -> dict[str, object]:
        budget, limits = context.budget, self._settings.breakers
        return {
            "model_calls": int(budget.calls_left),
            **({"usd": round(budget.usd_left, 4)} if budget.usd_left < math.inf else {}),
            "limits": limits.model_dump(include={"depth", "children_a_run", "steps_a_run", "self_changes_an_hour"}),
        }

    def _history(self, context: RunContext) -> list[dict[str, object]]:
        runs = own_runs(self._store, context)[:MAX_LISTED]
        with self._store.read() as uow:
            return [_summary(uow, run, 200) for run in runs]

    def _run(self, run_id: str, context: RunContext) -> dict[str, object]:
        if not run_id:
            raise InputError("Give the run's `id`. The resource `history` lists them.")
        if run_id not in [run.id for run in own_runs(self._store, context)]:
            raise ToolDenied("visibility", "That is not a run that you can read. The resource `history` lists those.")
        with self._store.read() as uow:
            run = uow.runs.get(run_id)
            assert run, "it was just listed"
            return _summary(uow, run, 2000) | {"calls": [shorten(str(call), 200) for call in run.calls]}

    def _proposals(self, context: RunContext) -> list[dict[str, object]]:
        ours = {context.run_id, *(run.id for run in own_runs(self._store, context))}
        with self._store.read() as uow:
            filed = [each for each in uow.proposals.all() if each.author == AGENT and each.run_id in ours]
        return [
            {"proposal_id": each.id, "status": status_for_the_agent(each), "reason": each.rationale}
            for each in filed[-MAX_LISTED:]
        ]

    def _versions(self, context: RunContext) -> list[dict[str, object]]:
        """Omits the rationale, which may quote another user."""
        with self._store.read() as uow:
            versions = [] if context.in_experiment else uow.versions.all()[-MAX_LISTED:]
        return [version.model_dump(include={"number", "parent", "author"}) for version in versions]


def _summary(uow: UnitOfWork, run: Run, size: int) -> dict[str, object]:
    given = own_feedback(uow, run)
    return {
        "run_id": run.id,
        "version": run.version,
        "status": run.status,
        "input": shorten(run.input, size),
        "output": shorten(run.output, size),
        "feedback": [each.model_dump(include={"rating", "correction"}, exclude_none=True) for each in given],
    }
