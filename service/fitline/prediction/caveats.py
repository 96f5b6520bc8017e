"""Rows that are predicted, but with a warning: those at the average level, and those that break a collinearity."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from fitline.arrays import Flags
from fitline.errors import Notice
from fitline.prediction.row_errors import RowError
from fitline.prediction.validation import ValidatedInputs
from fitline.tables.batch import InputBatch

_CONSEQUENCES = {
    "unseen_levels": "are taken at the average level of a category",
    "not_estimable": "depend on which collinear column was dropped",
}


def caveat_rows(validated: ValidatedInputs, batch: InputBatch) -> list[RowError]:
    """The rows with each kind of caveat. They are held as errors are, which have all that a warning needs."""
    if not validated.linear.has_collinearities:
        return validated.averaged
    cause = "The training data cannot determine {}, which breaks a relation that held among their columns"
    broken = validated.linear.breaks_collinearity(validated.values)
    return [*validated.averaged, RowError("not_estimable", broken, lambda row: cause.format(batch.place(row)))]


def caveat(code: str, count: int, total: int, first: str = "") -> Notice:
    message = f"{count:,} of {total:,} predictions {_CONSEQUENCES[code]}. {first}"
    return Notice(code=code, message=message.strip())


class Caveats:
    """Counts the rows that were predicted with a caveat, for one warning of each kind."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._first_causes: dict[str, str] = {}

    def add(self, caveats: Sequence[RowError], predicted: Flags) -> None:
        by_code: dict[str, Flags] = {}
        for each in caveats:
            code = each.code if each.code == "not_estimable" else "unseen_levels"
            if (rows := each.rows & predicted).any():
                by_code[code] = rows | by_code.get(code, False)
                if code not in self._first_causes:
                    self._first_causes[code] = each._replace(rows=rows).error().detail
        self._counts.update({code: int(np.count_nonzero(rows)) for code, rows in by_code.items()})

    def warnings(self, total: int) -> list[Notice]:
        return [caveat(code, count, total, self._first_causes[code]) for code, count in self._counts.items()]
