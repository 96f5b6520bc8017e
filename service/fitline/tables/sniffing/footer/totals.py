"""Last rows that sum or average the rows above them."""

import re
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from fitline.errors import InvalidError, Notice, Remedy, quoted
from fitline.tables.formats.raw import Chunk
from fitline.tables.parsing.cells import Missing, ParsedColumn, read_labels
from fitline.tables.schema import ColumnType
from fitline.tables.sniffing.footer.labels import is_statistic, is_total, mentions_total
from fitline.tables.sniffing.footer.tail import KEEP_ALL_ROWS, Tail, TailRow

_MAX_ROWS = 12
_DROP_LAST_ROW = Remedy(parameter="footer_rows", value="1")

# Shape (n_columns, 3): each column's sum with a decimal point, its sum with a decimal comma, and its count of numbers.
ColumnSums = NDArray[np.float64]


def count_digits(number: float) -> int:
    """Its significant digits. The more there are, the less likely it is to equal a sum by chance."""
    return len(f"{abs(number):.9g}".replace(".", "").strip("0"))


class _Agreement:
    """How a row's `own` numbers compare with the columns above. Zeros agree by chance too often to count.

    summed, averaged: shape (n_columns,), whether its number is the column's sum, and whether it is its mean.
    """

    def __init__(self, own: ColumnSums, above: ColumnSums, tolerance: float) -> None:
        self.own = own
        self.n_above = above[:, 2].max(initial=0)
        numbers = own[:, :2]
        sums = above[:, :2]
        filled = (above[:, 2] > 0) & numbers.any(axis=1)
        sizes = np.where(filled[:, None] & (numbers != 0), np.abs(numbers), np.nan)
        self.summed = (np.abs(numbers - sums) <= tolerance * sizes).any(axis=1)
        self.averaged = (np.abs(numbers - sums / above[:, 2:]) <= 5e-3 * sizes).any(axis=1)
        self.n_filled = int(filled.sum())
        self.is_summed = 0 < self.n_filled == self.summed.sum()
        self.is_explained = 0 < self.n_filled == (self.summed | self.averaged).sum()
        # Under subtotals, a grand total is half of the column.
        self.is_small = bool((np.abs(numbers) < 0.45 * np.abs(sums))[filled].any())


class TotalsFinder:
    """Keeps the running sums of the `numeric` columns. A doubtful row stays, with an entry in `warnings`.

    inputs: a model's, or None for an upload. A row to predict from is a total only if it is labelled as one.
    """

    def __init__(
        self,
        tail: Tail,
        inputs: Mapping[str, ColumnType] | None,
        numeric: Sequence[str],
        cells_of: Callable[[Chunk, str], ParsedColumn],
        warnings: list[Notice],
    ) -> None:
        self._tail = tail
        self._inputs = inputs
        self._numeric = numeric
        self._cells_of = cells_of
        self._warnings = warnings
        self._passed: ColumnSums = np.zeros((len(numeric), 3))
        self._by_depth: dict[int, ColumnSums] = {}

    def add(self, chunk: Chunk) -> None:
        """Takes rows that have left the tail."""
        with np.errstate(all="ignore"):
            self._passed += self._sums(chunk)

    def count(self, n_notes: int) -> int:
        """How many rows of totals stand right above the notes."""
        n_labelled = 0
        while n_labelled < _MAX_ROWS and (row := self._tail.row(n_notes + n_labelled)) and row.label:
            n_labelled += 1
        for count in range(max(n_labelled, 1), 0, -1):
            above = self._tail.row(n_notes + count)
            footer = self._tail.rows[: n_notes + count]
            with np.errstate(all="ignore"):
                if above and self._starts_totals(footer, above, n_labels=len({row.label for row in footer[n_notes:]})):
                    return count
        return 0

    def _starts_totals(self, footer: list[TailRow], above: TailRow, n_labels: int) -> bool:
        """Whether the top row of this footer, which is listed from the end, sums up the table down to `above`."""
        row = footer[-1]
        if row.is_ragged:
            return bool(row.label and is_total(row.label[1]))
        sums = sum(map(self._sums, self._tail.chunks), self._passed) - sum(map(self._row_sums, footer))
        match = _Agreement(self._row_sums(row), sums, 1e-3 if row.label else 1e-4)
        if row.label is None or not self._is_telling(*row.label):
            is_sum = match.n_above >= 3 and self._is_bare_total(row, above, match)
            if is_sum and self._inputs is not None:
                self._keep(row, "is the sum of the rows above, but is not labelled as a total")
            return is_sum and self._inputs is None
        return match.n_above >= 2 and self._is_labelled_total(row, *row.label, above, match, n_labels)

    def _is_telling(self, name: str, text: str) -> bool:
        """A row to predict from needs a label that is no name, unlike `All Saints`, and no level, unlike `Average`."""
        return self._inputs is None or is_total(text) or (is_statistic(text) and self._inputs.get(name) != "category")

    def _stands_out(self, row: TailRow, above: TailRow) -> bool:
        return not all(row.text.cells) or self._tail.is_set_apart(row, above)

    def _is_bare_total(self, row: TailRow, above: TailRow, match: _Agreement) -> bool:
        """Only its numbers can show it, so they must agree with the columns better than they might by chance."""
        if not match.summed.any():
            return False
        stands_out = self._stands_out(row, above)
        if not (match.is_explained or (stands_out and 4 * match.summed.sum() >= match.n_filled)):
            return False
        # Each term of a series that doubles is about the sum of those before it.
        summed = np.flatnonzero(match.summed & (match.own != 2 * self._row_sums(above))[:, :2].any(axis=1))[:8]
        n_terms = max((len(self._values_above(row, self._numeric[at]) - {"0"}) for at in summed), default=0)
        digits = sum(map(count_digits, abs(match.own[match.summed | match.averaged, :2]).max(axis=1)))
        if n_terms >= 6 or (n_terms >= 2 and digits >= (3 if stands_out else 5)):
            return True
        if n_terms >= 3:
            self._keep(row, "is the sum of the few rows above, which may be by chance")
        return False

    def _is_labelled_total(
        self, row: TailRow, name: str, text: str, above: TailRow, match: _Agreement, n_labels: int
    ) -> bool:
        """The row has `text` in column `name`. `n_labels` counts the distinct labels from it down."""
        if match.is_summed and not is_statistic(text):
            return True
        levels = self._values_above(row, name)
        if text not in levels:
            stands_out = self._stands_out(row, above)
            # Averages of small numbers are often rounded too coarsely to be known.
            is_averaged = match.is_explained or (match.n_above >= 5 and 2 * match.averaged.sum() >= match.n_filled > 0)
            if is_averaged and (stands_out or (match.n_filled > 1 and match.n_above > 2)):
                return True
            if n_labels > 2 or (is_total(text) and (match.summed.any() or not match.n_filled)):
                return True
            if is_statistic(text) and stands_out:
                self._keep(row, f"is labelled {quoted(text)}")
        if is_total(text) or (re.search(r"(?i)\Wtotal$", text) and any(map(mentions_total, levels))):
            finding = f"is labelled {quoted(text)}, but is not the sum of the rows above"
            is_like_data = text.lower() in ("total", "sum") and all(row.text.cells) and match.is_small
            if not is_like_data and self._inputs is None:
                raise _ambiguous(row, finding)
            self._keep(row, finding)
        return False

    def _values_above(self, row: TailRow, name: str) -> set[str]:
        """A column's distinct values, in the rows of the tail."""
        runs = (read_labels(chunk.columns[name], Missing()) for chunk in self._tail.above(row.depth))
        return {text for run in runs for text in run.unique().drop_null().to_pylist()}

    def _keep(self, row: TailRow, finding: str) -> None:
        cause = f"{row.place.capitalize()} {finding}. It was kept."
        self._warnings.append(Notice.of("totals_row_kept", cause, _DROP_LAST_ROW, advice=f"{_DROP_LAST_ROW} drops it."))

    def _row_sums(self, row: TailRow) -> ColumnSums:
        if row.depth not in self._by_depth:
            self._by_depth[row.depth] = self._sums(row.chunk, row.index)
        return self._by_depth[row.depth]

    def _sums(self, chunk: Chunk, row: int | None = None) -> ColumnSums:
        return np.array([self._cells_of(chunk, name).totals(row) for name in self._numeric]).reshape(-1, 3)


def _ambiguous(row: TailRow, finding: str) -> InvalidError:
    cause = f"{row.place.capitalize()} {finding}. Remove any subtotals."
    advice = f"Give {_DROP_LAST_ROW} to leave it out, or {KEEP_ALL_ROWS} if it is data."
    return InvalidError("ambiguous_totals", cause, _DROP_LAST_ROW, KEEP_ALL_ROWS, advice=advice)
