"""Tokens for the HTTP API."""

import asyncio
import hashlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from pydantic import ValidationError

from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.errors import Conflict, InputError, NotFound, Overloaded
from agent_self_improvement.contracts.proposals import OPERATOR
from agent_self_improvement.contracts.records import now
from agent_self_improvement.contracts.stored.breakers import Gauge
from agent_self_improvement.contracts.stored.tokens import SERVER, Role, Token
from agent_self_improvement.storage import audit


def new_secret() -> str:
    return f"asi_{secrets.token_urlsafe(32)}"


@dataclass(frozen=True)
class Tokens:
    _store: Store
    _requests_a_minute: int | None = None

    def create(self, name: str, role: Role = "application") -> str:
        """Creates an API token.

        Args:
            name: The token's name, under which its decisions are recorded.
            role: An "operator" can do everything. An "application" can only start runs and send feedback.

        Returns:
            The secret, which is not stored and cannot be shown again.
        """
        try:
            token, secret = Token(name=name, role=role), new_secret()
        except ValidationError:
            raise InputError(
                "A token's name is up to 64 letters, digits and . @ - _, and its role is operator or application."
            ) from None
        with self._store.write() as uow:
            if name in (SERVER, *(each.name for each in uow.tokens.all())):
                raise Conflict(f"There is already a token named {name!r}. Choose another name.")
            uow.tokens.add(token, _hashed(secret))
            audit.record(uow, OPERATOR, "token.created", name, role=role)
        return secret

    def list(self) -> Sequence[Token]:
        """Lists the tokens, without their secrets."""
        with self._store.read() as uow:
            return uow.tokens.all()

    async def find(self, secret: str) -> Token | None:
        """Finds a token, and notes that it was used."""
        hashed = _hashed(secret)
        token = await self._store.read_async(lambda uow: uow.tokens.by_hash(hashed))
        if token and not (token.last_used_at and now() - token.last_used_at < timedelta(minutes=1)):
            used = token.model_copy(update={"last_used_at": now()})
            # No request waits for this write, or fails with it.
            self._store.start_write(lambda uow: uow.tokens.update(used, hashed), [f"token/{token.name}"])
        return token

    @property
    def are_limited(self) -> bool:
        return self._requests_a_minute is not None

    async def count_request(self, token: Token) -> None:
        """Raises Overloaded past the limit. The count is in the store, so it holds across servers."""
        name, limit = f"token/{token.name}", self._requests_a_minute

        def count(uow: UnitOfWork) -> None:
            stored = uow.gauges.get(name)
            gauge = stored if stored and stored.until > now() else Gauge(name=name, until=now() + timedelta(minutes=1))
            if limit is not None and gauge.amount >= limit:
                cause = f"This token has made its {limit:,} requests for the minute (limits.requests_a_token)."
                raise Overloaded(cause, (gauge.until - now()).total_seconds())
            uow.gauges.save(gauge.model_copy(update={"amount": gauge.amount + 1}))

        await asyncio.wrap_future(self._store.start_write(count, [name]))

    def revoke(self, name: str) -> None:
        """Revokes the token with this name. Every process refuses its next request."""
        with self._store.write() as uow:
            if not uow.tokens.remove(name):
                raise NotFound(f"There is no token named {name!r}. `asi tokens` lists them.")
            audit.record(uow, OPERATOR, "token.revoked", name)


def _hashed(secret: str) -> str:
    """A secret has 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
