"""What the routes share: the agent, the caller, paging, and the agent's own event loop."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, Header, HTTPException, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field, model_validator

from agent_self_improvement._util import loop
from agent_self_improvement.agent import Agent
from agent_self_improvement.contracts.errors import InfrastructureError
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.stored.queries import Page, Window
from agent_self_improvement.contracts.stored.tokens import Token
from agent_self_improvement.text.formatting import stored_size

Item = TypeVar("Item")

ANONYMOUS = "anonymous:"
LARGEST_NUMBER = 2**53
Number = Annotated[int, Field(ge=1, le=LARGEST_NUMBER)]
SeenVersion = Annotated[Number | None, Field(description="It is refused if another version is active by now.")]
Reason = Annotated[str, Field(max_length=2000)]
EVENT_STREAM: dict[str, Any] = {"response_class": Response, "responses": {200: {"content": {"text/event-stream": {}}}}}
"""FastAPI's own streaming routes cannot refuse a request, so ours return the response themselves."""


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _can_be_stored(cls, fields: Any) -> Any:
        try:
            stored_size(fields if isinstance(fields, dict) else "")
        except ValueError:
            raise ValueError("it is nested too deeply, or holds text that is not UTF-8") from None
        return fields


async def _agent(request: Request) -> Agent:
    agent: Agent = request.app.state.agent
    return agent


async def _caller(request: Request) -> Token:
    token: Token = request.state.token
    return token


@dataclass(frozen=True)
class Pager:
    """Gives the page of a list that a request asks for, and puts the cursor for the next page in the response."""

    window: Window
    response: Response

    def items(self, page: Page[Item]) -> list[Item]:
        if page.before:
            self.response.headers["Next-Cursor"] = str(page.before)
        return [*page.items]

    def search(self, oldest_first: Iterable[Item], text_of: Callable[[Item], str]) -> list[Item]:
        """Searches and pages a list that is small enough to hold in memory. The newest comes first."""
        found = [each for each in oldest_first if self.window.text.casefold() in text_of(each).casefold()]
        end = min(self.window.before or len(found), len(found))
        start = max(0, end - self.window.limit)
        return self.items(Page(found[start:end][::-1], start or None))


async def _pager(
    response: Response,
    limit: Annotated[int, Query(ge=1, le=500)] = 50,
    cursor: Annotated[int | None, Query(ge=1, le=LARGEST_NUMBER, description="A reply's Next-Cursor header.")] = None,
    q: Annotated[str, Query(max_length=500, description="Text to look for.")] = "",
) -> Pager:
    return Pager(Window(limit, cursor, q.strip()), response)


IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="idempotency-key",
        default_factory=lambda: None,
        min_length=1,
        max_length=255,
        description="A request with the same key takes effect once.",
    ),
]
TheAgent = Annotated[Agent, Depends(_agent)]
Caller = Annotated[Token, Depends(_caller)]
Paging = Annotated[Pager, Depends(_pager)]


async def require_operator(caller: Caller) -> None:
    if caller.role != "operator":
        raise HTTPException(403, "An application's token can only start runs and send end users' feedback.")


def run_id_for(agent: Agent, caller: Token, key: str | None) -> RunId:
    """Derives a run's id from an idempotency key. Two tokens' keys never collide, and the id cannot be guessed."""
    return RunId.of(agent.id, caller.name, key) if key else RunId.random()


def end_user(caller: Token, user: str | None, session_or_run: str) -> str:
    """Names a run's user. A token may serve anyone, so a run with no user gets an anonymous one of that token's."""
    if user is not None and not may_speak_for(caller, user):
        raise HTTPException(403, f"{user!r} is another token's anonymous user. Name a user of your own, or none.")
    return f"{ANONYMOUS}{caller.name}:{session_or_run}" if user is None else user


def may_speak_for(caller: Token, user: str) -> bool:
    token, is_a_tokens, _ = user.removeprefix(ANONYMOUS).partition(":")
    return caller.role == "operator" or not (user.startswith(ANONYMOUS) and is_a_tokens) or token == caller.name


def for_operators(tag: str) -> APIRouter:
    return APIRouter(tags=[tag], dependencies=[Depends(require_operator)])


async def run_detached(work: Coroutine[Any, Any, Item]) -> Item:
    """Runs work on the agent's event loop, so that it blocks no request and survives the client disconnecting."""
    try:
        return await asyncio.shield(asyncio.wrap_future(loop.start(work)))
    except asyncio.CancelledError:
        raise InfrastructureError(
            "The server is stopping. What was done is stored, and runs resume once it is back."
        ) from None
