"""What the repository holds: immutable plain data, stored as JSON whose numbers round-trip exactly."""

from datetime import UTC, datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from fitline.errors import ConflictError, FitlineError, Notice
from fitline.prediction.model import FittedModel
from fitline.schemas.fit import FitSpec
from fitline.schemas.problems import Failure
from fitline.schemas.resources import JobStatus
from fitline.schemas.results import Progress
from fitline.store.targets import Target
from fitline.tables.schema import Summary

MAX_TRIES = 4

_QUEUED = Progress(
    message="Waiting for a free fit process (FITLINE_FIT_PROCESSES). Jobs start in the order in which they came, "
    "and short ones pass while every process has a long one."
)


def now() -> datetime:
    return datetime.now(UTC)


def datasets_of(spec: FitSpec) -> tuple[str, ...]:
    """The datasets that a fit reads."""
    held_out = spec.validation and spec.validation.dataset
    return (spec.dataset, held_out) if held_out else (spec.dataset,)


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)

    format_version: Literal[1] = 1
    id: str
    created_at: datetime = Field(default_factory=now)


class NamedRecord(Record):
    names: list[str] = Field([], description="The names that it held when it was read.")

    def named(self, names: list[str]) -> Self:
        return self.model_copy(update={"names": sorted(names)})


class FileStamp(BaseModel):
    """What a file was like when it was written."""

    model_config = ConfigDict(frozen=True)

    size: int
    modified: int
    crc32: int


class Segment(BaseModel):
    """A file with some of a dataset's rows. `id` is the dataset's that wrote it, which may be gone."""

    model_config = ConfigDict(frozen=True)

    id: str
    stamp: FileStamp
    n_uploads: int


class DatasetRecord(NamedRecord, Summary):
    reading: dict[str, JsonValue] | None = None
    truth: dict[str, float] | None = None
    uri: str | None = Field(None, description="Where its rows lie, if its own file only lists other files.")
    stamp: FileStamp
    earlier: tuple[Segment, ...] = Field((), description="The files whose rows come before its own file's.")
    n_uploads: int = Field(1, description="How many uploads or appends its own file holds.")

    @property
    def segments(self) -> list[Segment]:
        return [*self.earlier, Segment(id=self.id, stamp=self.stamp, n_uploads=self.n_uploads)]

    @property
    def n_bytes(self) -> int:
        return sum(segment.stamp.size for segment in self.segments)


class ModelRecord(NamedRecord):
    dataset_id: str | None = Field(description="None for a model that was not fitted here.")
    model: FittedModel
    tags: dict[str, str] = {}

    @property
    def target(self) -> Target:
        return Target.of(self.model.terms().target.variable, self.model.internals.target)

    def warned(self, warnings: list[Notice]) -> Self:
        model = self.model.model_copy(update={"warnings": [*self.model.warnings, *warnings]})
        return self.model_copy(update={"model": model})


class JobRecord(Record):
    """A fit and how far it has come. Its methods are the only changes of state, and each returns a new record."""

    spec: FitSpec = Field(description="The request, with datasets given by id.")
    name: str | None = None
    force: bool = Field(False, description="Its name may move from a model of another target.")
    tags: dict[str, str] = Field({}, description="Its model gets them.")
    by: str | None = Field(None, description="The label of the key that asked for it.")
    short: bool = Field(False, description="It is expected to take a few seconds at most.")
    status: JobStatus = "queued"
    progress: Progress = _QUEUED
    model_id: str | None = None
    error: Failure | None = None
    warnings: list[Notice] = []
    started_at: datetime | None = None
    finished_at: datetime | None = None
    owner: str | None = Field(None, description="The process that runs it.")
    claim: int = Field(0, description="Counts its starts. Only the latest may report on it or finish it.")
    crashes: int = 0
    revision: int = Field(0, description="Counts its changes. A running job whose count stands still has no owner.")

    @property
    def finished(self) -> bool:
        return self.status not in ("queued", "running")

    def is_held(self, claim: int) -> bool:
        return self.status == "running" and self.claim == claim

    def started(self, owner: str) -> Self:
        return self._changed(status="running", owner=owner, claim=self.claim + 1, started_at=now(), progress=Progress())

    def advanced(self, progress: Progress) -> Self:
        return self._changed(progress=progress)

    def requeued(self) -> Self:
        return self._changed(status="queued", owner=None, started_at=None, progress=_QUEUED)

    def crashed(self) -> Self:
        """Its process died or fell silent: it is tried again, but not for ever."""
        job = self.model_copy(update={"crashes": self.crashes + 1})
        if job.crashes < MAX_TRIES:
            return job.requeued()
        detail = (
            f"The process that ran this fit died {job.crashes} times, so it is not tried again. "
            "The usual cause is a lack of memory: fit fewer coefficients, or give the service more."
        )
        return job.failed(FitlineError("job_crashed", detail))

    def succeeded(self, model: ModelRecord, progress: Progress) -> Self:
        done = progress.model_copy(update={"fraction": 1.0, "message": None})
        return self._ended("succeeded", model_id=model.id, progress=done, warnings=model.model.warnings)

    def failed(self, error: FitlineError) -> Self:
        return self._ended("failed", error=Failure.of(error))

    def cancelled(self) -> Self:
        if self.status == "cancelled":
            return self
        if self.finished:
            raise ConflictError("job_finished", f"The job {self.id} has already {self.status}; it cannot be cancelled.")
        return self._ended("cancelled", progress=self.progress.model_copy(update={"message": None}))

    def _ended(self, status: JobStatus, **changes: Any) -> Self:
        return self._changed(status=status, owner=None, finished_at=now(), **changes)

    def _changed(self, **changes: Any) -> Self:
        return self.model_copy(update={**changes, "revision": self.revision + 1})
