"""The state of the agent as a whole."""

from agent_self_improvement.contracts.ids import AgentId
from agent_self_improvement.contracts.jobs import Lease
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.stored.history import Outbox


class RubricDraft(Record):
    """What a model last wrote into `rubric.md`, so that erasure can tell it from the operator's own lines."""

    criteria: tuple[str, ...]
    users: tuple[str, ...]
    """A digest of each end user whose run it was shown."""


class LastJob(Record):
    """What the next job of its kind needs in order to resume it."""

    origin: str
    checkout: str
    variables: str
    """Digests of the files in git, and of the environment."""
    began: float = 0
    owner: str | None
    """Its process, until the job ends."""


CONTENT_FORMAT = 1
"""Goes up when stored records must be rewritten to follow a new rule, though the tables stay as they are."""


class AgentState(Record):
    """The store's one mutable row."""

    id: AgentId
    content_format: int = 0
    active: int = 0
    case_revision: int = 0
    """Counts changes to cases, after which every process looks up its examples again."""
    memory_revision: int = 0
    shared_revision: int = 0
    """The last revision of memory that an evaluation could notice."""
    memory_epoch: int = 0
    """Counts changes that no revision shows, after which every process loads its vectors again."""
    generation: int = 1
    audit_length: int = 0
    audit_head: str = ""
    backstory_written: str = ""
    backstory_proposed: str = ""
    """Digests of the texts that `backstory.md` may hold without being an unproposed edit."""
    files_written: str = ""
    """A digest of the tracked files of the last version that was written out."""
    case_files: tuple[str, ...] = ()
    """The files in the agent's folder that hold cases, which a command's copy leaves out."""
    last_eval: LastJob | None = None
    last_improve: LastJob | None = None
    rubric_draft: RubricDraft | None = None
    trial: str = ""
    watch: str = ""
    """The ids of the live tests that are running."""
    ratings: int = 0
    """Numbers the ratings, so that no number comes twice, even after an erasure."""
    leases: tuple[Lease, ...] = ()
    outbox: Outbox | None = None
    """None while there is no webhook."""
