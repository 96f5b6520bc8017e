"""A place in the text of a formula, a term or an expression: its symbols, names and literals, and errors that point."""

import contextlib
import difflib
import itertools
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache

from fitline.errors import InvalidError, listed, quoted
from fitline.tables.schema import ColumnFormat, ColumnType
from fitline.terms.language.advice import INSTEAD_OF_WORDS, unknown_name

MAX_CHARACTERS = 100_000
MAX_NESTING = 20

_SPACE = re.compile(r"\s*")
_NUMBER = re.compile(r"(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?+(?![\w.])")
_WORD = re.compile(r"[\w.]+")
_CALL = re.compile(r"([\w.]++(?:::[\w.]++)?)\s*+\(")
_BACKTICKED = re.compile(r"`((?:[^`]|``)*+)`")
_QUOTED = re.compile(r"""'((?:[^']|'')*+)'|"((?:[^"]|"")*+)\"""")
_UP_TO_PUNCTUATION = re.compile(r"[^`(),:]*")
_PIECE = re.compile(r"[\w.]+|\S")
_OPERATOR = re.compile(r"\s*[-+*/^:~|&<>=!]")
# A name of more words and symbols needs backticks.
_MOST_PIECES = 16


@dataclass(frozen=True)
class Scope:
    """The dataset's columns, by which names are read."""

    types: Mapping[str, ColumnType]
    formats: Mapping[str, ColumnFormat | None] = field(default_factory=dict)


def unknown_column(name: str, types: Mapping[str, ColumnType], advice: str = "") -> InvalidError:
    by_folded_name = {column[:100].casefold(): column for column in types}
    close = difflib.get_close_matches(name[:100].casefold(), by_folded_name, n=1, cutoff=0.75)
    hint = f"Did you mean {quoted(by_folded_name[close[0]])}?" if close else f"Its columns are {listed(list(types))}."
    return InvalidError("unknown_column", f"The dataset has no column {quoted(name)}. {hint} {advice}".strip())


@cache
def _any_of(symbols: tuple[str, ...]) -> re.Pattern[str]:
    patterns = (f"(?ai:{each})(?![\\w.])" if each.isalpha() else re.escape(each) for each in symbols)
    return re.compile("|".join(patterns) or "(?!)")


class Scanner:
    """`at` is where the next symbol starts. `what` names the text in errors, and `code` is theirs."""

    def __init__(self, text: str, scope: Scope, what: str, code: str = "invalid_term") -> None:
        self.text = text
        self.scope = scope
        self._what = what
        self._code = code
        self._depth = 0
        self.move_to(0)
        if len(text) > MAX_CHARACTERS:
            raise self.error(f"it is over the limit of {MAX_CHARACTERS:,} characters", MAX_CHARACTERS)

    def move_to(self, place: int) -> None:
        space = _SPACE.match(self.text, place)
        self.at = space.end() if space else place

    @property
    def is_done(self) -> bool:
        return self.at == len(self.text)

    def since(self, start: int) -> str:
        return self.text[start : self.at].rstrip()

    def sees(self, *symbols: str) -> str:
        """The first of these symbols that comes next, or "". A word must stand alone, and may be in any case."""
        found = _any_of(symbols).match(self.text, self.at)
        return found[0].lower() if found else ""

    def take(self, *symbols: str) -> str:
        """As `sees`, and moves past it."""
        found = self.match(_any_of(symbols))
        return found[0].lower() if found else ""

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.at):
            self.move_to(found.end())
        return found

    @contextlib.contextmanager
    def nested(self) -> Iterator[None]:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise self.error(f"it nests deeper than the limit of {MAX_NESTING} levels")
        yield
        self._depth -= 1

    @contextlib.contextmanager
    def parentheses(self, function: str = "") -> Iterator[None]:
        """Around the reading of what stands between the parentheses that come next, after any function's name."""
        self.move_to(self.text.index("(", self.at) + 1)
        with self.nested():
            yield
        if not self.take(")"):
            advice = ". For another base, write I(log(x) / log(10))" * (function == "log" and bool(self.sees(",")))
            raise self.error(f"{function}( is not closed before {self.next_symbol()}{advice}")

    def function(self) -> str:
        """The name of the function that is called next, or "". It does not move."""
        call = _CALL.match(self.text, self.at)
        return call[1] if call else ""

    def number(self) -> float | None:
        start = self.at
        found = self.match(_NUMBER)
        if found and math.isinf(float(found[0])):
            raise self.error(f"{quoted(found[0])} is too large a number", start)
        return float(found[0]) if found else None

    def quoted_text(self) -> str | None:
        """Between single or double quotes, with its own quotes doubled."""
        quote = self.sees("'", '"')
        if not quote:
            return None
        if not (found := self.match(_QUOTED)):
            raise self.error("a quote is not closed")
        return found[0][1:-1].replace(quote * 2, quote)

    def whole_column(self) -> str | None:
        """The column that all the text up to the next ( ) , or : names, whatever else it could be read as."""
        found = _UP_TO_PUNCTUATION.match(self.text, self.at)
        if not found or (name := found[0].rstrip()) not in self.scope.types or not name:
            return None
        if self.text.startswith(("(", "`"), found.end()):
            return None
        self.move_to(found.end())
        return name

    def column(self) -> str | None:
        """The column whose name comes next, between backticks or bare. Of bare names, the longest counts.

        An operator after a column's name is an operator, even where another column is named `a*b`.
        """
        start = self.at
        if self.sees("`"):
            if not (found := self.match(_BACKTICKED)):
                raise self.error("a backtick is not closed")
            if (name := found[1].replace("``", "`")) not in self.scope.types:
                raise self._unknown(name, start)
            return name
        longest = ""
        for piece in itertools.islice(_PIECE.finditer(self.text, start), _MOST_PIECES):
            if (name := self.text[start : piece.end()]) in self.scope.types:
                longest = name
                if _OPERATOR.match(self.text, piece.end()):
                    break
        end = start + len(longest)
        if not longest or _NUMBER.fullmatch(longest) or longest == self.function():
            return None
        self.move_to(end)
        return longest

    def no_column(self, advice: str = "") -> InvalidError:
        """The error for what comes next, where a column should."""
        start = self.at
        if not self.match(_WORD):
            return self.error(f"a column's name is missing before {self.next_symbol()}")
        # A misspelt name may have spaces.
        while not self.sees("and", "or", "in", "not", "is") and self.match(_WORD):
            pass
        return self._unknown(self.since(start), start, advice or unknown_name(self.since(start)))

    def _unknown(self, name: str, start: int, advice: str = "") -> InvalidError:
        place = "" if name == self.text.strip() else f"It stands in {self._place(start)}."
        return unknown_column(name, self.scope.types, f"{place} {advice}".strip())

    def next_symbol(self) -> str:
        piece = _PIECE.match(self.text, self.at)
        return quoted(piece[0]) if piece else "its end"

    def finish(self) -> None:
        if not self.is_done:
            advice = INSTEAD_OF_WORDS.get(self.sees(*INSTEAD_OF_WORDS), "")
            raise self.error(f"{self.next_symbol()} is not expected there{advice}")

    def error(self, cause: str, at: int | None = None) -> InvalidError:
        return InvalidError(self._code, f"Cannot read {self._place(self.at if at is None else at)}: {cause}.")

    def _place(self, at: int) -> str:
        rest = f" ({quoted(self.text[at:], 20)})" if 0 < at < len(self.text) else ""
        return f"the {self._what} {quoted(self.text)} at character {at + 1:,}{rest}"
