"""Reading a model's rows a piece at a time, in bounded memory, with the outcome of reading them whole.

A table's last row may settle how its first is read, or put that in doubt. So the pieces are read as the first of them
suggests, and whatever is made of them stands only once the whole table agrees. If it does not, it is read again.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import chain, islice
from typing import Generic, TypeVar

from fitline.errors import InvalidError
from fitline.tables.batch import PIECE_CELLS, InputBatch
from fitline.tables.conversion import input_batch
from fitline.tables.formats.raw import Chunk, RawTable
from fitline.tables.parsing.parser import ColumnParser
from fitline.tables.schema import ColumnFormat
from fitline.tables.sniffing.sniffer import TypeSniffer
from fitline.tables.sniffing.trained import parsers_by_formats, sniff_by_formats

T = TypeVar("T")
Parsers = Mapping[str, ColumnParser]

# Makes something of a table's rows. It gets at least one piece, and one has the table's warnings. It may be called
# again with the rows from the start, and only what it made of them last counts.
Take = Callable[[Iterator[InputBatch]], T]


def read_in_pieces(table: RawTable, formats: Mapping[str, ColumnFormat], take: Take[T]) -> T:
    """A fault of the table as a whole outranks whatever `take` refuses in its rows."""
    wanted = [name for name in table.names if name in (table.request.columns or ())]
    decide = partial(parsers_by_formats, wanted=wanted, formats=formats)
    _, reading, parsers = sniff_by_formats(table, wanted, formats, lambda sniffer: _Reading(sniffer, decide, take))
    return reading.outcome(parsers)


def read_ahead(pieces: Iterator[InputBatch], take: Take[T]) -> T:
    """Another core reads the next piece meanwhile, until `take` returns or raises. A short table starts no thread."""
    with closing(_one_ahead(pieces)) as ahead:
        return take(ahead)


def _one_ahead(pieces: Iterator[InputBatch]) -> Generator[InputBatch]:
    yield from islice(pieces, 2)
    if (piece := next(pieces, None)) is None:
        return
    with ThreadPoolExecutor(1, "reading") as thread:
        while piece is not None:
            coming = thread.submit(next, pieces, None)
            yield piece
            piece = coming.result()


class _Reading(Generic[T]):
    """One pass over a table. A table of one piece waits for its parsers; a longer one goes by its first piece."""

    def __init__(self, sniffer: TypeSniffer, decide: Callable[[TypeSniffer], Parsers], take: Take[T]) -> None:
        self._sniffer = sniffer
        self._decide = decide
        self._take = take
        self._has_ended = False
        self._fault: InvalidError | None = None
        self._presumed: Parsers | None = None
        self._outcome: T | InvalidError
        self._runs = self._runs_of_chunks()
        self._first: list[Chunk] | None = next(self._runs)
        if self._has_ended:
            return
        try:
            self._presumed = decide(sniffer)
        except InvalidError:
            pass  # Later rows may yet remove the doubt.
        else:
            self._take_all(self._presumed)
        self._first = None
        deque(self._runs, maxlen=0)
        if self._fault:
            raise self._fault

    def outcome(self, parsers: Parsers) -> T:
        """What `take` makes of the rows as these parsers read them."""
        if self._first is not None:
            return self._take(self._pieces(parsers))
        presumed = self._presumed
        if presumed is None or not all(parser.reads_as(presumed[name]) for name, parser in parsers.items()):
            return _Reading(self._sniffer.anew(), lambda _: parsers, self._take).outcome(parsers)
        if isinstance(self._outcome, InvalidError):
            raise self._outcome
        return self._outcome

    def _take_all(self, parsers: Parsers) -> None:
        try:
            self._outcome = self._take(self._pieces(parsers))
        except InvalidError as refusal:
            self._outcome = refusal

    def _pieces(self, parsers: Parsers) -> Iterator[InputBatch]:
        sniffer = self._sniffer
        runs = chain(iter([self._first or []]), self._runs)
        self._first = None
        for run in runs:
            batch = input_batch(sniffer, run, parsers)
            if self._has_ended:
                batch.warnings = list(dict.fromkeys([*sniffer.table.warnings, *sniffer.footer.warnings]))
            yield batch

    def _runs_of_chunks(self) -> Iterator[list[Chunk]]:
        """The chunks of each piece. `_has_ended` is set when the last is given."""
        table = self._sniffer.table
        # Kept objects can be given one type only once all of them have been seen.
        is_whole = not table.request.in_pieces or (table.kept and table.has_objects)
        run: list[Chunk] = []
        n_rows = 0
        try:
            for chunk in self._sniffer.chunks():
                if n_rows * max(len(chunk.columns), 1) >= PIECE_CELLS and not is_whole:
                    yield run
                    run = []
                    n_rows = 0
                run.append(chunk)
                n_rows += len(chunk)
                table.request.check_held(n_rows)
        except InvalidError as fault:
            self._fault = fault  # It passes through `take`, which may catch it.
            raise
        self._has_ended = True
        yield run
