"""The public API, one method for each thing that it does."""

import json
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from itertools import islice
from pathlib import Path
from typing import Any, Literal, Self, TypeVar, Unpack, overload

import httpx
import pyarrow as pa
from numpy.typing import NDArray

from fitline.client import tables
from fitline.client.bodies import ARROW, JSON, File, Importable, body_of, model_document
from fitline.client.connection import Connection, Reference, id_of, segment
from fitline.client.names import Names, as_list
from fitline.client.notices import OnWarning, warn
from fitline.client.options import (
    FitKeywords,
    Label,
    PredictKeywords,
    Read,
    SyntheticKeywords,
    as_json,
    as_label,
    read_query,
)
from fitline.client.progress import watching
from fitline.client.tables import Table
from fitline.errors import ConflictError, FitlineError, InvalidError, NotFoundError, Notice, quoted
from fitline.schemas.comparison import Comparison
from fitline.schemas.drift import Drift
from fitline.schemas.groups import Group
from fitline.schemas.levels import LevelEffect
from fitline.schemas.names import Name
from fitline.schemas.predict import ScaleName
from fitline.schemas.pruning import Pruned
from fitline.schemas.questions import Anova, CovarianceMatrix, Effects, JointTest
from fitline.schemas.resources import Dataset, DatasetItem, Health, Job, JobStatus, Model, ModelItem, Page, Stored
from fitline.schemas.results import Diagnostics, Evaluation, History, Metrics, Progress

T = TypeVar("T")
Row = dict[str, float | None]
Watcher = Callable[[Job], object]

_MEDIA_TYPES = {"json": JSON, "csv": "text/csv", "arrow": ARROW}
_PAGE_SIZE = 1000
_POLL_SECONDS = 0.25
_WAIT_SECONDS = 5.0
_RESTART_SECONDS = 30


class Client:
    """A connection to one service, which threads may share.

    `url` and `api_key` default to FITLINE_URL and FITLINE_API_KEY. `timeout` bounds the silence in one request, not the
    length of a fit. Refusals are raised as FitlineError; warnings go to `on_warning`, by default as FitlineWarning.

    A table is a pandas or Polars frame, Arrow, a NumPy array, a list of rows, a dict of columns, one row, or a file:
    its path, its bytes or the open file. `read` says how to read it, where the service asks. Datasets, models and jobs
    are given as themselves, by id or by name.

    A call that stores something carries an idempotency key, so it is stored once. After a lost answer, a 429 or a
    502 to 504 it is tried again, for up to `retry_seconds`. Give `idempotency_key` yourself to extend that to a program
    that is run again.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout: float | None = 600,
        retry_seconds: float = 30,
        on_warning: OnWarning = warn,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        url = url or os.environ.get("FITLINE_URL") or "http://localhost:8000"
        api_key = os.environ.get("FITLINE_API_KEY") if api_key is None else api_key
        self._service = Connection(url, api_key, timeout, transport, retry_seconds)
        self._on_warning = on_warning
        self._longest_wait = min(_WAIT_SECONDS, timeout / 2) if timeout else _WAIT_SECONDS

    def __repr__(self) -> str:
        return f"Client({self._service.url!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._service.close()

    def health(self) -> Health:
        return self._service.get(Health, "/readyz")

    # Datasets

    def upload(
        self,
        table: Table,
        name: str | None = None,
        *,
        columns: Sequence[str] | None = None,
        read: Read = None,
        idempotency_key: str | None = None,
    ) -> Dataset:
        """Store a table. `columns` names those of a NumPy array, which are otherwise `x1`, `x2` and so on."""
        if columns is not None:
            if not tables.lacks_names(table):
                raise TypeError("`columns` is for a NumPy array. This table has names of its own.")
            table = tables.to_arrow(table, list(columns))
        dataset = self._upload(table, name, read, idempotency_key)
        self._warn(dataset.warnings)
        return dataset

    def append(
        self, dataset: Reference, table: Table, *, read: Read = None, idempotency_key: str | None = None
    ) -> Dataset:
        """A new dataset of this one's rows and then the table's. If `dataset` is a name, that moves to the new one."""
        if tables.lacks_names(table):
            table = tables.to_arrow(table, [column.name for column in self.dataset(dataset).columns])
        path = f"/datasets/{segment(dataset)}/rows"
        response = self._service.store(path, read_query(read), *body_of(table), idempotency_key)
        self._warn((appended := self._service.read(Dataset, response)).warnings)
        return appended

    def synthetic(
        self, kind: Literal["linear", "polynomial"], name: str | None = None, **options: Unpack[SyntheticKeywords]
    ) -> Dataset:
        """Have the service draw a table from a known model, whose coefficients are its `truth`."""
        return self._service.read(Dataset, self._store("/datasets/synthetic", {"kind": kind, "name": name, **options}))

    def register(self, uri: str, name: str | None = None, *, read: Read = None) -> Dataset:
        """Use Parquet files where they lie. `uri` is a path or URL as the service sees it, under its data roots."""
        response = self._store("/datasets/external", {"uri": uri, "name": name}, read_query(read))
        self._warn((dataset := self._service.read(Dataset, response)).warnings)
        return dataset

    def dataset(self, dataset: Reference) -> Dataset:
        return self._service.get(Dataset, f"/datasets/{segment(dataset)}")

    def datasets(self, *, limit: int | None = None) -> Iterator[DatasetItem]:
        return self._list(Page[DatasetItem], "/datasets", limit)

    def rows(self, dataset: Reference, offset: int = 0, limit: int = 100) -> pa.Table:
        path = f"/datasets/{segment(dataset)}/rows"
        query = {"offset": offset, "limit": limit}
        return pa.ipc.open_stream(self._service.send("GET", path, query, headers={"Accept": ARROW}).content).read_all()

    def delete_dataset(self, dataset: Reference) -> None:
        self._service.send("DELETE", f"/datasets/{segment(dataset)}")

    # Fits and their jobs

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
                undo.callback(_if_possible, self.cancel, job)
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

    # Predictions

    @overload
    def predict(
        self, model: Reference, table: File, *, read: Read = ..., **options: Unpack[PredictKeywords]
    ) -> Any: ...
    @overload
    def predict(
        self,
        model: Reference,
        table: Sequence[Mapping[str, Any]],
        *,
        read: Read = ...,
        **options: Unpack[PredictKeywords],
    ) -> list[Row]: ...
    @overload
    def predict(
        self, model: Reference, table: Mapping[str, Any], *, read: Read = ..., **options: Unpack[PredictKeywords]
    ) -> dict[str, Any]: ...
    @overload
    def predict(
        self, model: Reference, table: NDArray[Any], *, read: Read = ..., **options: Unpack[PredictKeywords]
    ) -> NDArray[Any]: ...
    @overload
    def predict(self, model: Reference, table: T, *, read: Read = ..., **options: Unpack[PredictKeywords]) -> T: ...

    def predict(self, model: Reference, table: Table, *, read: Read = None, **options: Unpack[PredictKeywords]) -> Any:
        """One row for each of the table's, as the same kind of table; a file gives Arrow.

        Its columns are `prediction`, `lower` and `upper` with `interval`, and `baseline` and `contribution:FEATURE`
        with `explain`. A NumPy array's columns follow the model's `inputs`.
        """
        answer = self.predict_as("arrow", model, table, read=read, **options)
        return tables.like(table, pa.ipc.open_stream(answer).read_all())

    def predict_as(
        self,
        format: Literal["csv", "json", "arrow"],
        model: Reference,
        table: Table,
        *,
        read: Read = None,
        **options: Unpack[PredictKeywords],
    ) -> bytes:
        """The predictions as the service writes them, ready to be saved."""
        if tables.lacks_names(table):
            model = self._described(model)
            table = tables.with_names(table, model.inputs)
        content, headers = body_of(table)
        path = f"/models/{segment(model)}/predict"
        query = {**read_query(read), **options}
        response = self._service.send("POST", path, query, content, headers | {"Accept": _MEDIA_TYPES[format]})
        notices = response.json()["warnings"] if format == "json" else json.loads(response.headers["x-warnings"])
        self._warn(map(Notice.model_validate, notices))
        return response.content

    def evaluate(
        self,
        model: Reference,
        data: Reference | Table,
        target: Iterable[Any] | None = None,
        *,
        read: Read = None,
        scale: Literal["original"] | None = None,
    ) -> Evaluation:
        """Scores on a stored dataset or a table.

        Where the table lacks the target's column, `target` gives its values: prices, for a model of `log(price)`.
        """
        if target is not None:
            model = self._described(model)
            data = tables.with_target(tables.with_names(data, model.inputs), target, model.target_column)
        response = self._post_rows(f"/models/{segment(model)}/metrics", data, read, scale=scale)
        scores = self._service.read(Evaluation, response)
        self._warn(scores.warnings)
        return scores

    def drift(
        self, model: Reference, data: Reference | Table | None = None, *, days: int | None = None, read: Read = None
    ) -> Drift:
        """How `data` differs from the training rows; or else, how the rows predicted in the last `days` (7) do."""
        path = f"/models/{segment(model)}/drift"
        if data is None:
            return self._service.read(Drift, self._service.send("GET", path, {"days": days}))
        if days is not None:
            raise TypeError("`days` is for the rows that were predicted. Give it or a table, not both.")
        if tables.lacks_names(data):
            data = tables.with_names(data, self._described(model).inputs)
        return self._service.read(Drift, self._post_rows(path, data, read))

    def compare(self, models: Iterable[Reference], data: Reference | Table, *, read: Read = None) -> Comparison:
        """Each model's scores on the rows that all of them can score, and its difference in loss from the first."""
        with self._as_dataset(data, read) as dataset:
            response = self._post("/models/compare", {"models": list(map(id_of, models)), "dataset": dataset})
        self._warn((comparison := self._service.read(Comparison, response)).warnings)
        return comparison

    # Models

    def model(self, model: Reference) -> Model:
        return self._service.get(Model, f"/models/{segment(model)}")

    def models(
        self,
        *,
        name: str | None = None,
        dataset: Reference | None = None,
        tags: Mapping[str, str | None] | None = None,
        limit: int | None = None,
    ) -> Iterator[ModelItem]:
        """`name` finds its past holders too, and a tag of None stands for any value."""
        wanted = [key if value is None else f"{key}:{value}" for key, value in (tags or {}).items()]
        dataset = id_of(dataset) if dataset else None
        return self._list(Page[ModelItem], "/models", limit, name=name, dataset=dataset, tag=wanted or None)

    def metrics(self, model: Reference) -> Metrics:
        return self._service.get(Metrics, f"/models/{segment(model)}/metrics")

    def history(self, model: Reference) -> History:
        return self._service.get(History, f"/models/{segment(model)}/history")

    def diagnostics(self, model: Reference) -> Diagnostics:
        return self._service.get(Diagnostics, f"/models/{segment(model)}/diagnostics")

    def levels(self, model: Reference, column: str | None = None, *, limit: int | None = None) -> Iterator[LevelEffect]:
        """The effects of one of the sets in a model's `absorb`, in the order of their labels."""
        return self._list(Page[LevelEffect], f"/models/{segment(model)}/levels", limit, column=column)

    def groups(self, model: Reference, *, group: Label = None, limit: int | None = None) -> Iterator[Group]:
        """The fits of a model's groups, in the order of their labels. Here and in each question, `group` picks one."""
        return self._list(Page[Group], f"/models/{segment(model)}/groups", limit, group=as_label(group))

    def anova(self, model: Reference, *, group: Label = None) -> Anova:
        """Whether each feature matters: one test of type II for all its coefficients."""
        return self._service.get(Anova, f"/models/{segment(model)}/anova", group=as_label(group))

    def test(
        self, model: Reference, hypotheses: Names | None = None, *, terms: Names | None = None, group: Label = None
    ) -> JointTest:
        """One test of some equations, such as `"rooms = 10*area"`, or that some features' coefficients are all 0."""
        request = as_json({"hypotheses": as_list(hypotheses), "terms": as_list(terms)})
        query = {"group": as_label(group)}
        response = self._service.send("POST", f"/models/{segment(model)}/test", query, request, {"Content-Type": JSON})
        return self._service.read(JointTest, response)

    def covariance(self, model: Reference, *, group: Label = None) -> CovarianceMatrix:
        return self._service.get(CovarianceMatrix, f"/models/{segment(model)}/covariance", group=as_label(group))

    def effects(self, model: Reference, *, group: Label = None) -> Effects:
        """Each input's average effect on the prediction, over the training rows."""
        found = self._service.get(Effects, f"/models/{segment(model)}/effects", group=as_label(group))
        self._warn(found.warnings)
        return found

    def residuals(
        self, model: Reference, *, offset: int = 0, limit: int | None = None, keep: Names = (), group: Label = None
    ) -> pa.Table:
        """The residual, leverage and influence of each row of the model's dataset, after the columns to `keep`."""
        content = self.residuals_as("arrow", model, offset=offset, limit=limit, keep=keep, group=group)
        return pa.ipc.open_stream(content).read_all()

    def residuals_as(
        self,
        format: Literal["csv", "json", "arrow"],
        model: Reference,
        *,
        offset: int = 0,
        limit: int | None = None,
        keep: Names = (),
        group: Label = None,
    ) -> bytes:
        """The residuals as the service writes them, ready to be saved."""
        query = {"offset": offset, "limit": limit, "keep": as_list(keep), "group": as_label(group)}
        path = f"/models/{segment(model)}/residuals"
        return self._service.send("GET", path, query, headers={"Accept": _MEDIA_TYPES[format]}).content

    def summary(self, model: Reference, *, group: Label = None) -> str:
        """The text table of coefficients and scores."""
        return self._service.send("GET", f"/models/{segment(model)}/summary", {"group": as_label(group)}).text

    def report(self, model: Reference, *, beside: Reference | None = None) -> str:
        """A page of plots, as HTML. `beside` is another model to compare it with."""
        query = {"beside": None if beside is None else id_of(beside)}
        return self._service.send("GET", f"/models/{segment(model)}/report", query).text

    def export(
        self,
        model: Reference,
        format: Literal["json", "onnx", "sql"] = "json",
        *,
        dialect: str | None = None,
        scale: ScaleName | None = None,
    ) -> bytes:
        path = f"/models/{segment(model)}/export"
        return self._service.send("GET", path, {"format": format, "dialect": dialect, "scale": scale}).content

    def import_model(
        self, export: Importable, name: str | None = None, *, force: bool = False, idempotency_key: str | None = None
    ) -> Model:
        """Store a model of the library's, a JSON export, or plain coefficients. `force` is as in `give_name`."""
        content = body_of(model_document(export)).content
        query = {"name": name, "force": force or None}
        response = self._service.store("/models/import", query, content, {"Content-Type": JSON}, idempotency_key)
        return self._service.read(Model, response)

    def delete_model(self, model: Reference, *, force: bool = False) -> None:
        """Unless it is given by name, a model that holds a name takes `force`."""
        self._service.send("DELETE", f"/models/{segment(model)}", {"force": force})

    def prune(self, *, older_than_days: float = 30, keep: int = 5, dry_run: bool = False) -> Pruned:
        """Of what is that old, delete ended jobs, models but for each name's last `keep`, and unused datasets."""
        request = {"older_than_days": older_than_days, "keep": keep, "dry_run": dry_run}
        return self._service.read(Pruned, self._store("/prune", request))

    # Models' names

    def give_name(
        self,
        model: Reference,
        name: str,
        *,
        force: bool = False,
        if_better_on: Reference | Table | None = None,
        read: Read = None,
    ) -> Model:
        """Move a name to this model. From a model of another target or scale, that takes `force`.

        With `if_better_on`, the model must beat the name's holder on those rows, or the error's code is `not_better`.
        """
        path = f"/models/{segment(model)}/names/{segment(name)}"
        with nullcontext() if if_better_on is None else self._as_dataset(if_better_on, read) as dataset:
            response = self._service.send("PUT", path, {"force": force or None, "if_better_on": dataset})
        return self._service.read(Model, response)

    def remove_name(self, model: Reference, name: str) -> None:
        self._service.send("DELETE", f"/models/{segment(model)}/names/{segment(name)}")

    def name(self, name: str) -> Name:
        """The model that holds a name, and every move of it, newest first."""
        return self._service.get(Name, f"/names/{segment(name)}")

    def names(self, *, limit: int | None = None) -> Iterator[Name]:
        return self._list(Page[Name], "/names", limit)

    def rollback(self, name: str, *, force: bool = False, idempotency_key: str | None = None) -> Name:
        """Undo a name's latest move that is not undone yet. `force` is as in `give_name`."""
        response = self._service.store(
            f"/names/{segment(name)}/rollback", {"force": force or None}, key=idempotency_key
        )
        return self._service.read(Name, response)

    def _described(self, model: Reference) -> Model:
        """Requests then go by its id, so a name that moves meanwhile cannot mix up two models' columns."""
        return model if isinstance(model, Model) else self.model(model)

    def _post(self, path: str, request: Mapping[str, Any], query: Mapping[str, Any] | None = None) -> httpx.Response:
        return self._service.send("POST", path, query, as_json(request), {"Content-Type": JSON})

    def _store(
        self, path: str, request: Mapping[str, Any], query: Mapping[str, Any] | None = None, key: str | None = None
    ) -> httpx.Response:
        return self._service.store(path, query, as_json(request), {"Content-Type": JSON}, key)

    def _warn(self, notices: Iterable[Notice]) -> None:
        for notice in notices:
            self._on_warning(notice)

    def _list(self, kind: type[Page[T]], path: str, limit: int | None, **query: object) -> Iterator[T]:
        """Each page is fetched as it is reached."""

        def items(cursor: str | None = None) -> Iterator[T]:
            while True:
                page = self._service.get(kind, path, limit=min(limit or _PAGE_SIZE, _PAGE_SIZE), cursor=cursor, **query)
                yield from page.items
                if (cursor := page.next) is None:
                    return

        return islice(items(), limit)

    def _post_rows(self, path: str, data: Reference | Table, read: Read, **query: Any) -> httpx.Response:
        if dataset := self._stored(data):
            return self._service.send("POST", path, {**query, "dataset": dataset})
        return self._service.send("POST", path, query | read_query(read), *body_of(data))

    def _upload(self, table: Table, name: str | None, read: Read, key: str | None = None) -> Dataset:
        response = self._service.store("/datasets", {**read_query(read), "name": name}, *body_of(table), key)
        return self._service.read(Dataset, response)

    @contextmanager
    def _as_dataset(self, data: Reference | Table, read: Read) -> Iterator[str]:
        """The id or name of a dataset. A table is uploaded, and deleted after the block."""
        if stored := self._stored(data):
            yield stored
            return
        dataset = self._upload(data, None, read)
        try:
            self._warn(dataset.warnings)
            yield dataset.id
        finally:
            _if_possible(self.delete_dataset, dataset)

    def _stored(self, data: Reference | Table) -> str | None:
        """The id or name, if this is a stored dataset and not a table."""
        if isinstance(data, Stored):
            return data.id
        if not isinstance(data, str) or _is_path(data):
            return None
        if "/" not in data and "." not in data:
            return data
        with suppress(NotFoundError, InvalidError):
            return self.dataset(data).id
        raise NotFoundError("dataset_not_found", f"There is no file or dataset {quoted(data, 200)}.")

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
                undo.callback(_if_possible, self.delete_dataset, dataset)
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
            raise job.error.as_error()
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
        model = self.model(model_id)
        self._warn(model.warnings)
        return model


def _progress_of(job: Job) -> Progress:
    """Until a job runs, its status is all there is to tell."""
    if job.status == "running" or job.progress.message:
        return job.progress
    return job.progress.model_copy(update={"message": job.status})


def _is_path(text: str) -> bool:
    """Pipes count, as in the shell's `<(zcat houses.csv.gz)`."""
    path = Path(text).expanduser()
    return path.exists() and not path.is_dir()


def _if_possible(undo: Callable[[Reference], object], stored: Stored) -> None:
    """For cleaning up after a failure, which a second one must not hide."""
    with suppress(FitlineError):
        undo(stored)
