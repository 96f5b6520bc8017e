"""How to read a table, where its bytes do not say, and how one was read."""

import codecs
import operator
import re
from contextlib import suppress
from typing import Literal, cast, get_args

from pydantic import BaseModel, ConfigDict, Field, field_validator

from fitline.errors import Remedy, quoted
from fitline.tables.schema import ColumnType, DateOrder, DecimalMark, Spellings

Format = Literal["csv", "xlsx", "json", "jsonl", "parquet", "arrow"]

MAX_FOOTER_ROWS = 100
_MAX_ECHOED = 200
_NAMED_MARKS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "pipe": "|", "space": " ", "point": "."}


class ReadOptions(BaseModel):
    """The way out of each ambiguity. What is not given is found from the table."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    separator: str | None = Field(None, description="One character, or comma, semicolon, tab, pipe or space.")
    encoding: str | None = Field(None, description="The text's encoding, such as utf-8 or windows-1250.")
    decimal: DecimalMark | None = Field(None, description="The decimal mark; the other one may group thousands.")
    date_order: DateOrder | None = Field(None, description="The order of day, month and year in 01/02/2024.")
    first_year: int | None = Field(
        None, ge=1000, le=9000, description="Two-digit years lie in the 100 years from this one."
    )
    spellings: Spellings | None = Field(
        None, description="`keep` leaves words that differ only in case or width as levels of their own. For uploads."
    )
    header_row: int | None = Field(None, ge=0, description="The line of the column names, from 1; 0 if there is none.")
    footer_rows: int | None = Field(
        None, ge=0, le=MAX_FOOTER_ROWS, description="How many rows at the end are not data."
    )
    sheet: str | None = Field(None, description="The name of a workbook's sheet, or its position from 1.")
    missing: tuple[str, ...] = Field((), description="A further way of writing a missing value. May be repeated.")
    types: tuple[str, ...] = Field((), description="A column's type, as in `postcode:category`. May be repeated.")

    @property
    def column_types(self) -> dict[str, ColumnType]:
        return {name: cast(ColumnType, kind) for name, _, kind in (entry.rpartition(":") for entry in self.types)}

    @field_validator("separator", "decimal", mode="before")
    @classmethod
    def _mark_by_name(cls, mark: object) -> object:
        return _NAMED_MARKS.get(mark.lower(), mark) if isinstance(mark, str) else mark

    @field_validator("separator")
    @classmethod
    def _one_character(cls, separator: str | None) -> str | None:
        if separator is not None and (len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0'):
            raise ValueError("give one ASCII character, or comma, semicolon, tab, pipe or space")
        return separator

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        if encoding is None:
            return None
        # Some codecs are no character sets: zlib, punycode, unicode_escape.
        with suppress(LookupError, ValueError):
            name = codecs.lookup(encoding).name
            if "a".encode(name).decode(name) == "a" and not re.search("escape|punycode|idna|utf-7", name):
                return name
        raise ValueError(f"{quoted(encoding)} is not a known text encoding")

    @field_validator("types")
    @classmethod
    def _name_and_type(cls, types: tuple[str, ...]) -> tuple[str, ...]:
        for entry in types:
            if ":" not in entry or entry.rpartition(":")[2] not in get_args(ColumnType):
                raise ValueError(f"{quoted(entry)} is not COLUMN:number, :category, :boolean or :date")
        return types


class Reading(BaseModel):
    """How a file was read. A field that has no bearing on it is null."""

    model_config = ConfigDict(frozen=True)

    format: Format
    compression: Literal["gzip"] | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    header_row: int | None = None
    footer_rows: int | None = None
    sheet: str | None = None
    sheets: list[str] | None = Field(None, description="All of a workbook's visible sheets.")
    options: ReadOptions | None = Field(
        None, exclude_if=operator.not_, description="The options that the upload was given, if any."
    )


def type_option(name: str, kind: ColumnType) -> Remedy:
    """The option that gives a column a type. A name too long for a message is left for the user to fill in."""
    return Remedy(parameter="types", value=f"{name}:{kind}" if len(name) <= _MAX_ECHOED else None)
