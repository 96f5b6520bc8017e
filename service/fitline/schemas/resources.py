"""What a service keeps, as it shows it: datasets, models and jobs, singly and in pages."""

from datetime import datetime
from typing import Generic, Literal, TypeVar

from pydantic import Field

from fitline.errors import Notice
from fitline.schemas.fit import FitSpec
from fitline.schemas.problems import Failure
from fitline.schemas.results import Description, Metrics, Progress, Result, Training
from fitline.tables.options import Reading
from fitline.tables.schema import Column, ColumnType

T = TypeVar("T")

JobStatus = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class Stored(Result):
    """Anything that a service keeps under an id."""

    id: str
    created_at: datetime


class DatasetItem(Stored):
    """A dataset, as lists show it."""

    names: list[str]
    n_rows: int
    n_columns: int
    bytes: int = Field(description="Of its files in the data folder, some of which an appended dataset shares.")


class Dataset(DatasetItem):
    """A stored table."""

    columns: list[Column]
    skipped: dict[str, str] = Field(description="The columns that a fit's default features leave out, and why.")
    warnings: list[Notice]
    reading: Reading | None = Field(description="How an upload was read.")
    uri: str | None = Field(None, description="Where an external dataset's files lie.")
    truth: dict[str, float] | None = Field(description="The true coefficients of synthetic data, by term.")


class Rows(Result):
    """Consecutive rows of a dataset."""

    rows: list[dict[str, float | str | bool | None]]
    offset: int
    n_rows: int = Field(description="Of the whole dataset.")


class _NamedModel(Stored):
    names: list[str]
    dataset_id: str | None = Field(description="Null for a model that was not fitted here.")
    tags: dict[str, str]


class ModelItem(_NamedModel):
    """A model, as lists show it."""

    spec: FitSpec
    n_rows: int | None
    training: Training | None
    metrics: Metrics


class Model(Description, _NamedModel):
    """A fitted model. `spec` has every default filled in, and `n_rows` counts the training rows."""

    target_column: str = Field(description="The column that the target is computed from: `price` for `log(price)`.")
    target_type: ColumnType = Field("number", description="That column's. A date is predicted in days since 1970.")
    references: dict[str, str] = Field(
        default_factory=dict, description="By category, the level that its coefficients are measured from."
    )

    @property
    def estimates(self) -> dict[str, float | None]:
        """The coefficients by term. A collinear one is None."""
        return {coefficient.term: coefficient.estimate for coefficient in self.coefficients}


class Job(Stored):
    """A fit, and how far it has come."""

    status: JobStatus
    progress: Progress
    model_id: str | None
    error: Failure | None
    warnings: list[Notice]
    name: str | None
    tags: dict[str, str]
    spec: FitSpec
    started_at: datetime | None
    finished_at: datetime | None

    @property
    def finished(self) -> bool:
        return self.status not in ("queued", "running")


class Page(Result, Generic[T]):
    """Part of a list: newest first, but for names."""

    items: list[T]
    next: str | None = Field(description="The `cursor` of the next page, if there is one.")


class Health(Result):
    status: Literal["ok", "degraded"]
    detail: str | None = None
