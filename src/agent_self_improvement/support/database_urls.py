"""PostgreSQL URLs as people write them, with the password kept apart."""

import re
from urllib.parse import quote, unquote

_URL = re.compile(
    r"postgres(?:ql)?(?:\+\w+)?://(?:(?P<user>[^:/@]*)(?::(?P<password>.*))?@)?(?P<place>[^@]*)", re.DOTALL
)
"""The password runs to the last @, so one that was typed with an @ or a / in it is still taken whole."""
_IN_THE_QUERY = re.compile(r"(?<=[?&])password=([^&]*)&?")


def without_password(url: str) -> tuple[str, str | None]:
    if not (found := _URL.fullmatch(url)):
        return url, None
    in_query = _IN_THE_QUERY.search(found["place"])
    password = found["password"] or (in_query and in_query[1])
    user, place = f"{found['user']}@" if found["user"] else "", _IN_THE_QUERY.sub("", found["place"]).rstrip("?&")
    return f"postgresql://{user}{place}", unquote(password) if password else None


def for_the_driver(url: str, default_password: str | None) -> str:
    """Any other kind of URL is left as it is."""
    public, password = without_password(url)
    if not (found := _URL.fullmatch(public)):
        return url
    password = password or default_password
    login = f"{found['user'] or ''}{':' + quote(password, safe='') if password else ''}"
    return f"postgresql+psycopg://{login}{'@' * bool(login)}{found['place']}"
