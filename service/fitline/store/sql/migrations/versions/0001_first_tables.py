"""The first tables."""

from alembic import op
from sqlalchemy import BigInteger, Column, Index, Integer, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    position = BigInteger().with_variant(Integer, "sqlite")
    op.create_table(
        "fitline_state",
        Column("store_id", Text, primary_key=True),
        Column("clock", BigInteger, nullable=False),
        Column("models_changed_at", BigInteger, nullable=False),
    )
    op.create_table(
        "fitline_datasets",
        Column("position", position, primary_key=True, autoincrement=False),
        Column("id", Text, nullable=False, unique=True),
        Column("document", Text, nullable=False),
    )
    op.create_table(
        "fitline_models",
        Column("position", position, primary_key=True, autoincrement=False),
        Column("id", Text, nullable=False, unique=True),
        Column("dataset_id", Text),
        Column("document", Text, nullable=False),
        Index("fitline_models_by_dataset", "dataset_id", "position"),
    )
    op.create_table(
        "fitline_jobs",
        Column("position", position, primary_key=True, autoincrement=False),
        Column("id", Text, nullable=False, unique=True),
        Column("status", Text, nullable=False),
        Column("document", Text, nullable=False),
        Index("fitline_jobs_by_status", "status", "position"),
    )
    op.create_table(
        "fitline_names",
        Column("kind", Text, primary_key=True),
        Column("name", Text, primary_key=True),
        Column("holder", Text, nullable=False),
        Column("asked_at", BigInteger, nullable=False),
        Column("given_at", BigInteger, nullable=False),
        Index("fitline_names_by_holder", "holder"),
        Index("fitline_names_by_time", "kind", "given_at"),
    )
    op.create_table(
        "fitline_names_held",
        Column("name", Text, primary_key=True),
        Column("position", BigInteger, primary_key=True, autoincrement=False),
        Index("fitline_names_held_by_model", "position"),
    )
