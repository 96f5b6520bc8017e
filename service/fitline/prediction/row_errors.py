"""What can be wrong with some of a batch's rows, held as flags until a message is needed."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fitline.arrays import Flags, Floats
from fitline.errors import InvalidError, Remedy, quoted
from fitline.tables.batch import InputBatch
from fitline.terms.variable import Variable


class RowError(NamedTuple):
    """Rows that cannot be predicted for one kind of reason, and how to put that reason for one of them."""

    code: str
    rows: Flags
    cause: Callable[[int], str]

    def error(self, *remedies: Remedy, advice: str = "") -> InvalidError:
        return InvalidError(self.code, f"{self.cause(int(self.rows.argmax())).rstrip('.')}.", *remedies, advice=advice)


def all_true(flags: Flags) -> bool:
    """`flags.all()`, without the microsecond that it takes to start."""
    return 0 not in flags.tobytes() if flags.size < 2**16 else bool(flags.all())


def rows_with_errors(errors: Sequence[RowError], n: int) -> Flags:
    rows = np.zeros(n, dtype=np.bool_)
    for error in errors:
        rows |= error.rows
    return rows


def domain_errors(variable: Variable, values: Floats, batch: InputBatch) -> list[RowError]:
    if variable.function and (rows := variable.outside_domain(values)).any():
        return [
            RowError("outside_domain", rows, lambda row: f"{variable.domain_error(values[row])} in {batch.place(row)}")
        ]
    return []


def missing_error(name: str, rows: Flags, batch: InputBatch) -> RowError:
    return RowError("missing_value", rows, lambda row: f"Column {quoted(name)} has no value in {batch.place(row)}")


def overflow_errors(outputs: Iterable[Floats], batch: InputBatch) -> list[RowError]:
    cause = "The values in {} are so large that its prediction is beyond the range of float64"
    errors = []
    for values in outputs:
        finite = np.isfinite(values)
        if not all_true(finite):
            errors.append(RowError("overflow", ~finite, lambda row: cause.format(batch.place(row))))
    return errors
