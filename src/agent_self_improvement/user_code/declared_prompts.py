"""Finds the prompts that a function takes from its decorator or from the disk, where no version can change them."""

import re
from collections.abc import Iterator

from agent_self_improvement.contracts.artifacts import (
    BACKSTORY,
    DESCRIPTION_PREFIX,
    PROMPT_PREFIX,
    Blueprint,
    SystemMessage,
    ToolDescription,
)
from agent_self_improvement.contracts.components.persistence import UnitOfWork
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.user_code.entry import MAIN, Declared


def unused_edits(uow: UnitOfWork, declared: Declared) -> Iterator[str]:
    """A message for each text that no version has ever held, and that the versions have another in place of."""
    history = [uow.versions.artifacts(version.id) for version in uow.versions.all()]
    for name, text in declared.prompts.items():
        key = BACKSTORY if name == MAIN else PROMPT_PREFIX + name
        held = {part.text.strip() for parts in history if (part := Blueprint(parts).get(key, SystemMessage))}
        if text.strip() and held and text.strip() not in held:
            option = "" if name == MAIN else f", name={name!r}"
            yield (
                f"The {name} prompt in @improvable is not in use, as the active version holds another. To test it and "
                f"adopt it, call `agent.propose(backstory=TEXT{option})`."
            )
    for name, text in declared.descriptions.items():
        key = DESCRIPTION_PREFIX + name
        held = {it.text.strip() for parts in history if (it := Blueprint(parts).get(key, ToolDescription))}
        if held and text.strip() not in held:
            yield (
                f"The description of {name} in @improvable is not in use, as the active version holds another. To test "
                f"it and adopt it, call `agent.propose(backstory=TEXT, name={key!r})`."
            )


def require_pinned_prompts(settings: Settings, source: str) -> None:
    """A function that opens a tracked file itself would get the same text under every version."""
    if not re.search(r"\bpinned_prompt\b|agent_self_improvement\.letta", source):
        raise InputError(
            f"{settings.entry} does not call pinned_prompt, so a version's files cannot reach it. "
            f"Read each with pinned_prompt({settings.files[0]!r}).text, or run your program as `command` in asi.toml.",
            code="files_not_read",
        )
