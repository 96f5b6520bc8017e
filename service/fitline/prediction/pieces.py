"""Predicting rows that come in pieces, as if they had come at once."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from fitline.errors import Notice
from fitline.prediction.predicted import PredictedBatch
from fitline.prediction.predictor import Predictor
from fitline.prediction.warnings import PredictionWarnings
from fitline.schemas.predict import PredictOptions
from fitline.tables.batch import InputBatch

# Explanations may have far more columns than their rows had.
_MOST_OUTPUTS = 1 << 20


class PredictedPieces:
    """Iterate over it once. `n_rows` and `warnings` are then those of all the pieces."""

    def __init__(self, predictor: Predictor, options: PredictOptions, batches: Iterable[InputBatch]) -> None:
        self._predictor = predictor
        self._options = options
        self._batches = batches
        self._warnings = PredictionWarnings()
        self.n_rows = 0

    def __iter__(self) -> Iterator[PredictedBatch]:
        most_rows = max(_MOST_OUTPUTS // self._predictor.n_outputs(self._options), 1)
        for batch in self._batches:
            for part in batch.parts(most_rows):
                self.n_rows += len(part.numbers)
                predicted = self._predictor.predict(part, self._options, warnings=self._warnings)
                predicted.kept = part.kept
                yield predicted

    @property
    def warnings(self) -> list[Notice]:
        return self._warnings.notices(self.n_rows)


def predicted_table(
    predictor: Predictor, options: PredictOptions, batches: Iterable[InputBatch]
) -> tuple[pa.Table, list[Notice]]:
    pieces = PredictedPieces(predictor, options, batches)
    return pa.concat_tables(piece.as_table() for piece in pieces), pieces.warnings
