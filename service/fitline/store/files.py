"""The files that records stand for. Their handles are picklable, so worker processes read them on their own."""

import errno
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from fitline.errors import ConflictError, DiskFullError
from fitline.limits import MIB, Limits
from fitline.machine import flush
from fitline.prediction.model import Details
from fitline.store.names import not_found
from fitline.store.records import DatasetRecord, FileStamp
from fitline.tables.external import manifest
from fitline.tables.external.roots import Reach
from fitline.tables.source import Source
from fitline.tables.storage import reading


def disk_full() -> DiskFullError:
    return DiskFullError(
        "disk_full", "The service's disk is full, so nothing was stored. Delete datasets or free space, then try again."
    )


@contextmanager
def explaining_full_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise disk_full() from error
        raise


def write_durably(path: Path, content: bytes) -> None:
    path.write_bytes(content)
    flush(path)


def write_details(path: Path, details: Details) -> None:
    """Durably, and with no copy in memory."""
    with path.open("wb") as file:
        details.write(file)
    flush(path)


def stamp_of(path: Path) -> FileStamp:
    status = path.stat()
    checksum = 0
    with path.open("rb", buffering=0) as file:
        while chunk := file.read(MIB):
            checksum = zlib.crc32(chunk, checksum)
    return FileStamp(size=status.st_size, modified=status.st_mtime_ns, crc32=checksum)


@dataclass(frozen=True)
class DatasetFile:
    """The one way to a dataset's rows, uploaded or external."""

    record: DatasetRecord
    path: Path
    reach: Reach
    limits: Limits

    @property
    def is_external(self) -> bool:
        """Then even a few rows may take long, and are no work for the server's own process."""
        return self.record.uri is not None

    @property
    def paths(self) -> list[Path]:
        """Of all its files, in the order of their rows."""
        return [*(self.path.with_stem(segment.id) for segment in self.record.earlier), self.path]

    def source(self) -> Source:
        if self.is_external:
            return manifest.open_source(self.path, self.record, self.reach.roots, self.limits)
        return reading.open_source(self.path, self.record, self.paths[:-1])

    def rows(self, offset: int, limit: int) -> pa.Table:
        if self.is_external:
            return manifest.read_rows(self.path, self.record, self.reach.roots, self.limits, offset, limit)
        if self.record.earlier:
            return reading.rows_of(self.source(), offset, limit)
        return reading.read_rows(self.path, offset, limit)

    def is_intact(self, thorough: bool = False) -> bool:
        """Reading every byte would take longer than a fit, so an untouched file is trusted unless `thorough`."""
        stamps = (segment.stamp for segment in self.record.segments)
        return all(_is_intact(path, stamp, thorough) for path, stamp in zip(self.paths, stamps, strict=True))


def _is_intact(path: Path, written: FileStamp, thorough: bool) -> bool:
    try:
        status = path.stat()
        if status.st_size != written.size:
            return False
        if status.st_mtime_ns == written.modified and not thorough:
            return True
        if stamp_of(path).crc32 != written.crc32:
            return False
    except OSError:
        return False
    # A sound copy, as after a restore, gets its time back and need not be read again.
    with suppress(OSError):
        os.utime(path, ns=(status.st_atime_ns, written.modified))
    return True


@dataclass(frozen=True)
class DetailsFile:
    """The file with a model's history, covariance and tables."""

    model_id: str
    path: Path

    def load(self) -> Details:
        try:
            with self.path.open("rb") as file:
                return Details.read(file)
        except FileNotFoundError as error:
            raise not_found("model", self.model_id) from error
        except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
            raise ConflictError(
                "model_damaged",
                f"The file with the history and covariance of model {self.model_id} is damaged. "
                "Restore it from a backup, or fit again. Plain predictions need it only with group_by or absorb.",
            ) from error
