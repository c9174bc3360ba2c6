"""Adds the tables of images and of queued work. Those that it drops held only cases in flight."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

# As before, with the user and the token, so that a search finds those too.
RUN_WORDS = r"""
CREATE OR REPLACE FUNCTION run_words(body text) RETURNS tsvector LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE run jsonb := replace(body, '\u0000', '\u0020');
BEGIN
    RETURN to_tsvector('simple', concat_ws(
        ' ', left(run ->> 'input', 50000), left(run ->> 'output', 50000), left(run ->> 'error', 5000),
        run ->> 'user', run ->> 'token'
    ));
END $$
"""


def texts(*names: str, unique: bool = False) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text, nullable=False, unique=unique) for name in names]


def sequence() -> sa.Column[int]:
    return sa.Column("sequence", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True)


def upgrade() -> None:
    op.drop_table("errands")
    op.drop_table("errand_versions")
    op.add_column("agent_runs", sa.Column("token", sa.Text))
    op.create_index("ix_agent_runs_token", "agent_runs", ["token", "sequence"])
    if op.get_bind().dialect.name == "postgresql":
        op.execute(RUN_WORDS)
        op.execute("REINDEX INDEX ix_agent_runs_words")
    op.create_table("jobs", sequence(), *texts("id", unique=True), *texts("status", "body"))
    op.create_table(
        "eval_tasks",
        sequence(),
        *texts("id", unique=True),
        *texts("job", "setup", "version", "body"),
        sa.Column("worker", sa.Text),
        sa.Column("is_done", sa.Boolean, nullable=False),
        sa.Column("created_at", sa.Float, nullable=False),
    )
    op.create_table("eval_task_versions", sa.Column("id", sa.Text, primary_key=True), *texts("body"))
    op.create_table(
        "images", sa.Column("id", sa.Text, primary_key=True), sa.Column("data", sa.LargeBinary, nullable=False)
    )
    op.create_table(
        "image_holders",
        sa.Column("holder", sa.Text, primary_key=True),
        sa.Column("image_id", sa.Text, sa.ForeignKey("images.id"), primary_key=True, index=True),
    )
    op.create_table(
        "spans",
        sequence(),
        *texts("id", unique=True),
        sa.Column("trace", sa.Text, nullable=False, index=True),
        sa.Column("received_at", sa.Float, nullable=False, index=True),
        *(sa.Column(name, sa.Text, index=True) for name in ("run_id", "conversation", "follows", "leads")),
        sa.Column("advice", sa.Text),
        *texts("body"),
    )
    op.create_table("insights", sequence(), *texts("id", unique=True), *texts("body"))
    op.create_table("insight_readings", sa.Column("id", sa.Text, primary_key=True), *texts("body"))
    op.create_table("scorings", sa.Column("id", sa.Text, primary_key=True), *texts("scores", "body"))
