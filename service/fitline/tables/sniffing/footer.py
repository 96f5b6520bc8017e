"""Keeping what stands under the data, totals and notes, out of it."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from fitline.errors import InvalidError, Notice, quoted
from fitline.tables.formats.header import TextRow, typed_columns
from fitline.tables.formats.raw import Chunk, RawTable
from fitline.tables.options import MAX_FOOTER_ROWS
from fitline.tables.parsing.cells import Missing, ParsedColumn, read_labels
from fitline.tables.parsing.labels import label

_MAX_FOUND_ROWS = 12
_MAX_NOTE_ROWS = 60
_TOTAL = (
    r"(?:grand |sub-? ?)?totals?|sum|(?:zwischen)?summe|gesamt(?:summe|ergebnis)?|insgesamt|totale|totaal|totalt|"
    r"somme|suma|soma|total g[ée]n[ée]ral|итого|всего|合計|合计|总计|총계"
)
MENTIONS_TOTAL = rf"^(?:.*\W)?(?:{_TOTAL})(?:\W.*)?$"
_WHOLE = r"all(?: \w+)?|overall|σ"
_STATISTIC = (
    r"average|avg|mean|mittelwert|durchschnitt|moyenne|ø|median|min(?:imum)?|max(?:imum)?|count|st\.?d\.? ?(?:d?ev)?"
)
_names_total = re.compile(rf"[^\w$€£]*(?:{_TOTAL})\W*").fullmatch
_is_statistic = re.compile(rf"\W*(?:{_STATISTIC})\W*").fullmatch
_is_label = re.compile(rf"{MENTIONS_TOTAL}|\W*(?:{_WHOLE}|{_STATISTIC})\W*").fullmatch
# What database shells print under their rows.
_SHELL_NOTE = r"\(\d+ rows?.*\)|\d+ rows? (?:selected|in set).*|```|\+-[-+]*\+"
_is_shell_note = re.compile(_SHELL_NOTE).fullmatch
_NOTE_WORDS = r"sources?|(?:foot)?notes?|remarks?|legend|quellen?|anmerkung(?:en)?|fuente|fonte|bron|kilde|källa"
_is_note = re.compile(rf"{_SHELL_NOTE}|[#*†©]+ .*|(?:{_NOTE_WORDS})\b.*:.*", re.DOTALL).fullmatch


def is_total(text: str) -> bool:
    return bool(_names_total(text.lower()))


def mentions_total(text: str) -> bool:
    return len(text) < 60 and bool(re.match(MENTIONS_TOTAL, text.lower()))


@dataclass(frozen=True)
class _Row:
    """One of the last rows. `depth` is 1 for the very last."""

    chunk: Chunk
    index: int
    depth: int

    @cached_property
    def cells(self) -> list[str]:
        return [label(text) for text in self.chunk.texts(self.index)]

    @cached_property
    def shape(self) -> TextRow:
        return TextRow(0, 0, self.cells)

    @cached_property
    def label(self) -> tuple[str, str] | None:
        """The column and the text of a cell such as `Total`."""
        cells = zip(self.chunk.columns, self.cells, strict=False)
        words = ((name, text) for name, text in cells if 0 < len(text) < 60 and text[0] not in "0123456789")
        return next(((name, text) for name, text in words if _is_label(text.lower())), None)

    @property
    def is_ragged(self) -> bool:
        return self.index in self.chunk.ragged

    def is_apart_from(self, above: "_Row") -> bool:
        return bool(self.chunk.numbers[self.index] > above.chunk.numbers[above.index] + 1)

    @property
    def place(self) -> str:
        return self.chunk.place(self.index)


class Footer:
    """Passes chunks on, holding back the last few rows until it is known that they are the last."""

    def __init__(self, table: RawTable, numeric: Sequence[str], cells_of: Callable[[Chunk, str], ParsedColumn]) -> None:
        """`numeric` are the columns that may hold numbers."""
        self.n_rows = 0
        self.warnings: list[Notice] = []
        self._table = table
        self._numeric = numeric
        self._cells_of = cells_of
        self._inputs = table.request.columns
        self._passed = np.zeros((len(numeric), 3))
        self._held = deque[Chunk]()

    def data(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        held = self._held
        for chunk in filter(len, chunks):
            held.append(chunk)
            while sum(map(len, held)) - len(held[0]) > MAX_FOOTER_ROWS:
                self._passed = self._sums([held[0]])
                yield self._regular(held.popleft())
        last = self._above(self._find())
        held.clear()
        yield from map(self._regular, last)

    def _regular(self, chunk: Chunk) -> Chunk:
        for row, fields in chunk.ragged.items():
            raise InvalidError(
                "ragged_row",
                f"{chunk.place(row).capitalize()} has {len(fields):,} field{'s' * (len(fields) != 1)} where the table "
                f"has {self._table.width:,}. Give it one per column, and quote any value that holds the separator. "
                "If the line is no data, give ?header_row= or ?footer_rows=; if the separator is not "
                f"{quoted(self._table.reading.get('separator') or ',')}, give ?separator=.",
            )
        return chunk

    def _find(self) -> int:
        """Sets `n_rows`, and gives the number of rows to cut, which includes empty ones."""
        table, given = self._table, self._table.request.options.footer_rows
        is_possible = sum(map(len, self._held)) > 1 and (table.is_handwritten or self._inputs is None)
        if given == 0 or (given is None and not is_possible):
            return 0
        rows = _Lazy(self._last_rows())
        self.n_rows = given or self._count(rows)
        last_kept = rows.get(self.n_rows)
        return self.n_rows and (last_kept.depth - 1 if last_kept else sum(map(len, self._held)))

    def _last_rows(self) -> Iterator[_Row]:
        """The rows that are not empty, from the end."""
        places = ((chunk, index) for chunk in reversed(self._held) for index in reversed(range(len(chunk))))
        rows = (
            _Row(chunk, index, depth) for depth, (chunk, index) in enumerate(islice(places, 2 * MAX_FOOTER_ROWS), 1)
        )
        return (row for row in rows if any(row.cells))

    def _count(self, rows: "_Lazy") -> int:
        notes = self._count_notes(rows) if self._table.is_handwritten else 0
        labelled = notes
        while labelled < notes + _MAX_FOUND_ROWS and (row := rows.get(labelled)) and row.label:
            labelled += 1
        for count in range(max(labelled, notes + 1), notes, -1):
            if (above := rows.get(count)) and self._are_totals(rows.seen[notes:count][::-1], rows.seen[:count], above):
                self._warn("totals_row_skipped", "totals of the rows above", rows.seen[count - 1])
                return count
        if notes:
            self._warn("notes_skipped", "a note under the table", rows.seen[notes - 1])
        return notes

    def _count_notes(self, rows: "_Lazy") -> int:
        """The last rows that cannot be data, from the highest one that plainly starts a note."""
        found = 0
        for count in range(_MAX_NOTE_ROWS):
            row, above = rows.get(count), rows.get(count + 1)
            if row is None or above is None or not self._could_be_note(row):
                break
            if self._starts_note(row, above, is_over_note=0 < found == count):
                found = count + 1
        return found

    def _could_be_note(self, row: _Row) -> bool:
        first, is_alone = row.cells[0].lower(), not any(row.cells[1:])
        is_known = _is_note(first) if self._table.width > 1 else _is_shell_note(first)
        if is_known and (is_alone or row.is_ragged):
            return True
        n_filled = sum(map(bool, row.cells))
        if self._table.width == 1 or (n_filled > max(3, self._table.width // 2) and not row.is_ragged):
            return False
        is_total_row = row.label and (n_filled > 1 or is_total(row.label[1]))
        if is_total_row or not re.search(r"[^\d\W]", "".join(row.cells)):
            return False
        if self._inputs is not None:
            return is_alone
        # A footnote's number may stand beside its text.
        is_misplaced = row.is_ragged or bool(row.shape.words & self._typed)
        return n_filled == 1 or (is_misplaced and row.shape.values <= {0, max(row.shape.filled)})

    def _starts_note(self, row: _Row, above: _Row, *, is_over_note: bool) -> bool:
        shape = row.shape
        position = min(shape.filled)
        text = row.cells[position]
        if _is_note(text.lower()):
            return True
        is_misplaced = bool(shape.words & self._typed)
        if self._inputs is not None:
            # It might be a row with a name and missing values, or with one faulty value. Those get an answer.
            is_text = self._inputs.get(self._table.names[0]) == "category" or not is_misplaced
            return row.is_apart_from(above) and " " in text and (row.is_ragged or not is_text)
        column = [each.cells[position] for each in self._sample if position in each.filled]
        is_sentence = bool(self._typed) and text.count(" ") > max((cell.count(" ") for cell in column), default=0) + 1
        if len(shape.filled) > 1:
            is_sparse = row.is_ragged or 2 * len(shape.filled) <= self._table.width
            return is_sparse and not shape.values and (row.is_apart_from(above) or (is_sentence and row.is_ragged))
        if not shape.words or text in column:
            return False
        return is_over_note or is_sentence or (" " in text and (is_misplaced or row.is_apart_from(above)))

    @cached_property
    def _sample(self) -> list[TextRow]:
        """A few rows that lie well above the end."""
        chunk = self._held[0]
        return [TextRow(0, 0, chunk.texts(index)) for index in range(min(20, max(len(chunk) // 2, 1)))]

    @cached_property
    def _typed(self) -> set[int]:
        return typed_columns(self._sample)

    def _are_totals(self, rows: list[_Row], footer: list[_Row], above: _Row) -> bool:
        """Whether these rows, the top of this footer, sum up the table that ends with `above`."""
        row = rows[0]
        if row.is_ragged:
            return bool(row.label and is_total(row.label[1]))
        with np.errstate(all="ignore"):
            sums = self._sums(self._held) - sum(map(self._row_sums, footer))
            fit = _Fit(self._row_sums(row), sums, 1e-3 if row.label else 1e-4)
        stands_out = not all(row.cells) or row.is_apart_from(above)
        if row.label is None or not self._is_telling(*row.label):
            is_sum = fit.n_above >= 3 and self._is_bare_total(row, above, fit, stands_out)
            if is_sum and self._inputs is not None:
                self._keep(f"{row.place.capitalize()} is the sum of the rows above, but is not labelled as a total.")
            return is_sum and self._inputs is None
        return fit.n_above >= 2 and self._is_labelled_total(rows, *row.label, fit, stands_out)

    def _is_telling(self, name: str, text: str) -> bool:
        """A row to predict from needs a label that is no name, unlike `All Saints`, and no level, unlike `Average`."""
        if self._inputs is None or is_total(text):
            return True
        return bool(_is_statistic(text.lower())) and self._inputs.get(name) != "category"

    def _is_bare_total(self, row: _Row, above: _Row, fit: "_Fit", stands_out: bool) -> bool:
        """Only its numbers can show it, so they must agree with the columns better than they might by chance."""
        if not (fit.summed.any() and (fit.is_explained or (stands_out and 4 * fit.summed.sum() >= fit.n_filled))):
            return False
        # Each term of a series that doubles is about the sum of those before it.
        summed = np.flatnonzero(fit.summed & (fit.own != 2 * self._row_sums(above))[:, :2].any(axis=1))[:8]
        n_terms = max((len(self._values_above(row, self._numeric[at]) - {"0"}) for at in summed), default=0)
        matched = abs(fit.own[fit.summed | fit.averaged, :2]).max(axis=1)
        digits = sum(len(f"{number:.9g}".replace(".", "").strip("0")) for number in matched)
        if n_terms >= 6 or (n_terms >= 2 and digits >= (3 if stands_out else 5)):
            return True
        if n_terms >= 3:
            self._keep(f"{row.place.capitalize()} is the sum of the few rows above, which may be by chance.")
        return False

    def _is_labelled_total(self, rows: list[_Row], name: str, text: str, fit: "_Fit", stands_out: bool) -> bool:
        row, levels = rows[0], self._values_above(rows[0], name)
        is_statistic = _is_statistic(text.lower())
        if fit.is_summed and not is_statistic:
            return True
        if text not in levels:
            # Averages of small numbers are often rounded too coarsely to be known.
            is_averaged = fit.is_explained or (fit.n_above >= 5 and 2 * fit.averaged.sum() >= fit.n_filled > 0)
            if is_averaged and (stands_out or (fit.n_filled > 1 and fit.n_above > 2)):
                return True
            if len({each.label for each in rows}) > 2 or (is_total(text) and (fit.summed.any() or not fit.n_filled)):
                return True
            if is_statistic and stands_out:
                self._keep(f"{row.place.capitalize()} is labelled {quoted(text)}.")
        is_subtotal = re.search(r"(?i)\Wtotal$", text) and any(map(mentions_total, levels))
        if is_total(text) or is_subtotal:
            self._doubt(row, text, is_like_data=text.lower() in ("total", "sum") and all(row.cells) and fit.is_small)
        return False

    def _values_above(self, row: _Row, name: str) -> set[str]:
        """A column's distinct values, in the rows that are still held."""
        runs = (read_labels(chunk.columns[name], Missing()) for chunk in self._above(row.depth))
        return {text for run in runs for text in run.unique().drop_null().to_pylist()}

    def _doubt(self, row: _Row, text: str, *, is_like_data: bool) -> None:
        """A row is labelled as a total, and is none."""
        found = f"{row.place.capitalize()} is labelled {quoted(text)}, but is not the sum of the rows above."
        if not is_like_data and self._inputs is None:
            way_out = "Remove any subtotals. Give ?footer_rows=1 to leave it out, or ?footer_rows=0 if it is data."
            raise InvalidError("ambiguous_totals", f"{found} {way_out}")
        self._keep(found)

    def _keep(self, found: str) -> None:
        self.warnings.append(Notice(code="totals_row_kept", message=f"{found} It was kept; ?footer_rows=1 drops it."))

    def _above(self, depth: int) -> list[Chunk]:
        kept = list(self._held)
        while kept and depth >= len(kept[-1]):
            depth -= len(kept.pop())
        return [*kept[:-1], kept[-1].head(len(kept[-1]) - depth)] if kept and depth else kept

    def _sums(self, chunks: Iterable[Chunk]) -> NDArray[np.float64]:
        """For each column, over these and all earlier rows: its sum by each decimal mark, and its count of numbers."""
        with np.errstate(all="ignore"):
            return sum(map(self._totals, chunks), self._passed)

    def _row_sums(self, row: _Row) -> NDArray[np.float64]:
        return self._totals(row.chunk, slice(row.index, row.index + 1))

    def _totals(self, chunk: Chunk, rows: slice | None = None) -> NDArray[np.float64]:
        return np.array([self._cells_of(chunk, name).totals(rows) for name in self._numeric]).reshape(-1, 3)

    def _warn(self, code: str, what: str, row: _Row) -> None:
        message = f"The table was taken to end before {row.place}, which holds {what}. ?footer_rows=0 keeps it."
        self.warnings.append(Notice(code=code, message=message))


class _Fit:
    """How a row's numbers compare with the columns above. Zeros agree by chance too often to count."""

    def __init__(self, own: NDArray[np.float64], above: NDArray[np.float64], tolerance: float) -> None:
        self.own = own
        self.n_above = above[:, 2].max(initial=0)
        filled = (above[:, 2] > 0) & own[:, :2].any(axis=1)
        numbers, sums, counts = own[:, :2], above[:, :2], above[:, 2:]
        sizes = np.where(filled[:, None] & (numbers != 0), np.abs(numbers), np.nan)
        self.summed = (np.abs(numbers - sums) <= tolerance * sizes).any(axis=1)
        self.averaged = (np.abs(numbers - sums / counts) <= 5e-3 * sizes).any(axis=1)
        self.n_filled = int(filled.sum())
        self.is_summed = 0 < self.n_filled == self.summed.sum()
        self.is_explained = 0 < self.n_filled == (self.summed | self.averaged).sum()
        # Under subtotals, a grand total is half of the column.
        self.is_small = bool((np.abs(numbers) < 0.45 * np.abs(sums))[filled].any())


class _Lazy:
    """The last rows, spelt out only as far as they are looked at."""

    def __init__(self, rows: Iterator[_Row]) -> None:
        self._rows = rows
        self.seen: list[_Row] = []

    def get(self, index: int) -> _Row | None:
        self.seen += islice(self._rows, max(index + 1 - len(self.seen), 0))
        return self.seen[index] if index < len(self.seen) else None
