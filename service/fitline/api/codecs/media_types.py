"""The forms in which tables are sent and answered."""

import re
from functools import lru_cache
from typing import Any

import pyarrow as pa

from fitline.tables import writer

JSON = "application/json"
CSV = "text/csv; charset=utf-8"
ARROW = "application/vnd.apache.arrow.stream"

_BYTES = {"type": "string", "format": "binary"}
_ROWS = {"type": "array", "items": {"type": "object"}}
_COLUMNS = {"type": "object", "additionalProperties": {"type": "array", "items": {}}}

OTHER_ANSWERS: dict[str, Any] = {"content": {"text/csv": {"schema": {"type": "string"}}, ARROW: {"schema": _BYTES}}}


@lru_cache(maxsize=64)
def negotiate(accept: bytes | None) -> str:
    """The answer's media type: the one of ours that `Accept` weighs highest, or else JSON."""
    weights = {}
    for item in (accept or b"").decode("latin-1").lower().split(","):
        weight = re.search(r";\s*q=(\d(\.\d*)?)", item)
        weights[item.partition(";")[0].strip()] = float(weight[1]) if weight else 1.0

    def preference(media_type: str) -> tuple[float, int]:
        """The narrowest range that matches gives the weight (RFC 9110, 12.5.1), and wins among equal weights."""
        ranges = ["*/*", media_type.partition("/")[0] + "/*", media_type.partition(";")[0]]
        matches = [(weights[each], narrowness) for narrowness, each in enumerate(ranges) if each in weights]
        return matches[-1] if matches and matches[-1][0] else (0, 0)

    return max((JSON, CSV, ARROW), key=preference)


def encode(table: pa.Table, media_type: str) -> bytes:
    return writer.to_csv(table) if media_type == CSV else writer.to_arrow(table)


def table_body(rows: list[dict[str, Any]], *, required: bool = True) -> dict[str, Any]:
    """The `openapi_extra` of a route that takes a table, with these rows as its example."""
    documents = [
        {"type": "object", "required": [key], "properties": {key: schema}, "additionalProperties": False}
        for key, schema in (("rows", _ROWS), ("columns", _COLUMNS))
    ]
    lines = [list(rows[0]), *(list(row.values()) for row in rows)]
    content = {
        JSON: {"schema": {"anyOf": [*documents, _ROWS]}, "example": {"rows": rows}},
        "multipart/form-data": {"schema": {"type": "object", "required": ["file"], "properties": {"file": _BYTES}}},
        "text/csv": {
            "schema": {"type": "string"},
            "example": "".join(",".join(map(str, line)) + "\n" for line in lines),
        },
        "application/octet-stream": {"schema": _BYTES},
    }
    description = (
        "A table: JSON, JSON Lines, CSV, TSV, xlsx, Parquet or Arrow. To pick a file, choose `multipart/form-data`."
    )
    return {"requestBody": {"description": description, "required": required, "content": content}}
