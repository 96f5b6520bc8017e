"""What is known about a table once it has been read."""

import operator
import re
from datetime import date
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from fitline.errors import InvalidError, Notice, Remedy, quoted

ColumnType = Literal["number", "category", "boolean", "date"]
DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy", "ymd"]
Spellings = Literal["merge", "keep"]

# The words of a name in snake_case, camelCase or prose.
_words = re.compile(r"[A-Z]+(?![a-z])|[^\W_][^\W_A-Z]*").findall
_ID_WORDS = frozenset(["id", "uuid", "guid"])
# Run together, only known nouns can be told from words such as `paid` and `humid`.
_JOINED_IDS = re.compile(
    "(?:[pu]|row|order|user|cust(?:omer)?|client|account|patient|passenger|person|subject|emp(?:loyee)?|student|item|"
    "product|store|shop|firm|school|movie)id"
)
_ROW_NUMBERS = re.compile(
    r"(?:row|record|obs|observation|case|order|serial|seq|line|entry|sr?|sl)(?:names?|no|nr|num|number|index)|"
    r"row|index|idx|order|obs|observation|record|case|serial|seqn?|no|nr|unnamed\d+|level0"
)


class ColumnFormat(BaseModel):
    """How a column was written. It is learned once, at upload, and a model reads later rows by it."""

    model_config = ConfigDict(frozen=True)

    unit: str = Field("", description="The currency or unit beside its numbers, in lower case. 12% is stored as 0.12.")
    decimal: DecimalMark | None = Field(None, description="Null where the table showed none.")
    date_order: DateOrder | None = Field(None, description="Null where the table showed none.")
    first_year: int | None = Field(None, description="Two-digit years lie in the 100 years from it. Null if none were.")
    spellings: Spellings = Field("keep", description="`merge`: words that differ only in case or width are one level.")
    missing: tuple[str, ...] = Field((), description="The further ways of writing a missing value that were given.")


class Column(BaseModel):
    """A column's type and summary. Booleans are summarised as 0 and 1, dates as days since 1970-01-01 UTC."""

    model_config = ConfigDict(frozen=True)

    name: str
    type: ColumnType
    missing: int
    problem: str | None = Field(None, description="Why the column cannot be used, and the way out.")
    cause: str | None = Field(
        None, exclude_if=operator.not_, description="`problem` without its advice on how to write a request, if any."
    )
    remedies: tuple[Remedy, ...] = Field(
        default_factory=tuple, exclude_if=operator.not_, description="The options that `problem` suggests, if any."
    )
    min: float | None = None
    max: float | None = None
    mean: float | None = None
    distinct: int | None = Field(None, description="Counted for categories, and for whole numbers named as ids are.")
    row_index: bool = Field(False, description="The column numbers or labels the rows, as pandas or R writes it.")
    rounded: bool = Field(False, description="It held integers past 2^53, so its values no longer tell ids apart.")
    partition: bool = Field(False, description="Its values come from the names of folders, such as `day=3`.")
    format: ColumnFormat | None = Field(None, description="Null in a dataset that release 0.1.0 stored.")

    @property
    def warning(self) -> Notice | None:
        """Its `problem`, as the warning that its upload gives."""
        if not self.problem:
            return None
        return Notice(code="column_unusable", message=self.problem, cause=self.cause, remedies=self.remedies)


class Summary(BaseModel):
    """A table's shape and columns."""

    model_config = ConfigDict(frozen=True)

    n_rows: int
    columns: list[Column]
    warnings: list[Notice] = []


def unusable(cause: str, *remedies: Remedy, advice: str = "") -> Notice:
    """Why a column cannot be used."""
    return Notice.of("column_unusable", cause, *remedies, advice=advice)


def check_format(column: Column, trained: ColumnFormat | None) -> None:
    """Refuse a stored column whose unit or century is not the training data's. Bare numbers are in any unit."""
    if not trained or not column.format:
        return
    if trained.first_year and column.format.first_year not in (None, trained.first_year):
        start, end = ((date(trained.first_year + years, 1, 1) - date(1970, 1, 1)).days for years in (0, 100))
        if not all(day is None or start <= day < end for day in (column.min, column.max)):
            detail = f"Column {quoted(column.name)} has two-digit years in another century than the training data's."
            remedy = Remedy(parameter="first_year", value=str(trained.first_year))
            raise InvalidError("column_unusable", detail, remedy, advice=f"Upload it with {remedy}.")
    if column.format.unit not in ("", trained.unit):
        was = f"in {quoted(trained.unit)}" if trained.unit else "without a unit"
        detail = f"Column {quoted(column.name)} is in {quoted(column.format.unit)}, but the training data's was {was}."
        raise InvalidError("column_unusable", f"{detail} Convert it, and upload it again.")


def is_named_as_id(name: str) -> bool:
    """Whether a name says that its values identify something: `id`, `store_id`, `customerId`, `ID Number`."""
    words = [word.lower() for word in _words(name)]
    return not _ID_WORDS.isdisjoint(words[:1] + words[-1:]) or bool(_JOINED_IDS.fullmatch("".join(words)))


def may_number_rows(name: str) -> bool:
    """Whether a name says that its values, if they are distinct whole numbers, only number the rows."""
    letters = "".join(_words(name)).lower()
    return is_named_as_id(name) or (bool(_ROW_NUMBERS.fullmatch(letters)) if letters else name in ("#", "№"))
