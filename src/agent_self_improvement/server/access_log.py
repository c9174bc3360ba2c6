"""A line for each request to the API. It holds no body, query or header, as those may hold users' text or a token."""

import logging
import time
from dataclasses import dataclass

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agent_self_improvement._util.logs import REQUESTS


@dataclass(frozen=True)
class AccessLog:
    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not REQUESTS.isEnabledFor(logging.INFO):
            return await self.app(scope, receive, send)
        started, status = time.perf_counter(), 500

        async def noting_the_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await self.app(scope, receive, noting_the_status)
        finally:
            token = scope.get("state", {}).get("token")
            fields = {"method": scope["method"], "path": scope["path"][:200], "status": status}
            fields |= {"ms": round(1000 * (time.perf_counter() - started), 1), "token": token and token.name}
            REQUESTS.log(logging.WARNING if status >= 500 else logging.INFO, "request", extra={"fields": fields})
