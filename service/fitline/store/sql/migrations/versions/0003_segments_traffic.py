"""The files that appended datasets share, and the histograms of predicted rows."""

from alembic import op
from sqlalchemy import Column, Index, Integer, LargeBinary, Text

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "fitline_segments",
        Column("dataset_id", Text, primary_key=True),
        Column("file_id", Text, primary_key=True),
        Index("fitline_segments_by_file", "file_id"),
    )
    op.create_table(
        "fitline_traffic",
        Column("model_id", Text, primary_key=True),
        Column("day", Integer, primary_key=True, autoincrement=False),
        Column("counts", LargeBinary, nullable=False),
    )
