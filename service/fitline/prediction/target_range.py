"""Targets that a family cannot have, in training rows and in rows to be scored."""

from collections.abc import Callable

from fitline.arrays import Floats
from fitline.errors import quoted
from fitline.prediction.row_errors import RowError
from fitline.regression.families import Family


def range_errors(family: Family, name: str, target: Floats, place: Callable[[int], str]) -> list[RowError]:
    def cause(row: int) -> str:
        needs = f"{family.title} needs {family.target_range}"
        return f"{needs}, and the target {quoted(name)} is {target[row]:.15g} in {place(row)}"

    rows = family.outside_range(target)
    return [RowError("invalid_target", rows, cause)] if rows.any() else []
