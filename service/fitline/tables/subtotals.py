"""Totals that stand above or amid the rows of data."""

import math
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from fitline.errors import InvalidError, Notice, quoted
from fitline.tables import compute as pc
from fitline.tables.footer import is_total, mentions_total
from fitline.tables.stored import map_batches
from fitline.tables.storing import DatasetWriter


def check_no_subtotals(stored: Path, writer: DatasetWriter) -> None:
    """Refuses rows above or amid the data that are labelled as totals, and add up to as much as all the others."""
    numeric = [position for position, each in enumerate(writer.summarisers) if each.kind == "number"]
    for position, summariser in enumerate(writer.summarisers):
        if not (totals := [level for level in writer.levels(position) if mentions_total(level)]):
            continue
        table = pa.Table.from_batches(map_batches(stored))
        is_marked = pc.is_in(table[position], pa.array(totals))
        # A total takes two rows at least to sum.
        if 3 * pc.sum(is_marked).as_py() > len(table):
            continue
        for column in map(table.column, numeric[:20]):
            marked, rest = (
                pc.sum(column.filter(rows), min_count=0).as_py() for rows in (is_marked, pc.invert(is_marked))
            )
            if abs(marked) > 1 and math.isclose(marked, rest, rel_tol=1e-4):
                raise InvalidError(
                    "ambiguous_totals",
                    f"The rows that have {quoted(totals[0])} or the like in column {quoted(summariser.name)} "
                    "sum up the others. Remove them, or give ?footer_rows=0 if they are data.",
                )


def total_levels(name: str, levels: list[str]) -> Iterator[Notice]:
    if total := next(filter(is_total, levels), None):
        message = f"Column {quoted(name)} has the level {quoted(total)}. If its rows sum up others, remove them."
        yield Notice(code="totals_among_rows", message=message)
