"""The running account of an evaluation: the rows that were scored, and those that were left out."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from fitline.arrays import Flags, Floats
from fitline.errors import InvalidError, Notice
from fitline.prediction.validation import RowError
from fitline.regression.families import Family, FittedRows
from fitline.regression.scores import ErrorSums
from fitline.schemas.fit import Weights
from fitline.schemas.results import Evaluation
from fitline.terms.weights import scores

_CONSEQUENCES = {
    "unseen_levels": "are taken at the average level of a category",
    "not_estimable": "depend on which collinear column was dropped",
}


def caveat(code: str, count: int, total: int, first: str = "") -> Notice:
    message = f"{count:,} of {total:,} predictions {_CONSEQUENCES[code]}. {first}"
    return Notice(code=code, message=message.strip())


class Caveats:
    """Counts the rows that were predicted in spite of a doubt, for one warning of each kind."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._first_causes: dict[str, str] = {}

    def add(self, doubts: Sequence[RowError], predicted: Flags) -> None:
        by_code: dict[str, Flags] = {}
        for doubt in doubts:
            code = doubt.code if doubt.code == "not_estimable" else "unseen_levels"
            if (rows := doubt.rows & predicted).any():
                by_code[code] = rows | by_code.get(code, False)
                if code not in self._first_causes:
                    self._first_causes[code] = doubt._replace(rows=rows).error().detail
        self._counts.update({code: int(np.count_nonzero(rows)) for code, rows in by_code.items()})

    def warnings(self, total: int) -> list[Notice]:
        return [caveat(code, count, total, self._first_causes[code]) for code, count in self._counts.items()]


class MetricsAccumulator:
    """The sums behind an evaluation's scores, over any number of batches."""

    def __init__(self, family: Family) -> None:
        self._family = family
        self._sums = ErrorSums()
        self._caveats = Caveats()
        self._dropped = 0
        self._first_drop = ""

    def add(
        self,
        errors: Sequence[RowError],
        doubts: Sequence[RowError],
        target: Floats,
        residuals: Floats,
        weights: Floats | None,
    ) -> None:
        """Incomplete rows are dropped, as a fit drops them. Any other fault is refused."""
        usable = np.ones(len(target), dtype=np.bool_) if weights is None else weights != 0
        # An unreadable value looks missing too, and must not pass as that.
        for error in sorted(errors, key=lambda error: (error.code != "invalid_value", error.code != "missing_value")):
            fresh = error._replace(rows=error.rows & usable)
            if count := int(np.count_nonzero(fresh.rows)):
                if error.code != "missing_value":
                    raise fresh.error()
                self._dropped += count
                self._first_drop = self._first_drop or fresh.error().detail
                usable &= ~error.rows
        self._caveats.add(doubts, usable)
        rows = FittedRows(target[usable], 0.0, residuals[usable], None if weights is None else weights[usable])
        self._sums += self._family.error_sums(rows)

    def evaluation(self, unit: float, weights: Weights | None, from_reading: list[Notice]) -> Evaluation:
        if not self._sums.rows:
            raise InvalidError("no_rows", f"No row of the table can be scored. {self._first_drop}".strip())
        warnings = [*from_reading, *self._caveats.warnings(self._sums.rows)]
        if self._dropped:
            message = f"{self._dropped:,} rows were left out of the scores. {self._first_drop}"
            warnings.append(Notice(code="rows_dropped", message=message))
        return Evaluation(**vars(scores(self._sums, unit, weights)), rows_dropped=self._dropped, warnings=warnings)
