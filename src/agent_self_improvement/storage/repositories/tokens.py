"""Access tokens, by the hash of their secret."""

from sqlalchemy import bindparam, select

from agent_self_improvement.contracts.stored.tokens import Token
from agent_self_improvement.storage.prepared import Prepared
from agent_self_improvement.storage.repositories.base import Repository
from agent_self_improvement.storage.tables import tokens

_BY_HASH = Prepared(select(tokens.c.body).where(tokens.c.hash == bindparam("hashed")))


class SqlTokens(Repository):
    def add(self, token: Token, hashed: str) -> None:
        self._insert(tokens, [{"id": token.name, "hash": hashed, "body": self._dump(token)}])

    def by_hash(self, hashed: str) -> Token | None:
        return self._one(Token, _BY_HASH, hashed=hashed)

    def all(self) -> list[Token]:
        return self._many(Token, select(tokens.c.body).order_by(tokens.c.id))

    def update(self, token: Token, hashed: str) -> None:
        self._update(tokens, tokens.c.hash == hashed, body=self._dump(token))

    def remove(self, name: str) -> bool:
        return bool(self._delete_from(tokens, tokens.c.id == name))
