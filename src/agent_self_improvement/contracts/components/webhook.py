"""Telling people, by one webhook, that something needs them."""

from typing import Protocol

from agent_self_improvement.contracts.records import Record

POST_SECONDS = 10


class Outbox(Record):
    """How far the webhook has got through the audit log."""

    sent: int
    """The last entry that is dealt with."""
    tries: int = 0
    """At the next announcement."""
    not_before: float = 0
    """A Unix time. Until then another process is sending, or the endpoint is given a rest."""
    fault: str = ""


class Webhook(Protocol):
    def check(self) -> None:
        """Raises SetupError for what would stop every post. It sends nothing."""

    def post(self, body: bytes) -> None:
        """Sends JSON. Unless it is accepted, raises an AsiError whose message holds no part of the URL."""
