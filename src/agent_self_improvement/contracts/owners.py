"""Whose words a run holds."""

from typing import Protocol

from agent_self_improvement.contracts.runs import Run

SESSION_OWNER = "session:"


class Owned(Protocol):
    """A run, a tool's view of one, or a case's label."""

    @property
    def user(self) -> str | None: ...

    @property
    def session(self) -> str | None: ...


def owner_of(owned: Owned) -> str | None:
    """A session with no user may be anyone's, so it counts as a user of its own. None is the operator."""
    return SESSION_OWNER + owned.session if owned.user is None and owned.session else owned.user


def session_of(owner: str) -> str | None:
    """The session that this owner stands for, if it is no named user."""
    return owner.removeprefix(SESSION_OWNER) if owner.startswith(SESSION_OWNER) else None


def is_the_operators(run: Run) -> bool:
    return owner_of(run) is None and not run.imported
