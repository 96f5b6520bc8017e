"""The computing behind the operations, as tasks for the executor.

Worker processes import this file, so it stays clear of FastAPI.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

import orjson

from fitline.api.codecs import media_types, output
from fitline.api.codecs.rows import Rows
from fitline.errors import Remedy, TooLargeError
from fitline.execution import cost
from fitline.execution.cost import Budget
from fitline.jobs.cluster import open_engine
from fitline.limits import Limits
from fitline.prediction import comparison
from fitline.prediction.model import FittedModel
from fitline.prediction.predictor import Predictor
from fitline.report.compose import compose_report
from fitline.schemas.comparison import Comparison
from fitline.schemas.predict import PredictOptions
from fitline.schemas.results import Diagnostics
from fitline.store.files import DatasetFile, DetailsFile
from fitline.store.segments import Appended, append_rows
from fitline.store.served import ServedModel
from fitline.tables.batch import InputBatch
from fitline.tables.ingest import Ingested, ingest
from fitline.tables.options import ReadOptions
from fitline.tables.reader import BatchReader
from fitline.tables.storage.reading import rows_as_json

T = TypeVar("T")
ReaderOf = Callable[[Predictor], BatchReader]
BatchWork = Callable[[Predictor, Iterable[InputBatch]], T]

_last_predictor: dict[str, Predictor] = {}


class PredictorTask(Generic[T]):
    """A task that needs a model's predictor. Sent to a worker process, it builds its own there."""

    def __init__(self, served: ServedModel, limits: Limits, work: Callable[[Predictor, Budget], T]) -> None:
        self._served = served
        self._limits = limits
        self._work = work

    def __call__(self, budget: Budget) -> T:
        return self._work(self._served.predictor, budget)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial, (_in_worker, self._served.model, self._served.details, self._limits, self._work)


def _in_worker(
    model: FittedModel, details: DetailsFile, limits: Limits, work: Callable[[Predictor, Budget], T], budget: Budget
) -> T:
    """A PredictorTask in a worker process, which keeps the predictor of the last model that it was asked about."""
    if details.model_id not in _last_predictor:
        _last_predictor.clear()
        _last_predictor[details.model_id] = Predictor(model, details.load, limits)
    return work(_last_predictor[details.model_id], budget)


def upload(
    body: Path, content_type: str | None, options: ReadOptions, destination: Path, limits: Limits, budget: Budget
) -> Ingested:
    with budget.reading(limits) as lowered:
        return ingest(body, content_type, options, destination, lowered)


def append(
    file: DatasetFile, body: Path, content_type: str | None, options: ReadOptions, destination: Path, budget: Budget
) -> Appended:
    with budget.reading(file.limits) as lowered:
        return append_rows(file, body, content_type, options, destination, lowered)


def input_reader(predictor: Predictor) -> BatchReader:
    return predictor.reader(PredictOptions())


def evaluation_reader(predictor: Predictor) -> BatchReader:
    return predictor.evaluation_reader


def on_rows(reader_of: ReaderOf, work: BatchWork[T], rows: Rows, predictor: Predictor, budget: Budget) -> T:
    def claimed(batches: Iterable[InputBatch]) -> Iterator[InputBatch]:
        n_rows = 0
        for batch in batches:
            n_rows += len(batch.numbers)
            budget.claim(cost.prediction_cells(predictor, n_rows))
            yield batch

    return rows.read(reader_of(predictor), budget, lambda batches: work(predictor, claimed(batches)))


def compare(models: Iterable[tuple[FittedModel, DetailsFile]], file: DatasetFile) -> Comparison:
    candidates = [(details.model_id, Predictor(model, details.load, file.limits)) for model, details in models]
    return comparison.compare(candidates, comparison.batches_of(candidates, file.source()))


def diagnose(model: FittedModel, details: DetailsFile, file: DatasetFile, limits: Limits) -> Diagnostics:
    from fitline.inference import diagnostics  # It imports Numba, which the server must not.

    with open_engine(file.reach.scheduler) as engine:
        return diagnostics.diagnose(model, details.load(), file.source(), limits, engine)


def report(
    details: DetailsFile,
    data: DatasetFile,
    validation: DatasetFile | None,
    other: FittedModel | None,
    limits: Limits,
    predictor: Predictor,
    _: Budget,
) -> bytes:
    held_out = validation.source() if validation else None
    return compose_report(
        details.model_id, predictor, details.load(), data.source(), held_out, other, data.record.truth, limits
    )


def history(details: DetailsFile) -> bytes:
    return details.load().history().model_dump_json().encode()


def rows(file: DatasetFile, offset: int, limit: int, media_type: str, budget: Budget) -> bytes | Path:
    table = file.rows(offset, limit)
    # Texts may be of any length, and JSON repeats the names in every row.
    size = table.nbytes + (media_type == media_types.JSON) * table.num_rows * sum(map(len, table.column_names))
    for name in ("max_answer_bytes", "max_buffered_bytes"):  # A page is built in memory.
        if size > getattr(file.limits, name):
            detail = f"These rows have more bytes than {file.limits.describe(name)}."
            raise TooLargeError("limit_exceeded", detail, Remedy(parameter="limit"), advice="Ask for a lower `limit`.")
    budget.claim(size // cost.BYTES_PER_CELL)
    if media_type == media_types.JSON:
        return orjson.dumps({"rows": rows_as_json(table), "offset": offset, "n_rows": file.record.n_rows})
    return output.as_table(table, media_type, None)
