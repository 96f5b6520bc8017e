"""One model's columns, from a body or from columns that are already decoded."""

import re
import struct
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import starmap, zip_longest
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import orjson
import pyarrow as pa
from numpy.typing import NDArray

from fitline.tables.batch import PIECE_CELLS, InputBatch
from fitline.tables.formats.columnar import ColumnarTable
from fitline.tables.formats.documents import count_byte, has_only
from fitline.tables.formats.ipc import STREAM_START
from fitline.tables.formats.raw import Request
from fitline.tables.parsing.labels import label
from fitline.tables.parsing.parser import marker_values
from fitline.tables.quick.columns import (
    JSON_TYPES,
    NotPlainError,
    csv_value,
    float_matrix,
    iso_days,
    plain_floats,
    plain_levels,
)
from fitline.tables.quick.joining import joined
from fitline.tables.quick.streams import only_batch
from fitline.tables.schema import ColumnFormat, ColumnType

_FEW_ROWS = 8
_LEAST_PIECE_ROWS = 1024
_names_a_binary_format = re.compile("parquet|arrow|spreadsheetml", re.IGNORECASE).search
_is_short_csv = re.compile(rb'(?:[^\0-\x1f"\x27;|]++(?:\r?\n|\Z)){2,3}').fullmatch
_MAX_CSV_BYTES = 1 << 16


class QuickReader:
    """Reads the columns of one model. `formats` are those that they had in training."""

    def __init__(self, request: Request, formats: Mapping[str, ColumnFormat]) -> None:
        self._limits = limits = request.limits
        self._kinds = kinds = dict(request.columns or {})
        self._is_row_major = not request.by_column
        self._required = frozenset(request.required)
        self._numbers = [name for name, kind in kinds.items() if kind != "category"]
        self._texts = [name for name, kind in kinds.items() if kind == "category"]
        self._max_rows = min(limits.max_rows, limits.max_batch_bytes // (8 * (len(kinds) + 1)))
        self._fields = {name: f"f{index}" for index, name in enumerate(kinds)}
        self._decode_rows = _row_decoder(self._fields, kinds)
        self._dates = [self._fields[name] for name, kind in kinds.items() if kind == "date"]
        self._is_packable = bool(self._numbers) and "date" not in kinds.values()
        are_numbers = all(kinds[name] == "number" for name in self._numbers)
        self._all_floats = are_numbers and pa.schema([(name, pa.float64()) for name in self._numbers])
        self._pack = struct.Struct(f"{len(self._numbers)}d").pack
        numbers = [self._fields[name] for name in self._numbers]
        self._numbers_of: Any = attrgetter(*numbers) if self._texts and numbers else msgspec.structs.astuple
        self._has_decimal_commas = any(format.decimal == "," for format in formats.values())
        self._markers = _markers([(kinds[name], formats.get(name)) for name in self._numbers])

    def read(self, body: bytes | Path, media_type: str | None) -> InputBatch | None:
        if isinstance(body, Path):
            # A large body is worth reading whole only if it is a JSON document, which has no pieces.
            with body.open("rb") as file:
                if file.read(1) not in b"{[ \n" or body.stat().st_size > self._limits.max_document_bytes // 4:
                    return None
            body = body.read_bytes()
        if body.startswith(STREAM_START):
            return self._from_arrow(body)
        if len(body) > self._limits.max_document_bytes or self._limits.max_json_depth < 3:
            return None
        if media_type and media_type != "application/json" and _names_a_binary_format(media_type):
            return None
        if body[:1] not in b"{[ \n":
            return self._from_short_csv(body)
        return self._from_typed_rows(body) or self._from_document(body)

    def from_columns(self, columns: Mapping[str, Any]) -> InputBatch | None:
        """From a list, a NumPy array or an Arrow array for each column."""
        lengths = set(map(len, columns.values()))
        return self._from_columns(columns, lengths.pop()) if len(lengths) == 1 else None

    def from_batch(self, batch: pa.RecordBatch, *, is_finite: bool = False) -> InputBatch | None:
        """From a record batch that has been validated. A stored one `is_finite`."""
        schema = batch.schema
        if self._all_floats and batch.num_rows and all(schema.get_field_index(name) >= 0 for name in self._texts):
            numeric = batch
            if schema != self._all_floats:
                numeric = batch.select([at for at in map(schema.get_field_index, self._numbers) if at >= 0])
            if numeric is batch or numeric.schema == self._all_floats:
                numbers = np.asarray(numeric.to_tensor(null_to_nan=True, row_major=self._is_row_major))
                if not is_finite and np.count_nonzero(np.isinf(numbers)):
                    return None
                return self._inputs(numbers, [batch[name] for name in self._texts])
        return self.from_columns(dict(zip(schema.names, batch.columns, strict=True)))

    def pieces(self, table: ColumnarTable) -> Iterator[InputBatch]:
        """Plain values mean the same whatever other rows hold. Raises NotPlainError as soon as any is not plain."""
        wanted = [name for name in self._kinds if name in table.positions]
        step = max(PIECE_CELLS // max(len(wanted), 1), _LEAST_PIECE_ROWS)
        is_empty = True
        for chunk in joined(table.chunks(list(dict.fromkeys([*wanted, *table.kept])), ())) if wanted else ():
            batch = pa.RecordBatch.from_arrays([chunk.columns[name] for name in wanted], wanted)
            for start in range(0, len(chunk), step):
                if (piece := self.from_batch(batch.slice(start, step))) is None:
                    raise NotPlainError
                piece.first_row = int(chunk.numbers[start])
                piece.kept = {name: chunk.as_sent(name)[start : start + step] for name in table.kept}
                piece.warnings = table.warnings if is_empty else ()
                is_empty = False
                yield piece
        if is_empty:
            raise NotPlainError

    def _inputs(self, numbers: NDArray[np.float64], texts: list[Any]) -> InputBatch | None:
        """Declines a number such as -999 that stood for a missing value in training, and text that is no level."""
        if self._markers and any(np.count_nonzero(numbers == row) for row in self._markers):
            return None
        try:
            return InputBatch(numbers, list(map(plain_levels, texts)) if texts else texts, {})
        except NotPlainError:
            return None

    def _from_typed_rows(self, body: bytes) -> InputBatch | None:
        """Rows with just the model's columns, decoded and checked in one call."""
        if self._decode_rows is None:
            return None
        try:
            rows = self._decode_rows(body)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return None
        n_keys = 0
        if type(rows) is not list:
            rows = rows.rows
            n_keys = 1
        if not 0 < len(rows) <= self._max_rows or not has_only(body, n_keys + len(rows) * len(self._fields)):
            return None
        if len(rows) == 1 and self._dates:
            return self._from_dated_row(rows[0])
        if not self._is_packable:
            columns = zip(self._kinds, map(list, zip(*map(msgspec.structs.astuple, rows), strict=True)), strict=True)
            return self._from_columns(dict(columns), len(rows))
        texts = [list(map(attrgetter(self._fields[name]), rows)) for name in self._texts] if self._texts else []
        return self._inputs(self._packed(rows), texts)

    def _from_dated_row(self, row: Any) -> InputBatch | None:
        try:
            for field in self._dates:
                setattr(row, field, iso_days(getattr(row, field)))
        except NotPlainError:
            return None
        return self._inputs(self._packed([row]), [[getattr(row, self._fields[name])] for name in self._texts])

    def _packed(self, rows: list[Any]) -> NDArray[np.float64]:
        """The numbers of decoded rows, of shape (rows, numbers)."""
        values = list(map(self._numbers_of, rows))
        if len(rows) > _FEW_ROWS and len(self._numbers) > 1:
            if (floats := float_matrix(values)) is not None:
                return floats.astype(np.float64)
            try:
                packed = bytearray().join(starmap(self._pack, values))
                return np.frombuffer(packed).reshape(len(rows), -1)
            except struct.error:
                pass  # Some are null, which NumPy makes NaN.
        return np.array(values, np.float64).reshape(len(rows), -1)

    def _from_document(self, body: bytes) -> InputBatch | None:
        """Columns, and rows with more or fewer keys than the model has inputs."""
        try:
            document = orjson.loads(body)
        except orjson.JSONDecodeError:
            return None
        is_wrapped = type(document) is dict and len(document) == 1
        if is_wrapped and type(columns := document.get("columns")) is dict:
            is_flat = count_byte(body, b"[") == len(columns) and has_only(body, 1 + len(columns))
            is_sound = is_flat and set(map(type, columns.values())) == {list} and self._are_plain(columns)
            return self.from_columns(columns) if is_sound else None
        rows = document.get("rows") if is_wrapped else document
        if type(rows) is not list or set(map(type, rows)) != {dict} or count_byte(body, b"[") != 1:
            return None
        if len(rows) * len(self._kinds) > len(body):  # Rows that leave most keys out are more work than bytes.
            return None
        keys = set[str]().union(*rows)
        if not has_only(body, is_wrapped + sum(map(len, rows))) or not self._are_plain(keys):
            return None
        return self._from_columns(
            {name: [row.get(name) for row in rows] for name in self._kinds if name in keys}, len(rows)
        )

    def _from_short_csv(self, body: bytes) -> InputBatch | None:
        """One or two rows between commas: too few for a total, or for Arrow's parser to pay."""
        if len(body) > _MAX_CSV_BYTES or not self._numbers or self._has_decimal_commas or not _is_short_csv(body):
            return None
        try:
            names, *rows = (line.decode().split(",") for line in body.splitlines())
        except UnicodeDecodeError:
            return None
        if set(map(len, rows)) != {len(names)} or not self._are_plain(names):
            return None
        cells = dict(zip(names, zip(*rows, strict=True), strict=True))
        if not 1 < len(cells) == len(names) or not self._kinds.keys() <= cells.keys():
            return None
        try:
            columns = {name: [csv_value(cell, kind) for cell in cells[name]] for name, kind in self._kinds.items()}
        except NotPlainError:
            return None
        if inputs := self._from_columns(columns, len(rows)):
            inputs.lines = range(2, 2 + len(rows))
        return inputs

    def _from_arrow(self, body: bytes) -> InputBatch | None:
        # A cell takes at least a bit, unless columns share their bytes.
        most_rows = min(self._max_rows, len(body), 8 * len(body) // max(len(self._kinds), 1))
        found = only_batch(body, most_rows)
        return self.from_batch(found[0]) if found and self._are_plain(found[1]) else None

    def _are_plain(self, names: Collection[str]) -> bool:
        """Whether no name is a padded or otherwise different spelling of one of the model's."""
        others = names - self._kinds.keys()
        return len(names) <= self._limits.max_columns and all(label(name) == name != "" for name in others)

    def _from_columns(self, columns: Mapping[str, Any], n_rows: int) -> InputBatch | None:
        if not self._required <= columns.keys() or n_rows > self._max_rows:
            return None
        if len(self._required) < len(self._kinds):
            columns = dict.fromkeys(self._kinds, [None] * n_rows) | dict(columns)
        try:
            numbers = self._stacked([columns[name] for name in self._numbers], n_rows)
        except (NotPlainError, msgspec.ValidationError):
            return None
        if np.count_nonzero(np.isinf(numbers)):
            return None
        return self._inputs(numbers, [columns[name] for name in self._texts])

    def _stacked(self, columns: list[Any], n_rows: int) -> NDArray[np.float64]:
        """The columns of numbers, of shape (rows, numbers)."""
        are_lists = self._all_floats and set(map(type, columns)) == {list}
        if are_lists and (floats := float_matrix(columns)) is not None:
            return floats.T.astype(np.float64, order="C")
        numbers = np.empty((n_rows, len(columns)))
        for at, (name, column) in enumerate(zip(self._numbers, columns, strict=True)):
            numbers[:, at] = plain_floats(column, self._kinds[name])
        return numbers


def _markers(columns: Sequence[tuple[ColumnType, ColumnFormat | None]]) -> list[NDArray[np.float64]]:
    """The values that stand for missing ones, as rows of shape (numbers,) that are filled up with NaN."""
    by_column = [marker_values(kind, format) if format else [] for kind, format in columns]
    return [np.array(row) for row in zip_longest(*by_column, fillvalue=np.nan)]


def _row_decoder(fields: Mapping[str, str], kinds: Mapping[str, str]) -> Callable[[bytes], Any] | None:
    """Decodes JSON rows of just these columns into structs. `fields` gives each column's attribute."""
    typed = [(fields[name], JSON_TYPES[kind]) for name, kind in kinds.items()]
    renamed = {field: name for name, field in fields.items()}
    try:
        row = msgspec.defstruct("Row", typed, rename=renamed, forbid_unknown_fields=True, gc=False)
    except ValueError:  # A name holds a quote or a backslash, which msgspec cannot match.
        return None
    rows = list[row]  # type: ignore[valid-type]
    return msgspec.json.Decoder(msgspec.defstruct("Rows", [("rows", rows)], forbid_unknown_fields=True) | rows).decode
