"""Totals that stand above or amid the rows of data."""

import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fitline.errors import InvalidError, Notice, quoted
from fitline.tables import compute as pc
from fitline.tables.sniffing.footer.labels import MAY_LABEL_SUBTOTAL, is_total, may_label_subtotal, mentions_total
from fitline.tables.sniffing.footer.tail import KEEP_ALL_ROWS
from fitline.tables.sniffing.footer.totals import count_digits
from fitline.tables.storage.writing import DatasetWriter

_MAX_NUMERIC = 20
# How many of the first columns of text may name the groups.
_MAX_GROUPING = 3
_MAX_TRIED = 10
_SURE_DIGITS = 6
_MAX_GROUP_ROWS = 10_000


def check_no_subtotals(writer: DatasetWriter) -> None:
    """Refuses rows above or amid the data that sum up all the others, or the group next to them."""
    kinds = [summariser.kind for summariser in writer.summarisers]
    numeric = [position for position, kind in enumerate(kinds) if kind == "number"][:_MAX_NUMERIC]
    texts = [position for position, kind in enumerate(kinds) if kind == "category"]
    if not numeric or not texts:
        return
    table = pa.Table.from_batches(writer.batches())
    numbers = table.select(numeric)
    groups = table.select(texts[:_MAX_GROUPING])
    for position in texts:
        column = table[position]
        name = quoted(writer.summarisers[position].name)
        is_grouping = position in texts[:_MAX_GROUPING]
        levels = writer.levels(position) or (_first_totals(column) if is_grouping else [])
        if totals := list(filter(may_label_subtotal, levels)):
            is_marked = pc.is_in(column, pa.array(totals))
            # `All` is often a level like any other, so it takes more digits to rule out chance.
            is_plain = any(map(mentions_total, totals))
            if _are_few(is_marked) and (
                (is_plain and _sum_the_rest(numbers, is_marked))
                or _sum_groups(numbers, is_marked, groups, 2 if is_plain else 4)
            ):
                raise _refusal(f"{quoted(totals[0])} or the like in column {name}")
        if is_grouping and column.null_count:
            is_marked = column.is_null()
            if _are_few(is_marked) and _sum_groups(numbers, is_marked, None, _SURE_DIGITS):
                raise _refusal(f"nothing in column {name}")


def total_levels(name: str, levels: list[str]) -> Iterator[Notice]:
    """A warning if a level looks like the label of a total: `Total`, or `Oslo Total` beside `Oslo`."""
    known = set(levels)
    for level in levels:
        group, _, last = level.rpartition(" ")
        if is_total(level) or (group in known and is_total(last)):
            message = f"Column {quoted(name)} has the level {quoted(level)}. If its rows sum up others, remove them."
            yield Notice(code="totals_among_rows", message=message)
            return


def _refusal(mark: str) -> InvalidError:
    cause = f"The rows that have {mark} sum up others. Remove them."
    return InvalidError("ambiguous_totals", cause, KEEP_ALL_ROWS, advice=f"If they are data, give {KEEP_ALL_ROWS}.")


def _first_totals(column: pa.ChunkedArray) -> list[str]:
    """The labels of totals among the first rows of a column that has too many values to keep its levels."""
    head = column.slice(0, _MAX_GROUP_ROWS).cast(pa.string())
    return list(head.filter(pc.match_substring_regex(head, MAY_LABEL_SUBTOTAL, ignore_case=True)).unique().to_pylist())


def _are_few(is_marked: pa.ChunkedArray) -> bool:
    """A total takes two rows at least to sum."""
    return bool(3 * pc.sum(is_marked).as_py() <= len(is_marked))


def _sum_the_rest(numbers: pa.Table, is_marked: pa.ChunkedArray) -> bool:
    for column in numbers.itercolumns():
        marked, rest = (pc.sum(column.filter(rows), min_count=0).as_py() for rows in (is_marked, pc.invert(is_marked)))
        if abs(marked) > 1 and math.isclose(marked, rest, rel_tol=1e-4):
            return True
    return False


def _sum_groups(numbers: pa.Table, is_marked: pa.ChunkedArray, groups: pa.Table | None, n_digits: int) -> bool:
    """Whether most of the first marked rows are each the sum of some rows right above, or of some right below."""
    marked = pc.indices_nonzero(is_marked)[: _MAX_TRIED + 1].to_pylist()
    bounds = [-1, *marked, len(numbers)]
    # Rows without a label are common, so looking around them must cost little.
    reach = _MAX_GROUP_ROWS // 10 if groups is None else _MAX_GROUP_ROWS
    n_above = n_below = 0
    for before, row, after in zip(bounds, marked[:_MAX_TRIED], bounds[2:], strict=False):
        n_above += _is_sum(numbers, range(row, max(before, row - reach), -1), groups, n_digits)
        n_below += _is_sum(numbers, range(row, min(after, row + reach)), groups, n_digits)
    return 2 * max(n_above, n_below) >= len(marked[:_MAX_TRIED]) > 0


def _is_sum(numbers: pa.Table, rows: range, groups: pa.Table | None, n_digits: int) -> bool:
    """Whether the first of `rows` is the sum of the next two or more, in most of its numbers.

    A few digits agree by chance too often. `n_digits` suffice only where the terms are all of `rows`, or one of the
    `groups`.
    """
    if len(rows) < 3:
        return False
    values = np.nan_to_num(np.column_stack([column.to_numpy() for column in _slice(numbers, rows).itercolumns()]))
    values = values[:: rows.step]
    own = values[0]
    terms = values[1:]
    with np.errstate(all="ignore"):
        # A lone term among zeros is no sum.
        agrees = np.isclose(terms.cumsum(axis=0), own, rtol=1e-9, atol=0) & ((terms != 0).cumsum(axis=0) > 1)
    agrees &= own != 0
    if not agrees.any():
        return False
    digits = agrees @ np.array(list(map(count_digits, own)))
    is_likely = digits >= _SURE_DIGITS
    if groups is not None:
        is_likely |= (digits >= n_digits) & _group_ends(groups, rows[1:])
    return bool((is_likely & (2 * agrees.sum(axis=1) >= np.count_nonzero(own))).any())


def _group_ends(labels: pa.Table, rows: range) -> NDArray[np.bool_]:
    """Marks the last of `rows`, and the one at which each column's first run of one label ends."""
    ends = np.zeros(len(rows), bool)
    ends[-1] = True
    for column in _slice(labels, rows).itercolumns():
        texts = column.to_pylist()[:: rows.step]
        ends[next((at for at, text in enumerate(texts) if text != texts[0]), 0) - 1] = True
    return ends


def _slice(table: pa.Table, rows: range) -> pa.Table:
    """These rows in the table's order, whichever way they run."""
    return table.slice(min(rows[0], rows[-1]), len(rows))
