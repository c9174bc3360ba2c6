"""Tries each part of a set-up in turn, and says which of them work."""

from collections.abc import Callable, Coroutine, Iterator
from functools import partial
from pathlib import Path
from typing import Any, Literal

from agent_self_improvement._util.loop import wait_for
from agent_self_improvement.agent_folder.folder import AgentFolder
from agent_self_improvement.composition_root import Runtime
from agent_self_improvement.composition_root.opening import check_settings
from agent_self_improvement.contracts.artifacts import Blueprint, ModelSettings, every_step
from agent_self_improvement.contracts.errors import AsiError, InfrastructureError, StoreError
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.tools import Tool
from agent_self_improvement.doctor.model_checks import Checked, ModelChecks
from agent_self_improvement.reports.webhook import outbox
from agent_self_improvement.storage import audit
from agent_self_improvement.tools.references import MCP_PREFIX

ModelCheck = Callable[[ModelChecks], Coroutine[Any, Any, Checked]]


class Finding(Record):
    name: str
    outcome: Literal["pass", "note", "fail"]
    detail: str


def examine(start: Path) -> list[Finding]:
    try:
        folder = AgentFolder.find(start)
        settings = folder.read_settings()
        once = settings.limits.model_copy(update={"attempts": 1})
        runtime = Runtime(folder, settings.model_copy(update={"limits": once}), {})
    except AsiError as error:
        return [Finding(name="settings", outcome="fail", detail=str(error))]
    findings = [_try("settings", partial(_settings, runtime)), _try("store", partial(_store, runtime))]
    if any(finding.outcome == "fail" for finding in findings):
        return findings
    findings += _models(runtime)
    for reference in runtime.permission_policy.references.values():
        if reference.startswith(MCP_PREFIX):
            findings.append(_try(reference, partial(_remote_tool, runtime, reference)))
    if settings.schedules and runtime.is_initialised():
        findings.append(_try("schedules", partial(_schedules, runtime)))
    if settings.webhook and runtime.is_initialised():
        findings.append(_try("webhook", partial(_webhook, runtime)))
    embeddings = _try("embeddings", partial(_embeddings, runtime))
    if embeddings.outcome == "fail" and settings.scorer != "similar":
        detail = f"Examples will be ranked by keywords alone. {embeddings.detail}"
        embeddings = Finding(name=embeddings.name, outcome="note", detail=detail)
    return [*findings, embeddings]


def _try(name: str, check: Callable[[], str | Finding]) -> Finding:
    try:
        found = check()
        return found if isinstance(found, Finding) else Finding(name=name, outcome="pass", detail=found)
    except AsiError as error:
        return Finding(name=name, outcome="fail", detail=str(error))


def _settings(runtime: Runtime) -> str:
    check_settings(runtime)
    tools = ", ".join(runtime.permission_policy.given.values())
    return f"The scorer is {runtime.settings.scorer}. Tools: {tools or 'none'}."


def _store(runtime: Runtime) -> str:
    if not runtime.is_initialised():
        return "It is empty. The next command starts it from backstory.md."
    with runtime.store.read() as uow:
        if fault := audit.find_break(uow):
            raise StoreError(f"The audit chain is broken: {fault}. Restore the store from a backup.")
        return f"Version {uow.state.get().active} is active, and the audit chain is whole."


def _models(runtime: Runtime) -> Iterator[Finding]:
    settings, active = runtime.settings, runtime.blueprints.active() if runtime.is_initialised() else None
    own = active.settings if active else ModelSettings()
    agent, writer = own.model or settings.model, settings.proposer_model or settings.model
    has_tools = bool(active.tools if active else runtime.permission_policy.given)
    has_choices = active and any(step.config.get("choices") for step in every_step(active.workflow.steps))
    for model in dict.fromkeys(
        filter(None, (agent, own.first_model, writer, settings.judge_model, settings.user_model))
    ):
        check = partial(_model, runtime, model, own if model in (agent, own.first_model) else ModelSettings())
        yield (text := _try(model, partial(check, model, ModelChecks.text)))
        kinds: dict[str, ModelCheck] = {}
        if model == agent and has_tools and not settings.entry:
            kinds[f"{model}: tools"] = lambda checks: checks.tools(_tools(runtime, active))
        if model in (writer, settings.judge_model) or (model == agent and has_choices):
            kinds[f"{model}: schema"] = ModelChecks.schema
        if text.outcome != "fail":
            yield from (_try(name, partial(check, name, kind)) for name, kind in kinds.items())


def _model(runtime: Runtime, model: str, settings: ModelSettings, name: str, check: ModelCheck) -> Finding:
    checked = wait_for(check(ModelChecks(runtime.llm, runtime.catalog.describe(model), settings)))
    detail = " ".join([checked.summary, *checked.advice])
    return Finding(name=name, outcome="note" if checked.advice else "pass", detail=detail)


def _tools(runtime: Runtime, active: Blueprint | None) -> list[Tool]:
    if active:
        return [*runtime.toolbox.permitted(active).values()]
    return [*map(runtime.registry.load, runtime.permission_policy.given.values())]


def _remote_tool(runtime: Runtime, reference: str) -> str:
    wait_for(runtime.registry.load(reference).check())
    return "Its server has it."


def _schedules(runtime: Runtime) -> str:
    runtime.worker.check()
    return "They are valid. `asi worker` keeps them."


def _webhook(runtime: Runtime) -> str:
    assert runtime.webhook_outbox
    runtime.webhook_outbox.check()
    runtime.webhook_outbox.deliver(at_once=True)
    with runtime.store.read() as uow:
        if fault := outbox.trouble(uow):
            raise InfrastructureError(fault)
    return "Its variables are set, and no announcement waits."


def _embeddings(runtime: Runtime) -> str:
    runtime.embedder.embed(["Does this work?"])
    return "The embedding model loads."
