"""The first tables. A migration is frozen, so it shares nothing with `tables.py`."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

VIEWS = {
    "system_message_versions": "'system_message'",
    "prompt_versions": "'system_message', 'rule', 'template', 'example_set'",
    "tool_versions": "'tool', 'code_tool'",
    "workflow_versions": "'workflow'",
}
# PostgreSQL cannot turn JSON that holds a NUL into text, and a tsvector holds 1 MB.
RUN_WORDS = r"""
CREATE FUNCTION run_words(body text) RETURNS tsvector LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE run jsonb := replace(body, '\u0000', '\u0020');
BEGIN
    RETURN to_tsvector('simple', concat_ws(
        ' ', left(run ->> 'input', 50000), left(run ->> 'output', 50000), left(run ->> 'error', 5000)
    ));
END $$
"""


def key(name: str = "id", references: str | None = None) -> sa.Column[str]:
    return sa.Column(name, sa.Text, *([sa.ForeignKey(references)] if references else []), primary_key=True)


def texts(*names: str, index: bool = False, unique: bool = False) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text, nullable=False, index=index, unique=unique) for name in names]


def sequence() -> sa.Column[int]:
    return sa.Column("sequence", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True)


def upgrade() -> None:
    table = op.create_table
    table("agent_state", key(), *texts("body"))
    table("artifacts", key(), *texts("kind", "body"))
    table("artifact_sources", key("artifact_id", "artifacts.id"), key("case_id"), *texts("stamp"))
    table("versions", key(), sa.Column("number", sa.Integer, nullable=False, unique=True), *texts("body"))
    table(
        "version_artifacts",
        key("version_id", "versions.id"),
        key("name"),
        sa.Column("artifact_id", sa.Text, sa.ForeignKey("artifacts.id"), nullable=False),
    )
    table("activation_snapshots", sequence(), *texts("body"))
    table(
        "agent_runs",
        sequence(),
        *texts("id", unique=True),
        *texts("status"),
        sa.Column("turn", sa.Integer, nullable=False),
        sa.Column("owner", sa.Text),
        sa.Column("lease", sa.Float, nullable=False),
        sa.Column("follows_active", sa.Boolean, nullable=False),
        sa.Column("ended_at", sa.Float),
        sa.Column("is_labelled", sa.Boolean),
        sa.Column("imported", sa.Boolean, nullable=False),
        *(sa.Column(name, sa.Text) for name in ("user_id", "session", "root_id", "workflow_id", "task_id")),
        *(sa.Column(name, sa.Float) for name in ("tokens", "usd", "seconds", "mark")),
        *texts("body"),
        sqlite_autoincrement=True,
    )
    tallies = (
        sa.Column(name, sa.BigInteger, nullable=False, index=name == "stretch")
        for name in ("stretch", "labelled", "runs")
    )
    table("deleted_runs", sequence(), *tallies)
    table("draws", sequence(), *texts("id", unique=True), sa.Column("is_labelled", sa.Boolean, nullable=False))
    is_measured = sa.text("tokens IS NOT NULL")
    measures = ["ended_at", "status", "tokens", "usd", "seconds", "mark"]
    op.create_index(
        "ix_agent_runs_measures", "agent_runs", measures, sqlite_where=is_measured, postgresql_where=is_measured
    )
    if op.get_bind().dialect.name == "postgresql":
        op.execute(RUN_WORDS)
        op.execute("CREATE INDEX ix_agent_runs_words ON agent_runs USING gin (run_words(body))")
    op.create_index("ix_agent_runs_ended_at", "agent_runs", ["ended_at"])
    op.create_index("ix_agent_runs_session", "agent_runs", ["session", "user_id", "sequence"])
    for name in ("status", "user_id", "root_id", "workflow_id", "task_id"):
        op.create_index(f"ix_agent_runs_{name}", "agent_runs", [name, "sequence"])
    table(
        "run_events",
        key("run_id", "agent_runs.id"),
        sa.Column("position", sa.Integer, primary_key=True),
        *texts("body"),
    )
    table(
        "forecasts",
        sequence(),
        *texts("id", unique=True),
        sa.Column("user_id", sa.Text),
        *(sa.Column(name, sa.Boolean, nullable=False) for name in ("is_flagged", "has_outcome")),
        *texts("body"),
    )
    for name in ("user_id", "is_flagged", "has_outcome"):
        op.create_index(f"ix_forecasts_{name}", "forecasts", [name, "sequence"])
    table(
        "feedback",
        sequence(),
        *texts("id", unique=True),
        sa.Column("run_id", sa.Text, sa.ForeignKey("agent_runs.id"), nullable=False, index=True),
        sa.Column("user_id", sa.Text, index=True),
        sa.Column("mark", sa.Float),
        *texts("body"),
    )
    table("cycles", sequence(), *texts("id", unique=True), *texts("body"))
    table(
        "questions",
        sequence(),
        *texts("id", unique=True),
        *texts("run_id", "status", index=True),
        *texts("root_id", "body"),
    )
    table("breakers", key(), *texts("body"))
    table("reflection_bookmarks", key(), *texts("body"))
    for name in ("epics", "tasks", "workflow_drafts"):
        table(name, sequence(), *texts("id", unique=True), sa.Column("user_id", sa.Text, index=True), *texts("body"))
    table(
        "facts",
        sequence(),
        *texts("id", unique=True),
        sa.Column("user_id", sa.Text, index=True),
        *texts("scope", "slot", "kind"),
        *(sa.Column(name, sa.BigInteger, nullable=False, index=True) for name in ("added", "retired")),
        *texts("body"),
    )
    op.create_index("ix_facts_slot", "facts", ["scope", "slot", "retired", "added"])
    table(
        "fact_terms",
        key("scope"),
        sa.Column("term", sa.BigInteger, primary_key=True),
        key("fact_id"),
        sa.Column("weight", sa.Float, nullable=False),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("added", "retired")),
        sqlite_with_rowid=False,
    )
    table("fact_vectors", key("id", "facts.id"), sa.Column("vector", sa.LargeBinary, nullable=False))
    table(
        "cases",
        sequence(),
        *texts("id", unique=True),
        *texts("stamp", "group_id", index=True),
        sa.Column("user_id", sa.Text, index=True),
        *texts("split", "body"),
    )
    table("placements", key(), *texts("group_id", index=True), *texts("split"))
    table(
        "evaluations", sequence(), *texts("id", unique=True), *texts("cache_key", "case_id", index=True), *texts("body")
    )
    table("model_replies", key(), sa.Column("case_id", sa.Text, index=True), *texts("body"))
    table("setbacks", sequence(), *texts("context", index=True), *texts("body"))
    table("vectors", key(), sa.Column("vector", sa.LargeBinary, nullable=False))
    table("improvement_proposals", sequence(), *texts("id", unique=True), *texts("body"))
    table("evidence_ledger", key(), sa.Column("generation", sa.Integer, nullable=False), *texts("body"))
    table(
        "audit_log",
        sa.Column("sequence", sa.BigInteger, primary_key=True, autoincrement=False),
        *texts("at", "actor", "action", "subject", "details", "previous_hash", "hash"),
    )
    table("access_tokens", key(), *texts("hash", unique=True), *texts("body"))
    table("changes", sequence(), *texts("kind", "subject"))
    create_live_tables()
    create_crew_tables()
    for view, kinds in VIEWS.items():
        op.execute(
            f"CREATE VIEW {view} AS "
            "SELECT v.number AS version, m.name, a.id AS artifact_id, a.body, v.body AS provenance "
            "FROM versions v JOIN version_artifacts m ON m.version_id = v.id "
            f"JOIN artifacts a ON a.id = m.artifact_id WHERE a.kind IN ({kinds})"
        )


def create_crew_tables() -> None:
    op.create_table("workers", key(), sa.Column("seen_at", sa.Float, nullable=False), *texts("body"))
    op.create_table(
        "errands",
        sequence(),
        *texts("id", unique=True),
        *texts("job", "setup", "version", "body"),
        sa.Column("worker", sa.Text),
        sa.Column("is_done", sa.Boolean, nullable=False),
        sa.Column("posted_at", sa.Float, nullable=False),
    )
    op.create_table("errand_versions", key(), *texts("body"))


def create_live_tables() -> None:
    def rating() -> list[sa.Column[Any]]:
        number = sa.Column("number", sa.BigInteger, primary_key=True, autoincrement=False)
        return [number, *texts("version_id"), sa.Column("user_id", sa.Text)]

    table = op.create_table
    table(
        "live_tests", sequence(), *texts("id", unique=True), *texts("kind", "candidate_id", index=True), *texts("body")
    )
    table(
        "live_ratings",
        *rating(),
        *texts("run_id", unique=True),
        sa.Column("value", sa.Float, nullable=False),
        sa.Column("is_first", sa.Boolean, nullable=False),
    )
    for name in ("user_id", "is_first"):
        op.create_index(f"ix_live_ratings_{name}", "live_ratings", [name, "version_id", "number"])
    table("live_waiting", key("test_id"), *rating(), sa.Column("for_anyone", sa.Boolean, nullable=False))
    for name in ("user_id", "for_anyone"):
        op.create_index(f"ix_live_waiting_{name}", "live_waiting", [name, "test_id", "version_id", "number"])
    table(
        "live_raters",
        key(),
        *texts("test_id", "body"),
        sa.Column("user_id", sa.Text, index=True),
        sa.Column("pull", sa.Integer, nullable=False),
    )
    op.create_index("ix_live_raters_pull", "live_raters", ["test_id", "pull"])
