"""The computing behind the routes. Worker processes import this file, so it stays clear of FastAPI."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeVar

import orjson

from fitline.api import formats
from fitline.jobs.cluster import open_engine
from fitline.limits import Limits
from fitline.modeling.model import Diagnostics, Evaluation, Model
from fitline.modeling.predict import PredictOptions, Predictor
from fitline.report import page
from fitline.report.beside import beside
from fitline.report.contents import contents
from fitline.store.files import DatasetFile, DetailsFile
from fitline.tables.frame import Frame
from fitline.tables.options import ReadOptions
from fitline.tables.stored import rows_as_json

T = TypeVar("T")

_HEADER_BYTES = 3_000

_last_predictor: dict[str, Predictor] = {}


class Upload(NamedTuple):
    """A table as it was sent."""

    body: bytes | Path
    media_type: str | None
    options: ReadOptions


class Answer(NamedTuple):
    """Encoded predictions. Headers carry what the format has no place for."""

    content: bytes
    n_rows: int
    headers: tuple[tuple[bytes, bytes], ...] = ()


def with_predictor(model: Model, details: DetailsFile, limits: Limits, work: Callable[[Predictor], T]) -> T:
    """For a worker process, which keeps the last model that it was asked about."""
    if details.model_id not in _last_predictor:
        _last_predictor.clear()
        _last_predictor[details.model_id] = Predictor(model, details.load, limits)
    return work(_last_predictor[details.model_id])


def predict(model_id: str, upload: Upload, options: PredictOptions, media_type: str, predictor: Predictor) -> Answer:
    return answer(model_id, predictor.reader(options).read(*upload), options, media_type, predictor)


def answer(model_id: str, frame: Frame, options: PredictOptions, media_type: str, predictor: Predictor) -> Answer:
    predictions = predictor.predict(frame, options)
    if media_type == formats.JSON:
        document = {"model_id": model_id, **predictions.as_json()}
        return Answer(orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY), len(frame.numbers))
    warnings = [vars(notice) for notice in predictions.warnings]
    about: dict[str, str | bytes] = {
        "model_id": model_id,
        "target": predictions.target,
        "warnings": orjson.dumps(warnings),
    }
    content = formats.encode(predictions.as_table(about), media_type)
    headers = (b"x-model-id", model_id.encode()), (b"x-warnings", _for_a_header(warnings) if warnings else b"[]")
    return Answer(content, len(frame.numbers), headers)


def _for_a_header(warnings: list[dict[str, str]]) -> bytes:
    """JSON in printable ASCII, so that users' text is safe, and short enough for the 4 kB that proxies allow."""
    text = json.dumps(warnings)
    if len(text) > _HEADER_BYTES:
        text = json.dumps([warning | {"message": warning["message"][:60] + "…"} for warning in warnings])
    return text.encode()


def evaluate_upload(upload: Upload, predictor: Predictor) -> Evaluation:
    return predictor.evaluate([predictor.scoring_reader.read(*upload)])


def evaluate_dataset(file: DatasetFile, predictor: Predictor) -> Evaluation:
    return predictor.evaluate(predictor.scoring_reader.frames(file.source()))


def diagnose(model: Model, details: DetailsFile, file: DatasetFile, limits: Limits) -> Diagnostics:
    from fitline.modeling import diagnostics  # It imports Numba, which the server must not.

    with open_engine(file.reach.scheduler) as engine:
        return diagnostics.diagnose(model, details.load(), file.source(), limits, engine)


def report(
    details: DetailsFile,
    data: DatasetFile,
    second: DatasetFile | None,
    other: Model | None,
    limits: Limits,
    predictor: Predictor,
) -> bytes:
    shown = contents(predictor, details.load(), data.source(), second.source() if second else None, limits)
    return page.render(details.model_id, shown | {"beside": beside(predictor.model, other, data.record.truth)})


def history(details: DetailsFile) -> bytes:
    return details.load().history().model_dump_json().encode()


def rows(file: DatasetFile, offset: int, limit: int, media_type: str) -> bytes:
    table = file.rows(offset, limit)
    if media_type == formats.JSON:
        return orjson.dumps({"rows": rows_as_json(table), "offset": offset, "n_rows": file.record.n_rows})
    return formats.encode(table, media_type)
