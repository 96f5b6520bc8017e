"""Counts rows into a model's training bins. The counts add up over batches, workers and days, and hold no row."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from fitline.arrays import Flags, Floats, Integers
from fitline.prediction.computed import unranged_inputs
from fitline.prediction.predictor import Predictor
from fitline.prediction.profile import MOST_BINS, Bins, Profile, decile_edges
from fitline.schemas.predict import PredictOptions
from fitline.schemas.results import finite
from fitline.tables.batch import InputBatch
from fitline.tables.parsing.spellings import spelling_key
from fitline.terms import levels
from fitline.terms.label_index import LabelIndex
from fitline.terms.levels import Levels

# The columns of a histogram. The bins come last.
SUM, OUT_OF_RANGE, UNSEEN, MISSING, FIRST_BIN = range(5)
_LENIENT = PredictOptions(invalid="null")


@dataclass(frozen=True)
class BinnedRows:
    """A batch with its predictions, ready to be counted.

    ordered: (numeric, rows), each input that is no text and then the prediction, sorted, with NaN for missing last.
    codes: by position, the inputs that are text or have levels, (rows,) as `Levels.encode` gives them.
    outside: (numeric, rows), the numbers beyond their training range.
    is_extrapolated, is_null: (rows,), those with such a number where the range matters, and those without a prediction.
    """

    ordered: Floats
    codes: dict[int, Integers]
    outside: Flags
    is_extrapolated: Flags
    is_null: Flags

    def outcomes(self) -> dict[str, int]:
        """The rows with and without a prediction; and, among either, those extrapolated or with an unseen level."""
        is_null = self.is_null
        is_unseen = np.any([codes == levels.UNSEEN for codes in self.codes.values()], axis=0)
        flags = {"predicted": ~is_null, "null": is_null, "extrapolated": self.is_extrapolated & ~is_null}
        return {outcome: int(np.count_nonzero(rows)) for outcome, rows in (flags | {"unseen": is_unseen}).items()}


class Histogrammer:
    """Makes one model's histograms: arrays with a row for each input and then the prediction, in the columns above."""

    def __init__(self, predictor: Predictor, profile: Profile | None) -> None:
        """Without a profile, it reads rows but cannot count them."""
        inputs = predictor.model.inputs
        linear = predictor.linear
        self.profile = profile
        self._predictor = predictor
        self._names = [column.name for column in inputs]
        self._encoders: dict[str, Levels | LabelIndex] = {**linear.design.levels, **linear.label_indexes}
        self._texts = [at for at, column in enumerate(inputs) if column.type == "category"]
        self._numeric = [at for at, column in enumerate(inputs) if column.type != "category"] + [len(inputs)]
        # A date that is used only for its month or season is meant to move on, so it has one bin and no range.
        self._seasonal = {at for at, each in enumerate(inputs) if each.type == "date" and each.name in self._unranged}
        ranges = [
            (None, None) if at in self._seasonal else (inputs[at].min, inputs[at].max) for at in self._numeric[:-1]
        ]
        ranges.append((profile and profile.prediction_range) or (None, None))
        self._least, self._greatest = np.array(ranges, np.float64).T[:, :, None]

    def read(self, batch: InputBatch) -> BinnedRows:
        predictions = self._predictor.predict(batch, _LENIENT).columns["predictions"]
        numbers = np.vstack([batch.numbers.T[: len(self._numeric) - 1], predictions])
        codes = {at: self._encode(self._names[at], texts) for at, texts in zip(self._texts, batch.texts, strict=True)}
        for at, values in zip(self._numeric[:-1], numbers, strict=False):
            if self._names[at] in self._encoders:
                codes[at] = self._encode(self._names[at], values)
        outside = (numbers < self._least) | (numbers > self._greatest)
        return BinnedRows(np.sort(numbers), codes, outside, self._extrapolated(outside[:-1]), np.isnan(predictions))

    def count(self, rows: BinnedRows) -> Floats:
        assert self.profile
        columns = self.profile.columns
        return self._count(rows, [each.edges for each in columns], [each.n_bins for each in columns])

    def profile_of(self, sample: InputBatch, means: Mapping[str, float], dropped: Mapping[str, float]) -> Profile:
        """From a sample of the training rows. `means` are those of all of them, where they are known.

        dropped: by input, the rows that the fit left out for lacking it, for each row that has it. As many gaps in
        later rows are no change.
        """
        rows = self.read(sample)
        present = {at: each[: each.searchsorted(np.nan)] for at, each in zip(self._numeric, rows.ordered, strict=True)}
        names = [*self._names, None]
        deciles = dict(zip(self._numeric, decile_edges(rows.ordered), strict=True))
        edges = [() if at in rows.codes or at in self._seasonal else deciles[at] for at in range(len(names))]
        sizes = [len(each) + 1 for each in edges]
        for at in rows.codes:
            sizes[at] = min(len(self._encoders.get(self._names[at], ())) or MOST_BINS, MOST_BINS)
        histogram = self._count(rows, edges, sizes)
        columns = []
        for at, (name, counts) in enumerate(zip(names, histogram.tolist(), strict=True)):
            sampled = finite(counts[SUM] / len(present[at])) if len(present.get(at, ())) else None
            counts[MISSING] += dropped.get(name or "", 0) * len(rows.is_null)
            in_bins = tuple(map(round, counts[MISSING : FIRST_BIN + sizes[at]]))
            columns.append(Bins(edges=edges[at], counts=in_bins, mean=means.get(name or "", sampled)))
        predictions = present[len(self._names)]
        predicted = (float(predictions[0]), float(predictions[-1])) if len(predictions) else None
        return Profile(columns=tuple(columns), prediction_range=predicted)

    def _count(self, rows: BinnedRows, edges: Sequence[tuple[float, ...]], sizes: Sequence[int]) -> Floats:
        n_bins = max(sizes)
        counts = np.zeros((len(edges), FIRST_BIN + n_bins))
        # Each column's bins end at these places among its sorted values.
        ends = np.zeros((len(rows.ordered), n_bins + 1))
        for row, at in enumerate(self._numeric):
            ends[row, 1:] = rows.ordered[row].searchsorted((*edges[at], *[np.nan] * (n_bins - len(edges[at]))))
        counts[self._numeric, FIRST_BIN:] = np.diff(ends)
        counts[self._numeric, MISSING] = len(rows.is_null) - ends[:, -1]
        counts[self._numeric, OUT_OF_RANGE] = np.count_nonzero(rows.outside, axis=1)
        with np.errstate(all="ignore"):
            counts[self._numeric, SUM] = np.add.reduce(rows.ordered, axis=1, where=rows.ordered == rows.ordered)
        for at, codes in rows.codes.items():
            # The codes of unseen and missing values are -2 and -1, in the order of their columns here.
            places = np.where(codes < 0, codes, codes % sizes[at]) + FIRST_BIN - UNSEEN
            counts[at, UNSEEN:] = np.bincount(places, minlength=counts.shape[1] - UNSEEN)
        return counts

    def _extrapolated(self, outside: Flags) -> Flags:
        if outside.any():
            outside = outside[[self._names[at] not in self._unranged for at in self._numeric[:-1]]]
        is_extrapolated: Flags = np.logical_or.reduce(outside)
        return is_extrapolated

    @cached_property
    def _unranged(self) -> set[str]:
        return unranged_inputs(self._predictor.model.terms())

    def _encode(self, name: str, values: Sequence[str | None] | Floats | pa.Array) -> Integers:
        """A missing value is MISSING, even where the model has a level for it."""
        if (encoder := self._encoders.get(name)) is None:
            return _hashed(values if isinstance(values, pa.Array) else pa.array(values, pa.string()))
        codes = encoder.encode(values)
        (missing,) = encoder.encode(np.array([np.nan]) if isinstance(values, np.ndarray) else [None])
        return codes if missing == levels.MISSING else np.where(codes == missing, levels.MISSING, codes)


def _hashed(texts: pa.Array) -> Integers:
    """Codes for text that is only compared, as in I(city == 'Oslo'), and so has no levels."""
    coded = texts if pa.types.is_dictionary(texts.type) else texts.dictionary_encode()
    codes = [zlib.crc32(spelling_key(text).encode()) for text in coded.dictionary.to_pylist()]
    found: Integers = np.array([*codes, levels.MISSING]).take(coded.indices.cast(pa.int64()).fill_null(-1).to_numpy())
    return found
