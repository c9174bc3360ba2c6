"""Routes for the overview, the stream of changes, the audit log and tokens."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import Header, Query, Request, Response
from fastapi.sse import EventSourceResponse, format_sse_event
from starlette.concurrency import run_in_threadpool

from agent_self_improvement.contracts.errors import StoreError
from agent_self_improvement.contracts.ids import FactId
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.stored.history import Activation
from agent_self_improvement.contracts.stored.queries import Period
from agent_self_improvement.contracts.stored.tokens import Role, Token
from agent_self_improvement.ops.status import Status
from agent_self_improvement.server.common import (
    EVENT_STREAM,
    LARGEST_NUMBER,
    Body,
    Caller,
    Paging,
    TheAgent,
    for_operators,
)
from agent_self_improvement.views.memory import FactView
from agent_self_improvement.views.tokens import CreatedToken
from agent_self_improvement.views.versions import AuditCheck, AuditEntryView

SECONDS_BETWEEN_POLLS, SECONDS_BETWEEN_PINGS = 0.05, 5

router = for_operators("oversight")


class Identity(Record):
    agent: str
    agent_id: str
    version: int | None
    token: Token


class Overview(Record):
    status: Status
    step_seconds: float
    periods: tuple[Period, ...]
    activations: tuple[Activation, ...]


class AuditRow(AuditEntryView):
    facts: tuple[FactView, ...]
    """Those that the entry names, unless they have been erased. The log itself holds none of their text."""


class NewToken(Body):
    name: str
    role: Role = "application"


@router.get("/me")
def identify(agent: TheAgent, caller: Caller) -> Identity:
    return Identity(agent=agent.folder.name, agent_id=agent.id, version=agent.versions.get().number, token=caller)


@router.get("/overview")
def get_overview(agent: TheAgent, days: Annotated[float, Query(gt=0, le=3650)] = 30) -> Overview:
    step, periods = agent.browse.periods(days)
    moves = [move for move in agent.versions.activations() if periods and move.at >= periods[0].start and move.previous]
    return Overview(
        status=agent.status, step_seconds=step.total_seconds(), periods=tuple(periods), activations=tuple(moves)
    )


@router.get("/events", **EVENT_STREAM)
async def follow_changes(
    request: Request, agent: TheAgent, last_event_id: Annotated[int | None, Header(ge=0, le=LARGEST_NUMBER)] = None
) -> Response:
    """A `change` event for each write to the store, by any process. `Last-Event-ID` carries on after that one.

    It opens with `ready`, and sends a `ping` when quiet. A `reset`
    means that some changes are no longer kept, so read everything again.
    """
    latest = await run_in_threadpool(agent.browse.last_change)

    async def events(seen: int) -> AsyncIterator[bytes]:
        yield format_sse_event(event="ready", id=str(seen), data_str="{}")
        pinged = time.monotonic()
        with suppress(StoreError):  # The client connects again, and is told then.
            while not request.app.state.is_closing():
                changes = await run_in_threadpool(agent.browse.changes, seen)
                if changes or time.monotonic() - pinged > SECONDS_BETWEEN_PINGS:
                    if not await request.app.state.keyring.find(request.headers["authorization"]):
                        return
                    pinged = time.monotonic()
                    if not changes or changes[0].id > seen + 1:
                        yield format_sse_event(event="reset" if changes else "ping", data_str="{}")
                for change in changes:
                    yield format_sse_event(event="change", id=str(seen := change.id), data_str=change.model_dump_json())
                await asyncio.sleep(SECONDS_BETWEEN_POLLS)

    return EventSourceResponse(events(latest if last_event_id is None else min(last_event_id, latest)))


@router.get("/audit")
def list_audit(agent: TheAgent, pager: Paging) -> list[AuditEntryView]:
    return [AuditEntryView.of(entry) for entry in pager.items(agent.browse.audit(pager.window))]


@router.get("/audit/with-facts")
def list_audit_with_facts(agent: TheAgent, pager: Paging) -> list[AuditRow]:
    entries = list_audit(agent, pager)
    facts = agent.browse.facts_by_id([name for entry in entries for name in _fact_ids(entry)])
    return [
        AuditRow(**dict(entry), facts=tuple(FactView.of(facts[name]) for name in _fact_ids(entry) if name in facts))
        for entry in entries
    ]


def _fact_ids(entry: AuditEntryView) -> list[FactId]:
    named = entry.details.get("facts")
    return [FactId(str(name)) for name in named] if isinstance(named, list) else []


@router.post("/audit/verify")
def verify_audit(agent: TheAgent) -> AuditCheck:
    return AuditCheck.of(agent.audit.list(), agent.audit.find_break())


@router.get("/tokens")
def list_tokens(agent: TheAgent) -> list[Token]:
    return [*agent.tokens.list()]


@router.post("/tokens")
def create_token(body: NewToken, agent: TheAgent) -> CreatedToken:
    return CreatedToken(name=body.name, role=body.role, token=agent.tokens.create(body.name, body.role))


@router.delete("/tokens/{name}", status_code=204)
def revoke_token(name: str, agent: TheAgent) -> None:
    agent.tokens.revoke(name)
