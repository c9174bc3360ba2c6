"""Tells which values in an agent's environment are secrets."""

import re
from collections.abc import Mapping

from agent_self_improvement.agent_folder.database_urls import PASSWORD_VARIABLE, URL_VARIABLE, without_password
from agent_self_improvement.contracts.settings import Settings

_SECRET_NAME = re.compile(r".*(_KEY|_TOKEN|_SECRET|_PASSWORD)")
_PASSWORD_NAME = re.compile(r".*(_API_KEY|_TOKEN|_SECRET|PASSWORD)")
_SHORT_SECRET = re.compile(r"(?=.*[^\W\d_])(?=.*[\d!@#$%^&*])[\w!@#$%^&*+=?~./-]{6,9}")
"""It mixes letters with digits or symbols, so it is no word and no number."""


def secrets_among(environment: Mapping[str, str], settings: Settings) -> list[str]:
    """The values to keep out of the store. A placeholder such as "ollama" is a word, not a secret."""
    named = {options.key_variable for options in settings.models.values()}
    named |= {server.token_variable for server in settings.mcp.values()}
    named.add(settings.webhook.secret_variable if settings.webhook else None)
    values = {value.strip() for name, value in environment.items() if name in named or _SECRET_NAME.fullmatch(name)}
    keys = (it for it in values if len(it) >= 20 or (len(it) >= 10 and re.search(r"\d|^sk-|[^\w./-]", it)))
    found = {key for key in keys if re.fullmatch(r'[^\s"\\]+', key) and re.search(r"[^\W\d]", key)}
    _, in_the_url = without_password(environment.get(URL_VARIABLE) or settings.database or "")
    passwords = in_the_url or "", environment.get(PASSWORD_VARIABLE, "")
    # Rows are redacted as JSON, where a word or a quote could be part of their structure.
    found |= {each for each in passwords if len(each) >= 10 and re.fullmatch(r'(?![\d.]+$|[a-z_]+$)[^"\\,:]+', each)}
    # A short value under a name such as SORT_KEY is no secret, and nor is one that asi.toml spells out.
    short = (it for name, it in environment.items() if name in named or _PASSWORD_NAME.fullmatch(name))
    told = settings.model_dump_json(exclude={"database"})
    found |= {it for it in map(str.strip, (*short, *passwords)) if _SHORT_SECRET.fullmatch(it) and it not in told}
    return sorted(found, key=len, reverse=True)
