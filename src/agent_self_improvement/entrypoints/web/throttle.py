"""Turns requests away early when there are too many, so that those that were let in stay quick."""

from dataclasses import dataclass

from starlette.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Receive, Scope, Send

from agent_self_improvement.contracts.errors import AsiError, Overloaded
from agent_self_improvement.entrypoints.web.common import starts_a_run
from agent_self_improvement.entrypoints.web.problems import refusal_for
from agent_self_improvement.services.tokens import Tokens


@dataclass
class Throttle:
    app: ASGIApp
    tokens: Tokens
    most_runs: int
    _runs: int = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (token := scope.get("state", {}).get("token")) is None:
            return await self.app(scope, receive, send)
        is_a_run = starts_a_run(scope)
        try:
            if self.tokens.are_limited:
                await run_in_threadpool(self.tokens.count_request, token)
            if is_a_run and self._runs >= self.most_runs:
                raise Overloaded(f"This server has {self.most_runs} runs under way (limits.runs_a_server).", 1)
        except AsiError as error:
            return await refusal_for(error, scope["path"])(scope, receive, send)
        self._runs += is_a_run
        try:
            await self.app(scope, receive, send)
        finally:
            self._runs -= is_a_run
        return None
