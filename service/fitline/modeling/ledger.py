"""The running account of an evaluation: the rows that were scored, and those that were left out."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from fitline.errors import InvalidError, Notice
from fitline.modeling.model import Evaluation
from fitline.modeling.screen import Fault
from fitline.modeling.spec import Weights
from fitline.modeling.weights import scores
from fitline.regression.doubled import Floats
from fitline.regression.scores import Tally

# The faults that a fit's own validation passes over too, and their warnings. Any other is refused.
_WARNING_FOR = {
    "missing_value": "rows_dropped",
    "unseen_level": "validation_rows_skipped",
    "not_estimable": "validation_rows_skipped",
}


class Ledger:
    def __init__(self) -> None:
        self._tally = Tally()
        self._counts: Counter[str] = Counter()
        self._first_causes: dict[str, str] = {}

    def add(self, faults: Sequence[Fault], target: Floats, residuals: Floats, weights: Floats | None) -> None:
        usable = np.ones(len(target), dtype=np.bool_) if weights is None else weights != 0
        # An unreadable value looks missing too, and must not pass as that.
        for fault in sorted(faults, key=lambda fault: (fault.code != "invalid_value", fault.code != "missing_value")):
            fresh = fault._replace(rows=fault.rows & usable)
            if count := int(np.count_nonzero(fresh.rows)):
                if fault.code not in _WARNING_FOR:
                    raise fresh.error()
                self._counts[_WARNING_FOR[fault.code]] += count
                self._first_causes.setdefault(_WARNING_FOR[fault.code], fresh.error().detail)
                usable &= ~fault.rows
        self._tally += Tally.of(target[usable], residuals[usable], None if weights is None else weights[usable])

    def evaluation(self, unit: float, weights: Weights | None, from_reading: list[Notice]) -> Evaluation:
        warnings = from_reading + [
            Notice(code=code, message=f"{count:,} rows were left out of the scores. {self._first_causes[code]}")
            for code, count in self._counts.items()
        ]
        if not self._tally.rows:
            raise InvalidError(
                "no_rows", " ".join(["No row of the table can be scored.", *self._first_causes.values()])
            )
        result = scores(self._tally, unit, weights)
        return Evaluation(**vars(result), rows_dropped=self._counts["rows_dropped"], warnings=warnings)
