"""A fit's `where`: one pass finds and summarises its rows, and from there on they are the dataset."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from fitline.engine import Engine
from fitline.errors import InvalidError, quoted
from fitline.expressions import Expression
from fitline.fitting.columns import check_readable, scope_of
from fitline.fitting.plan import Plan
from fitline.schemas.fit import FitSpec
from fitline.tables.batch import as_floats
from fitline.tables.schema import Column, ColumnType, Summary
from fitline.tables.selection import SelectedPartition, packed
from fitline.tables.source import Partition, Source
from fitline.tables.storage.summary import Summariser
from fitline.terms.language.evaluation import rows_where
from fitline.terms.language.parser import parse_condition
from fitline.terms.language.tree import columns_of, text_columns_of


class _Found(NamedTuple):
    bits: bytes
    n_rows: int
    summaries: dict[str, Summariser]


def parse_where(spec: FitSpec, summary: Summary) -> Expression | None:
    if spec.where is None:
        return None
    where = parse_condition(spec.where, scope_of(summary), "filter", "invalid_where")
    tested = set(columns_of(where))
    for column in summary.columns:
        if column.name in tested:
            check_readable(column)
    return where


def apply_where(plan: Plan, data: Source, engine: Engine) -> tuple[Plan, Source]:
    """The plan and the dataset that an upload of just those rows would give. A second call changes nothing."""
    if plan.for_rows is None:
        return plan, data
    selected = select_rows(plan.terms.where, data, engine, plan.columns)
    if not selected.summary.n_rows:
        detail = f"None of the dataset's {data.summary.n_rows:,} rows meets where {quoted(plan.spec.where, 200)}."
        raise InvalidError("no_rows", f"{detail} A comparison with a missing value is never true.")
    return plan.for_rows(selected.summary), selected


def select_rows(where: Expression | None, data: Source, engine: Engine, summarised: Iterable[str] = ()) -> Source:
    """The rows where it is true. Only the `summarised` columns are described anew."""
    if where is None:
        return data
    columns = {column.name: column for column in data.summary.columns}
    types = {name: columns[name].type for name in summarised}
    summaries = {name: Summariser(name, kind) for name, kind in types.items()}
    partitions = []
    n_rows = 0
    for partition, found in zip(
        data.partitions, engine.map(partial(_find, where, types), data.partitions), strict=True
    ):
        if found.n_rows:
            partitions.append(SelectedPartition(partition, found.bits, n_rows))
            n_rows += found.n_rows
            for name, summary in summaries.items():
                summary.merge(found.summaries[name])
    for name, summary in summaries.items():
        measured = summary.column().model_dump(include={"missing", "min", "max", "mean", "distinct"})
        columns[name] = columns[name].model_copy(update=measured)
    return Source(Summary(n_rows=n_rows, columns=list(columns.values())), partitions)


def at_best(summary: Summary) -> Summary:
    """With values that no check objects to. Until the rows are found, a request is refused only for what any would."""

    def unobjectionable(column: Column) -> Column:
        if column.problem or column.missing == summary.n_rows:
            return column
        values = {"min": 0.5, "max": 1.0, "mean": 0.75} if column.type == "number" else {}
        return column.model_copy(
            update={"missing": 0, "distinct": column.distinct and min(column.distinct, 2), **values}
        )

    return Summary(n_rows=summary.n_rows, columns=list(map(unobjectionable, summary.columns)))


def _find(where: Expression, types: Mapping[str, ColumnType], partition: Partition) -> _Found:
    tested = columns_of(where)
    texts = text_columns_of(where)
    summaries = {name: Summariser(name, kind) for name, kind in types.items()}
    by_batch = [np.zeros(0, np.bool_)]
    for batch in partition.read(tested):
        columns = {name: batch[name] if name in texts else as_floats(batch[name]) for name in tested}
        by_batch.append(rows_where(where, columns))
    selected = np.concatenate(by_batch)
    found = _Found(packed(selected), int(np.count_nonzero(selected)), summaries)
    # The other columns of a partition without such rows are never read.
    for batch in SelectedPartition(partition, found.bits, 0).read(list(types)) if found.n_rows and types else ():
        for name, summary in summaries.items():
            summary.add(batch[name])
    return found
