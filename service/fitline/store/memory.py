"""The repository in plain dictionaries. It keeps nothing after exit."""

import itertools
import threading
from collections import OrderedDict
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from typing import Generic, TypeVar

from fitline.schemas.names import Move
from fitline.schemas.resources import JobStatus
from fitline.schemas.results import Progress
from fitline.store.headers import DatasetHeader, ModelHeader
from fitline.store.moves import NameHolder, check_move, move_to, why_name_stays
from fitline.store.names import Kind, check_deletable, name_not_held, not_found
from fitline.store.paging import RecordPage, page_of, read_cursor
from fitline.store.receipts import Receipt
from fitline.store.records import DatasetRecord, JobRecord, ModelRecord, NamedRecord, Record
from fitline.store.repository import Tag, Transition
from fitline.store.traffic import MemoryTraffic

R = TypeVar("R", bound=Record)
N = TypeVar("N", bound=NamedRecord)


class _Records(Generic[R]):
    """Records of one kind, oldest first."""

    def __init__(self, kind: Kind) -> None:
        self.kind = kind
        self.records: dict[str, R] = {}
        self.positions: dict[str, int] = {}

    def add(self, record: R, position: int) -> None:
        self.records[record.id] = record
        self.positions[record.id] = position

    def get(self, reference: str) -> R:
        if reference not in self.records:
            raise not_found(self.kind, reference)
        return self.records[reference]

    def remove(self, record: R) -> None:
        del self.records[record.id], self.positions[record.id]

    def discard(self, record_ids: Collection[str]) -> None:
        for record_id in self.records.keys() & record_ids:
            self.remove(self.records[record_id])

    def page(self, limit: int, cursor: str | None, wanted: Callable[[R], bool]) -> RecordPage[R]:
        below = read_cursor(self.kind, cursor)
        older = (
            (position, self.records[key]) for key, position in reversed(self.positions.items()) if position < below
        )
        return page_of(self.kind, list(itertools.islice((pair for pair in older if wanted(pair[1])), limit + 1)), limit)


class _NamedRecords(_Records[N]):
    def __init__(self, kind: Kind) -> None:
        super().__init__(kind)
        self.holders: dict[str, str] = {}
        self.asked_at: dict[str, int] = {}

    def resolve(self, reference: str) -> str:
        return self.holders.get(reference, reference)

    def get(self, reference: str) -> N:
        return super().get(self.resolve(reference))

    def give(self, name: str, record_id: str, asked_at: int) -> None:
        if name in self.holders:
            self.take(name)
        self.holders[name] = record_id
        self.asked_at[name] = asked_at
        record = self.records[record_id]
        self.records[record_id] = record.named([*record.names, name])

    def take(self, name: str) -> None:
        del self.asked_at[name]
        record = self.records[self.holders.pop(name)]
        self.records[record.id] = record.named([held for held in record.names if held != name])

    def remove(self, record: N) -> None:
        for name in record.names:
            self.take(name)
        super().remove(record)


class MemoryRepository:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self.traffic = MemoryTraffic()
        self._clock = itertools.count(1)
        self._datasets = _NamedRecords[DatasetRecord]("dataset")
        self._models = _NamedRecords[ModelRecord]("model")
        self._jobs = _Records[JobRecord]("job")
        # The runner looks at these several times a second, however many jobs have finished.
        self._unfinished = _Records[JobRecord]("job")
        self._names_held: dict[str, dict[str, int]] = {}
        self._moves: dict[str, list[Move]] = {}
        self._receipts: OrderedDict[str, Receipt] = OrderedDict()
        self._models_changed_at = 0
        self._removed_at = 0

    def transaction(self) -> AbstractContextManager[object]:
        return self._lock

    def add_dataset(self, dataset: DatasetRecord, name: str | None) -> DatasetRecord:
        with self._lock:
            position = next(self._clock)
            self._datasets.add(dataset, position)
            if name is not None:
                self._datasets.give(name, dataset.id, position)
            return self._datasets.get(dataset.id)

    def get_dataset(self, reference: str) -> DatasetRecord:
        with self._lock:
            return self._datasets.get(reference)

    def list_datasets(self, limit: int, cursor: str | None) -> RecordPage[DatasetHeader]:
        with self._lock:
            return self._datasets.page(limit, cursor, lambda _: True).map(DatasetHeader.of)

    def delete_dataset(self, reference: str) -> None:
        with self._lock:
            self._datasets.remove(self._datasets.get(reference))

    def dataset_files(self, dataset_ids: Collection[str]) -> dict[str, bool]:
        with self._lock:
            files = {key: {each.id for each in record.segments} for key, record in self._datasets.records.items()}
        theirs = set[str]().union(*(files.pop(key, ()) for key in dataset_ids))
        others = set[str]().union(*files.values())
        return {file: file in others for file in theirs}

    def add_model(
        self, model: ModelRecord, name: str | None, force: bool = False, by: str | None = None
    ) -> ModelRecord:
        with self._lock:
            if name is not None and not force:
                check_move(name, self.holder(name), model.target)
            self._models.add(model, self._change_models())
            self._names_held[model.id] = {}
            return model if name is None else self.put_name(model.id, name, force, by)

    def get_model(self, reference: str) -> ModelRecord:
        with self._lock:
            return self._models.get(reference)

    def get_model_header(self, reference: str) -> ModelHeader:
        return ModelHeader.of(self.get_model(reference))

    def list_models(
        self, limit: int, cursor: str | None, name: str | None, dataset: str | None, tags: Collection[Tag] = ()
    ) -> RecordPage[ModelHeader]:
        def wanted(model: ModelRecord) -> bool:
            named = name is None or name in self._names_held[model.id]
            tagged = all(key in model.tags and value in (None, model.tags[key]) for key, value in tags)
            return named and tagged and (dataset is None or model.dataset_id == self._datasets.resolve(dataset))

        with self._lock:
            return self._models.page(limit, cursor, wanted).map(ModelHeader.of)

    def delete_model(self, model_id: str, reference: str, force: bool, by: str | None = None) -> None:
        with self._lock:
            model = self._models.get(model_id)
            check_deletable(reference, model.names, force)
            for name in model.names:
                self.delete_name(model_id, name, by)
            self.delete_records([model_id], [], [])

    def holder(self, name: str) -> NameHolder | None:
        with self._lock:
            if name not in self._models.holders:
                return None
            return NameHolder(ModelHeader.of(self._models.get(name)), self._models.asked_at[name])

    def put_name(
        self, reference: str, name: str, force: bool = False, by: str | None = None, rollback: bool = False
    ) -> ModelRecord:
        with self._lock:
            model = self._models.get(reference)
            if not force:
                check_move(name, self.holder(name), model.target)
            self._name_model(name, model.id, next(self._clock), by, rollback)
            return self._models.get(model.id)

    def delete_name(self, reference: str, name: str, by: str | None = None) -> None:
        with self._lock:
            if name not in self._models.get(reference).names:
                raise name_not_held(reference, name)
            self._models.take(name)
            self._moves[name].append(move_to(None, by))
            self._removed_at = self._change_models()

    def list_names(self, limit: int, after: str) -> list[str]:
        with self._lock:
            return sorted(name for name in self._models.holders if name > after)[:limit]

    def histories(self, names: Collection[str]) -> dict[str, list[Move]]:
        with self._lock:
            return {name: self._moves[name][::-1] for name in names if name in self._moves}

    def resolve_models(self, references: Collection[str]) -> dict[str, str]:
        with self._lock:
            meant = {reference: self._models.resolve(reference) for reference in references}
            return {reference: model_id for reference, model_id in meant.items() if model_id in self._models.records}

    def models_changed_at(self) -> int:
        return self._models_changed_at

    def names_given(self, since: int) -> list[str] | None:
        with self._lock:
            return None if self._removed_at > since else self._names_given(since)

    def recent_models(self, since: int, limit: int) -> list[str]:
        with self._lock:
            ids = itertools.islice(reversed(self._models.positions.items()), limit)
            return self._names_given(since)[:limit] + [model_id for model_id, position in ids if position > since]

    def holds(self, record_id: str) -> bool:
        with self._lock:
            if record_id in self._datasets.records or record_id in self._models.records:
                return True
            return any(each.id == record_id for record in self._datasets.records.values() for each in record.earlier)

    def add_job(self, job: JobRecord, max_queued: int) -> bool:
        with self._lock:
            if self.count_jobs("queued") >= max_queued:
                return False
            self._save_job(job, next(self._clock))
            return True

    def get_jobs(self, job_ids: Collection[str]) -> list[JobRecord]:
        with self._lock:
            return [self._jobs.records[job_id] for job_id in job_ids if job_id in self._jobs.records]

    def list_jobs(self, limit: int, cursor: str | None, status: JobStatus | None) -> RecordPage[JobRecord]:
        with self._lock:
            return self._jobs_with(status).page(limit, cursor, lambda job: status in (None, job.status))

    def count_jobs(self, status: JobStatus) -> int:
        with self._lock:
            return sum(job.status == status for job in self._jobs_with(status).records.values())

    def claim_job(self, owner: str, among: Collection[str] | None, short_only: bool = False) -> JobRecord | None:
        with self._lock:
            for job in self._unfinished.records.values():
                if job.status == "queued" and (among is None or job.id in among) and (job.short or not short_only):
                    return self.change_job(job.id, lambda queued: queued.started(owner), durable=False)
            return None

    def change_job(self, job_id: str, transition: Transition, durable: bool) -> JobRecord:
        with self._lock:
            return self._save_job(transition(self._jobs.get(job_id)), self._jobs.positions[job_id])

    def complete_job(self, job_id: str, claim: int, model: ModelRecord, progress: Progress) -> JobRecord:
        with self._lock:
            job = self._jobs.get(job_id)
            asked_at = self._jobs.positions[job_id]
            if not job.is_held(claim):
                return job
            warnings = [] if job.name is None else why_name_stays(job, asked_at, model, self.holder(job.name))
            model = model.warned(warnings)
            self.add_model(model, None)
            if job.name is not None and not warnings:
                self._name_model(job.name, model.id, asked_at, job.by)
            return self._save_job(job.succeeded(model, progress), asked_at)

    def delete_records(
        self, model_ids: Collection[str], dataset_ids: Collection[str], job_ids: Collection[str]
    ) -> None:
        with self._lock:
            self._models.discard(model_ids)
            self._datasets.discard(dataset_ids)
            self._jobs.discard(job_ids)
            self.traffic.discard(model_ids)
            for model_id in model_ids:
                self._names_held.pop(model_id, None)
                self._removed_at = self._change_models()

    def receipt(self, key: str, since: float) -> Receipt | None:
        with self._lock:
            receipt = self._receipts.get(key)
            return receipt if receipt and receipt.written_at >= since else None

    def add_receipt(self, receipt: Receipt, since: float) -> None:
        with self._lock:
            while self._receipts and next(iter(self._receipts.values())).written_at < since:
                self._receipts.popitem(last=False)
            self._receipts[receipt.key] = receipt

    def _jobs_with(self, status: JobStatus | None) -> _Records[JobRecord]:
        return self._unfinished if status in ("queued", "running") else self._jobs

    def _save_job(self, job: JobRecord, position: int) -> JobRecord:
        self._jobs.add(job, position)
        self._unfinished.add(job, position)
        if job.finished:
            self._unfinished.remove(job)
        return job

    def _names_given(self, since: int) -> list[str]:
        holders = self._models.holders
        return list(itertools.takewhile(lambda name: self._names_held[holders[name]][name] > since, reversed(holders)))

    def _name_model(self, name: str, model_id: str, asked_at: int, by: str | None, rollback: bool = False) -> None:
        if self._models.holders.get(name) != model_id:
            self._moves.setdefault(name, []).append(move_to(model_id, by, rollback))
        self._models.give(name, model_id, asked_at)
        self._names_held[model_id][name] = self._change_models()

    def _change_models(self) -> int:
        self._models_changed_at = next(self._clock)
        return self._models_changed_at
