"""The codec of `/predict`."""

import json
from pathlib import Path
from typing import Any

import msgspec
import orjson

from fitline.api.codecs import media_types, output
from fitline.api.codecs.base import EncodedPredictions
from fitline.execution import cost
from fitline.execution.cost import Budget
from fitline.limits import Limits
from fitline.prediction.predicted import PredictedBatch
from fitline.prediction.predictor import Predictor
from fitline.schemas.predict import PredictOptions
from fitline.tables.batch import InputBatch
from fitline.tables.formats import is_packed
from fitline.tables.options import ReadOptions
from fitline.tables.reader import BatchReader

_HEADER_BYTES = 3_000


def read_batch(
    reader: BatchReader,
    body: bytes | Path,
    content_type: str | None,
    options: ReadOptions,
    limits: Limits,
    budget: Budget,
) -> InputBatch:
    """A table's rows. Only the quick reader's work is bounded by the body's size."""
    if isinstance(body, bytes):
        cells = len(body) // cost.BYTES_PER_CELL
        budget.claim(cells, body[:1])
        if (batch := reader.read_quickly(body, content_type, options)) is not None:
            return batch
        # The key for predicting is the lesser one, so what it sends is not unpacked in the server's own process.
        budget.claim(cells, isolated=is_packed(body))
    with budget.reading(limits) as lowered:
        return reader.within(lowered).read(body, content_type, options)


class TableCodec(msgspec.Struct, gc=False):
    """`/predict`: a table in, and JSON, CSV or Arrow out."""

    model_id: str
    body: bytes | Path
    content_type: str | None
    reading: ReadOptions
    options: PredictOptions
    media_type: str
    limits: Limits

    def decode(self, predictor: Predictor, budget: Budget) -> tuple[InputBatch, PredictOptions]:
        reader = predictor.reader(self.options)
        return read_batch(reader, self.body, self.content_type, self.reading, self.limits, budget), self.options

    def encode(self, predictions: PredictedBatch, n_rows: int, spool: Path | None) -> EncodedPredictions:
        if self.media_type == media_types.JSON:
            document = {"model_id": self.model_id, **predictions.as_json()}
            return EncodedPredictions(output.as_json(document, spool), media_types.JSON, n_rows)
        warnings = [notice.as_json() for notice in predictions.warnings]
        metadata: dict[str, str | bytes] = {
            "model_id": self.model_id,
            "target": predictions.target,
            "warnings": orjson.dumps(warnings),
        }
        content = output.as_table(predictions.as_table(metadata), self.media_type, spool)
        headers = (
            (b"x-model-id", self.model_id.encode()),
            (b"x-warnings", _for_a_header(warnings) if warnings else b"[]"),
        )
        return EncodedPredictions(content, self.media_type, n_rows, headers)


def _for_a_header(warnings: list[dict[str, Any]]) -> bytes:
    """JSON in printable ASCII, so that users' text is safe, and short enough for the 4 kB that proxies allow."""
    text = json.dumps(warnings)
    if len(text) > _HEADER_BYTES:
        warnings = [warning | {"message": warning["message"][:60] + "…"} for warning in warnings]
        text = json.dumps(warnings)
    if len(text) > _HEADER_BYTES:  # Some come once for each column.
        text = json.dumps(list({warning["code"]: warning for warning in warnings}.values()))
    return text.encode()
