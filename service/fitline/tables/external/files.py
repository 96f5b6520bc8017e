"""One external file, which opens only while it lies under a root and holds the bytes that were registered."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache

import pyarrow as pa

from fitline.errors import ConflictError, quoted
from fitline.limits import MIB
from fitline.tables.external import stores
from fitline.tables.external.roots import Roots, outside, resolved
from fitline.tables.external.stores import Status


@dataclass(frozen=True)
class Fingerprint:
    """What a file was when it was registered. `version` is as in `stores.Status`."""

    size: int
    version: str
    crc32: int


@dataclass(frozen=True)
class File:
    """`name` is its path from the registered folder."""

    folder: str
    name: str
    roots: Roots

    @property
    def label(self) -> str:
        return quoted(self.name, 200)

    def size(self) -> int:
        with self.opened(None) as (_, status):
            return status.size

    @contextmanager
    def opened(self, fingerprint: Fingerprint | None) -> Iterator[tuple[pa.NativeFile, Status]]:
        """What was read in the block can be trusted once the block has ended."""
        address = resolved(f"{self.folder}/{self.name}")
        if not self.roots.hold(address):
            raise outside(f"The file {self.label} lies outside")
        with stores.explaining(f"The file {self.label}", lambda: self._changed("is gone")):
            stream, before = stores.open_file(address)
            with stream:
                try:
                    if fingerprint and not _is_same(address, before, fingerprint):
                        raise self._changed("has changed")
                    yield stream, before
                except Exception:
                    self._check_untouched(address, before)
                    raise
                self._check_untouched(address, before)

    def _check_untouched(self, address: str, before: Status) -> None:
        if stores.status(address) != before:
            raise self._changed("has changed")

    def _changed(self, how: str) -> ConflictError:
        detail = f"The file {self.label} {how} since it was registered. Restore it, or register the files again."
        return ConflictError("files_changed", detail)


def checksum(stream: pa.NativeFile) -> int:
    crc32 = 0
    while chunk := stream.read_buffer(8 * MIB):
        crc32 = zlib.crc32(chunk, crc32)
    return crc32


def _is_same(address: str, now: Status, then: Fingerprint) -> bool:
    """A file that was touched, copied back or restored is read through, once in each process, for its checksum."""
    if now.size != then.size:
        return False
    if not now.version:
        return _checksum_of.__wrapped__(address, now) == then.crc32
    return now.version == then.version or _checksum_of(address, now) == then.crc32


@lru_cache(maxsize=4096)
def _checksum_of(address: str, _: Status) -> int:
    with stores.open_file(address)[0] as stream:
        return checksum(stream)
