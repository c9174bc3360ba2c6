"""What differs between databases: connections, the write lock, and reclaiming space."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from pydantic_core import PydanticSerializationError
from sqlalchemy import Connection, Engine
from sqlalchemy.exc import SQLAlchemyError

from agent_self_improvement.contracts.errors import AsiError, InputError

LOCK_WAIT_SECONDS = 60
MOST_IDLE_CONNECTIONS = 14


class Database(ABC):
    name: str
    """The name to show in messages. It holds no password."""
    writers: int
    """How many transactions of one process can usefully write at once."""
    readers: int
    """How many threads read for event loops. With none, a read waits for nothing, and is made on the loop."""
    _driver_error: type[Exception]

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._idle: list[Connection] = []  # Whole connections, as taking one from a pool costs more than a query.

    @abstractmethod
    def transaction(self, *, write: bool, keys: Collection[str] = ()) -> AbstractContextManager[Connection]:
        """A read sees one snapshot throughout. A write excludes every other, unless their keys have none in common."""

    @abstractmethod
    def compact(self) -> None: ...

    @abstractmethod
    def reclaim(self) -> None: ...

    @abstractmethod
    def back_up(self, label: str) -> None:
        """Backs the store up before a migration. The write lock is held."""

    @abstractmethod
    def note_restored(self, connection: Connection) -> None:
        """Advances the sequences past the restored rows, which came with their own numbers."""

    @abstractmethod
    def _explain(self, error: BaseException) -> AsiError: ...

    def close(self) -> None:
        self._close_idle()
        self._engine.dispose()

    def _close_idle(self) -> None:
        with suppress(IndexError):
            while True:
                self._discard(self._idle.pop())

    def _discard(self, connection: Connection) -> None:
        with suppress(SQLAlchemyError, self._driver_error):  # It may be dead.
            connection.close()

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        try:
            try:
                connection = self._idle.pop()
            except IndexError:
                connection = self._engine.connect()
            try:
                connection.begin()
                yield connection
                connection.commit()
            except BaseException:
                self._abandon(connection)
                raise
            self._keep(connection)
        except (UnicodeEncodeError, PydanticSerializationError) as error:
            if "surrogates not allowed" not in str(error):
                raise
            raise InputError("The text holds bytes that are not UTF-8. Decode it first.") from None
        except (SQLAlchemyError, self._driver_error) as error:
            # The cause is dropped, as SQLAlchemy's own message quotes the statement's values.
            raise self._explain(getattr(error, "orig", None) or error) from None

    def _abandon(self, connection: Connection) -> None:
        try:
            connection.connection.rollback()  # SQLAlchemy would skip it after a commit that failed.
            connection.rollback()
        except (SQLAlchemyError, self._driver_error):
            connection.invalidate()
            self._discard(connection)
        else:
            self._keep(connection)

    def _keep(self, connection: Connection) -> None:
        if len(self._idle) < MOST_IDLE_CONNECTIONS:
            self._idle.append(connection)
        else:
            self._discard(connection)
