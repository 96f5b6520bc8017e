"""Notes under a table: sources, footnotes, and what a program prints after its rows."""

import re
from functools import cached_property

from fitline.tables.formats.raw import RawTable
from fitline.tables.formats.rows import TextRow, recurs, typed_columns
from fitline.tables.sniffing.footer.labels import is_total
from fitline.tables.sniffing.footer.tail import Tail, TailRow

_MAX_ROWS = 60
# What database shells and report writers print under their rows.
_PRINTED = r"\(\d+ rows?.*\)|\d+ rows? (?:selected|in set).*|```|\+-[-+]*\+|page \d+ of \d+|end of (?:file|report)"
_HEADING = r"sources?|(?:foot)?notes?|remarks?|legend|quellen?|anmerkung(?:en)?|fuente|fonte|bron|kilde|källa"
_STAMP = r"(?:generated|exported|downloaded|printed|retrieved)(?::| on| at| by| from)|last updated|copyright |\(c\) \d"
_is_printed = re.compile(_PRINTED, re.IGNORECASE).fullmatch
_is_note = re.compile(rf"{_PRINTED}|#+ .*|[*†©].* .*|(?:{_HEADING})\b.*:.*|(?:{_STAMP}).*", re.I | re.DOTALL).fullmatch
# These may be values too, so they are notes only on a line that has too few fields to be a row.
_is_short_note = re.compile(r"eof|[-=_*]{3,}|\d+ (?:rows?|records?)|[\w ]+: .+", re.IGNORECASE).fullmatch


class NoteFinder:
    """A row to predict from must get its answer, so there it takes more to show a note than in an upload."""

    def __init__(self, tail: Tail, table: RawTable) -> None:
        self._tail = tail
        self._table = table
        self._inputs = table.request.inputs

    def count(self) -> int:
        """The last rows that cannot be data, from the highest one that plainly starts a note."""
        found = 0
        for count in range(_MAX_ROWS):
            row = self._tail.row(count)
            above = self._tail.row(count + 1)
            if row is None or above is None:
                break
            is_known = self._is_known_note(row)
            if not (is_known or self._could_be_note(row)) or self._has_known_level(row):
                break
            if is_known or self._starts_note(row, above, is_over_note=0 < found == count):
                found = count + 1
        return found

    def _has_known_level(self, row: TailRow) -> bool:
        """Whether its first text is one that fuller rows have in the same column."""
        text = row.text
        fuller = [each for each in self._sample if len(each.filled) > len(text.filled)]
        return not row.is_ragged and recurs(text, min(text.filled), fuller)

    def _is_known_note(self, row: TailRow) -> bool:
        """Whether its first cell is worded as a note, and little stands beside it."""
        first = row.text.cells[0]
        width = self._table.width
        if width == 1:
            return bool(_is_printed(first) or (_is_note(first) and self._typed))
        n_filled = len(row.text.filled)
        if len(row.text.cells) == 1 and _is_short_note(first) and not row.label:
            return True
        is_pair = n_filled == 2 and (first.endswith(":") or (width > 3 and self._inputs is None))
        return bool(_is_note(first)) and (n_filled == 1 or row.is_ragged or is_pair)

    def _could_be_note(self, row: TailRow) -> bool:
        text = row.text
        width = self._table.width
        n_filled = len(text.filled)
        if width == 1 or (n_filled > max(3, width // 2) and not row.is_ragged):
            return False
        is_total_row = row.label and (n_filled > 1 or is_total(row.label[1]))
        if is_total_row or not re.search(r"[^\d\W]", "".join(text.cells)):
            return False
        if self._inputs is not None:
            return text.filled == {0}
        # A footnote's number may stand beside its text.
        is_misplaced = row.is_ragged or bool(text.words & self._typed)
        return n_filled == 1 or (is_misplaced and text.values <= {0, max(text.filled)})

    def _starts_note(self, row: TailRow, above: TailRow, *, is_over_note: bool) -> bool:
        text = row.text
        position = min(text.filled)
        first = text.cells[position]
        is_apart = self._tail.is_set_apart(row, above)
        is_misplaced = bool(text.words & self._typed)
        if _is_note(first) or (is_apart and len(text.cells) == 1):
            return True
        if self._inputs is not None:
            # It might be a row with a name and missing values, or with one faulty value. Those get an answer.
            is_name = self._inputs.get(self._table.names[0]) == "category" or not is_misplaced
            return is_apart and " " in first and (row.is_ragged or not is_name)
        column = [each.cells[position] for each in self._sample if position in each.filled]
        is_sentence = bool(self._typed) and first.count(" ") > max((cell.count(" ") for cell in column), default=0) + 1
        if len(text.filled) > 1:
            is_sparse = row.is_ragged or 2 * len(text.filled) <= self._table.width
            return is_sparse and not text.values and (is_apart or (is_sentence and row.is_ragged))
        if not text.words or first in column:
            return False
        return is_over_note or is_sentence or (" " in first and (is_misplaced or is_apart))

    @cached_property
    def _sample(self) -> list[TextRow]:
        """A few rows that lie well above the end."""
        chunk = self._tail.chunks[0]
        return [TextRow(chunk.texts(index)) for index in range(min(20, max(len(chunk) // 2, 1)))]

    @cached_property
    def _typed(self) -> set[int]:
        return typed_columns(self._sample)
