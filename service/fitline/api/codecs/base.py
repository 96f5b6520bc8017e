"""What a protocol for predictions provides, and the one path from a request's body to its encoded answer."""

from pathlib import Path
from typing import Protocol

import msgspec

from fitline.api.codecs import media_types
from fitline.errors import InvalidError, TooLargeError
from fitline.execution import cost
from fitline.execution.cost import Budget
from fitline.execution.spool import spool_for
from fitline.limits import Limits
from fitline.prediction.predicted import PredictedBatch
from fitline.prediction.predictor import Predictor
from fitline.schemas.predict import PredictOptions
from fitline.tables.batch import InputBatch

_BINARY_VALUE_BYTES = 8
_TEXT_VALUE_BYTES = 20
_MOST_COUNTED_VALUES = 200_000
_LEAST_SAMPLED = 1_000
_TEXT_TYPES = (media_types.JSON, media_types.CSV)


class EncodedPredictions(msgspec.Struct, gc=False):
    """An answer's body, in memory or in a file. `headers` carry what its format has no place for.

    head: what goes before a file's bytes, but could be written only after them.
    """

    content: bytes | Path
    media_type: str
    n_rows: int
    headers: tuple[tuple[bytes, bytes], ...] = ()
    head: bytes = b""


class Answered(msgspec.Struct, gc=False):
    """A request's answer or the refusal of its rows, and those rows for counting drift: all of them, or a sample."""

    answer: EncodedPredictions | InvalidError
    inputs: InputBatch
    n_rows: int


class Codec(Protocol):
    """One request in one protocol: how its body is read, and how its answer is written.

    It may be pickled for a worker process, and is decoded again if it proves too large for where it started.
    `media_type` is the answer's, and need not be known before `decode`.
    """

    media_type: str

    def decode(self, predictor: Predictor, budget: Budget) -> tuple[InputBatch, PredictOptions]:
        """The rows and the options. Each step of reading is claimed from the budget before it is taken."""

    def encode(self, predictions: PredictedBatch, n_rows: int, spool: Path | None) -> EncodedPredictions:
        """The answer, written to `spool` if that is given."""


def predict(codec: Codec, limits: Limits, predictor: Predictor, budget: Budget) -> Answered:
    """Decode, predict and encode. An answer that would be too large is refused before it is computed."""
    batch, options = codec.decode(predictor, budget)
    n_rows = len(batch.numbers)
    n_outputs = predictor.n_outputs(options)
    is_text = codec.media_type in _TEXT_TYPES
    size = n_rows * n_outputs * (_TEXT_VALUE_BYTES if is_text else _BINARY_VALUE_BYTES)
    if size > limits.max_answer_bytes or size > limits.max_batch_bytes:
        raise _too_large(size, n_rows, is_text, limits)
    cost.claim_predictions(budget, predictor, n_rows, options, codec.media_type, n_outputs)
    spool = spool_for(size, budget, limits)
    inputs = batch
    if n_rows > _LEAST_SAMPLED and n_rows > (n_sampled := sample_size(predictor)):
        inputs = batch.sampled(n_sampled)
    try:
        predictions = predictor.predict(batch, options)
    except InvalidError as refusal:
        return Answered(refusal.with_traceback(None), inputs, n_rows)
    return Answered(codec.encode(predictions, n_rows, spool), inputs, n_rows)


def sample_size(predictor: Predictor) -> int:
    """The most rows of one request that are counted for drift."""
    return max(_MOST_COUNTED_VALUES // max(len(predictor.model.inputs), 1), _LEAST_SAMPLED)


def _too_large(size: int, n_rows: int, is_text: bool, limits: Limits) -> TooLargeError:
    limit = min("max_answer_bytes", "max_batch_bytes", key=limits.__getattribute__)
    return TooLargeError(
        "limit_exceeded",
        f"The answer would have about {size:,} bytes, over {limits.describe(limit)}. "
        f"Send at most {getattr(limits, limit) * n_rows // size:,} rows at once"
        + (", or ask for a binary answer." if is_text else "."),
    )
