"""What any repository does. A `reference` is an id or a name."""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from typing import Protocol

from fitline.schemas.names import Move
from fitline.schemas.resources import JobStatus
from fitline.schemas.results import Progress
from fitline.store.headers import DatasetHeader, ModelHeader
from fitline.store.moves import NameHolder
from fitline.store.paging import RecordPage
from fitline.store.receipts import Receipt
from fitline.store.records import DatasetRecord, JobRecord, ModelRecord
from fitline.store.traffic import Traffic

Transition = Callable[[JobRecord], JobRecord]
# A tag's key, and its value or None for any.
Tag = tuple[str, str | None]


class Repository(Protocol):
    """Every operation blocks, is atomic and may be called from any thread. An unknown reference is a NotFoundError.

    One clock orders all that is added. A name remembers when it was asked for (at once, or when its job was accepted)
    and never moves to an earlier request. Unless forced, it never moves to a model of another target either.
    Each move of a model's name is recorded with `by`, the label of whoever asked for it.
    """

    @property
    def traffic(self) -> Traffic: ...

    def transaction(self) -> AbstractContextManager[object]:
        """This thread's operations in the block are one: no other write comes between, and a crash keeps all or none.

        An error undoes nothing in memory, so refuse before writing.
        """

    def add_dataset(self, dataset: DatasetRecord, name: str | None) -> DatasetRecord: ...

    def get_dataset(self, reference: str) -> DatasetRecord: ...

    def list_datasets(self, limit: int, cursor: str | None) -> RecordPage[DatasetHeader]: ...

    def delete_dataset(self, reference: str) -> None:
        """Its names go with it. Its models stay."""

    def dataset_files(self, dataset_ids: Collection[str]) -> dict[str, bool]:
        """The ids of the files that hold these datasets' rows, each with whether another dataset needs it too."""

    def add_model(
        self, model: ModelRecord, name: str | None, force: bool = False, by: str | None = None
    ) -> ModelRecord: ...

    def get_model(self, reference: str) -> ModelRecord: ...

    def get_model_header(self, reference: str) -> ModelHeader: ...

    def list_models(
        self, limit: int, cursor: str | None, name: str | None, dataset: str | None, tags: Collection[Tag] = ()
    ) -> RecordPage[ModelHeader]:
        """`name` finds its past holders too. `dataset` is a reference, or the id of a deleted dataset."""

    def delete_model(self, model_id: str, reference: str, force: bool, by: str | None = None) -> None:
        """Delete the model that `reference` was seen to mean. If it holds any other name, that needs `force`."""

    def holder(self, name: str) -> NameHolder | None: ...

    def put_name(
        self, reference: str, name: str, force: bool = False, by: str | None = None, rollback: bool = False
    ) -> ModelRecord:
        """Giving a name to its holder is no move."""

    def delete_name(self, reference: str, name: str, by: str | None = None) -> None: ...

    def list_names(self, limit: int, after: str) -> list[str]:
        """The names that models hold, in order, from the first that sorts after `after`."""

    def histories(self, names: Collection[str]) -> dict[str, list[Move]]:
        """Every move of each name, newest first. Names that no model ever held are left out."""

    def resolve_models(self, references: Collection[str]) -> dict[str, str]:
        """The id that each reference means. Unknown ones are left out."""

    def models_changed_at(self) -> int:
        """The clock's reading when a model or a model's name last came or went."""

    def names_given(self, since: int) -> list[str] | None:
        """The models' names given after that reading of the clock. None if a model or name may have been removed."""

    def recent_models(self, since: int, limit: int) -> list[str]:
        """The latest `limit` names given, then the latest `limit` ids added, after that reading of the clock."""

    def holds(self, record_id: str) -> bool:
        """Whether this id's file is a model's or holds a dataset's rows, once every write in flight has ended."""

    def add_job(self, job: JobRecord, max_queued: int) -> bool:
        """Queue the job, unless that many wait already."""

    def get_jobs(self, job_ids: Collection[str]) -> list[JobRecord]:
        """Those that exist."""

    def list_jobs(self, limit: int, cursor: str | None, status: JobStatus | None) -> RecordPage[JobRecord]: ...

    def count_jobs(self, status: JobStatus) -> int: ...

    def claim_job(self, owner: str, among: Collection[str] | None, short_only: bool = False) -> JobRecord | None:
        """Start the oldest queued job, of all or of those given."""

    def change_job(self, job_id: str, transition: Transition, durable: bool) -> JobRecord:
        """Store what `transition` makes of the job. Unless `durable`, a power cut may undo that."""

    def complete_job(self, job_id: str, claim: int, model: ModelRecord, progress: Progress) -> JobRecord:
        """Add the job's model, move its name and mark it succeeded, all only if `claim` still holds the job."""

    def delete_records(
        self, model_ids: Collection[str], dataset_ids: Collection[str], job_ids: Collection[str]
    ) -> None:
        """Delete, where they still exist, models and datasets that hold no name and jobs that have ended."""

    def receipt(self, key: str, since: float) -> Receipt | None:
        """The receipt under this key, unless it was written before `since`."""

    def add_receipt(self, receipt: Receipt, since: float) -> None:
        """Those written before `since` are deleted."""
