"""How often each form of cell occurs in a column. Its type and format are decided from these counts alone."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from fitline.errors import quoted
from fitline.tables.parsing import traits as t
from fitline.tables.parsing.cells import ParsedColumn, UniformColumn
from fitline.tables.parsing.traits import Form
from fitline.tables.sniffing.calendars import DateStats

# Any further forms are counted as plain text, which bounds the memory.
_MAX_FORMS = 256


@dataclass(slots=True)
class FormCount:
    """How many cells have one form, and the place and text of the first. `n_distinct` is a lower bound."""

    n_cells: int
    n_distinct: int
    place: str
    text: str

    @property
    def example(self) -> str:
        return f"{self.place} has {quoted(self.text)}"


class TypeCounts:
    """The forms that a column's cells take, in order of appearance, over any number of chunks."""

    def __init__(self) -> None:
        self.forms: dict[Form, FormCount] = {}

    @cached_property
    def dates(self) -> DateStats:
        return DateStats()

    def add(self, cells: ParsedColumn, place: Callable[[int], str]) -> None:
        """`place` names a row of these cells, for messages."""
        if isinstance(cells, UniformColumn) and (seen := self.forms.get(cells.form)):
            seen.n_cells += len(cells.stored) - cells.stored.null_count
            return
        for form, n_cells, n_distinct, row in sorted(cells.occurrences(), key=lambda each: each.first_row):
            form = self._within_limit(form)
            if seen := self.forms.get(form):
                seen.n_cells += n_cells
                seen.n_distinct = max(seen.n_distinct, n_distinct)
            else:
                n_distinct = cells.count_distinct() if isinstance(cells, UniformColumn) else n_distinct
                self.forms[form] = FormCount(n_cells, n_distinct, place(row), cells.text(row)[:100])

    def merge(self, later: "TypeCounts") -> None:
        self.dates.merge(later.dates)
        for form, other in later.forms.items():
            seen = self.forms.setdefault(self._within_limit(form), FormCount(0, 0, other.place, other.text))
            seen.n_cells += other.n_cells
            seen.n_distinct = max(seen.n_distinct, other.n_distinct)

    def values(self) -> dict[Form, FormCount]:
        """The forms without markers of missing values."""
        return {form: seen for form, seen in self.forms.items() if not form.traits & t.MARKER}

    def count(self, traits: int) -> int:
        """The number of cells with any of these traits."""
        n_cells = 0
        # A wide table asks this a dozen times for each column, and a loop takes a third of the time of `sum`.
        for form, seen in self.forms.items():
            if form.traits & traits:
                n_cells += seen.n_cells
        return n_cells

    def first(self, traits: int) -> FormCount:
        """The count of the first form with any of these traits."""
        return next(seen for form, seen in self.forms.items() if form.traits & traits)

    def is_digits(self) -> bool:
        values = self.values()
        return bool(values) and all(form.traits & t.DIGITS for form in values)

    def is_digits_or(self, trait: int) -> bool:
        """Whether some values have this trait, and all the others are bare digits."""
        return self.count(trait) > 0 and all(form.traits & (trait | t.DIGITS) for form in self.values())

    def _within_limit(self, form: Form) -> Form:
        return form if form in self.forms or len(self.forms) < _MAX_FORMS else Form(0)
