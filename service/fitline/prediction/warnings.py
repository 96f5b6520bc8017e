"""The warnings of one request's predictions, gathered over the pieces in which its rows come."""

from itertools import starmap

from fitline.errors import Notice
from fitline.prediction.caveats import Caveats
from fitline.tables.parsing.spellings import spellings_notice

_ABOUT_ROWS = {"invalid_rows": "have no prediction. The first:", "extrapolation": "lie outside the training range."}


class PredictionWarnings:
    """`of_table` are the reader's. `spellings` is as in `ValidatedInputs`."""

    def __init__(self) -> None:
        self.of_table: list[Notice] = []
        self.caveats = Caveats()
        self._spellings: dict[str, dict[str, str]] = {}
        self._counts: dict[str, tuple[int, str]] = {}

    def add_spellings(self, spellings: dict[str, dict[str, str]]) -> None:
        for name, found in spellings.items():
            self._spellings.setdefault(name, {}).update(found)

    def add_rows(self, code: str, count: int, example: str) -> None:
        """Rows that are invalid, or outside the training range. The first example stays."""
        earlier, example = self._counts.get(code, (0, example))
        self._counts[code] = earlier + count, example

    def notices(self, n_rows: int) -> list[Notice]:
        return [
            *self.of_table,
            *self._about_rows("invalid_rows", n_rows),
            *starmap(spellings_notice, self._spellings.items()),
            *self._about_rows("extrapolation", n_rows),
            *self.caveats.warnings(n_rows),
        ]

    def _about_rows(self, code: str, n_rows: int) -> list[Notice]:
        if code not in self._counts:
            return []
        count, example = self._counts[code]
        return [Notice(code=code, message=f"{count:,} of {n_rows:,} rows {_ABOUT_ROWS[code]} {example}")]
