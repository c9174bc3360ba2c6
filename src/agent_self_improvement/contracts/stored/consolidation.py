"""The names of the reflection job, and how far it has got with each episode."""

from agent_self_improvement.contracts.ids import ArtifactId, RunId
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.runs import REFLECTION

REFLECTION_ID = ArtifactId.of(REFLECTION)
"""By name and not by content, so that its runs are still found after a release has changed its steps."""
REFLECTION_INPUT = "Reflect on recent runs."
MOST_EPISODES_A_RUN = 400


class Bookmark(Record):
    run_id: RunId
    drawn: frozenset[str] = frozenset()
    """The ids of the run and of the corrections that have been consolidated."""
    readings: int = 0
    unreadable_replies: int = 0
