"""What nothing needs any more."""

from collections.abc import Callable, Container, Iterator
from datetime import datetime
from itertools import islice
from typing import NamedTuple, TypeVar

from fitline.store.paging import RecordPage
from fitline.store.records import Record, datasets_of
from fitline.store.repository import Repository

R = TypeVar("R", bound=Record)

_PAGE_SIZE = 200


class Unneeded(NamedTuple):
    models: list[str]
    datasets: list[str]
    jobs: list[str]

    def among(self, record_ids: Container[str]) -> "Unneeded":
        """With only those of its models and datasets."""
        models, datasets = ([key for key in keys if key in record_ids] for keys in (self.models, self.datasets))
        return Unneeded(models, datasets, self.jobs)


class _Entry(NamedTuple):
    """`may_go` says that the record is old enough and, if it is a dataset, has no name."""

    may_go: bool
    needs: tuple[str, ...] = ()


class Inventory:
    """Every model, dataset and job: whether it dates from before `cutoff`, and the datasets that it needs.

    Reading them all takes too long for a transaction, which other writers wait for. So they are read beforehand, and
    `unneeded` adds only what has come since. What it misses can only keep more: a job ends, a dataset loses its name.
    """

    def __init__(self, repository: Repository, cutoff: datetime) -> None:
        self._repository = repository
        self._cutoff = cutoff
        self._models: dict[str, _Entry] = {}
        self._datasets: dict[str, _Entry] = {}
        self._jobs: dict[str, _Entry] = {}

    def read(self) -> Iterator[bool]:
        """Read the records that are not known yet, a page at each step."""
        repository = self._repository
        cutoff = self._cutoff
        yield from _read_new(
            self._jobs,
            lambda cursor: repository.list_jobs(_PAGE_SIZE, cursor, None),
            lambda job: _Entry(job.finished_at is not None and job.finished_at <= cutoff, datasets_of(job.spec)),
        )
        yield from _read_new(
            self._models,
            lambda cursor: repository.list_models(_PAGE_SIZE, cursor, None, None),
            # An imported model's spec names the datasets of another service.
            lambda model: _Entry(model.created_at <= cutoff, datasets_of(model.spec) if model.dataset_id else ()),
        )
        yield from _read_new(
            self._datasets,
            lambda cursor: repository.list_datasets(_PAGE_SIZE, cursor),
            lambda dataset: _Entry(dataset.created_at <= cutoff and not dataset.names),
        )

    def unneeded(self, keep: int) -> Unneeded:
        """What may be deleted, which stays true for as long as the transaction that this is called in."""
        for _ in self.read():
            pass
        existing = self._repository.resolve_models(self._models)
        held = set(self._latest_holders(max(keep, 1), existing))
        models = {key for key, entry in self._models.items() if entry.may_go and key not in held}
        kept = [entry for key, entry in self._models.items() if key not in models]
        kept += [entry for entry in self._jobs.values() if not entry.may_go]
        needed = {dataset for entry in kept for dataset in entry.needs}
        return Unneeded(
            [key for key in self._models if key in models],
            [key for key, entry in self._datasets.items() if entry.may_go and key not in needed],
            [key for key, entry in self._jobs.items() if entry.may_go],
        )

    def _latest_holders(self, keep: int, existing: dict[str, str]) -> Iterator[str]:
        names = self._repository.list_names(_PAGE_SIZE, "")
        while names:
            for history in self._repository.histories(names).values():
                holders = (move.model_id for move in history if move.model_id is not None)
                yield from islice(filter(existing.__contains__, dict.fromkeys(holders)), keep)
            names = self._repository.list_names(_PAGE_SIZE, names[-1])


def _read_new(
    known: dict[str, _Entry], page_at: Callable[[str | None], RecordPage[R]], entry_of: Callable[[R], _Entry]
) -> Iterator[bool]:
    """Pages come newest first, so the first known record ends the new ones."""
    cursor = None
    while True:
        page = page_at(cursor)
        new = {record.id: entry_of(record) for record in page.items if record.id not in known}
        known.update(new)
        yield True
        if len(new) < len(page.items) or (cursor := page.next) is None:
            return
