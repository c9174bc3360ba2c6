"""What every request must pass before it is read: its host, its origin, its token and that token's limit."""

import secrets
from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agent_self_improvement.contracts.errors import Overloaded, StoreError
from agent_self_improvement.contracts.stored.tokens import SERVER, Token, acting_operator
from agent_self_improvement.ops.tokens import Tokens
from agent_self_improvement.server.problems import problem, refusal_for

LOOPBACK = ("127.0.0.1", "localhost", "::1")
MOST_BYTES = 20_000_000
GUARDED = ("/api/", "/v1/", "/openapi.json")
PROBES = ("/healthz", "/readyz")
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self' blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
}


@dataclass(frozen=True)
class Keyring:
    tokens: Tokens
    own_secret: str
    """This process's own operator token, which is never stored."""

    async def find(self, authorization: str) -> Token | None:
        scheme, _, secret = authorization.strip().partition(" ")
        if scheme.casefold() != "bearer":
            return None
        if secrets.compare_digest(secret.strip().encode(), self.own_secret.encode()):
            return Token(name=SERVER, role="operator")
        return await self.tokens.find(secret.strip())


@dataclass(frozen=True)
class Guard:
    app: ASGIApp
    keyring: Keyring
    hosts: Collection[str]
    guarded: tuple[str, ...] = GUARDED
    roles: Collection[str] = ("operator", "application")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        headers, path = Headers(scope=scope), scope["path"]
        is_guarded = path.startswith(self.guarded)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(
                    {**HEADERS, "Cache-Control": "no-store" if is_guarded else "no-cache"}
                )
            await send(message)

        refusal = None if path in PROBES else self._check_host_and_origin(path, headers)
        if is_guarded and not refusal:
            refusal = await self._identify(scope, headers)
        await (refusal or self.app)(scope, receive, send_with_headers)
        return None

    async def _identify(self, scope: Scope, headers: Headers) -> Response | None:
        path = scope["path"]
        try:
            token = await self.keyring.find(headers.get("authorization", ""))
            if token and self.keyring.tokens.are_limited:
                await self.keyring.tokens.count_request(token)
        except Overloaded as error:
            return refusal_for(error, path)
        except StoreError:  # Its message names the database, and this caller may be anyone.
            return refusal_for(
                StoreError("The store is not answering, so the token cannot be checked. Try again."), path
            )
        if token is None:
            return _refuse_unknown(path)
        if token.role not in self.roles:
            return problem(path, 403, "This needs an operator's token.", "Authorization")
        scope["state"] = {**scope.get("state", {}), "token": token}
        acting_operator.set(token.name if token.role == "operator" else None)
        if int(headers.get("content-length", 0)) > MOST_BYTES:
            return problem(path, 413, f"A request may have {MOST_BYTES // 10**6} MB at most.", "body")
        return None

    def _check_host_and_origin(self, path: str, headers: Headers) -> Response | None:
        """Blocks DNS rebinding (by the Host header) and cross-site requests (by the Origin header)."""
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        if _name_in(f"//{host}") not in self.hosts:
            return problem(
                path, 400, "This server does not answer to that Host. Start it with --allow-host NAME.", "Host"
            )
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            return problem(path, 403, "Requests from another site's pages are refused.", "Origin")
        return None


def known_as(names: Collection[str]) -> set[str]:
    return {*LOOPBACK, *(name.lower() for name in names)}


def _name_in(url: str) -> str | None:
    try:
        return urlsplit(url).hostname
    except ValueError:
        return None


def _refuse_unknown(path: str) -> Response:
    text = "The token is missing, wrong or revoked. Send `Authorization: Bearer TOKEN`; `asi tokens create` makes one."
    response = problem(path, 401, text, "Authorization")
    response.headers["WWW-Authenticate"] = "Bearer"
    return response
