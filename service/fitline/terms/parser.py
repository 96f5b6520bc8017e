"""The grammar of terms. A term is only ever matched against it, never evaluated.

term     = factor {":" factor}
factor   = variable | basis "(" variable {"," argument} ")"
variable = name | function "(" name ")"
name     = any text without ( ) , : or `, or any text between backticks with its own backticks doubled
"""

import difflib
import re
from collections.abc import Mapping

from fitline.errors import InvalidError, listed, quoted
from fitline.tables.schema import ColumnType
from fitline.terms.bases import BY_KEYWORD, AnyBasis, Category, NumericBasis, Polynomial
from fitline.terms.functions import FUNCTIONS
from fitline.terms.term import Term
from fitline.terms.variable import Variable

_TOKEN = re.compile(r"`(?:[^`]|``)*+`|[^`(),:]+|.", re.DOTALL)
_EXAMPLES = ", ".join([*(f"{name}(x)" for name in FUNCTIONS), *(basis.example for basis in BY_KEYWORD.values())])
_FORMS = f"A term is a column, {_EXAMPLES}, or a product such as x:z; backticks quote odd names."


def parse_term(text: str, types: Mapping[str, ColumnType]) -> Term:
    """`types` has the dataset's columns. A text that is one of their names is that column."""
    if text in types:
        return Term(text, (_default_basis(Variable(text), types),))
    return Term(text, _Parser(text, types).product())


def as_name(column: str) -> str:
    """A column's name as it is written inside a term."""
    return "`" + column.replace("`", "``") + "`" if re.search("[`(),:]", column) else column


def unknown_column(name: str, types: Mapping[str, ColumnType], advice: str = "") -> InvalidError:
    by_folded_name = {column[:100].casefold(): column for column in types}
    close = difflib.get_close_matches(name[:100].casefold(), by_folded_name, n=1, cutoff=0.75)
    hint = f"Did you mean {quoted(by_folded_name[close[0]])}?" if close else f"Its columns are {listed(list(types))}."
    return InvalidError("unknown_column", f"The dataset has no column {quoted(name)}. {hint} {advice}".strip())


def _default_basis(variable: Variable, types: Mapping[str, ColumnType]) -> AnyBasis:
    return Category(variable) if types[variable.column] == "category" else Polynomial(variable)


class _Parser:
    def __init__(self, text: str, types: Mapping[str, ColumnType]) -> None:
        self._text = text
        self._types = types
        self._tokens = (token for match in _TOKEN.finditer(text) if (token := match[0].strip()))
        self._next = next(self._tokens, "")

    def product(self) -> tuple[AnyBasis, ...]:
        factors: dict[tuple[Variable, str], AnyBasis] = {}
        while not factors or self._skip(":"):
            factor = self._factor()
            if factors.setdefault((factor.variable, factor.kind), factor) is not factor:
                raise self._error(f"it has {quoted(factor.variable.label)} twice; write powers with poly")
        if self._next:
            raise self._error(f"{quoted(self._next)} is not expected there")
        return tuple(factors.values())

    def _factor(self) -> AnyBasis:
        word = self._word()
        if word not in BY_KEYWORD or not self._skip("("):
            return _default_basis(self._variable(word), self._types)
        basis = BY_KEYWORD[word]
        variable = self._variable(self._word())
        if issubclass(basis, NumericBasis):
            self._check_number(word, variable.column)
        arguments = []
        while self._skip(","):
            arguments.append(self._take())
        try:
            factor = basis.from_call(variable, arguments)
        except ValueError as error:
            raise self._error(str(error)) from None
        self._close(word)
        return factor

    def _variable(self, word: str) -> Variable:
        if word not in FUNCTIONS or not self._skip("("):
            return Variable(self._column(word))
        column = self._column(self._word())
        self._check_number(word, column)
        self._close(word)
        return Variable(column, word)

    def _column(self, word: str) -> str:
        if self._next == "(":
            raise self._error(f"{quoted(word)} is not a function that can stand there")
        name = word[1:-1].replace("``", "`") if word.startswith("`") else word
        if name not in self._types:
            raise unknown_column(name, self._types, _FORMS if re.search(r"[-+*/^~]", name) else "")
        return name

    def _check_number(self, word: str, column: str) -> None:
        if self._types[column] == "category":
            raise self._error(f"{word} needs a number, and {quoted(column)} is a category")

    def _word(self) -> str:
        word = self._take()
        if word in ("", "`", "(", ")", ",", ":"):
            raise self._error(f"a column's name is missing before {quoted(word) if word else 'its end'}")
        return word

    def _close(self, word: str) -> None:
        if not self._skip(")"):
            raise self._error(f"{word}( is not closed where it should be")

    def _take(self) -> str:
        token = self._next
        self._next = next(self._tokens, "")
        return token

    def _skip(self, token: str) -> bool:
        return self._next == token and bool(self._take())

    def _error(self, cause: str) -> InvalidError:
        return InvalidError("invalid_term", f"Cannot read the term {quoted(self._text)}: {cause}. {_FORMS}")
