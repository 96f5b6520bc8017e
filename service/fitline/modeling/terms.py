"""The grammar of terms. A term is only ever matched against it, never evaluated.

term    = factor {":" factor}
factor  = number | "poly(" number "," degree ")" | "C(" name ")"
number  = name | "log(" name ")" | "sqrt(" name ")"
name    = any text without ( ) , : or `, or any text between backticks with its own backticks doubled
"""

import difflib
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from fitline.errors import InvalidError, quoted
from fitline.tables.schema import ColumnType

Transform = Literal["log", "sqrt"] | None
_TOKEN = re.compile(r"`(?:[^`]|``)*+`|[^`(),:]+|.", re.DOTALL)
_FORMS = "A term is a column, log(x), sqrt(x), poly(x, 3), C(x), or a product such as x:z; backticks quote odd names."


class Variable(NamedTuple):
    """A column as a number, perhaps transformed."""

    column: str
    transform: Transform = None

    @property
    def label(self) -> str:
        return f"{self.transform}({self.column})" if self.transform else self.column


@dataclass(frozen=True)
class Factor:
    """A variable's powers from 1 to `degree`, or a column's levels."""

    variable: Variable
    degree: int = 1
    categorical: bool = False


@dataclass(frozen=True)
class Term:
    text: str
    factors: tuple[Factor, ...]


def parse_term(text: str, types: Mapping[str, ColumnType]) -> Term:
    if text in types:
        return Term(text, (Factor(Variable(text), categorical=types[text] == "category"),))
    return Term(text, _Parser(text, types).product())


def as_name(column: str) -> str:
    """A column's name as it is written inside a term."""
    return "`" + column.replace("`", "``") + "`" if re.search("[`(),:]", column) else column


def unknown_column(name: str, types: Mapping[str, ColumnType], advice: str = "") -> InvalidError:
    by_folded_name = {column[:100].casefold(): column for column in types}
    close = difflib.get_close_matches(name[:100].casefold(), by_folded_name, n=1, cutoff=0.75)
    hint = f"Did you mean {quoted(by_folded_name[close[0]])}?" if close else f"Its columns are {listed(list(types))}."
    return InvalidError("unknown_column", f"The dataset has no column {quoted(name)}. {hint} {advice}".strip())


def listed(names: list[str], most: int = 20) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + more


class _Parser:
    def __init__(self, text: str, types: Mapping[str, ColumnType]) -> None:
        self._text, self._types = text, types
        self._tokens = (token for match in _TOKEN.finditer(text) if (token := match[0].strip()))
        self._next = next(self._tokens, "")

    def product(self) -> tuple[Factor, ...]:
        factors: dict[tuple[Variable, bool], Factor] = {}
        while not factors or self._skip(":"):
            factor = self._factor(("log", "sqrt", "poly", "C"))
            if factors.setdefault((factor.variable, factor.categorical), factor) is not factor:
                raise self._error(f"it has {quoted(factor.variable.label)} twice; write powers with poly")
        if self._next:
            raise self._error(f"{quoted(self._next)} is not expected there")
        return tuple(factors.values())

    def _factor(self, functions: tuple[str, ...]) -> Factor:
        word = self._take()
        if word in ("", "`", "(", ")", ",", ":"):
            raise self._error(f"a column's name is missing before {quoted(word) if word else 'its end'}")
        if not self._skip("("):
            name = word[1:-1].replace("``", "`") if word.startswith("`") else word
            if name not in self._types:
                raise unknown_column(name, self._types, _FORMS if re.search(r"[-+*/^~]", name) else "")
            return parse_term(name, self._types).factors[0]
        if word not in functions:
            raise self._error(f"{quoted(word)} is not a function that can stand there")
        inner = self._factor(("log", "sqrt") if word == "poly" else ())
        column = inner.variable.column
        if word == "C":
            factor = replace(inner, categorical=True)
        elif inner.categorical:
            raise self._error(f"{word} needs a number, and {quoted(column)} is a category")
        elif word == "poly":
            factor = replace(inner, degree=self._degree())
        else:
            factor = Factor(Variable(column, "log" if word == "log" else "sqrt"))
        if not self._skip(")"):
            raise self._error(f"{word}( is not closed where it should be")
        return factor

    def _degree(self) -> int:
        if not self._skip(",") or not re.fullmatch(r"[1-9][0-9]{0,17}", self._next):
            raise self._error("poly needs a whole degree of 1 or more")
        return int(self._take())

    def _take(self) -> str:
        token, self._next = self._next, next(self._tokens, "")
        return token

    def _skip(self, token: str) -> bool:
        return self._next == token and bool(self._take())

    def _error(self, cause: str) -> InvalidError:
        return InvalidError("invalid_term", f"Cannot read the term {quoted(self._text)}: {cause}. {_FORMS}")
