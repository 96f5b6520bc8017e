"""Appending to a stored dataset. The new dataset lists the old one's files, and adds one of its own."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
from pydantic import JsonValue

from fitline.errors import InvalidError
from fitline.limits import Limits
from fitline.store.files import DatasetFile
from fitline.store.records import Segment
from fitline.tables.appending import append, open_rows
from fitline.tables.options import ReadOptions
from fitline.tables.schema import Summary
from fitline.tables.storage.reading import SMALL_FILE_BYTES, STORED_TYPES, as_typed, map_batches, without_dictionaries
from fitline.tables.storage.writing import write_rows

# Hundreds of small files would slow every fit. So the file that completes a run of this many takes in the others, as a
# counter carries a digit. A row is then rewritten once or twice in all, and never once its file is large.
_MERGED_AT_ONCE = 16


class Appended(Summary):
    """What an append adds to a summary, as in `DatasetRecord`."""

    reading: dict[str, JsonValue] | None
    earlier: list[Segment]
    n_uploads: int


def append_rows(
    file: DatasetFile, body: Path, media_type: str | None, options: ReadOptions, destination: Path, limits: Limits
) -> Appended:
    dataset = file.record
    if file.is_external:
        detail = "An external dataset takes no appends. Add a file beside its others, and register them again."
        raise InvalidError("not_appendable", detail)
    table = open_rows(body, media_type, options, dataset, limits)
    summary = append(table, dataset, file.paths, destination)
    # A code page is always a guess, and the dataset's has been seen by whoever uploaded it.
    settled = str((dataset.reading or {}).get("encoding") or "utf")
    guessed = table.reading.get("encoding") or "utf"
    if not options.encoding and guessed != settled and "utf" not in (guessed[:3], settled[:3]):
        table = open_rows(body, media_type, options.model_copy(update={"encoding": settled}), dataset, limits)
        summary = append(table, dataset, file.paths, destination)

    earlier = dataset.segments
    n_uploads = 1
    size = destination.stat().st_size
    while size < SMALL_FILE_BYTES and _completes_run(earlier, n_uploads):
        size += sum(segment.stamp.size for segment in earlier[1 - _MERGED_AT_ONCE :])
        earlier = earlier[: 1 - _MERGED_AT_ONCE]
        n_uploads *= _MERGED_AT_ONCE
    if merged := file.paths[len(earlier) :]:
        _merge([*merged, destination], summary)
    return Appended(**vars(summary), reading=dataset.reading, earlier=earlier, n_uploads=n_uploads)


def _completes_run(earlier: Sequence[Segment], n_uploads: int) -> bool:
    run = earlier[1 - _MERGED_AT_ONCE :]
    return (
        sum(each.n_uploads == n_uploads and each.stamp.size < SMALL_FILE_BYTES for each in run) == _MERGED_AT_ONCE - 1
    )


def _merge(paths: Sequence[Path], summary: Summary) -> None:
    """Writes the rows of all these files in place of the last."""
    batches = [batch for path in paths for batch in map_batches(path)]
    paths[-1].unlink()  # The batches keep it mapped.
    types = {column.name: column.type for column in summary.columns}
    stored = {name: STORED_TYPES[kind] for name, kind in types.items()}

    def runs() -> Iterator[list[pa.Array]]:
        for batch in batches:
            batch.validate(full=True)
            yield without_dictionaries(as_typed(batch, stored)).columns

    write_rows(paths[-1], types, runs)
