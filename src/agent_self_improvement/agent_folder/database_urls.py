"""The store's URL. PostgreSQL's is taken as people write it, with the password kept apart."""

import re
from pathlib import Path
from urllib.parse import quote, unquote

SQLITE, STORE = "sqlite:///", "store.db"
URL_VARIABLE, PASSWORD_VARIABLE = "ASI_DATABASE_URL", "ASI_DATABASE_PASSWORD"
_SCHEME = re.compile(r"postgres(?:ql)?(?:\+\w+)?://")
_IN_THE_QUERY = re.compile(r"(?<=[?&])password=([^&]*)&?")


def without_password(url: str) -> tuple[str, str | None]:
    if not _SCHEME.match(url):
        return url, None
    user, password, place = _parts(url)
    return f"postgresql://{user}{'@' * bool(user)}{place}", password


def for_the_driver(url: str, default_password: str | None) -> str:
    """Any other kind of URL is left as it is."""
    if not _SCHEME.match(url):
        return url
    user, password, place = _parts(url)
    password = password or default_password
    login = f"{user}{':' + quote(password, safe='') if password else ''}"
    return f"postgresql+psycopg://{login}{'@' * bool(login)}{place}"


def _parts(url: str) -> tuple[str, str | None, str]:
    """The login runs to the last @, so a user or a password that was typed with an @ or a / is still taken whole."""
    in_query = _IN_THE_QUERY.search(url)
    login, _, place = _IN_THE_QUERY.sub("", url.partition("://")[2]).rstrip("?&").rpartition("@")
    user, _, password = login.partition(":")
    return quote(unquote(user), safe=""), unquote(password or (in_query[1] if in_query else "")) or None, place


def sqlite_url(file: Path) -> str:
    return SQLITE + file.as_posix().replace("%", "%25").replace("?", "%3F")
