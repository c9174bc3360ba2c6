"""Who may use the HTTP API, and in whose name the operator's work is being done."""

from contextvars import ContextVar
from datetime import datetime
from typing import Literal, Protocol

from pydantic import Field

from agent_self_improvement.contracts.records import Record, now

Role = Literal["operator", "application"]

SERVER = "server"
"""The name of the token that `asi serve` has for itself."""

acting_operator: ContextVar[str | None] = ContextVar("acting_operator", default=None)
"""The name of the token behind this request. Decisions and audit entries record it."""


class Token(Record):
    """All but its secret, of which only a hash is stored."""

    name: str = Field(pattern=r"^[A-Za-z0-9][\w.@-]{0,63}$")
    role: Role
    created_at: datetime = Field(default_factory=now)
    last_used_at: datetime | None = None
    """To the minute."""


class TokenRepository(Protocol):
    def add(self, token: Token, hashed: str) -> None: ...
    def by_hash(self, hashed: str) -> Token | None: ...
    def all(self) -> list[Token]: ...

    def update(self, token: Token, hashed: str) -> None:
        """Does nothing if it has been revoked."""

    def remove(self, name: str) -> bool:
        """Whether there was one."""
