"""Delivers announcements in order, and at least once.

The audit log is the outbox, so only what was committed is announced, and a crash loses nothing. A thread of its own
does the sending, so no run waits for the endpoint.
"""

import atexit
import threading
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from agent_self_improvement.contracts.components.persistence import Result, Store, UnitOfWork
from agent_self_improvement.contracts.errors import AsiError, StoreError
from agent_self_improvement.contracts.records import now
from agent_self_improvement.contracts.stored.history import AuditEntry, Outbox
from agent_self_improvement.reports.webhook import messages

if TYPE_CHECKING:
    from agent_self_improvement.reports.webhook.client import HttpWebhook

FIRST_BACKOFF_SECONDS, LONGEST_BACKOFF_SECONDS = 5, 900
POST_SECONDS = 10
CLAIM_SECONDS = 3 * POST_SECONDS
SECONDS_AT_EXIT = 2
OVERDUE = timedelta(seconds=CLAIM_SECONDS)


def switch(store: Store, *, is_on: bool) -> None:
    """Follows asi.toml. What happened while the webhook was off is never announced."""
    with store.read() as uow:
        if (uow.state.get().outbox is not None) == is_on:
            return
    with store.write() as uow:
        state = uow.state.get()
        uow.state.update(outbox=(state.outbox or Outbox(sent=state.audit_length)) if is_on else None)


def trouble(uow: UnitOfWork) -> str | None:
    outbox = uow.state.get().outbox
    entry = outbox and _next(uow, outbox)
    if not outbox or not entry:
        return None
    since = datetime.fromisoformat(entry.at)
    if not outbox.fault and now() - since < OVERDUE:
        return None
    cause = outbox.fault or "No process ran for long enough to get an answer."
    return (
        f"The webhook is behind since {since:%Y-%m-%d %H:%M} UTC. {cause} A worker, and each `asi doctor`, tries again."
    )


def _next(uow: UnitOfWork, outbox: Outbox) -> AuditEntry | None:
    return next(filter(messages.is_announced, uow.audit.after(outbox.sent, messages.ACTIONS)), None)


def _backoff(tries: int) -> float:
    return min(FIRST_BACKOFF_SECONDS * 2.0 ** min(tries - 1, 20), LONGEST_BACKOFF_SECONDS)


@dataclass(eq=False)
class WebhookOutbox:
    _store: Store
    _name: str
    _webhook: "HttpWebhook"
    _lock: threading.Lock = field(default_factory=threading.Lock)
    _thread: threading.Thread | None = None
    _has_news: bool = False

    def check(self) -> None:
        self._webhook.check()

    def deliver(self, *, at_once: bool = False) -> None:
        """Sends what is due, until one fails. `at_once` skips the backoff."""
        while claimed := self._claim(at_once):
            entry, outbox, body = claimed
            try:
                self._webhook.post(body)
                after = Outbox(sent=entry.sequence)
            except AsiError as error:
                after = outbox.model_copy(
                    update={"fault": str(error), "not_before": time.time() + _backoff(outbox.tries)}
                )
            with self._store.write() as uow:
                if uow.state.get().outbox == outbox:  # Or the claim lapsed, and another process has gone on.
                    uow.state.update(outbox=after)
            if after.fault:
                return

    def nudge(self) -> None:
        """Delivers in the background. A process that is ending gives that a moment."""
        with self._lock:
            self._has_news = True
            if not (self._thread and self._thread.is_alive()):
                self._thread = threading.Thread(target=self._send, name="asi-webhook", daemon=True)
                atexit.unregister(self.linger)
                atexit.register(self.linger)
                self._thread.start()

    def linger(self, seconds: float = SECONDS_AT_EXIT) -> None:
        if thread := self._thread:
            thread.join(seconds)

    def _send(self) -> None:
        while True:
            with self._lock:
                if not self._has_news:
                    self._thread = None
                    return
                self._has_news = False
            with suppress(StoreError):  # Whoever else uses the store reports it.
                self.deliver()

    def _claim(self, at_once: bool) -> tuple[AuditEntry, Outbox, bytes] | None:
        """The try is counted first, so one that is cut off by the end of its process is also followed by a backoff."""

        def due(uow: UnitOfWork) -> Outbox | None:
            outbox = (state := uow.state.get()).outbox
            is_due = outbox and outbox.sent < state.audit_length and (at_once or outbox.not_before <= time.time())
            return outbox if is_due else None

        with self._store.read() as uow:
            if due(uow) is None:
                return None
        with self._store.write() as uow:
            if (outbox := due(uow)) is None:
                return None
            state = uow.state.get()
            if (entry := _next(uow, outbox)) is None:
                uow.state.update(outbox=Outbox(sent=state.audit_length))
                return None
            until = time.time() + max(CLAIM_SECONDS, _backoff(outbox.tries + 1))
            uow.state.update(
                outbox=(outbox := outbox.model_copy(update={"tries": outbox.tries + 1, "not_before": until}))
            )
            return entry, outbox, messages.body(entry, state.id, self._name)


@dataclass
class AnnouncingStore:
    """Nudges the outbox after each commit that leaves it something to send."""

    _store: Store
    _outbox: WebhookOutbox

    @contextmanager
    def write(self) -> Iterator[UnitOfWork]:
        with self._store.write() as uow:
            yield uow
            is_behind = _is_behind(uow)
        if is_behind:
            self._outbox.nudge()

    def start_write(self, work: Callable[[UnitOfWork], Result], keys: Collection[str] = ()) -> Future[Result]:
        is_behind = False

        def checked(uow: UnitOfWork) -> Result:
            nonlocal is_behind
            result, is_behind = work(uow), _is_behind(uow)
            return result

        outcome = self._store.start_write(checked, keys)
        outcome.add_done_callback(lambda _: self._outbox.nudge() if is_behind else None)
        return outcome

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)


def _is_behind(uow: UnitOfWork) -> bool:
    outbox = (state := uow.state.find()) and state.outbox
    return bool(state and outbox and outbox.sent < state.audit_length and outbox.not_before <= time.time())
