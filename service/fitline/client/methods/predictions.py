"""The client's methods that show a model new rows: to predict, to score, and to measure drift."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal, TypeVar, Unpack, overload

from fitline.client import files, tables
from fitline.client.bodies import File, body_of
from fitline.client.connection import Reference, id_of, segment
from fitline.client.deferred import pa
from fitline.client.files import Destination
from fitline.client.methods.base import MEDIA_TYPES, ClientBase
from fitline.client.names import Names, as_list
from fitline.client.options import (
    PredictKeywords,
    Read,
    read_query,
)
from fitline.client.progress import watching
from fitline.client.tables import Table
from fitline.errors import NotFoundError, Notice
from fitline.schemas.comparison import Comparison
from fitline.schemas.drift import Drift
from fitline.schemas.results import Evaluation, Progress

if TYPE_CHECKING:
    from numpy.typing import NDArray

T = TypeVar("T")
Row = dict[str, Any]


class PredictionMethods(ClientBase):
    @overload
    def predict(
        self,
        model: Reference,
        table: File | Reference,
        *,
        keep: Names = ...,
        read: Read = ...,
        **options: Unpack[PredictKeywords],
    ) -> Any: ...
    @overload
    def predict(
        self,
        model: Reference,
        table: Sequence[Mapping[str, Any]],
        *,
        keep: Names = ...,
        read: Read = ...,
        **options: Unpack[PredictKeywords],
    ) -> list[Row]: ...
    @overload
    def predict(
        self,
        model: Reference,
        table: Mapping[str, Any],
        *,
        keep: Names = ...,
        read: Read = ...,
        **options: Unpack[PredictKeywords],
    ) -> dict[str, Any]: ...
    @overload
    def predict(
        self,
        model: Reference,
        table: NDArray[Any],
        *,
        keep: Names = ...,
        read: Read = ...,
        **options: Unpack[PredictKeywords],
    ) -> NDArray[Any]: ...
    @overload
    def predict(
        self, model: Reference, table: T, *, keep: Names = ..., read: Read = ..., **options: Unpack[PredictKeywords]
    ) -> T: ...
    def predict(
        self,
        model: Reference,
        table: Reference | Table,
        *,
        keep: Names = (),
        read: Read = None,
        **options: Unpack[PredictKeywords],
    ) -> Any:
        """One row for each of the table's, as the same kind of table; a file or a stored dataset gives Arrow.

        Its columns are `prediction`, `lower` and `upper` with `interval`, and `baseline` and `contribution:FEATURE`
        with `explain`. Before them come the columns to `keep`, or all for `"*"`.
        A NumPy array's columns follow the model's `inputs`.
        """
        answer = self.predict_as("arrow", model, table, keep=keep, read=read, **options)
        return tables.like(table, pa.ipc.open_stream(answer).read_all())

    def predict_as(
        self,
        format: Literal["csv", "json", "arrow"],
        model: Reference,
        table: Reference | Table,
        *,
        keep: Names = (),
        read: Read = None,
        **options: Unpack[PredictKeywords],
    ) -> bytes:
        """The predictions as the service writes them, ready to be saved."""
        response = self._service.send("POST", *self._prediction(format, model, table, keep, read, options))
        notices = response.json()["warnings"] if format == "json" else json.loads(response.headers["x-warnings"])
        self._warn(map(Notice.model_validate, notices))
        return response.content

    def predict_to(
        self,
        destination: Destination,
        model: Reference,
        table: Reference | Table,
        *,
        format: Literal["csv", "arrow"] | None = None,
        keep: Names = (),
        read: Read = None,
        progress: bool | Callable[[Progress], object] = True,
        **options: Unpack[PredictKeywords],
    ) -> None:
        """Write the predictions to a path or a binary file as they come, in bounded memory if the table is a file.

        `format` is CSV, unless the path ends in `.arrow` or `.arrows`. A path is replaced only by a complete answer.
        `progress` is a bar, on a terminal or in a notebook, or a function that is given each update.
        """
        size = files.size_of(table)
        path, query, content, headers = self._prediction(
            files.format_for(destination, format), model, table, keep, read, options
        )
        with files.written_whole(destination) as file, watching(progress, lambda each: each) as show:
            if content is not None and not isinstance(content, bytes):
                content = files.counted(content, size, show, "sending", then="predicting")
            with self._service.streaming("POST", path, query, content, headers) as response:
                files.receive(response, file, show)
        self._warn(map(Notice.model_validate, json.loads(response.headers["x-warnings"])))

    def _prediction(
        self, format: str, model: Reference, table: Reference | Table, keep: Names, read: Read, options: PredictKeywords
    ) -> tuple[str, dict[str, Any], bytes | Iterable[bytes] | None, dict[str, str]]:
        """The request's path, query, content and headers."""
        if tables.lacks_names(table):
            model = self._described(model)
            table = tables.with_names(table, model.inputs)
        dataset = None
        with suppress(NotFoundError):  # Then it was meant for a file, and opening that says what is wrong.
            dataset = self._stored(table)
        query = {**read_query(read), **options, "keep": as_list(keep) or None, "dataset": dataset}
        content, headers = (None, {}) if dataset else body_of(table)
        return f"/models/{segment(model)}/predict", query, content, headers | {"Accept": MEDIA_TYPES[format]}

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
