"""Whose words a run holds."""

from typing import Protocol

from agent_self_improvement.contracts.runs import Run


class Occasion(Protocol):
    """A run, or a tool's view of one."""

    @property
    def user(self) -> str | None: ...

    @property
    def session(self) -> str | None: ...


def owner_of(occasion: Occasion) -> str | None:
    """A session with no user may be anyone's, so it counts as a user of its own. None is the operator."""
    return f"session:{occasion.session}" if occasion.user is None and occasion.session else occasion.user


def is_the_operators(run: Run) -> bool:
    return owner_of(run) is None and not run.imported
