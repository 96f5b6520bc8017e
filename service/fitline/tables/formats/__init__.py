"""One reader for each format, and the choice between them."""

import re
from collections.abc import Callable

import pyarrow as pa

from fitline.errors import InvalidError
from fitline.tables.formats.body import Content, DecodedText, RawBody
from fitline.tables.formats.columnar import ArrowTable, ParquetTable
from fitline.tables.formats.delimited import DelimitedTable
from fitline.tables.formats.documents import JsonLinesTable, JsonTable, is_json_lines
from fitline.tables.formats.ipc import STREAM_START, batch_sizes
from fitline.tables.formats.raw import RawTable, Request, corrupt


def _workbook(body: RawBody, request: Request) -> RawTable:
    from fitline.tables.formats.workbook import WorkbookTable  # Workers read these; the server is spared calamine.

    return WorkbookTable(body, request)


_BINARY: dict[bytes, Callable[[RawBody, Request], RawTable]] = {
    b"PAR1": ParquetTable,
    b"ARROW1": ArrowTable,
    STREAM_START: ArrowTable,
    b"PK\x03\x04": _workbook,
}
_BINARY_MEDIA = {"parquet": "Parquet", "arrow": "Arrow", "spreadsheetml": "xlsx"}
_UNSUPPORTED = {
    rb"\xd0\xcf\x11\xe0": "an old or password-protected Excel file",
    rb"%PDF-": "a PDF file",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "an image",
    rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a": "compressed other than once with gzip",
    rb"SQLite format 3": "a SQLite database",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"(?i:(?:\xef\xbb\xbf)?\s*<(?:!doctype|html|table|\?xml))": "HTML or XML",
}
_unsupported = re.compile(b"|".join(b"(%b)" % pattern for pattern in _UNSUPPORTED)).match
# JSON under a comment or a code fence is still no CSV, and is refused as JSON.
_is_json = re.compile(rb"(?:\s*+(?:```|//|#|/\*).*+)*+\s*(?:\{|\[\s*(?:[{\[\]\"\d-]|$))").match


def open_table(content: Content, media_type: str | None, request: Request) -> RawTable:
    """What the bytes show comes first, since clients often send a wrong type or none."""
    body = RawBody(content, request)
    table = _open(body, (media_type or "").lower(), request)
    table.reading["compression"] = "gzip" if body.is_gzipped else None
    return table


def is_packed(body: bytes) -> bool:
    """Whether a small body may hold a large table."""
    if not body.startswith(STREAM_START):
        return body.startswith((b"\x1f\x8b", *_BINARY))
    try:
        return any(size.n_bytes or size.n_rows > len(body) for size in batch_sizes(pa.py_buffer(body), is_file=False))
    except (pa.ArrowException, OSError, ValueError):
        return False


def is_read_in_order(start: bytes) -> bool:
    """Whether a body that starts so can be read before its end has come, as CSV and an Arrow stream can."""
    return start.startswith(STREAM_START) or not (start.startswith((b"\x1f\x8b", *_BINARY)) or _is_json(start))


def _open(body: RawBody, media_type: str, request: Request) -> RawTable:
    if not body.start:
        advice = "Send one as the body, as with `curl --data-binary @houses.csv`."
        raise InvalidError("empty_table", "The table is empty.", advice=advice)
    for magic, reader in _BINARY.items():
        # A CSV file's first column may be called PAR1, but text holds no control characters.
        if body.start.startswith(magic) and re.search(rb"[\0-\b\x0e-\x1f\xff]", body.start):
            return reader(body, request)
    if found := _unsupported(body.start):
        what = list(_UNSUPPORTED.values())[(found.lastindex or 1) - 1]
        detail = f"This is {what}. Send CSV, xlsx, JSON, JSON Lines, Parquet or Arrow."
        raise InvalidError("unsupported_format", detail)
    for word, kind in _BINARY_MEDIA.items():
        if word in media_type:
            raise corrupt(kind, "it does not begin as its Content-Type says it should.")
    text = DecodedText(body, request.options.encoding)
    table = _open_text(text, media_type, request)
    # The first byte that needs a guess may come long after the table is opened.
    table.warnings += text.warnings
    text.warnings = table.warnings
    return table


def _open_text(text: DecodedText, media_type: str, request: Request) -> RawTable:
    if not (_is_json(text.start) or ("json" in media_type and not re.search(rb"[,;\t].*[\r\n]", text.start[:4096]))):
        return DelimitedTable(text, request)
    return JsonLinesTable(text, request) if is_json_lines(text.start, media_type) else JsonTable.parse(text, request)
