"""The tables. A record is one JSON document, beside the few columns that find it; `position` is the clock's reading."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, MetaData, Table, Text

# The latest of migrations/versions. Knowing it here spares an up-to-date store the import of Alembic.
REVISION = "0003"
VERSION_TABLE = "fitline_version"

metadata = MetaData()

# SQLite orders rows by their key only if its type is spelled INTEGER, which has 64 bits there.
_Position = BigInteger().with_variant(Integer, "sqlite")

state = Table(
    "fitline_state",
    metadata,
    Column("store_id", Text, primary_key=True),
    Column("clock", BigInteger, nullable=False),
    Column("models_changed_at", BigInteger, nullable=False),
)

datasets = Table(
    "fitline_datasets",
    metadata,
    Column("position", _Position, primary_key=True, autoincrement=False),
    Column("id", Text, nullable=False, unique=True),
    Column("document", Text, nullable=False),
)

models = Table(
    "fitline_models",
    metadata,
    Column("position", _Position, primary_key=True, autoincrement=False),
    Column("id", Text, nullable=False, unique=True),
    Column("dataset_id", Text),
    Column("document", Text, nullable=False),
    Index("fitline_models_by_dataset", "dataset_id", "position"),
)

jobs = Table(
    "fitline_jobs",
    metadata,
    Column("position", _Position, primary_key=True, autoincrement=False),
    Column("id", Text, nullable=False, unique=True),
    Column("status", Text, nullable=False),
    Column("document", Text, nullable=False),
    Index("fitline_jobs_by_status", "status", "position"),
)

names = Table(
    "fitline_names",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("holder", Text, nullable=False),
    Column("asked_at", BigInteger, nullable=False),
    Column("given_at", BigInteger, nullable=False),
    Index("fitline_names_by_holder", "holder"),
    Index("fitline_names_by_time", "kind", "given_at"),
)

# Every move of each model's name, numbered from 1. A move outlives its model, and one without a model is a removal.
moves = Table(
    "fitline_moves",
    metadata,
    Column("name", Text, primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("model_id", Text),
    Column("moved_at", Text),
    Column("moved_by", Text),
    Column("is_rollback", Boolean, nullable=False),
)

tags = Table(
    "fitline_tags",
    metadata,
    Column("model_id", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("value", Text, nullable=False),
    Index("fitline_tags_by_value", "key", "value"),
)

receipts = Table(
    "fitline_receipts",
    metadata,
    Column("key", Text, primary_key=True),
    Column("fingerprint", Text, nullable=False),
    Column("result", Text, nullable=False),
    Column("written_at", Double, nullable=False),
    Index("fitline_receipts_by_age", "written_at"),
)

# For each dataset that an append made, the earlier files that hold some of its rows.
segments = Table(
    "fitline_segments",
    metadata,
    Column("dataset_id", Text, primary_key=True),
    Column("file_id", Text, primary_key=True),
    Index("fitline_segments_by_file", "file_id"),
)

# A model's histogram of the rows that it was asked about on one day since 1970, as little-endian float64.
traffic = Table(
    "fitline_traffic",
    metadata,
    Column("model_id", Text, primary_key=True),
    Column("day", Integer, primary_key=True, autoincrement=False),
    Column("counts", LargeBinary, nullable=False),
)
