"""The last rows of a table, among which its footer is looked for."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from fitline.errors import Remedy
from fitline.tables.formats.raw import Chunk
from fitline.tables.formats.rows import TextRow
from fitline.tables.options import MAX_FOOTER_ROWS
from fitline.tables.sniffing.footer.labels import is_label

KEEP_ALL_ROWS = Remedy(parameter="footer_rows", value="0")


@dataclass(frozen=True)
class TailRow:
    """Row `index` of a chunk. `depth` counts from the table's end, and is 1 for the very last row."""

    chunk: Chunk
    index: int
    depth: int

    @cached_property
    def text(self) -> TextRow:
        return TextRow(self.chunk.texts(self.index))

    @cached_property
    def label(self) -> tuple[str, str] | None:
        """The column and the text of a cell such as `Total`."""
        cells = zip(self.chunk.columns, self.text.cells, strict=False)
        return next(((name, text) for name, text in cells if is_label(text)), None)

    @property
    def is_ragged(self) -> bool:
        return self.index in self.chunk.ragged

    @property
    def line(self) -> int:
        return int(self.chunk.numbers[self.index])

    @property
    def place(self) -> str:
        return self.chunk.place(self.index)


class Tail:
    """The latest `chunks`, enough to hold any footer.

    rows: those that are not empty, from the end, as far as `row` has been asked for them.
    """

    def __init__(self, *, spans_lines: bool) -> None:
        """With `spans_lines`, a row takes a further line for each line end in its cells, as in CSV."""
        self.chunks = deque[Chunk]()
        self.rows: list[TailRow] = []
        self._spans_lines = spans_lines
        self._depth = 0

    def __len__(self) -> int:
        return sum(map(len, self.chunks))

    def push(self, chunk: Chunk) -> Iterator[Chunk]:
        """Takes the next chunk, and gives up those that now lie too far from the end."""
        self.chunks.append(chunk)
        while len(self) - len(self.chunks[0]) > MAX_FOOTER_ROWS:
            yield self.chunks.popleft()

    def clear(self) -> None:
        self.chunks.clear()
        self.rows.clear()

    def row(self, count: int) -> TailRow | None:
        """The row that has `count` others under it. Empty rows do not count."""
        if len(self.rows) <= count:
            places = ((chunk, index) for chunk in reversed(self.chunks) for index in reversed(range(len(chunk))))
            for chunk, index in islice(places, self._depth, 2 * MAX_FOOTER_ROWS):
                self._depth += 1
                if (row := TailRow(chunk, index, self._depth)).text.filled:
                    self.rows.append(row)
                if len(self.rows) > count:
                    break
        return self.rows[count] if count < len(self.rows) else None

    def without(self, count: int) -> list[Chunk]:
        """The chunks without their last `count` rows, and without the empty rows around those."""
        if not count:
            return list(self.chunks)
        last_kept = self.row(count)
        return self.above(last_kept.depth - 1) if last_kept else []

    def above(self, depth: int) -> list[Chunk]:
        """The chunks without their last `depth` rows, empty or not."""
        kept = list(self.chunks)
        while kept and depth >= len(kept[-1]):
            depth -= len(kept.pop())
        return [*kept[:-1], kept[-1].head(len(kept[-1]) - depth)] if kept and depth else kept

    def is_set_apart(self, row: TailRow, above: TailRow) -> bool:
        """Whether more empty lines lie between these rows than between others. Some files have one after each row."""
        steps = np.diff(self.chunks[0].numbers[:20])
        usual = steps.min() if len(steps) > 1 else 1
        within = sum(len(re.findall(r"\r\n?|\n", field)) for field in above.text.fields) if self._spans_lines else 0
        return bool(row.line - above.line - within > usual)
