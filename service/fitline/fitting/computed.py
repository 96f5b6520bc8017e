"""Adds a model's computed columns, such as `month(sold)`, to the stored rows that a fit reads."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import pyarrow as pa

from fitline.arrays import Floats, Integers
from fitline.errors import InvalidError
from fitline.tables.batch import as_floats
from fitline.terms.computations import NamedColumns
from fitline.terms.levels import Levels
from fitline.terms.undefined import undefined_cause, undefined_rows
from fitline.terms.variable import Variable


@dataclass(frozen=True)
class ComputedColumns:
    """`variables` are by the names of their columns, and `texts` names their sources of text. By default, none."""

    variables: Mapping[str, Variable] = field(default_factory=dict)
    texts: frozenset[str] = frozenset()

    def stored(self, names: Iterable[str]) -> list[str]:
        """The dataset's columns that must be read for these, which may be computed."""
        if self.variables:
            sources = (self.variables[name].sources if name in self.variables else [name] for name in names)
            names = (source for each in sources for source in each)
        return list(dict.fromkeys(names))

    def sources(self, names: Iterable[str], columns: Mapping[str, pa.Array]) -> dict[str, Floats | pa.Array]:
        """What the computed ones among these columns are computed from, with nothing filled in."""
        needed = self.stored(name for name in names if name in self.variables)
        return {name: _as_texts(columns[name]) if name in self.texts else as_floats(columns[name]) for name in needed}

    def values(self, names: Iterable[str], sources: NamedColumns) -> dict[str, Floats]:
        return {name: self.variables[name].column_from(sources) for name in names if name in self.variables}

    def check(
        self, values: Mapping[str, Floats], sources: NamedColumns, fold_ids: Integers, number: Callable[[int], int]
    ) -> None:
        """Refuses the first row that counts and has no finite value. `number` gives the dataset's number of a row."""
        for name, column in values.items():
            rows = undefined_rows(self.variables[name], column, sources)
            if rows is not None and (rows := rows & (fold_ids >= 0)).any():
                row = int(rows.argmax())
                cause = undefined_cause(self.variables[name], sources, row, f"row {number(row)}")
                raise InvalidError("outside_domain", f"{cause}. Change the term, or leave such rows out with where.")


def as_labels(column: pa.Array, levels: Levels) -> pa.Array | Floats:
    return _as_texts(column) if levels.type == "category" else as_floats(column)


def _as_texts(column: pa.Array) -> pa.Array:
    # A validation dataset's empty column has no type of its own.
    return pa.nulls(len(column), pa.string()) if column.null_count == len(column) else column
