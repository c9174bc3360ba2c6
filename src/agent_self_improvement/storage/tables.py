"""The tables. A row holds its record as JSON in `body`, beside the columns that queries need.

Users' text is only in cases, results, spans, insights, jobs and their tasks, and the rows that belong to a run or a
user. All else refers to it by id.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Float,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)
from sqlalchemy.schema import SchemaItem

metadata = MetaData()


def _sequence() -> Column[int]:
    return Column("sequence", BigInteger().with_variant(Integer, "sqlite"), primary_key=True)


def _body() -> Column[str]:
    return Column("body", Text, nullable=False)


def _keyed(name: str, *parts: SchemaItem) -> Table:
    """A table of records by id."""
    return Table(name, metadata, Column("id", Text, primary_key=True), *parts, _body())


def _ordered(name: str, *parts: SchemaItem) -> Table:
    """A table of records by id, which keeps the order in which they were added."""
    return Table(name, metadata, _sequence(), Column("id", Text, nullable=False, unique=True), *parts, _body())


agent_state = _keyed("agent_state")

artifacts = _keyed("artifacts", Column("kind", Text, nullable=False))
artifact_sources = Table(
    "artifact_sources",
    metadata,
    Column("artifact_id", Text, ForeignKey("artifacts.id"), primary_key=True),
    Column("case_id", Text, primary_key=True),
    Column("stamp", Text, nullable=False),
)
versions = _keyed("versions", Column("number", Integer, nullable=False, unique=True))
version_artifacts = Table(
    "version_artifacts",
    metadata,
    Column("version_id", Text, ForeignKey("versions.id"), primary_key=True),
    Column("name", Text, primary_key=True),
    Column("artifact_id", Text, ForeignKey("artifacts.id"), nullable=False),
)
activations = Table("activation_snapshots", metadata, _sequence(), _body())

runs = Table(
    "agent_runs",
    metadata,
    _sequence(),
    Column("id", Text, nullable=False, unique=True),
    Column("status", Text, nullable=False),
    Column("turn", Integer, nullable=False),
    Column("owner", Text),
    Column("lease", Float, nullable=False),
    Column("follows_active", Boolean, nullable=False),
    Column("ended_at", Float, index=True),
    Column("is_labelled", Boolean),
    Column("imported", Boolean, nullable=False),
    *(Column(name, Text) for name in ("user_id", "session", "root_id", "workflow_id", "task_id", "token")),
    *(Column(name, Float) for name in ("tokens", "usd", "seconds", "mark")),
    _body(),
    Index(
        "ix_agent_runs_measures",
        *("ended_at", "status", "tokens", "usd", "seconds", "mark"),
        sqlite_where=text("tokens IS NOT NULL"),
        postgresql_where=text("tokens IS NOT NULL"),
    ),
    Index("ix_agent_runs_session", "session", "user_id", "sequence"),
    *(
        Index(f"ix_agent_runs_{name}", name, "sequence")
        for name in ("status", "user_id", "root_id", "workflow_id", "task_id", "token")
    ),
    sqlite_autoincrement=True,  # A deleted run's number is not used again.
)
deleted_runs = Table(
    "deleted_runs",
    metadata,
    _sequence(),
    *(Column(name, BigInteger, nullable=False, index=name == "stretch") for name in ("stretch", "labelled", "runs")),
)
draws = Table(
    "draws",
    metadata,
    _sequence(),
    Column("id", Text, nullable=False, unique=True),
    Column("is_labelled", Boolean, nullable=False),
)
run_events = Table(
    "run_events",
    metadata,
    Column("run_id", Text, ForeignKey("agent_runs.id"), primary_key=True),
    Column("position", Integer, primary_key=True),
    _body(),
)
feedback = _ordered(
    "feedback",
    Column("run_id", Text, ForeignKey("agent_runs.id"), nullable=False, index=True),
    Column("user_id", Text, index=True),
    Column("mark", Float),
)
forecasts = _ordered(
    "forecasts",
    Column("user_id", Text),
    *(Column(name, Boolean, nullable=False) for name in ("is_flagged", "has_outcome")),
    *(Index(f"ix_forecasts_{name}", name, "sequence") for name in ("user_id", "is_flagged", "has_outcome")),
)
spans = _ordered(
    "spans",
    Column("trace", Text, nullable=False, index=True),
    Column("received_at", Float, nullable=False, index=True),
    *(Column(name, Text, index=True) for name in ("run_id", "conversation", "follows", "leads")),
    Column("advice", Text),
)
insights = _ordered("insights")
readings = _keyed("insight_readings")
cycles = _ordered("cycles")
questions = _ordered(
    "questions",
    Column("run_id", Text, nullable=False, index=True),
    Column("root_id", Text, nullable=False),
    Column("status", Text, nullable=False, index=True),
)
gauges = _keyed("breakers")
bookmarks = _keyed("reflection_bookmarks")
epics, tasks, drafts = (
    _ordered(name, Column("user_id", Text, index=True)) for name in ("epics", "tasks", "workflow_drafts")
)

facts = _ordered(
    "facts",
    Column("user_id", Text, index=True),
    *(Column(name, Text, nullable=False) for name in ("scope", "slot", "kind")),
    *(Column(name, BigInteger, nullable=False, index=True) for name in ("added", "retired")),
    Index("ix_facts_slot", "scope", "slot", "retired", "added"),
)
fact_terms = Table(
    "fact_terms",
    metadata,
    Column("scope", Text, primary_key=True),
    Column("term", BigInteger, primary_key=True),
    Column("fact_id", Text, primary_key=True),
    Column("weight", Float, nullable=False),
    *(Column(name, BigInteger, nullable=False) for name in ("added", "retired")),
    sqlite_with_rowid=False,
)
fact_vectors = Table(
    "fact_vectors",
    metadata,
    Column("id", Text, ForeignKey("facts.id"), primary_key=True),
    Column("vector", LargeBinary, nullable=False),
)

cases = _ordered(
    "cases",
    Column("stamp", Text, nullable=False, index=True),
    Column("group_id", Text, nullable=False, index=True),
    Column("split", Text, nullable=False),
    Column("user_id", Text, index=True),
)
placements = Table(
    "placements",
    metadata,
    Column("id", Text, primary_key=True),
    Column("group_id", Text, nullable=False, index=True),
    Column("split", Text, nullable=False),
)

images = Table("images", metadata, Column("id", Text, primary_key=True), Column("data", LargeBinary, nullable=False))
image_holders = Table(
    "image_holders",
    metadata,
    Column("holder", Text, primary_key=True),
    Column("image_id", Text, ForeignKey("images.id"), primary_key=True, index=True),
)

evaluations = _ordered(
    "evaluations",
    Column("cache_key", Text, nullable=False, index=True),
    Column("case_id", Text, nullable=False, index=True),
)
scorings = _keyed("scorings", Column("scores", Text, nullable=False))
replies = _keyed("model_replies", Column("case_id", Text, index=True))
rejected_candidates = Table(
    "setbacks", metadata, _sequence(), Column("context", Text, nullable=False, index=True), _body()
)
vectors = Table(
    "vectors", metadata, Column("id", Text, primary_key=True), Column("vector", LargeBinary, nullable=False)
)

proposals = _ordered("improvement_proposals")
looks = _keyed("evidence_ledger", Column("generation", Integer, nullable=False))
live_tests = _ordered(
    "live_tests", *(Column(name, Text, nullable=False, index=True) for name in ("kind", "candidate_id"))
)
ratings = Table(
    "live_ratings",
    metadata,
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    Column("run_id", Text, nullable=False, unique=True),
    Column("version_id", Text, nullable=False),
    Column("user_id", Text),
    Column("value", Float, nullable=False),
    Column("is_first", Boolean, nullable=False),
    *(Index(f"ix_live_ratings_{name}", name, "version_id", "number") for name in ("user_id", "is_first")),
)
waiting_ratings = Table(
    "live_waiting",
    metadata,
    Column("test_id", Text, primary_key=True),
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    Column("version_id", Text, nullable=False),
    Column("user_id", Text),
    Column("for_anyone", Boolean, nullable=False),
    *(Index(f"ix_live_waiting_{name}", name, "test_id", "version_id", "number") for name in ("user_id", "for_anyone")),
)
raters = _keyed(
    "live_raters",
    Column("test_id", Text, nullable=False),
    Column("user_id", Text, index=True),
    Column("pull", Integer, nullable=False),
    Index("ix_live_raters_pull", "test_id", "pull"),
)
audit_log = Table(
    "audit_log",
    metadata,
    Column("sequence", BigInteger, primary_key=True, autoincrement=False),
    *(Column(name, Text, nullable=False) for name in ("at", "actor", "action", "subject", "details")),
    Column("previous_hash", Text, nullable=False),
    Column("hash", Text, nullable=False),
)
tokens = _keyed("access_tokens", Column("hash", Text, nullable=False, unique=True))
changes = Table("changes", metadata, _sequence(), *(Column(name, Text, nullable=False) for name in ("kind", "subject")))

workers = _keyed("workers", Column("seen_at", Float, nullable=False))
jobs = _ordered("jobs", Column("status", Text, nullable=False))
eval_tasks = _ordered(
    "eval_tasks",
    *(Column(name, Text, nullable=False) for name in ("job", "setup", "version")),
    Column("worker", Text),
    Column("is_done", Boolean, nullable=False),
    Column("created_at", Float, nullable=False),
)
eval_task_versions = _keyed("eval_task_versions")

TRANSIENT = (workers, jobs, eval_tasks, eval_task_versions, spans)
"""Work in progress. A copy of the store leaves it out, so that it never goes on in two places."""
