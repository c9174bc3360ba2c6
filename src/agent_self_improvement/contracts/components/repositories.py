"""The repositories that a unit of work offers."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Protocol, TypeVar

from agent_self_improvement.contracts.artifacts import Artifact, Version
from agent_self_improvement.contracts.cases import Case, CaseRef, LabelCount, Placement, Split
from agent_self_improvement.contracts.evaluation import Evaluation
from agent_self_improvement.contracts.events import Event
from agent_self_improvement.contracts.ids import ArtifactId, CaseId, EvaluationId, ProposalId, RunId, TaskId, VersionId
from agent_self_improvement.contracts.llm import LlmReply
from agent_self_improvement.contracts.proposals import Proposal
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.runs import Feedback, Run, RunState, RunStatus
from agent_self_improvement.contracts.stored.history import Activation, AuditEntry
from agent_self_improvement.contracts.stored.scorings import CaseScore, Scoring
from agent_self_improvement.contracts.stored.search import RejectedCandidate
from agent_self_improvement.contracts.stored.state import AgentState

Stored = TypeVar("Stored", bound=Record)
FieldValue = str | int | None


class RecordCollection(Protocol[Stored]):
    """Records of one type, each under a key.

    `where` selects the records whose fields equal the given values. `UnitOfWork` gives each collection's key, and the
    fields that it can be filtered by.
    """

    def save(self, record: Stored) -> None:
        """Adds the record, or replaces the one with the same key, which keeps its place in the order."""

    def get(self, key: str) -> Stored | None: ...
    def remove(self, key: str) -> None: ...

    def remove_where(self, field: str, value: FieldValue) -> int:
        """Returns the number of records removed."""

    def all(self, **where: FieldValue) -> list[Stored]:
        """Returns the matching records, oldest first. Gauges, bookmarks and looks have no order."""

    def latest(self, limit: int, **where: FieldValue) -> list[Stored]:
        """Returns the matching records, newest first."""

    def last(self, **where: FieldValue) -> Stored | None:
        """Returns the newest matching record."""

    def existing(self, field: str, values: Collection[str]) -> set[str]:
        """Returns those of the values that some record has in this field."""

    def counts(self, field: str) -> dict[str, int]:
        """Counts the records with each value of this field, other than None, in the order of each one's newest."""


class ProposalRepository(RecordCollection[Proposal], Protocol):
    """Proposals, by `id`."""


class StateRepository(Protocol):
    def find(self) -> AgentState | None: ...
    def get(self) -> AgentState: ...
    def create(self, state: AgentState) -> None: ...
    def update(self, **fields: int | str | Record | tuple[Record | str, ...] | None) -> None: ...


class VersionRepository(Protocol):
    def add(self, version: Version, artifacts: Mapping[str, Artifact]) -> None: ...
    def by_number(self, number: int) -> Version | None: ...
    def by_id(self, version_id: VersionId) -> Version | None: ...
    def all(self) -> list[Version]: ...
    def artifacts(self, version_id: VersionId) -> dict[str, Artifact]: ...
    def rewrite(self, artifact: Artifact) -> None:
        """Replaces the artifact with its id, in every version. A tombstone has the id of its original."""

    def replace(self, version_id: VersionId, artifacts: Mapping[str, Artifact]) -> None:
        """Replaces a version's artifacts, for erasure only.

        The version keeps its id, and unused artifacts are deleted.
        """

    def set_sources(self, artifact_id: ArtifactId, sources: Collection[CaseRef]) -> None: ...
    def sources(self, artifact_id: ArtifactId) -> list[CaseRef]: ...

    def retitle(self, proposal_id: ProposalId, text: str) -> list[int]:
        """Replaces the proposal's rationale wherever history repeats it, and returns the versions that it activated."""

    def add_activation(self, activation: Activation) -> None: ...

    def activations(self) -> list[Activation]:
        """The oldest first."""


class RunRepository(Protocol):
    """Runs, with their events and feedback. A run's status is read from its `RunState`."""

    def add(self, run: Run, state: RunState) -> None: ...
    def update(self, run: Run, state: RunState) -> None: ...
    def state(self, run_id: str) -> RunState | None: ...
    def states(self, run_ids: Collection[RunId]) -> dict[RunId, RunState]: ...

    def set_state(self, run_id: RunId, state: RunState) -> None: ...
    def append(self, run_id: RunId, position: int, events: Sequence[Event]) -> None: ...

    def rewind(self, run_id: RunId, position: int) -> None:
        """Deletes its events from this position on."""

    def has_queued(self, count: int) -> bool:
        """Whether at least this many are in the queue."""

    def get(self, run_id: str) -> Run | None:
        """Returns the run with its events. Most list methods leave the events out."""

    def as_turns(self, run_ids: Collection[RunId]) -> list[Run]:
        """Returns the runs with only the events that their turns in a conversation are made from."""

    def latest(self, limit: int) -> list[Run]: ...

    def latest_served(self, limit: int, except_user: str | None = None) -> list[Run]:
        """As `latest`, without imported runs."""

    def latest_imported(self, limit: int) -> list[Run]: ...

    def answered(self, after: int, limit: int) -> dict[int, Run]:
        """A page of the completed and failed root runs, by their numbers. Of their events, they have the tools'."""

    def of_user(self, user: str | None, limit: int) -> list[Run]:
        """Returns the user's runs, newest first, without imported runs."""

    def of_workflow(self, workflow_id: ArtifactId, limit: int) -> list[Run]: ...

    def of_tasks(self, task_ids: Collection[TaskId]) -> list[Run]:
        """The oldest first."""

    def descendants(self, root: RunId) -> list[Run]:
        """The oldest first, with their events."""

    def roots(self, status: RunStatus, limit: int) -> dict[RunId, RunState]:
        """The oldest runs with this status that have no parent."""

    def conversation(self, session: str, user: str | None, limit: int, before: RunId | None = None) -> list[Run]:
        """Returns the last completed root runs of one user's session, oldest first, with their events."""

    def add_feedback(self, feedback: Feedback) -> None:
        """Stores feedback as the newest, replacing any with the same id."""

    def feedback(self, run_id: RunId) -> list[Feedback]:
        """The oldest first."""

    def feedback_by_run(self, run_ids: Collection[RunId]) -> dict[RunId, list[Feedback]]: ...

    def latest_marks(self, limit: int) -> list[Feedback]:
        """Returns the newest feedback that has a mark: one for each end user, and the operator's for each run.

        Feedback on an imported run, or by an end user on another user's run, is left out.
        """

    def count_rated(self, among_latest: int) -> int:
        """Counts the completed runs of the main workflow, among the latest, that have feedback with a mark."""

    def mark_labelled(self, run_id: RunId) -> None:
        """Records that the run has a trusted expected answer."""

    def block_of(self, run_id: RunId) -> int:
        """Returns the run's block. Runs are grouped into blocks of a hundred, in the order that they began."""

    def labelled_in(self, blocks: Collection[int]) -> list[LabelCount]:
        """Counts each user's runs and labels in each block.

        Only runs that could be cases count. Deleted runs still count, under no user.
        """

    def erase_feedback(self, user: str) -> int:
        """Deletes what this user said of any run."""

    def reword(self, change: Callable[[str], str]) -> None:
        """Changes the text that the agent and its tools wrote in every run, question and plan."""

    def roots_of_user(self, user: str) -> list[RunId]: ...

    def ended_before(self, moment: datetime, limit: int) -> list[RunId]:
        """Returns root runs that ended before the moment.

        A run is kept if one of its children worked on a task, since the task's status and cost come from it.
        """

    def delete_families(self, roots: Collection[RunId]) -> int:
        """Deletes these runs and their descendants, with their events, feedback, questions, spans and the like."""


class DrawRepository(Protocol):
    """The runs that were sampled at random for a person to label. A labelled entry outlives its run."""

    def add(self, run_id: RunId, *, is_labelled: bool) -> None: ...

    def mark_labelled(self, run_id: RunId) -> None:
        """Does nothing for a run that was not drawn."""

    def all(self) -> dict[RunId, bool]:
        """Returns whether each sampled run is labelled, in the order of sampling."""


class CaseRepository(Protocol):
    def add(self, cases: Sequence[Case], /) -> None: ...
    def replace(self, case: Case) -> None: ...
    def remove(self, case_id: CaseId) -> None: ...
    def by_ids(self, case_ids: Collection[str]) -> dict[CaseId, Case]: ...

    def in_split(self, split: Split) -> list[Case]:
        """Returns the split's cases, in the order that they were added."""

    def latest(self, split: Split, limit: int) -> list[Case]: ...
    def by_stamps(self, stamps: Collection[str]) -> dict[str, Case]: ...

    def of_user(self, user: str) -> list[Case]:
        """Returns the cases that came from this user's runs."""

    def move_split(self, old: Split, new: Split) -> None: ...

    def in_groups(self, groups: Collection[str]) -> list[Case]: ...
    def counts(self) -> dict[Split, int]: ...
    def group_counts(self) -> dict[Split, int]: ...

    def placements(self, keys: Collection[str]) -> dict[str, Placement]:
        """Returns the group and split of each of these inputs. A placement outlives its cases."""

    def place(self, placements: Mapping[str, Placement], /) -> None: ...

    def merge_groups(self, groups: Collection[str], into: Placement) -> None: ...


class ImageRepository(Protocol):
    """Adding a run or a case stores its images, each once. An image is deleted with the last one that holds it."""

    def get(self, image_id: str) -> bytes:
        """By its id, or the first 16 or more digits of that. Raises NotFound."""


class ResultRepository(Protocol):
    """The cache of paid work: evaluations, model replies, rejected candidates and embeddings."""

    def add(self, key: str, evaluation: Evaluation) -> None: ...
    def by_key(self, key: str) -> Evaluation | None: ...
    def by_ids(self, ids: Collection[EvaluationId]) -> dict[EvaluationId, Evaluation]: ...
    def of_cases(self, case_ids: Collection[CaseId]) -> list[Evaluation]: ...

    def expired(self) -> list[EvaluationId]:
        """Those past their time that no proposal, scoring or job shows."""

    def delete(self, ids: Collection[EvaluationId]) -> None: ...

    def save_scoring(self, scoring: Scoring, scores: dict[CaseId, CaseScore]) -> None:
        """Replaces the version's earlier one. It is published to the change feed."""

    def scorings(self) -> dict[int, Scoring]: ...
    def scores(self, version: int) -> dict[CaseId, CaseScore]: ...
    def add_reply(self, key: str, case_id: CaseId | None, reply: LlmReply) -> None: ...
    def reply(self, key: str) -> LlmReply | None: ...
    def add_rejected(self, context: str, candidate: RejectedCandidate) -> None: ...
    def rejected(self, context: str) -> list[RejectedCandidate]: ...
    def add_vectors(self, vectors: Mapping[str, bytes]) -> None: ...
    def vectors(self, keys: Collection[str]) -> dict[str, bytes]: ...

    def forget(self, case_id: CaseId) -> None:
        """Drops the case's results, and all rejected candidates and proposer replies, which may quote it."""

    def forget_all(self) -> None:
        """Drops every result, scoring, reply, rejected candidate and embedding."""


class AuditRepository(Protocol):
    def append(self, entry: AuditEntry) -> None: ...
    def entries(self) -> Iterator[AuditEntry]: ...

    def after(self, sequence: int, actions: Collection[str]) -> list[AuditEntry]:
        """Later entries with these actions, the oldest first."""
