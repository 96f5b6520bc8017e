"""Every move of a name, the tags of models, and the receipts of requests under an Idempotency-Key."""

from alembic import op
from sqlalchemy import Boolean, Column, Double, Index, Integer, Text

revision = "0002"
down_revision = "0001"

# Only the set of a name's holders was kept. They become its moves, the oldest model first and today's holder last.
_PAST_HOLDERS = """
INSERT INTO fitline_moves (name, number, model_id, is_rollback)
SELECT
    held.name,
    ROW_NUMBER() OVER (
        PARTITION BY held.name ORDER BY CASE WHEN names.holder = models.id THEN 1 ELSE 0 END, held.position
    ),
    models.id,
    FALSE
FROM fitline_names_held AS held
JOIN fitline_models AS models ON models.position = held.position
LEFT JOIN fitline_names AS names ON names.kind = 'model' AND names.name = held.name
"""
_REMOVALS = """
INSERT INTO fitline_moves (name, number, is_rollback)
SELECT name, MAX(number) + 1, FALSE
FROM fitline_moves
WHERE name NOT IN (SELECT name FROM fitline_names WHERE kind = 'model')
GROUP BY name
"""


def upgrade() -> None:
    op.create_table(
        "fitline_moves",
        Column("name", Text, primary_key=True),
        Column("number", Integer, primary_key=True, autoincrement=False),
        Column("model_id", Text),
        Column("moved_at", Text),
        Column("moved_by", Text),
        Column("is_rollback", Boolean, nullable=False),
    )
    op.execute(_PAST_HOLDERS)
    op.execute(_REMOVALS)
    op.drop_table("fitline_names_held")
    op.create_table(
        "fitline_tags",
        Column("model_id", Text, primary_key=True),
        Column("key", Text, primary_key=True),
        Column("value", Text, nullable=False),
        Index("fitline_tags_by_value", "key", "value"),
    )
    op.create_table(
        "fitline_receipts",
        Column("key", Text, primary_key=True),
        Column("fingerprint", Text, nullable=False),
        Column("result", Text, nullable=False),
        Column("written_at", Double, nullable=False),
        Index("fitline_receipts_by_age", "written_at"),
    )
