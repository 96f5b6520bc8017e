"""From a request's body to its encoded predictions, in any protocol. Worker processes import this."""

import json
from pathlib import Path
from typing import Any, Protocol

import msgspec
import orjson

from fitline.api.codecs import media_types, output
from fitline.errors import TooLargeError
from fitline.execution import cost
from fitline.execution.cost import Budget
from fitline.execution.spool import spool_for
from fitline.limits import Limits
from fitline.prediction.predicted import PredictedBatch
from fitline.prediction.predictor import Predictor
from fitline.schemas.predict import PredictOptions
from fitline.tables.batch import InputBatch
from fitline.tables.formats import is_packed
from fitline.tables.options import ReadOptions
from fitline.tables.reader import BatchReader

_HEADER_BYTES = 3_000
_BINARY_VALUE_BYTES = 8
_TEXT_VALUE_BYTES = 20
_TEXT_TYPES = (media_types.JSON, media_types.CSV)


class Answer(msgspec.Struct, gc=False):
    """Encoded predictions. Headers carry what the format has no place for."""

    content: bytes | Path
    media_type: str
    n_rows: int
    headers: tuple[tuple[bytes, bytes], ...] = ()


class Codec(Protocol):
    """One request in one protocol. `media_type` is the answer's, and is known once the request is decoded."""

    media_type: str

    def decode(self, predictor: Predictor, budget: Budget) -> tuple[InputBatch, PredictOptions]: ...

    def encode(self, predictions: PredictedBatch, n_rows: int, spool: Path | None) -> Answer: ...


def predict(codec: Codec, limits: Limits, predictor: Predictor, budget: Budget) -> Answer:
    batch, options = codec.decode(predictor, budget)
    n_rows = len(batch.numbers)
    n_outputs = 3 if options.interval else 1
    if options.explain:
        n_outputs += 1 + len(predictor.model.spec.features or ())
    is_text = codec.media_type in _TEXT_TYPES
    size = n_rows * n_outputs * (_TEXT_VALUE_BYTES if is_text else _BINARY_VALUE_BYTES)
    if size > limits.max_answer_bytes:
        raise _too_large(size, n_rows, is_text, limits)
    cost.claim_predictions(budget, predictor, n_rows, options, codec.media_type, n_outputs)
    spool = spool_for(size, budget, limits)
    return codec.encode(predictor.predict(batch, options), n_rows, spool)


def _too_large(size: int, n_rows: int, is_text: bool, limits: Limits) -> TooLargeError:
    return TooLargeError(
        "limit_exceeded",
        f"The answer would have about {size:,} bytes, over {limits.describe('max_answer_bytes')}. "
        f"Send at most {limits.max_answer_bytes * n_rows // size:,} rows at once"
        + (", or ask for a binary answer." if is_text else "."),
    )


def read_batch(
    reader: BatchReader, body: bytes | Path, sent_as: str | None, options: ReadOptions, limits: Limits, budget: Budget
) -> InputBatch:
    """A table's rows. Only the quick reader's work is bounded by the body's size."""
    if isinstance(body, bytes):
        cells = len(body) // cost.BYTES_PER_CELL
        budget.claim(cells, body[:1])
        if (batch := reader.read_quickly(body, sent_as, options)) is not None:
            return batch
        # The key for predicting is the lesser one, so what it sends is not unpacked in the server's own process.
        budget.claim(cells, isolated=is_packed(body))
    with budget.reading(limits) as lowered:
        return reader.within(lowered).read(body, sent_as, options)


class TableCodec(msgspec.Struct, gc=False):
    """`/predict`: a table in, and JSON, CSV or Arrow out."""

    model_id: str
    body: bytes | Path
    sent_as: str | None
    reading: ReadOptions
    options: PredictOptions
    media_type: str
    limits: Limits

    def decode(self, predictor: Predictor, budget: Budget) -> tuple[InputBatch, PredictOptions]:
        reader = predictor.reader(self.options)
        return read_batch(reader, self.body, self.sent_as, self.reading, self.limits, budget), self.options

    def encode(self, predictions: PredictedBatch, n_rows: int, spool: Path | None) -> Answer:
        if self.media_type == media_types.JSON:
            document = {"model_id": self.model_id, **predictions.as_json()}
            return Answer(output.as_json(document, spool), media_types.JSON, n_rows)
        warnings = [notice.as_json() for notice in predictions.warnings]
        about: dict[str, str | bytes] = {
            "model_id": self.model_id,
            "target": predictions.target,
            "warnings": orjson.dumps(warnings),
        }
        content = output.as_table(predictions.as_table(about), self.media_type, spool)
        headers = (
            (b"x-model-id", self.model_id.encode()),
            (b"x-warnings", _for_a_header(warnings) if warnings else b"[]"),
        )
        return Answer(content, self.media_type, n_rows, headers)


def _for_a_header(warnings: list[dict[str, Any]]) -> bytes:
    """JSON in printable ASCII, so that users' text is safe, and short enough for the 4 kB that proxies allow."""
    text = json.dumps(warnings)
    if len(text) > _HEADER_BYTES:
        text = json.dumps([warning | {"message": warning["message"][:60] + "…"} for warning in warnings])
    return text.encode()
