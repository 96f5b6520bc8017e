"""The grammar of one term. It is only ever parsed into data, never evaluated. formula.py combines terms.

term     = factor {":" factor}
factor   = variable | basis "(" variable {"," [keyword "="] literal} ")"
variable = column | ("I" | "log" | "log1p" | "sqrt") "(" expression ")"
         | ("quarter" | "month" | "weekday" | "hour") "(" column ")"
column   = a column's name as it stands, or between backticks with its own backticks doubled
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from fitline.errors import quoted
from fitline.expressions import Expression, Operation
from fitline.terms.bases import BY_KEYWORD, AnyBasis, Category, NumericBasis, Polynomial
from fitline.terms.functions import FUNCTIONS
from fitline.terms.language.advice import INSTEAD_OF_ARGUMENTS
from fitline.terms.language.calendar import PARTS
from fitline.terms.language.parser import ExpressionParser
from fitline.terms.language.scanner import Scanner, Scope
from fitline.terms.language.tree import ColumnValue
from fitline.terms.term import Term
from fitline.terms.variable import Variable

_BASES = BY_KEYWORD | dict.fromkeys(("factor", "as.factor"), Category)
_OF_EXPRESSIONS = ("I", *FUNCTIONS)
_CALLS = (*_OF_EXPRESSIONS, *_BASES, *PARTS)
_KEYWORD = re.compile(r"(\w++)\s*+=(?!=)")
_ARITHMETIC = ("+", "-", "*", "/", "^", "<", ">", "=", "!", "%in%", "&", "and", "or", "in", "not")


class Factor(NamedTuple):
    """A basis, and a text that gives it again inside any term."""

    basis: AnyBasis
    text: str


def parse_term(text: str, scope: Scope) -> Term:
    """A text that is one of the columns' names is that column."""
    if text in scope.types:
        return Term(text, (column_factor(text, scope).basis,))
    parser = TermParser(Scanner(text, scope, "term"))
    term = parser.term([factor.basis for factor in parser.product()], text, 0)
    parser.finish(0)
    return term


def parse_target(text: str, scope: Scope, what: str = "target") -> Term:
    """As `parse_term`, but an expression needs no I( ) around it."""
    if text in scope.types:
        return parse_term(text, scope)
    parser = TermParser(Scanner(text, scope, what))
    factors = parser.target().factors
    parser.scanner.finish()
    return Term(text, factors)


def as_name(column: str) -> str:
    """A column's name as it is written inside a term."""
    return "`" + column.replace("`", "``") + "`" if re.search("[`(),:]", column) else column


def column_factor(name: str, scope: Scope) -> Factor:
    return Factor(_default_basis(Variable(name), scope), as_name(name))


def term_text(factors: Sequence[Factor], scope: Scope) -> str:
    """A text that `parse_term` reads as the product of these factors."""
    only = factors[0].basis.variable.column
    if len(factors) == 1 and only in scope.types and factors[0] == column_factor(only, scope):
        return only
    text = ":".join(factor.text for factor in factors)
    # It must not be taken for a column of that name.
    while text in scope.types:
        text += " "
    return text


def _default_basis(variable: Variable, scope: Scope) -> AnyBasis:
    return Category(variable) if scope.types.get(variable.column) == "category" else Polynomial(variable)


class TermParser:
    """Reads from wherever the scanner is.

    In a formula, an operator after a column's name is an operator, and a column may be named as a call is. In a
    feature it is the other way round, as it was before there were formulas: `a*b:g` holds the column `a*b`, if any.
    """

    def __init__(self, scanner: Scanner, in_formula: bool = False) -> None:
        self.scanner = scanner
        self.expressions = ExpressionParser(scanner)
        self._in_formula = in_formula

    def product(self) -> list[Factor]:
        factors = [self.factor()]
        while self.scanner.take(":"):
            factors.append(self.factor())
        return factors

    def term(self, factors: Sequence[AnyBasis], text: str, start: int) -> Term:
        seen = set()
        for factor in factors:
            if (factor.variable, factor.kind) in seen:
                cause = f"a product has {quoted(factor.variable.label)} twice; write powers with poly"
                raise self.scanner.error(cause, start)
            seen.add((factor.variable, factor.kind))
        return Term(text, tuple(factors))

    def target(self) -> Term:
        scanner = self.scanner
        start = scanner.at
        if scanner.function() in _CALLS or self._column() is not None:
            scanner.move_to(start)
            factors = self.product()
            if not scanner.sees(*_ARITHMETIC):
                return self.term([factor.basis for factor in factors], term_text(factors, scanner.scope), start)
        scanner.move_to(start)
        basis = Polynomial(self._variable_of(self.expressions.number(self.expressions.expression(), "a target"), start))
        return Term(scanner.since(start), (basis,))

    def factor(self) -> Factor:
        scanner = self.scanner
        start = scanner.at
        function = scanner.function()
        if (self._in_formula or function not in _CALLS) and (name := self._column()) is not None:
            return column_factor(name, scanner.scope)
        if function in _BASES:
            basis = self._basis(function)
        elif function in PARTS:
            basis = Category(self._variable_of(self.expressions.call(), start))
        elif function in _OF_EXPRESSIONS:
            basis = _default_basis(self._variable_of(self.expressions.call(), start), scanner.scope)
        elif function:
            raise self.expressions.unknown_function(_CALLS)
        elif scanner.number() is not None or scanner.quoted_text() is not None:
            advice = "Arithmetic goes inside I( ), as in I(2 * x), and backticks quote a column's name"
            raise scanner.error(f"{quoted(scanner.since(start))} is no term. {advice}", start)
        else:
            raise scanner.no_column()
        return Factor(basis, scanner.since(start))

    def finish(self, start: int) -> None:
        """Nothing may follow the term that starts there."""
        self.refuse_arithmetic(start, *_ARITHMETIC)
        self.scanner.finish()

    def refuse_arithmetic(self, start: int, *operators: str) -> None:
        """If one of these follows the factor that starts there, say how that arithmetic is written."""
        scanner = self.scanner
        at = scanner.at
        left = scanner.since(start)[:60]
        if not scanner.sees(*operators):
            return
        if scanner.take("^", "**"):
            power = scanner.number() or 2
            raise scanner.error(
                f"a power is written I({left}^{power:g}), or poly({left}, {power:g}) for all up to it", at
            )
        if scanner.take("%in%") and scanner.column():
            raise scanner.error("a term within the levels of another is their product, as in a + a:b", at)
        scanner.move_to(at)
        symbol = scanner.take("<=", ">=", "==", "!=", *operators)
        after = scanner.at
        has_right = scanner.column() or scanner.number() is not None or scanner.quoted_text()
        right = scanner.since(after)[:60] if has_right else "..."
        raise scanner.error(f"arithmetic and comparisons go inside I( ), as in I({left} {symbol} {right})", at)

    def _column(self) -> str | None:
        name = None if self._in_formula else self.scanner.whole_column()
        return self.scanner.column() if name is None else name

    def _basis(self, word: str) -> AnyBasis:
        scanner = self.scanner
        start = scanner.at
        basis = _BASES[word]
        arguments: list[float | str] = []
        keywords: dict[str, float | str] = {}
        with scanner.parentheses(word):
            variable = self._expression(word if issubclass(basis, NumericBasis) else None)
            while scanner.take(","):
                self._argument(arguments, keywords)
        try:
            return basis.from_call(variable, arguments, keywords)
        except ValueError as error:
            raise scanner.error(str(error), start) from None

    def _argument(self, arguments: list[float | str], keywords: dict[str, float | str]) -> None:
        scanner = self.scanner
        start = scanner.at
        if scanner.function() == "Treatment":  # How statsmodels names a reference level.
            keyword = "ref"
            with scanner.parentheses("Treatment"):
                scanner.match(re.compile(r"reference\s*="))
                value = self.expressions.literal()
        else:
            keyword = named[1] if (named := scanner.match(_KEYWORD)) else ""
            if advice := INSTEAD_OF_ARGUMENTS.get(keyword or scanner.sees(*INSTEAD_OF_ARGUMENTS)):
                raise scanner.error(advice, start)
            value = 1.0 if keyword == "raw" and scanner.take("T") else self.expressions.literal()
        if keyword in keywords:
            raise scanner.error(f"{quoted(keyword)} is given twice", start)
        if keyword:
            keywords[keyword] = value
        else:
            arguments.append(value)

    def _expression(self, needs_number: str | None) -> Variable:
        """`needs_number` names what takes it, unless that takes a category too."""
        start = self.scanner.at
        part = self.expressions.argument()
        return self._variable_of(self.expressions.number(part, needs_number) if needs_number else part.tree, start)

    def _variable_of(self, tree: Expression, start: int) -> Variable:
        label = self.scanner.since(start)
        match tree:
            case _ if label.startswith("I("):
                pass
            case ColumnValue(column):
                return Variable(column)
            case Operation(function, (ColumnValue(column),)) if function in FUNCTIONS:
                return Variable(column, function)
        return Variable.of(tree, label)
