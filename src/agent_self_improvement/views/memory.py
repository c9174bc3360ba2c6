from datetime import datetime

from agent_self_improvement.contracts.stored.memory import NEVER, Ending, Fact
from agent_self_improvement.memory.facts import Revised
from agent_self_improvement.memory.policy import Written
from agent_self_improvement.views.base import View


class FactView(View):
    id: str
    kind: str
    key: str
    value: str
    user: str | None
    session: str | None
    source: str
    reason: str
    confidence: float
    confirmations: int
    run_id: str | None
    heard_from: str | None
    """The end user of that run."""
    ending: Ending | None
    """Why it is no longer remembered."""
    is_held: bool
    """It waits for the operator's approval."""
    revision: int | None
    """The revision of memory that added it."""
    created_at: datetime
    used_at: datetime
    expires_at: datetime | None

    @classmethod
    def of(cls, fact: Fact) -> "FactView":
        return cls.copy_from(fact, revision=None if fact.added == NEVER else fact.added)


class HeldFact(FactView):
    replaces: FactView | None
    """The shared fact that approving it would replace."""

    @classmethod
    def replacing(cls, fact: Fact, old: Fact | None) -> "HeldFact":
        return cls.copy_from(FactView.of(fact), replaces=old and FactView.of(old))


class AddedFact(FactView):
    outcome: str
    replaced: FactView | None
    note: str
    """What the fact replaced and how to undo that, if it replaced anything."""

    @classmethod
    def of_write(cls, written: Written) -> "AddedFact":
        return cls.copy_from(
            FactView.of(written.fact),
            outcome=written.outcome,
            replaced=written.replaced and FactView.of(written.replaced),
            note=written.replacement,
        )


class RevisionView(View):
    revision: int
    added: int
    retired: int
    note: str
    """What the revision replaced and how to undo that, if it replaced anything."""

    @classmethod
    def of(cls, revised: Revised) -> "RevisionView":
        return cls.copy_from(revised, added=len(revised.added), retired=len(revised.retired), note=revised.replacement)
