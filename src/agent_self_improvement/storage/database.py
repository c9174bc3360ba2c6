"""What differs between databases: connections, the write lock, and reclaiming space."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from pydantic_core import PydanticSerializationError
from sqlalchemy import Connection, Engine
from sqlalchemy.exc import IntegrityError, SQLAlchemyError

from agent_self_improvement.contracts.errors import AsiError, InputError

LOCK_WAIT_SECONDS = 60


class Database(ABC):
    name: str
    """The name to show in messages. It holds no password."""
    _engine: Engine
    _driver_error: type[Exception]

    @abstractmethod
    def transaction(self, *, write: bool) -> AbstractContextManager[Connection]:
        """Opens a transaction. A read sees one snapshot throughout, and a write holds an exclusive lock."""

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
        self._engine.dispose()

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        try:
            with self._engine.begin() as connection:
                yield connection
        except IntegrityError:
            raise
        except (UnicodeEncodeError, PydanticSerializationError) as error:
            if "surrogates not allowed" not in str(error):
                raise
            raise InputError("The text holds bytes that are not UTF-8. Decode it first.") from None
        except (SQLAlchemyError, self._driver_error) as error:
            # The cause is dropped, as SQLAlchemy's own message quotes the statement's values.
            raise self._explain(getattr(error, "orig", None) or error) from None
