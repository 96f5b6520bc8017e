"""The codec of `/predict`, for a body that is answered in one piece."""

import json
from pathlib import Path
from typing import Any

import msgspec
import orjson

from fitline.api.codecs import media_types, output
from fitline.api.codecs.base import EncodedPredictions
from fitline.api.codecs.rows import BodyRows
from fitline.errors import Notice
from fitline.execution.cost import Budget
from fitline.prediction.predicted import PredictedBatch
from fitline.prediction.predictor import Predictor
from fitline.schemas.predict import PredictOptions
from fitline.tables.batch import InputBatch

_HEADER_BYTES = 3_000


class TableCodec(msgspec.Struct, gc=False):
    """`/predict`: a table in, and JSON, CSV or Arrow out."""

    model_id: str
    rows: BodyRows
    options: PredictOptions
    media_type: str

    def decode(self, predictor: Predictor, budget: Budget) -> tuple[InputBatch, PredictOptions]:
        return self.rows.read_whole(predictor.reader(self.options), budget), self.options

    def encode(self, predictions: PredictedBatch, n_rows: int, spool: Path | None) -> EncodedPredictions:
        if self.media_type == media_types.JSON:
            document = {"model_id": self.model_id, **predictions.as_json()}
            return EncodedPredictions(output.as_json(document, spool), media_types.JSON, n_rows)
        metadata, headers = described(self.model_id, predictions.target, predictions.warnings)
        content = output.as_table(predictions.as_table(metadata), self.media_type, spool)
        return EncodedPredictions(content, self.media_type, n_rows, headers)


def described(
    model_id: str, target: str, notices: list[Notice]
) -> tuple[dict[str, str | bytes], tuple[tuple[bytes, bytes], ...]]:
    """What an answer that is a table has no column for: as Arrow's metadata, and as headers."""
    warnings = [notice.as_json() for notice in notices]
    metadata: dict[str, str | bytes] = {"model_id": model_id, "target": target, "warnings": orjson.dumps(warnings)}
    headers = (b"x-model-id", model_id.encode()), (b"x-warnings", _for_a_header(warnings) if warnings else b"[]")
    return metadata, headers


def _for_a_header(warnings: list[dict[str, Any]]) -> bytes:
    """JSON in printable ASCII, so that users' text is safe, and short enough for the 4 kB that proxies allow."""
    text = json.dumps(warnings)
    if len(text) > _HEADER_BYTES:
        warnings = list(map(_shortened, warnings))
        text = json.dumps(warnings)
    if len(text) > _HEADER_BYTES:  # Some come once for each column.
        text = json.dumps(list({warning["code"]: warning for warning in warnings}.values()))
    return text.encode()


def _shortened(warning: dict[str, Any]) -> dict[str, Any]:
    """Its advice is cut off, so it needs no `cause` beside the message."""
    cause = warning.get("cause", warning["message"])
    return {key: value for key, value in warning.items() if key != "cause"} | {"message": cause[:60] + "…"}
