"""The client's methods for fits and their jobs."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from typing import Any, Unpack

from fitline.client import tables
from fitline.client.connection import Reference, segment
from fitline.client.methods.base import ClientBase, if_possible
from fitline.client.options import (
    FitKeywords,
    Read,
)
from fitline.client.progress import watching
from fitline.client.tables import Table
from fitline.errors import ConflictError, FitlineError
from fitline.schemas.resources import Job, JobStatus, Model, Page
from fitline.schemas.results import Progress

Watcher = Callable[[Job], object]
_POLL_SECONDS = 0.25
_RESTART_SECONDS = 30


class FitMethods(ClientBase):
    def fit(
        self,
        data: Reference | Table,
        target: str | Iterable[Any] = "",
        *,
        name: str | None = None,
        force: bool = False,
        tags: Mapping[str, str] | None = None,
        idempotency_key: str | None = None,
        read: Read = None,
        progress: bool | Watcher = True,
        **options: Unpack[FitKeywords],
    ) -> Model:
        """`submit`, then `wait`. An interruption cancels the job, and a fit that fails leaves no upload behind.

        Under an `idempotency_key` both stay, for the next try to find.
        """
        with watching(progress, _progress_of) as show, ExitStack() as undo:
            job = self._submit(
                undo, data, target, force, idempotency_key, read, dict(**options, name=name, tags=tags or {})
            )
            if idempotency_key is None:
                undo.callback(if_possible, self.cancel, job)
            model_id = self._outcome(job, show)
            undo.pop_all()
        return self._fitted(model_id)

    def submit(
        self,
        data: Reference | Table,
        target: str | Iterable[Any] = "",
        *,
        name: str | None = None,
        force: bool = False,
        tags: Mapping[str, str] | None = None,
        idempotency_key: str | None = None,
        read: Read = None,
        **options: Unpack[FitKeywords],
    ) -> Job:
        """Start a fit, on a stored dataset or on a table, which is uploaded first. So is `validation["dataset"]`.

        A string is a file if one has that path, and otherwise a dataset. `target` is a column, its values or a formula.
        `force` moves `name` even from a model of another target or scale.
        """
        with ExitStack() as undo:
            job = self._submit(
                undo, data, target, force, idempotency_key, read, dict(**options, name=name, tags=tags or {})
            )
            undo.pop_all()
        return job

    def wait(self, job: Reference, *, progress: bool | Watcher = True) -> Model:
        """The job's model, or its error. `progress` is a bar on a terminal, or a function that is given the job."""
        with watching(progress, _progress_of) as show:
            model_id = self._outcome(job if isinstance(job, Job) else self.job(job), show)
        return self._fitted(model_id)

    def job(self, job: Reference, *, wait: float | None = None) -> Job:
        """The job now, or once it has finished or `wait` seconds have passed."""
        return self._service.get(Job, f"/jobs/{segment(job)}", wait=wait)

    def jobs(self, *, status: JobStatus | None = None, limit: int | None = None) -> Iterator[Job]:
        return self._list(Page[Job], "/jobs", limit, status=status)

    def cancel(self, job: Reference) -> Job:
        return self._service.read(Job, self._service.send("POST", f"/jobs/{segment(job)}/cancel"))

    def _submit(
        self,
        undo: ExitStack,
        data: Any,
        target: Any,
        force: bool,
        key: str | None,
        read: Read,
        options: Mapping[str, Any],
    ) -> Job:
        def store(table: Reference | Table, role: str) -> str:
            if stored := self._stored(table):
                return stored
            dataset = self._upload(table, None, read, key and f"{key}/{role}")
            if key is None:
                undo.callback(if_possible, self._delete_dataset, dataset)
            self._warn(dataset.warnings)
            return dataset.id

        data, target = tables.with_named_target(data, target)
        request = dict(**options, dataset=store(data, "dataset"), target=target)
        if isinstance(validation := request.get("validation"), Mapping) and validation.get("dataset") is not None:
            request["validation"] = {**validation, "dataset": store(validation["dataset"], "validation")}
        return self._service.read(Job, self._store("/fit", request, {"force": force or None}, key))

    def _outcome(self, job: Job, show: Watcher | None) -> str:
        """Follow a job to its end, and return its model's id."""
        while not job.finished:
            job = self._next(job, min(_POLL_SECONDS, self._longest_wait) if show else self._longest_wait)
            if show:
                show(job)
        if job.error:
            raise self._worded(job.error.as_error())
        if job.model_id is None:
            raise ConflictError("job_cancelled", f"The job {job.id} was cancelled.")
        return job.model_id

    def _next(self, job: Job, seconds: float) -> Job:
        """Jobs outlive a restart of the service, so the wait for one does too."""
        deadline = time.monotonic() + _RESTART_SECONDS
        while True:
            try:
                return self.job(job, wait=seconds)
            except FitlineError as error:
                if error.status not in (502, 503, 504) or time.monotonic() > deadline:
                    raise
            time.sleep(_POLL_SECONDS)

    def _fitted(self, model_id: str) -> Model:
        model = self._described(model_id)
        self._warn(model.warnings)
        return model


def _progress_of(job: Job) -> Progress:
    """Until a job runs, its status is all there is to tell."""
    if job.status == "running" or job.progress.message:
        return job.progress
    return job.progress.model_copy(update={"message": job.status})
