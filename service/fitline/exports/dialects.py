"""How each database spells names, literals, and a column's value as float64 or as text. Unreadable values are NULL."""

import math
import string
from abc import ABC, abstractmethod
from typing import Literal

from fitline.errors import InvalidError, quoted
from fitline.tables.batch import MICROSECONDS_PER_DAY

DialectName = Literal["sqlite", "duckdb", "postgresql"]

_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_JULIAN_DAY_OF_1970 = 2_440_587.5


def without_zones(export: str, zone: str) -> InvalidError:
    return InvalidError(
        "not_exportable",
        f"The clocks of {quoted(zone)} have changed, and {export} knows no time zones. Export to DuckDB or PostgreSQL, "
        "or fit in UTC or at a fixed offset, such as 'Etc/GMT-1' for an hour ahead of it.",
    )


class Dialect(ABC):
    """Methods that take `column` take it quoted."""

    title: str
    _DOUBLE = "DOUBLE PRECISION"

    def identifier(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def identity(self, name: str) -> str | bytes:
        """Names with the same identity mean the same column."""
        return name.translate(_ASCII_LOWER)

    def literal(self, value: float) -> str:
        """Without an exponent it would be an integer or a decimal."""
        return repr(value) if "e" in repr(value) else f"{value!r}e0"

    def spellings(self, value: str | float) -> list[str]:
        """The literals that a column with this value may equal."""
        if not isinstance(value, str):
            return [self.literal(value)]
        if value.isprintable() and "\\" not in value:
            return ["'" + value.replace("'", "''") + "'"]
        # Editors and shells change line ends, and what a backslash means can depend on a setting.
        return self._from_hex(value.encode().hex())

    def text(self, column: str) -> str:
        """Compared byte by byte, whatever the column's collation."""
        return f'CAST({column} AS TEXT) COLLATE "C"'

    def number(self, column: str) -> str:
        return f"CAST({column} AS {self._DOUBLE})"

    def boolean(self, column: str) -> str:
        one, zero = self.literal(1.0), self.literal(0.0)
        text = f"lower(CAST({column} AS TEXT))"
        return (
            f"CASE WHEN {text} IN ('1', '1.0', 'true') THEN {one} WHEN {text} IN ('0', '0.0', 'false') THEN {zero} END"
        )

    def days(self, column: str) -> str:
        microseconds = f"CAST({self._microseconds(column)} AS {self._DOUBLE})"
        return f"({microseconds} / {self.literal(float(MICROSECONDS_PER_DAY))})"

    def is_missing(self, column: str) -> str:
        """For a column of numbers, booleans or dates."""
        return f"{column} IS NULL OR lower(CAST({column} AS TEXT)) IN ('', 'nan', '-nan')"

    def power(self, base: str, exponent: int) -> str:
        return f"power({base}, {exponent})"

    def exp(self, exponent: str) -> str:
        return f"exp({exponent})"

    def logistic(self, linear: str) -> str:
        return f"(1e0 / (1e0 + {self.exp(f'-({linear})')}))"

    def month(self, days: str) -> str:
        """Of whole days since 1970-01-01."""
        return f"CAST(extract(month FROM DATE '1970-01-01' + CAST({days} AS INTEGER)) AS {self._DOUBLE})"

    def in_zone(self, seconds: str, zone: str) -> str:
        """As `InZone`, by the database's own rules for the zone."""
        if "/" not in zone:
            detail = f"{self.title} may take {quoted(zone)} for a fixed offset. Fit with a name such as 'Europe/Oslo'."
            raise InvalidError("not_exportable", detail)
        local = f"timezone({self.spellings(zone)[0]}, to_timestamp({seconds}))"
        return f"CAST(extract(epoch FROM {local}) AS {self._DOUBLE})"

    @abstractmethod
    def _from_hex(self, digits: str) -> list[str]: ...

    @abstractmethod
    def _microseconds(self, column: str) -> str:
        """Since 1970-01-01 UTC. A time without a zone is in UTC, whatever the session's zone."""


class SQLite(Dialect):
    title = "SQLite"
    _DOUBLE = "REAL"

    def identifier(self, name: str) -> str:
        """Between double quotes, a name that no column has would be read as a string."""
        return "`" + name.replace("`", "``") + "`"

    def literal(self, value: float) -> str:
        return repr(value)

    def spellings(self, value: str | float) -> list[str]:
        if isinstance(value, str) or (value.is_integer() and abs(value) < 2**53):
            return super().spellings(value)
        # SQLite reads a few decimals one bit off. A column holds what it read, or what a program bound exactly.
        fraction, exponent = math.frexp(value)
        return [self.literal(value), f"{int(fraction * 2**53)} / {2**52}.0 * power(2, {exponent - 1})"]

    def text(self, column: str) -> str:
        return f"CAST({column} AS TEXT) COLLATE BINARY"

    def number(self, column: str) -> str:
        """A bare CAST makes 0 of an empty cell or a word."""
        return f"CASE WHEN CAST({column} AS NUMERIC) = {column} THEN CAST({column} AS REAL) END"

    def month(self, days: str) -> str:
        return f"CAST(strftime('%m', {days} + {_JULIAN_DAY_OF_1970}) AS REAL)"

    def in_zone(self, seconds: str, zone: str) -> str:
        raise without_zones(self.title, zone)

    def _from_hex(self, digits: str) -> list[str]:
        return [f"CAST(x'{digits}' AS TEXT)"]

    def _microseconds(self, column: str) -> str:
        """From ISO text. SQLite's own functions round to milliseconds, so the fraction of a second is read apart."""
        rest = f"substr({column}, 20)"
        seconds = f"strftime('%s', substr({column}, 1, 19) || ltrim({rest}, '.0123456789'))"
        fraction = f"CAST(round(({rest} GLOB '.*') * CAST({rest} AS REAL) * 1000000) AS INTEGER)"
        return f"CASE WHEN {column} GLOB '[0-9][0-9][0-9][0-9]-*' THEN {seconds} * 1000000 + {fraction} END"


class DuckDB(Dialect):
    title = "DuckDB"

    def _from_hex(self, digits: str) -> list[str]:
        return [f"decode(from_hex('{digits}'))"]

    def _microseconds(self, column: str) -> str:
        return f"epoch_us({column})"


class PostgreSQL(Dialect):
    title = "PostgreSQL"

    def identity(self, name: str) -> bytes:
        """It cuts longer names short."""
        return name.encode()[:63].decode(errors="ignore").encode()

    def literal(self, value: float) -> str:
        return f"'{value!r}'::float8"

    def power(self, base: str, exponent: int) -> str:
        """Here a power that underflows is an error."""
        negligible = self.literal(float(f"1e-{250 // exponent}"))
        return f"CASE WHEN abs({base}) < {negligible} THEN 0 ELSE {super().power(base, exponent)} END"

    def exp(self, exponent: str) -> str:
        """So is an exp that underflows. Unlike `greatest`, this function keeps a NULL."""
        return super().exp(f"float8larger({exponent}, -745)")

    def logistic(self, linear: str) -> str:
        return super().logistic(f"float8larger({linear}, -709)")

    def _from_hex(self, digits: str) -> list[str]:
        """Its text cannot hold a NUL."""
        return [] if 0 in bytes.fromhex(digits) else [f"convert_from(decode('{digits}', 'hex'), 'UTF8')"]

    def _microseconds(self, column: str) -> str:
        return f"round(extract(epoch FROM {column}) * 1000000)"


DIALECTS: dict[DialectName, Dialect] = {"sqlite": SQLite(), "duckdb": DuckDB(), "postgresql": PostgreSQL()}
