"""Tries each part of a set-up in turn, and says which of them work."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal

from agent_self_improvement._util.loop import wait_for
from agent_self_improvement.composition_root import Runtime
from agent_self_improvement.composition_root.folder import AgentFolder
from agent_self_improvement.composition_root.opening import check_settings
from agent_self_improvement.contracts.artifacts import ModelSettings
from agent_self_improvement.contracts.errors import AsiError, InfrastructureError, StoreError
from agent_self_improvement.contracts.llm import LlmRequest, Message
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.tools import MCP_PREFIX
from agent_self_improvement.reports.webhook import outbox
from agent_self_improvement.runtime.answering import replies
from agent_self_improvement.storage import audit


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
    active = runtime.blueprints.active().settings if runtime.is_initialised() else ModelSettings()
    own = active.model or settings.model
    for model in dict.fromkeys(filter(None, (own, settings.proposer_model, settings.judge_model))):
        own_limit = active.max_output_tokens if model == own else None
        findings.append(_try(model, partial(_model, runtime, model, own_limit)))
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


def _model(runtime: Runtime, model: str, own_limit: int | None) -> str | Finding:
    # The limit that runs have, since a model may reason at length before it says anything.
    limit = own_limit or runtime.catalog.describe(model).max_output_tokens
    request = LlmRequest(model, (Message(role="user", text="Say OK."),), trace_id="doctor", max_output_tokens=limit)
    reply = wait_for(runtime.llm.complete(request))
    replies.usable(replies.to_log(reply, request, step=""), request)
    if reply.finish == "length":
        detail = f"Its reply was cut short ({reply.usage}). For longer ones, raise max_output_tokens."
        return Finding(name=model, outcome="note", detail=detail)
    return f"It answers ({reply.usage})."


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
