"""A request's bytes, in memory or on disk: unzipped, and decoded to UTF-8."""

import codecs
import gzip
import io
import math
import zlib
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import pyarrow as pa

from fitline.errors import InvalidError, Notice, Remedy, TooLargeError
from fitline.limits import MIB
from fitline.tables.formats.arriving import ArrivingFile, FileReader
from fitline.tables.formats.encoding import WESTERN, detect
from fitline.tables.formats.raw import Request, corrupt

HEAD_BYTES = MIB // 4
MAX_ROW_BYTES = 64 * MIB


Content = bytes | Path | ArrivingFile


class RawBody:
    """A body as it was sent. `start` is its first few bytes, unzipped."""

    def __init__(self, content: Content, request: Request) -> None:
        self._content = content
        self._request = request
        self.is_arriving = isinstance(content, ArrivingFile)
        self.is_gzipped = False
        self.start = self._first_bytes()
        if self.start.startswith(b"\x1f\x8b"):
            self.is_gzipped = True
            self.start = self._first_bytes()

    @property
    def size(self) -> int:
        """Its length as it was sent. One that is arriving is waited for."""
        content = self._content
        if isinstance(content, ArrivingFile):
            return content.wait_for(math.inf)
        return content.stat().st_size if isinstance(content, Path) else len(content)

    @property
    def is_plain_file(self) -> bool:
        return not (isinstance(self._content, bytes) or self.is_gzipped)

    def file_reader(self) -> FileReader:
        assert not isinstance(self._content, bytes)
        return FileReader(self._content)

    def reads(self, size: int) -> Generator[bytes]:
        """Its bytes in order, unzipped, `size` at a time."""
        with ExitStack() as stack:
            content = self._content
            file: Any = stack.enter_context(
                io.BytesIO(content) if isinstance(content, bytes) else closing(FileReader(content))
            )
            stream = stack.enter_context(gzip.GzipFile(fileobj=file)) if self.is_gzipped else file
            total = 0
            try:
                while data := stream.read(size):
                    total += len(data)
                    self._request.check("decompressed size", total * self.is_gzipped, "max_decompressed_bytes")
                    yield data
            except (gzip.BadGzipFile, EOFError, zlib.error) as error:
                raise corrupt("gzip", error) from error

    def buffer(self) -> pa.Buffer:
        """All of it, for the formats that are not read in order. A file is mapped, not read."""
        if self.is_gzipped:
            return pa.py_buffer(self.whole(self.reads(MIB)))
        if isinstance(self._content, bytes):
            return pa.py_buffer(self._content)
        size = self.size
        path = self._content.path if isinstance(self._content, ArrivingFile) else self._content
        with pa.memory_map(str(path)) as mapping:
            return mapping.read_buffer(size)

    def whole(self, reads: Iterator[bytes]) -> bytes:
        what = "size, for a format that is read whole (CSV, JSON Lines and Parquet are not),"
        self._request.check(what, self.size, "max_document_bytes")
        gathered = io.BytesIO()
        for data in reads:
            gathered.write(data)
            self._request.check(what, gathered.tell(), "max_document_bytes")
        return gathered.getvalue()

    def _first_bytes(self) -> bytes:
        with closing(self.reads(64)) as reads:
            return next(reads, b"")


class DecodedText:
    """A body as UTF-8, in blocks that end where lines do."""

    def __init__(self, body: RawBody, encoding: str | None) -> None:
        self.body = body
        self.warnings: list[Notice] = []
        self._encoding = encoding
        with closing(self._decoded(HEAD_BYTES)) as reads:
            self.start = next(reads, b"")

    @property
    def encoding(self) -> str:
        """Final only once every block has been read."""
        return self._encoding or "utf-8"

    def first(self, size: int) -> bytes:
        with closing(self.blocks(size)) as blocks:
            return next(blocks, b"")

    def whole(self) -> bytes:
        return self.body.whole(self._decoded(MIB))

    def blocks(self, size: int) -> Generator[bytes]:
        parts: list[bytes | memoryview] = []
        gathered = 0
        for data, following in pairwise(chain(self._decoded(min(size, 2 * MIB)), [None])):
            assert data is not None
            gathered += len(data)
            # A carriage return at the very end may be half of a line end.
            end = data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1
            if end and gathered >= size and following is not None:
                block = b"".join([*parts, memoryview(data)[:end]])
                parts = [data[end:]]
                gathered = len(data) - end
                yield block
            elif gathered > size + MAX_ROW_BYTES:
                raise TooLargeError("line_too_long", f"The table has a line of over {MAX_ROW_BYTES // MIB} MiB.")
            else:
                parts.append(data)
        if gathered:
            yield b"".join(parts)

    def _decoded(self, size: int) -> Generator[bytes]:
        decoder = None
        offset = 0
        try:
            for data, following in pairwise(chain(self.body.reads(size), [b""])):
                if self._encoding is None and not (data.isascii() and b"\0" not in data):
                    # ASCII reads the same in every encoding that is detected, so the first other byte can be awaited.
                    # Its character, and the words that tell the most, may lie in the next read.
                    self._encoding, warning = detect(data + following[:HEAD_BYTES])
                    self.warnings += [warning] if warning else []
                if self._encoding is not None:
                    decoder = decoder or _decoder(self._encoding, data)
                    text = decoder.decode(data)
                utf8 = data if self._encoding in (None, "utf-8", "utf-8-sig") else text.encode()
                yield utf8.removeprefix(codecs.BOM_UTF8) if offset == 0 else utf8
                offset += len(data)
            if decoder:
                decoder.decode(b"", final=True)
        except UnicodeError as error:
            named = Remedy(parameter="encoding")
            cause = (
                f"The file is not {self._encoding} text near byte {offset + getattr(error, 'start', 0):,}. It is "
                "damaged, is no table, or is in another encoding."
            )
            raise InvalidError("wrong_encoding", cause, named, advice=f"{named} names one.") from error


def _decoder(encoding: str, data: bytes) -> codecs.IncrementalDecoder:
    """Western text often holds one of the five bytes that its code page leaves undefined. With zeros, it is no text."""
    is_western = codecs.lookup(encoding).name == codecs.lookup(WESTERN).name and b"\0" not in data
    return codecs.getincrementaldecoder(encoding)("replace" if is_western else "strict")
