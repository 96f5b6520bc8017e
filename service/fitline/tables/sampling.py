"""An even sample of rows that come in pieces, however many they turn out to be."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from fitline.tables.batch import InputBatch


class RowSample:
    """Every row is as likely to be in it as any other. It holds up to twice its `size`, and thins itself out."""

    def __init__(self, size: int) -> None:
        self.n_rows = 0
        self._size = size
        self._rate = 1.0
        self._parts: list[InputBatch] = []
        self._generator = np.random.default_rng()

    def add(self, batch: InputBatch) -> None:
        self.n_rows += len(batch.numbers)
        if self.n_rows * self._rate > 2 * self._size:
            lower = self._size / self.n_rows
            self._parts = [self._thinned(_joined(self._parts), lower / self._rate)] if self._parts else []
            self._rate = lower
        self._parts.append(self._thinned(batch, self._rate))

    def batch(self) -> InputBatch:
        """All the rows, or `size` of them."""
        rows = _joined(self._parts)
        return rows.sampled(self._size) if len(rows.numbers) > self._size else rows

    def _thinned(self, batch: InputBatch, share: float) -> InputBatch:
        # Rounded at random, so that small pieces count too.
        return batch if share == 1 else batch.sampled(int(share * len(batch.numbers) + self._generator.random()))


def _joined(batches: Sequence[InputBatch]) -> InputBatch:
    if len(batches) == 1:
        return InputBatch(batches[0].numbers, batches[0].texts, {})
    columns = zip(*(batch.texts for batch in batches), strict=True)
    texts = [pa.concat_arrays(list(map(_as_strings, runs))) for runs in columns]
    return InputBatch(np.concatenate([batch.numbers for batch in batches]), texts, {})


def _as_strings(texts: Sequence[str | None] | pa.Array) -> pa.Array:
    return texts.cast(pa.string()) if isinstance(texts, pa.Array) else pa.array(texts, pa.string())
