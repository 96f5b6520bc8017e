"""What the service answers. Only the envelopes are declared here; what they hold are the service's own types."""

from datetime import datetime
from typing import Generic, Literal, TypeVar

from pydantic import BaseModel

from fitline.errors import Notice
from fitline.schemas.fit import FitSpec
from fitline.schemas.problems import Failure
from fitline.schemas.results import Description, Metrics, Progress, Result, Training
from fitline.tables.options import Reading
from fitline.tables.schema import Column

T = TypeVar("T")
R = TypeVar("R", bound=BaseModel)

JobStatus = Literal["queued", "running", "succeeded", "failed", "cancelled"]


def parse(kind: type[R], document: bytes | str) -> R:
    """Fields that a newer service adds are kept, even in the types that refuse them in a request."""
    return kind.model_validate_json(document, extra="allow")


class Stored(Result):
    id: str
    created_at: datetime


class DatasetItem(Stored):
    """A dataset, as lists show it."""

    names: list[str]
    n_rows: int
    n_columns: int


class Dataset(DatasetItem):
    columns: list[Column]
    skipped: dict[str, str]
    warnings: list[Notice]
    reading: Reading | None
    truth: dict[str, float] | None
    uri: str | None = None


class ModelItem(Stored):
    """A model, as lists show it."""

    names: list[str]
    dataset_id: str | None
    spec: FitSpec
    n_rows: int | None
    training: Training | None
    metrics: Metrics


class Model(Description, Stored):
    names: list[str]
    dataset_id: str | None
    target_column: str

    @property
    def estimates(self) -> dict[str, float | None]:
        """The coefficients by term. A collinear one is None."""
        return {coefficient.term: coefficient.estimate for coefficient in self.coefficients}


class Job(Stored):
    status: JobStatus
    progress: Progress
    model_id: str | None
    error: Failure | None
    warnings: list[Notice]
    name: str | None
    spec: FitSpec
    started_at: datetime | None
    finished_at: datetime | None

    @property
    def finished(self) -> bool:
        return self.status not in ("queued", "running")


class Health(Result):
    status: Literal["ok", "degraded"]
    detail: str | None = None


class Page(Result, Generic[T]):
    items: list[T]
    next: str | None
