"""Writing a dataset's rows, to its file or to memory, and summarising its columns on the way."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from types import TracebackType
from typing import Self

import pyarrow as pa

from fitline.limits import MIB
from fitline.machine import flush
from fitline.tables import compute as pc
from fitline.tables.schema import ColumnType
from fitline.tables.storage.reading import FORMAT_VERSION, VERSION_KEY, map_batches
from fitline.tables.storage.summary import Summariser

_BATCH_ROWS = 65_536
_BATCH_BYTES = 40 * MIB
_MAX_LEVELS = 100_000
# Linux caches long writes as huge pages, which a fit maps in a tenth of the time that it takes for small ones.
_WRITE_BYTES = 8 * MIB


class TooManyLevelsError(Exception):
    """A category that began with few levels has too many for a dictionary: write the file again with it in `plain`."""

    def __init__(self, name: str) -> None:
        self.name = name


def batch_rows(n_columns: int) -> int:
    """Long runs of each column make fits fast; a wide table gets shorter ones, to bound memory."""
    return max(64, min(_BATCH_ROWS, _BATCH_BYTES // (8 * n_columns)) // 64 * 64)


class _ArrowFile:
    """A dataset's file while it is being written."""

    def __init__(self, path: Path, resources: ExitStack) -> None:
        self._path = path
        self._file = resources.enter_context(pa.BufferedOutputStream(pa.OSFile(str(path), "wb"), _WRITE_BYTES))
        self._syncer = resources.enter_context(ThreadPoolExecutor(1))
        self._writer: pa.RecordBatchFileWriter | None = None
        self._syncing: Future[None] | None = None

    def append(self, batch: pa.RecordBatch) -> None:
        if self._writer is None:
            schema = batch.schema.with_metadata({VERSION_KEY: str(FORMAT_VERSION)})
            options = pa.ipc.IpcWriteOptions(emit_dictionary_deltas=True)
            self._writer = pa.ipc.new_file(self._file, schema, options=options)
        self._writer.write_batch(batch)
        if batch.num_rows == batch_rows(batch.num_columns):
            self._sync_in_background()

    def finish(self) -> None:
        if self._writer is not None:
            self._writer.close()
        self._file.close()
        if self._syncing is not None:
            self._syncing.result()
        flush(self._path)

    def _sync_in_background(self) -> None:
        """Keeps the disk busy while the next rows are parsed, so that little is left for the last sync."""
        if self._syncing is None or self._syncing.done():
            if self._syncing is not None:
                self._syncing.result()
            self._syncing = self._syncer.submit(flush, self._path)


class DatasetWriter:
    """Gathers columns in their stored form, in runs of any length, into record batches.

    On a clean exit the file is synced, and otherwise removed. Without a `path`, the batches stay in memory.
    The categories in `plain` are stored as text, and the others as dictionaries if their values repeat.
    """

    def __init__(self, path: Path | None, types: Mapping[str, ColumnType], plain: Collection[str] = ()) -> None:
        self.summarisers = [Summariser(name, kind) for name, kind in types.items()]
        self.n_rows = 0
        self._path = path
        self._plain = plain
        self._batch_rows = batch_rows(len(types))
        self._waiting: list[list[pa.Array]] = [[] for _ in types]
        self._waiting_rows = 0
        self._waiting_text = 0
        self._texts = [index for index, kind in enumerate(types.values()) if kind == "category"]
        self._levels: dict[int, pa.Array] = {}
        self._resources = ExitStack()
        self._is_first_batch = True
        self._file: _ArrowFile | None = None
        self._in_memory: list[pa.RecordBatch] = []

    def batches(self) -> list[pa.RecordBatch]:
        """All that was written, once the writer has exited."""
        return map_batches(self._path) if self._path else self._in_memory

    def levels(self, position: int) -> list[str]:
        """Those of a category that is stored as a dictionary."""
        return list(self._levels[position].to_pylist()) if position in self._levels else []

    def __enter__(self) -> Self:
        if self._path:
            self._file = _ArrowFile(self._path, self._resources)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        finished = False
        try:
            with self._resources:
                if error is None:
                    self._finish()
                    finished = True
        finally:
            if self._path and not finished:
                self._path.unlink(missing_ok=True)

    def write(self, columns: Sequence[pa.Array]) -> None:
        for waiting, column in zip(self._waiting, columns, strict=True):
            waiting.append(column)
        self.n_rows += len(columns[0])
        self._waiting_rows += len(columns[0])
        self._waiting_text += sum(columns[index].nbytes for index in self._texts)
        while self._waiting_rows >= self._batch_rows:
            self._flush(self._batch_rows)
        if self._waiting_text > _BATCH_BYTES:
            self._flush(self._waiting_rows)

    def _finish(self) -> None:
        if self._waiting_rows:
            self._flush(self._waiting_rows)
        if self._file:
            self._file.finish()

    def _flush(self, n_rows: int) -> None:
        columns = [self._take(index, n_rows) for index in range(len(self._waiting))]
        self._waiting_rows -= n_rows
        self._waiting_text = 0
        batch = pa.record_batch(columns, names=[summariser.name for summariser in self.summarisers])
        (self._file or self._in_memory).append(batch)
        self._is_first_batch = False

    def _take(self, index: int, n_rows: int) -> pa.Array:
        """The next rows of a column as one array. They end within its last run; the others are let go at once."""
        runs, self._waiting[index] = self._waiting[index], []
        if n_rows < self._waiting_rows:
            last = runs.pop()
            cut = len(last) - (self._waiting_rows - n_rows)
            runs.append(last.slice(0, cut))
            self._waiting[index] = [last.slice(cut)]
        column = runs[0] if len(runs) == 1 else pa.concat_arrays(runs)
        if self.summarisers[index].kind == "category":
            column = self._encoded(index, column)
        self.summarisers[index].add(column)
        return column

    def _encoded(self, index: int, texts: pa.Array) -> pa.Array:
        """Codes into one growing dictionary, if the first batch shows that the column's values repeat."""
        name = self.summarisers[index].name
        if (not self._is_first_batch and index not in self._levels) or name in self._plain:
            return texts
        local = texts.dictionary_encode()
        if self._is_first_batch:
            if not 0 < len(local.dictionary) <= max(len(texts) // 2, 256):
                return texts
            self._levels[index] = local.dictionary
            return local
        levels = self._levels[index]
        unseen = local.dictionary.filter(pc.invert(pc.is_in(local.dictionary, levels)))
        if len(unseen):
            levels = self._levels[index] = pa.concat_arrays([levels, unseen])
        if len(levels) > _MAX_LEVELS or levels.nbytes > _BATCH_BYTES:
            raise TooManyLevelsError(name)
        return pa.DictionaryArray.from_arrays(
            pc.index_in(local.dictionary, levels).take(local.indices), levels, safe=False
        )


def write_rows(
    path: Path, types: Mapping[str, ColumnType], runs: Callable[[], Iterable[Sequence[pa.Array]]]
) -> DatasetWriter:
    """Writes runs of columns in their stored form. `runs` is called again if a category proves to have many levels."""
    plain: set[str] = set()
    while True:
        try:
            with DatasetWriter(path, types, plain) as writer:
                for columns in runs():
                    writer.write(columns)
        except TooManyLevelsError as error:
            plain.add(error.name)
        else:
            return writer
