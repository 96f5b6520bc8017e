"""One column's cells in one chunk, from any format, with every way in which they can be read."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fitline.tables import compute as pc
from fitline.tables.parsing import traits as t
from fitline.tables.parsing.clocks import CLOCK, parse_clocks
from fitline.tables.parsing.dates import DOTTED_MONTH, FIRST_SHORT_YEAR, iso_timestamps, may_be_date, parse_dates
from fitline.tables.parsing.labels import as_text, label, labels, spell, text_buffers
from fitline.tables.parsing.numerals import AFFIXED, CODES, NUMBERED_LABEL, PLAIN, POINT_OR_THOUSANDS, parse_numbers
from fitline.tables.parsing.shapes import Shapes
from fitline.tables.parsing.traits import Form, Parsed, mask, matches
from fitline.tables.schema import ColumnType

RawColumn: TypeAlias = pa.Array | Sequence[Any]

_SPREADSHEET_ERRORS = "#n/a #na #nv #div/0! #value! #ref! #name? #num! #null! #wert! #zahl! #bezug!"
BLANKS = frozenset(["", "n/a", "null", "(null)", "\\n", "<na>", "nan", "-nan", *_SPREADSHEET_ERRORS.split()])
MARKERS = frozenset(
    ["na", "n.a.", "n.a", "none", "nil", "nat", "missing", "-", "--", "–", "—", ".", "..", "?", "0000-00-00"]
)
COMMON_BLANKS = ["", "N/A", "n/a", "#N/A", "null", "NULL", "NaN", "nan", "\\N"]
# `NA` stands apart, because among text it may be a value.
COMMON_BLANKS_AND_NA = [*COMMON_BLANKS, "NA"]
_TRUTHS = dict.fromkeys(["true", "yes", "t", "y", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"], 1.0)
_TRUTHS |= dict.fromkeys(["false", "no", "f", "n", "falsch", "faux", "falso", "onwaar"], 0.0)
_SAMPLE = 64
_MANY = 10_000
_may_be_number = re.compile(
    rf"(?:{AFFIXED}|{CLOCK}|{CODES}|{NUMBERED_LABEL}|.?(?:inf|infinity|∞)|.*[０-９].*|[-$€£ ]+)$", re.ASCII
).match
_is_plain = re.compile(PLAIN, re.ASCII).fullmatch
_is_dotted_month = re.compile(DOTTED_MONTH).fullmatch
_is_either_way = re.compile(rf"[+-]?\d+(?:[eE][+-]?\d+)?|{POINT_OR_THOUSANDS}").fullmatch


@dataclass(frozen=True)
class Missing:
    """How a table writes a missing value. A format with nulls of its own is `literal`: its text `null` is text."""

    given: tuple[str, ...] = ()
    literal: bool = False

    @cached_property
    def everywhere(self) -> frozenset[str]:
        """The texts, in lower case, that are missing in a column of any type."""
        return frozenset(label(text).lower() for text in self.given) | ({""} if self.literal else BLANKS)

    @cached_property
    def numbers(self) -> list[float]:
        return [float(text) for text in self.given if _is_plain(text)]


class Occurrence(NamedTuple):
    """The cells of one form in a chunk."""

    form: Form
    n_cells: int
    n_distinct: int
    first_row: int


@dataclass(slots=True)
class UniformColumn:
    """Cells of one form, already in their stored type. Clean columns take this path, and cost little.

    source: as they came. stored: as they were read, in any of the ways in `way`. total: the sum of numbers.
    example: a row that shows the form, where the first may not.
    """

    source: pa.Array
    missing: Missing
    form: Form
    way: int
    stored: pa.Array
    total: float = 0.0
    example: int | None = None

    def occurrences(self) -> Iterator[Occurrence]:
        nulls = self.stored.null_count
        if count := len(self.stored) - nulls:
            row = int(mask(self.stored.is_valid()).argmax()) if nulls and self.example is None else self.example or 0
            yield Occurrence(self.form, count, 0, row)

    def count_distinct(self) -> int:
        """Among its first cells, which is enough to tell measurements from codes."""
        return len(self.stored[:256].unique())

    def totals(self, row: int | None = None) -> tuple[float, float, int]:
        """The sum of the numbers read with a decimal point and with a decimal comma, and how many there are.

        With `row`, of that row alone.
        """
        if not self.way & t.NUMBER:
            return 0.0, 0.0, 0
        if row is None:
            total = self.total
            count = len(self.stored) - self.stored.null_count
        else:
            number = self.stored[row].as_py()
            total = number or 0.0
            count = int(number is not None)
        return total, total * (1000 if self.form.traits & t.TWO_WAYS else 1), count

    def text(self, row: int) -> str:
        is_date = self.source.type == pa.timestamp("us")
        return str(spell((as_text(self.source.slice(row, 1))[0] if is_date else self.source[row]).as_py()))

    def as_mixed(self, expected: ColumnType | None) -> "MixedColumn":
        native = np.full(len(self.source), self.source.type != pa.string())
        return read_mixed(as_text(self.source), self.missing, expected, native)


@dataclass(slots=True)
class MixedColumn:
    """Cells of any forms. Each distinct text is parsed once.

    codes: (rows,), which of the `texts` each row holds. form_of: (texts,), which of the `forms` each text has.
    values: (texts,) for each way of reading them, NaN where a text cannot be read so. Dates are in microseconds.
    """

    source: pa.Array
    missing: Missing
    texts: pa.Array
    codes: NDArray[np.int32]
    forms: list[Form]
    form_of: NDArray[np.intp]
    values: dict[int, NDArray[np.float64]]

    def occurrences(self) -> Iterator[Occurrence]:
        by_row = self.form_of.astype(np.min_scalar_type(len(self.forms))).take(self.codes)
        distinct = np.bincount(self.form_of, minlength=len(self.forms))
        for index, form in enumerate(self.forms):
            if not form.traits & t.BLANK and (count := int(np.count_nonzero(rows := by_row == index))):
                yield Occurrence(form, count, int(distinct[index]), int(rows.argmax()))

    def totals(self, row: int | None = None) -> tuple[float, float, int]:
        if t.POINT not in self.values:
            return 0.0, 0.0, 0
        codes = self.codes if row is None else self.codes[[row]]
        point, comma = (self.values[way].take(codes) for way in (t.POINT, t.COMMA))
        with np.errstate(all="ignore"):
            return float(np.nansum(point)), float(np.nansum(comma)), int(np.isfinite(np.fmax(point, comma)).sum())

    def text(self, row: int) -> str:
        return label(self.texts[int(self.codes[row])].as_py())

    def having(self, traits: int) -> NDArray[np.bool_]:
        """Which of the distinct texts have any of these traits."""
        return np.array([bool(form.traits & traits) for form in self.forms], bool).take(self.form_of)

    def readings(self, first_year: int) -> dict[int, NDArray[np.float64]]:
        """`values`, with two-digit years in the hundred years from `first_year`."""
        if first_year == FIRST_SHORT_YEAR or not len(rows := np.flatnonzero(self.having(t.SHORT_YEAR))):
            return self.values
        parsed = Parsed(len(self.texts))
        parsed.values = {way: values.copy() for way, values in self.values.items()}
        shapes = Shapes.lowered(self.texts.take(rows))
        parse_dates(shapes, rows, parsed, expected=True, first_year=first_year)
        return parsed.values


ParsedColumn = UniformColumn | MixedColumn


def read_cells(
    column: RawColumn, missing: Missing, expected: ColumnType | None = None, way: int = t.NUMBER
) -> ParsedColumn:
    """Parses a column as a whole if it can, and otherwise cell by cell.

    `way` is the decimal mark with which a column of floats was parsed from text, if it was.
    """
    cells = (
        _from_arrow(column, missing, expected, way)
        if isinstance(column, pa.Array)
        else _from_objects(column, missing, expected)
    )
    # 1 may be a boolean, and 20240131 a date.
    if expected in ("boolean", "date") and isinstance(cells, UniformColumn) and cells.way & t.NUMBER:
        return cells.as_mixed(expected)
    return cells


def _from_arrow(column: pa.Array, missing: Missing, expected: ColumnType | None, way: int) -> ParsedColumn:
    kind = column.type
    if kind == pa.string():
        return _plain_text(column, missing) or _words(column, missing) or read_mixed(column, missing, expected)
    if kind == pa.bool_():
        return UniformColumn(column, missing, Form(t.BOOLEAN, "true"), t.BOOLEAN, column)
    if pa.types.is_timestamp(kind):
        return UniformColumn(column, missing, Form(t.DATE), t.DATE, column)
    if pa.types.is_nested(kind):
        cells = read_mixed(pc.if_else(column.is_valid(), "[…]", None), missing, expected)
        cells.forms = [form if form.traits & t.BLANK else Form(t.NESTED) for form in cells.forms]
        return cells
    return _numbers(column, missing, way) or read_mixed(as_text(column), missing, expected, np.ones(len(column), bool))


def read_labels(column: RawColumn, missing: Missing) -> pa.Array:
    """A column as a category's levels, null where missing."""
    if not isinstance(column, pa.Array):
        column = pa.array([spell(value) for value in column], pa.string())
    texts = as_text(column)
    encoded = texts.dictionary_encode() if _repeats(texts) else None
    written = texts if encoded is None else encoded.dictionary
    levels = labels(written)
    longest = max(len(text.encode()) for text in missing.everywhere)
    if len(levels) and np.diff(text_buffers(levels)[0]).min() <= longest:
        blank = pc.is_in(pc.utf8_lower(levels), pa.array(missing.everywhere, pa.string()))
        levels = pc.if_else(blank, None, levels) if blank.true_count else levels
    if levels is written:
        return texts
    return levels if encoded is None else levels.take(encoded.indices)


def shows_decimal_mark(texts: Sequence[str]) -> bool:
    """Whether these are all plain numbers, of which one at least can only have a decimal point."""
    return all(map(_is_plain, texts)) and not all(map(_is_either_way, texts)) and not all(map(_is_dotted_month, texts))


def _from_objects(values: Sequence[Any], missing: Missing, expected: ColumnType | None) -> ParsedColumn:
    kinds = set(map(type, values)) - {type(None)}
    # Arrow refuses an integer that float64 would round, and that one is then read as text is.
    with suppress(pa.ArrowInvalid, OverflowError):
        for allowed, stored in (({int, float}, pa.float64()), ({bool}, pa.bool_()), ({str}, pa.string())):
            if kinds <= allowed:
                return read_cells(pa.array(values, stored), missing, expected)
    native = np.array([isinstance(value, int | float) for value in values])
    nested = np.array([isinstance(value, list | dict) for value in values])
    return read_mixed(pa.array([spell(value) for value in values], pa.string()), missing, expected, native, nested)


def _numbers(source: pa.Array, missing: Missing, way: int, numbers: pa.Array | None = None) -> UniformColumn | None:
    """None where some are infinite, which takes a closer look."""
    numbers = source if numbers is None else numbers
    traits = way
    if numbers.type != pa.float64():
        whole = pa.types.is_integer(numbers.type)
        numbers = numbers.cast(pa.float64(), safe=False)
        traits |= t.DIGITS if whole else 0
    if missing.numbers:
        numbers = pc.if_else(pc.is_in(numbers, pa.array(missing.numbers)), None, numbers)
    total = _sum(numbers)
    if not math.isfinite(total):
        if pc.is_inf(numbers).true_count:
            return None
        numbers = pc.if_else(pc.is_nan(numbers), None, numbers)
        total = _sum(numbers)
    if traits & t.DIGITS:
        values = numbers.to_numpy(False)
        largest = max(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0))
        traits |= t.ROUNDED if largest >= t.EXACT_INTEGERS else 0
    return UniformColumn(source, missing, Form(traits), way & t.NUMBER, numbers, total)


def _sum(numbers: pa.Array) -> float:
    if len(numbers) > _MANY and not numbers.null_count and numbers.type == pa.float64():
        with np.errstate(all="ignore"):
            return float(numbers.to_numpy().sum())  # In a third of Arrow's time.
    return float(pc.call_function("sum", [numbers]).as_py() or 0.0)


def _plain_text(texts: pa.Array, missing: Missing) -> UniformColumn | None:
    """Text that is all plain numbers or all ISO dates."""
    first = next((text for text in texts.slice(0, 8).to_pylist() if text and text[-1] in "0123456789Z"), None)
    if first is None:
        return None
    is_number = _is_plain(first)
    if not is_number and not re.match(r"\d{4}-\d\d-\d\d", first):
        return None
    present = texts
    # Every usual blank is shorter than a date.
    if missing.given or (len(texts) > 1 and (is_number or np.diff(text_buffers(texts)[0]).min() < len("2024-01-31"))):
        blank = pc.is_in(texts, pa.array([*COMMON_BLANKS_AND_NA, *missing.given]))
        present = pc.if_else(blank, None, texts) if blank.true_count else texts
    if is_number:
        return _plain_numbers(texts, present, missing, first)
    dates = iso_timestamps(present)
    return None if dates is None else UniformColumn(texts, missing, Form(t.DATE), t.DATE, dates)


def _repeats(texts: pa.Array) -> bool:
    return len(texts) > _SAMPLE and len(texts[: 16 * _SAMPLE].unique()) < min(len(texts), 16 * _SAMPLE) / 2


def _words(texts: pa.Array, missing: Missing) -> UniformColumn | None:
    """Text in which a sample of the distinct values shows only words: too few others can hide to change its type."""
    if len(texts) and str(texts[0].as_py()).lower() in _TRUTHS:
        return None
    distinct = texts.unique() if _repeats(texts) else texts
    if len(distinct) > _SAMPLE:
        distinct = distinct.take(np.random.default_rng(0).integers(len(distinct), size=_SAMPLE))
    distinct = distinct.drop_null()
    sample = dict(zip(pc.utf8_lower(labels(distinct)).to_pylist(), distinct.to_pylist(), strict=True))
    words = [word for word in sample if word not in missing.everywhere and word not in MARKERS]
    if not words or any(word in _TRUTHS or _may_be_number(word) or may_be_date(word) for word in words):
        return None
    return UniformColumn(texts, missing, Form(0), 0, texts, example=pc.index(texts, sample[words[0]]).as_py())


def _plain_numbers(texts: pa.Array, present: pa.Array, missing: Missing, first: str) -> UniformColumn | None:
    if _is_dotted_month(first) and matches(present.drop_null(), f"^(?:{DOTTED_MONTH})$").all():
        return None
    try:
        numbers = present.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    # A null keeps its bytes, and those of a marker such as k.A. are no part of any number.
    offsets, characters = text_buffers(present.drop_null() if present.null_count else present)
    written = characters.tobytes()
    if b"." not in written:
        starts = offsets[:-1][np.diff(offsets) > 1]
        if (characters[starts] == ord("0")).any():
            return None
        digits = 0 if b"e" in written or b"E" in written else t.DIGITS
        return _numbers(texts, missing, t.NUMBER | digits, numbers)
    cells = _numbers(texts, missing, t.POINT, numbers)
    if cells is None or not _is_either_way(first):
        return cells
    telling = matches(present, r"\.") & ~matches(present, f"^{POINT_OR_THOUSANDS}$")
    if not telling.any():
        cells.form = Form(t.NUMBER | t.TWO_WAYS)
        telling = matches(present, r"\.")
    cells.example = int(telling.argmax())
    return cells


def read_mixed(
    source: pa.Array,
    missing: Missing,
    expected: ColumnType | None,
    native: NDArray[np.bool_] | None = None,
    nested: NDArray[np.bool_] | None = None,
) -> MixedColumn:
    """Parses each distinct text. `native` marks the rows that were numbers before they were spelt out as text."""
    written = source.fill_null("") if source.null_count else source
    if native is not None and not native.all():
        # The number 1.234 and the text "1.234" may read differently. A space, trimmed below, gives each its own code.
        written = pc.if_else(native, pc.binary_join_element_wise(written, " ", ""), written)
    encoded = written.dictionary_encode()
    texts = encoded.dictionary
    codes = encoded.indices.to_numpy()
    parsed = _parse(Shapes.lowered(texts), missing, expected)
    if nested is not None:
        parsed.traits[codes[nested]] = t.NESTED
    if native is not None and t.POINT in parsed.values:
        spelt = np.zeros(len(texts), bool)
        spelt[codes[native]] = True
        spelt &= parsed.traits & t.POINT != 0
        parsed.traits[spelt] = parsed.traits[spelt] & ~(t.TWO_WAYS | t.DOTTED_MONTH) | t.NUMBER
        parsed.values[t.COMMA][spelt] = parsed.values[t.POINT][spelt]
    return MixedColumn(source, missing, texts, codes, *parsed.forms(), parsed.values)


def _parse(shapes: Shapes, missing: Missing, expected: ColumnType | None) -> Parsed:
    parsed = Parsed(len(shapes))
    if (found := shapes.matches("[0-9０-９∞]|inf|^-|-$")).any():
        parse_numbers(shapes.filter(found), np.flatnonzero(found), parsed)
        if expected != "date":
            # 2015 Jan, 2015m2 and 02.2015 may be months, though they read as numbers.
            may_be_month = shapes.matches(r"^\d{4}(?: [a-z]{3}|m\d$|\.\d\d$)|^\d\d?\.\d{4}$")
            found &= (parsed.traits & t.NUMBER == 0) | may_be_month
    if found.any():
        others = shapes.filter(found)
        parse_clocks(others, np.flatnonzero(found), parsed)
        parse_dates(others, np.flatnonzero(found), parsed, expected=expected == "date")
    truths = _TRUTHS | {"1": 1.0, "0": 0.0}
    rows = shapes.find([*truths, *MARKERS, *BLANKS, *missing.everywhere])
    blank = np.zeros(len(shapes), bool)
    for row, word in zip(rows, shapes.texts.take(rows).to_pylist(), strict=True):
        if word in missing.everywhere:
            blank[row] = True
        elif word in truths:
            parsed.record(t.BOOLEAN, np.array([row]), np.array([truths[word]]))
            parsed.tag(row, [word if word in _TRUTHS else ""])
        else:
            parsed.traits[row] = t.MARKER
            parsed.tag(row, [word])
    for way in (t.POINT, t.COMMA):
        if missing.numbers and way in parsed.values:
            blank |= np.isin(parsed.values[way], missing.numbers) & (parsed.traits & t.TWO_WAYS == 0)
    parsed.traits[blank] = t.BLANK
    for values in parsed.values.values():
        values[blank] = np.nan
    return parsed
