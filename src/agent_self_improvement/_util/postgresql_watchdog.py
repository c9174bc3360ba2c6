"""Limits every wait for PostgreSQL. A frozen server keeps its sockets open, and enforces none of its own timeouts.

A slow statement and a frozen server are both silent. A second connection tells them apart.
"""

import threading
import time
import weakref
from contextlib import closing, suppress
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen
from psycopg.conninfo import make_conninfo
from psycopg.errors import ConnectionTimeout
from psycopg.pq import PGconn, Ping, TransactionStatus
from sqlalchemy import URL, Engine, create_engine, event

Result = TypeVar("Result")

CONNECTION_DEFAULTS = {"connect_timeout": "5", "tcp_user_timeout": "15000", "keepalives_idle": "10"}
SECONDS_BEFORE_A_CHECK = 2.0
LONGEST_STATEMENT_SECONDS = 300
FROZEN = "the server is not answering"
HAS_REPLIED = """
    SELECT FROM pg_stat_activity WHERE pid = %s AND state ^@ 'idle' AND state_change < now() - interval '1 second'
"""


class LoginRefused(psycopg.OperationalError):
    """The server is up, so waiting will not help."""


def watched_engine(address: URL, **options: Any) -> Engine:
    address = address.update_query_dict({**CONNECTION_DEFAULTS, **address.query})
    engine = create_engine(address, client_encoding="utf8", **options)
    watchdog = _Watchdog({**engine.dialect.create_connect_args(address)[1]})
    event.listen(engine, "do_connect", lambda *_: watchdog.connect())
    return engine


def is_outage(error: BaseException) -> bool:
    """Whether the server is down, frozen, starting or stopping."""
    if not isinstance(error, psycopg.OperationalError) or isinstance(error, LoginRefused):
        return False
    return error.sqlstate is None or error.sqlstate.startswith(("08", "57P"))


class _Watchdog:
    def __init__(self, parameters: dict[str, Any]) -> None:
        self._adapters = parameters.pop("context", None)
        self.conninfo = make_conninfo(**parameters)
        self._waiter = threading.Thread()

    def connect(self) -> "WatchedConnection":
        try:
            connection = self._open()
        except ConnectionTimeout:
            raise
        except psycopg.OperationalError:
            if PGconn.ping(self.conninfo.encode()) != Ping.OK:
                raise
            try:
                connection = self._open()  # It may have come up just now.
            except psycopg.OperationalError as error:
                raise LoginRefused(str(error)) from None
        connection.watchdog = self
        return connection

    @property
    def is_frozen(self) -> bool:
        """While it is, everything fails at once. Callers would otherwise queue up, each behind a full timeout."""
        return self._waiter.is_alive()

    def fault_behind(self, backend: int) -> str | None:
        """Why this backend's reply will not come. None if it may still be at work."""
        try:
            with closing(self._open()) as probe:
                return "its reply was lost" if probe.execute(HAS_REPLIED, [backend]).rowcount else None
        except ConnectionTimeout:
            return FROZEN
        except psycopg.Error:
            return None  # A refusal, such as for too many connections, is a sign of life.

    def _open(self) -> "WatchedConnection":
        if self.is_frozen:
            raise ConnectionTimeout(FROZEN)
        try:
            return WatchedConnection.connect(self.conninfo, context=self._adapters)
        except ConnectionTimeout:
            if not self.is_frozen:
                self._waiter = threading.Thread(target=_wait_for_an_answer, args=(weakref.ref(self),), daemon=True)
                self._waiter.start()
            raise ConnectionTimeout(FROZEN) from None


def _wait_for_an_answer(watchdog: weakref.ref[_Watchdog]) -> None:
    """Or until nobody uses the engine any more."""
    with suppress(psycopg.Error):  # A refusal is an answer too.
        while conninfo := getattr(watchdog(), "conninfo", None):
            with suppress(ConnectionTimeout):
                psycopg.connect(conninfo).close()
                return


class WatchedConnection(psycopg.Connection[Any]):
    watchdog: _Watchdog | None = None
    """A probe has none, as its one query is quick."""
    longest_seconds: float = LONGEST_STATEMENT_SECONDS

    def wait(self, gen: PQGen[Result], *arguments: Any, **options: Any) -> Result:
        return super().wait(self._watching(gen), *arguments, **options)

    def _watching(self, exchange: PQGen[Result]) -> PQGen[Result]:
        """The driver resumes an exchange when the socket is ready, and ten times a second while it is not."""
        try:
            if self.watchdog and self.watchdog.is_frozen:
                raise self._give_up(FROZEN)
            wanted, fault = next(exchange), None
            heard = checked = time.monotonic()
            while True:
                ready = yield wanted
                if ready or self.pgconn.transaction_status != TransactionStatus.ACTIVE:  # A listener is owed no reply.
                    heard, checked, fault = time.monotonic(), time.monotonic(), None
                elif fault:  # Only now, since the reply may have come during the check.
                    raise self._give_up(fault)
                elif time.monotonic() - checked > SECONDS_BEFORE_A_CHECK:
                    fault, checked = self._fault(time.monotonic() - heard), time.monotonic()
                wanted = exchange.send(ready)
        except StopIteration as end:
            result: Result = end.value
            return result

    def _fault(self, silent_seconds: float) -> str | None:
        if self.watchdog is None:
            return FROZEN
        if silent_seconds > self.longest_seconds:
            return f"a statement took over {self.longest_seconds:g} s"
        return self.watchdog.fault_behind(self.pgconn.backend_pid)

    def _give_up(self, fault: str) -> ConnectionTimeout:
        self.pgconn.finish()
        return ConnectionTimeout(fault)
