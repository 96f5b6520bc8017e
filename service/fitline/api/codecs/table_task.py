"""`/predict` for any rows: whole if they are few, which is quicker, and otherwise piece by piece."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain

import msgspec
import numpy as np
import orjson

from fitline.api.codecs import media_types, output
from fitline.api.codecs.base import Answered, EncodedPredictions, predict, sample_size
from fitline.api.codecs.rows import BodyRows, Rows
from fitline.api.codecs.table import TableCodec, described
from fitline.errors import InvalidError, TooLargeError
from fitline.execution import cost
from fitline.execution.cost import Budget
from fitline.execution.spool import gathered
from fitline.limits import Limits
from fitline.prediction.pieces import PredictedPieces
from fitline.prediction.predicted import PredictedBatch
from fitline.prediction.predictor import Predictor
from fitline.schemas.predict import PredictOptions
from fitline.tables import keeping, writer
from fitline.tables.batch import InputBatch
from fitline.tables.sampling import RowSample

_ADVICE = "Send fewer rows at once."


class TableTask(msgspec.Struct, gc=False):
    """One request. Its answer is complete before it is sent, so a bad row gives its 422 however late it comes."""

    model_id: str
    rows: Rows
    options: PredictOptions
    keep: tuple[str, ...]
    media_type: str
    limits: Limits

    def __call__(self, predictor: Predictor, budget: Budget) -> Answered:
        rows = self.rows
        if isinstance(rows, BodyRows) and isinstance(rows.body, bytes) and len(rows.body) <= cost.THREAD_BYTES:
            # A small body that has needed a worker may unpack to many rows. JSON holds all of them anyway.
            is_whole = self.media_type == media_types.JSON or not budget.is_isolated
            if is_whole and not self.keep:
                return predict(
                    TableCodec(self.model_id, rows, self.options, self.media_type), self.limits, predictor, budget
                )
        return self.rows.read(
            predictor.reader(self.options), budget, partial(self._answer, predictor, budget), self.keep
        )

    def _answer(self, predictor: Predictor, budget: Budget, batches: Iterator[InputBatch]) -> Answered:
        sample = RowSample(sample_size(predictor))

        def claimed() -> Iterator[InputBatch]:
            for batch in batches:
                sample.add(batch)
                n_outputs = predictor.n_outputs(self.options) + cost.kept_cells(len(batch.kept or ()))
                cost.claim_predictions(budget, predictor, sample.n_rows, self.options, self.media_type, n_outputs)
                yield batch

        encode = self._as_json if self.media_type == media_types.JSON else self._as_table
        answer: EncodedPredictions | InvalidError
        try:
            answer = encode(PredictedPieces(predictor, self.options, claimed()), budget)
        except InvalidError as refusal:
            if not sample.n_rows:
                raise
            answer = refusal.with_traceback(None)
            for batch in batches:  # Refused rows count as traffic too.
                sample.add(batch)
        return Answered(answer, sample.batch(), sample.n_rows)

    def _as_table(self, pieces: PredictedPieces, budget: Budget) -> EncodedPredictions:
        rest = iter(pieces)
        first = next(rest)
        table = first.as_table()
        empty = table.slice(0, 0)
        tables = chain([table], map(PredictedBatch.as_table, rest))
        chunks: Iterable[bytes]
        if is_csv := self.media_type == media_types.CSV:
            chunks = map(writer.csv_rows, tables)
        else:
            chunks = chain(map(writer.arrow_rows, tables), [writer.END_OF_STREAM])
        content = gathered(chunks, budget, self.limits, _ADVICE)
        # Arrow's schema comes first and holds the warnings, which are known last.
        metadata, headers = described(self.model_id, first.target, pieces.warnings)
        head = writer.to_csv(empty) if is_csv else empty.schema.with_metadata(metadata).serialize().to_pybytes()
        if isinstance(content, bytes):
            return EncodedPredictions(head + content, self.media_type, pieces.n_rows, headers)
        return EncodedPredictions(content, self.media_type, pieces.n_rows, headers, head)

    def _as_json(self, pieces: PredictedPieces, budget: Budget) -> EncodedPredictions:
        """JSON has one column after another, so all of the answer is in memory before it is written."""
        parts = []
        kept: dict[str, list[bytes]] = {}
        size = 0
        for piece in pieces:
            for name, values in (piece.kept or {}).items():
                kept.setdefault(name, []).append(items := keeping.as_json(values))
                size += len(items)
            piece.kept = None
            parts.append(piece)
            size += sum(values.nbytes for values in (*piece.columns.values(), *piece.contributions.values()))
            if size > self.limits.max_batch_bytes:
                limit = self.limits.describe("max_batch_bytes")
                detail = f"An answer in JSON is built in memory, and this one is over {limit}."
                raise TooLargeError("limit_exceeded", f"{detail} Ask for CSV or Arrow, or send fewer rows at once.")
        whole = _joined(parts)
        whole.warnings = pieces.warnings
        document = {"model_id": self.model_id, **whole.as_json()}
        if self.keep:
            document["kept"] = {
                name: orjson.Fragment(b"[%b]" % b",".join(filter(None, runs))) for name, runs in kept.items()
            }
        content = gathered(output.json_chunks(document), budget, self.limits, _ADVICE)
        return EncodedPredictions(content, media_types.JSON, pieces.n_rows)


def _joined(parts: list[PredictedBatch]) -> PredictedBatch:

    first = parts[0]
    columns = {name: np.concatenate([part.columns[name] for part in parts]) for name in first.columns}
    contributions = {name: np.concatenate([part.contributions[name] for part in parts]) for name in first.contributions}
    parts.clear()
    return PredictedBatch(first.target, columns, [], first.baseline, contributions)
