"""Passing over what stands above a table's names: titles, comments and the details of an export."""

import re
from collections.abc import Callable, Sequence
from itertools import chain

from fitline.tables.formats.rows import DATE, TableShape, TextRow, count_up, is_out_of_place, is_unit, is_year, recurs

MAX_PREAMBLE_ROWS = 60

_MONTH = r"(?:jan|feb|m[aä]r|apr|ma[yi]|ju[nl]|aug|sep|o[ck]t|nov|de[cz])[a-z]*\.?"
_mentions_day = re.compile(rf"{DATE}|\b{_MONTH} (?:\d\d?,? )?\d{{4}}\b|\bas of\b|\w: ", re.IGNORECASE).search
_mentions_edition = re.compile(r"\b(?:(?:19|20)\d\d\b|fy ?\d|page \d|\w+ report$)", re.IGNORECASE).search
_is_type = re.compile(
    r"str(?:ing)?|text|(?:var)?char(?:acter)?|(?:int|float)\d*|integer|double|real|num(?:ber|eric)?|decimal"
    r"|bool(?:ean)?|categor(?:y|ical)|factor|continuous|discrete|nominal"
).fullmatch
_is_date = re.compile(DATE).fullmatch
_unit_of = re.compile(r"\d ?([^\d\s.,)-]+)$").findall


def index_of_names(shape: TableShape) -> int:
    """The first row as wide as the table, unless it and those after it only lead up to a row of names."""
    top = shape.rows[:MAX_PREAMBLE_ROWS]
    first = next((index for index, row in enumerate(top) if _spans_table(shape, row)), 0)
    for index in range(first + 1, len(top)):
        if shape.is_data(top[index - 1]) and not top[index - 1].is_remark and index - 1 > first:
            break
        if _is_preamble(shape, first, index):
            first = index
    # Over rows that can only be data, even a row with most names missing is the header.
    above = top[first - 1]
    has_names = len(above.words) > 1 or (above.words == shape.typed and 0 not in above.filled)
    is_sparse = first and len(above.fields) == shape.width and has_names
    return first - 1 if is_sparse and not could_be_names(shape, first) else first


def could_be_names(shape: TableShape, index: int) -> bool:
    """Numbers can be names where others in their row are words, or where they are unlike the rows below."""
    row = shape.rows[index]
    below = shape.rows[index + 1 : index + 4]
    if not below or not row.values or row.words & shape.typed:
        return True
    names, under = _values_and_those_under(row, below)
    if _are_of_another_kind(names, under):
        return True
    if not count_up(names) or any(len(cells) > 2 and count_up(cells) for cells in under):
        return False
    # pandas numbers its columns from 0, but 0,1 over whole numbers may as well be the first point of a line.
    is_telling = len(names) > 2 or 0 not in row.filled or not all(map(str.isdecimal, chain(*under)))
    return len(names) > 3 or (names[:2] == ["0", "1"] and is_telling) or (len(names) > 2 and bool(is_year(names[0])))


def _values_and_those_under(row: TextRow, below: Sequence[TextRow]) -> tuple[list[str], list[list[str]]]:
    positions = sorted(row.values)
    under = [[each.cells[at] for at in positions if at in each.values] for each in below]
    return [row.cells[at] for at in positions], under


def _are_of_another_kind(names: list[str], under: list[list[str]]) -> bool:
    """Whether these are years, dates or quantities such as `3m`, and the values under them are not."""
    if any(all(map(is_kind, names)) and not any(map(is_kind, chain(*under))) for is_kind in (is_year, _is_date)):
        return True
    units_under = {unit for cell in chain(*under) for unit in _unit_of(cell)}
    return 2 * sum(bool(set(_unit_of(name)) - units_under) for name in names) > len(names) and any(under)


def _spans_table(shape: TableShape, row: TextRow) -> bool:
    """Whether it is about as wide as the table. The column of a row index has an empty name, or none."""
    if 2 * len(row.filled) > len(shape.used) or (len(row.fields) == shape.width and shape.used - row.filled == {0}):
        return True
    is_one_short = len(row.filled) == len(row.fields) == shape.width - 1
    return is_one_short and row is shape.rows[0] and not shape.is_names(shape.rows[1])


def _is_preamble(shape: TableShape, start: int, stop: int) -> bool:
    """Whether the rows from `start` only lead up to names, which are the row at `stop`."""
    rows = shape.rows[start:stop]
    names = shape.rows[stop]
    later = shape.rows[stop + 1 :]
    if not shape.is_names(names):
        return _is_dated_title(rows[-1], names, shape) and _has_values_as_names(shape, names, later)
    if all(row.is_remark or not (shape.is_complete(row) or shape.is_data(row)) for row in rows):
        return True
    if names.line > rows[-1].last_line + 1 and not any(map(shape.is_data, rows[1:])):
        return True
    if any(recurs(names, at, later) for at in names.words) and all(names.cells != row.cells for row in later):
        return False
    # Over a single column of numbers, what would be the names may be data with a stray word.
    is_no_data = len(shape.typed) > 1 or is_out_of_place(names, shape.typed, later)
    # `Sales;31.01.2024` would pass for data, but that no other row has a date there.
    has_one_value = len(rows) == len(rows[0].values) == len(shape.typed) == 1 and names.filled >= rows[0].filled
    if is_no_data and has_one_value and _are_of_another_kind(*_values_and_those_under(rows[0], later)):
        return True
    is_title = any(
        _is_dated_title(row, names, shape) or (is_no_data and _reads_as_title(row, names, shape)) for row in rows
    )
    return is_title and not any(map(shape.is_data, rows))


def _has_values_as_names(shape: TableShape, row: TextRow, later: Sequence[TextRow]) -> bool:
    """Whether it is a row of names such as `1m,3m` or `2019,2020`, which none of the later rows resembles."""
    is_possible = len(row.values) > 1 and len(later) > 2 and shape.is_complete(row)
    return is_possible and _are_of_another_kind(*_values_and_those_under(row, later))


def _is_dated_title(row: TextRow, names: TextRow, shape: TableShape) -> bool:
    """`Sales;As of 31.01.2024`. A date over every column of numbers may be their name instead."""
    return _only_in(row, names, _mentions_day) and not row.values >= shape.typed


def _reads_as_title(row: TextRow, names: TextRow, shape: TableShape) -> bool:
    """Whether it reads less like names than the row below does: `Sales, Oslo`, `Sales 2024;North`, `Year,2024`."""
    is_phrased = _only_in(row, names, lambda cell: cell.count(" ") > 1) and all(
        " " in cell for cell in row.cells if cell
    )
    is_heading = all(cell[:1].isupper() for cell in row.cells) and all(map(_is_variable_name, names.cells))
    is_wordy = is_phrased or is_heading or _only_in(row, names, _mentions_edition)
    is_mixed = bool(row.values and row.words & shape.typed)
    return (is_wordy and names.filled >= row.filled) or (row.is_prose and not names.is_prose) or is_mixed


def _is_variable_name(cell: str) -> bool:
    return cell.isidentifier() and cell.islower() and not is_unit(cell) and not _is_type(cell)


def _only_in(row: TextRow, other: TextRow, matches: Callable[[str], object]) -> bool:
    return any(map(matches, row.cells)) and not any(map(matches, other.cells))
