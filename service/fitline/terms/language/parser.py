"""The grammar of expressions, from the loosest binding to the tightest. Types are checked as it is read.

either     = both {"or" both}
both       = negation {"and" negation}
negation   = "not" negation | sum [comparison sum | ["not"] "in" "(" literal {"," literal} ")"]
sum        = product {("+" | "-") product}
product    = signed {("*" | "/") signed}
signed     = "-" signed | atom ["^" signed]
atom       = number | quoted text | "true" | "false" | column | function "(" either ")" | "(" either ")"
           | ("quarter" | "month" | "weekday" | "hour") "(" column ")"

R's and pandas' spellings are read too: & | ! %in% and **.
"""

import string
from collections.abc import Callable, Collection
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple, cast

from fitline.errors import InvalidError, quoted
from fitline.expressions import Constant, Expression, Operation, Operator, apply
from fitline.tables.batch import MICROSECONDS_PER_DAY
from fitline.tables.schema import ColumnType
from fitline.terms.functions import FUNCTIONS
from fitline.terms.language.advice import unknown_function
from fitline.terms.language.calendar import PARTS, DatePart, PartName
from fitline.terms.language.scanner import Scanner, Scope
from fitline.terms.language.tree import MAX_NODES, ColumnValue, TextIn, check_size, columns_of

_COMPARISONS: dict[str, Operator] = {
    "==": "=",
    "!=": "!=",
    "<>": "!=",
    "<=": "<=",
    ">=": ">=",
    "=": "=",
    "<": "<",
    ">": ">",
}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Typed(NamedTuple):
    """A part of an expression, which starts at `start`. Quoted text has no tree until its use shows what it is."""

    tree: Expression
    type: ColumnType | Literal["quoted"]
    start: int
    text: str


def parse_condition(text: str, scope: Scope, what: str, code: str) -> Expression:
    """An expression that is true or false in each row. `what` names the text in errors, and `code` is theirs."""
    scanner = Scanner(text, scope, what, code)
    parser = ExpressionParser(scanner)
    whole = parser.expression()
    scanner.finish()
    return parser.condition(whole)


class ExpressionParser:
    """Reads from wherever the scanner is, and stops before the first symbol that is no part of an expression."""

    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self._n_atoms = 0

    def expression(self) -> Typed:
        return self._checked(self._either)

    def argument(self) -> Typed:
        """What a function is applied to: a column however it is named, or else an expression."""
        return self._checked(self._argument)

    def call(self) -> Expression:
        """The call that comes next, such as `log(a / b)`, without whatever follows it."""
        return self._checked(self._atom).tree

    def _checked(self, read: Callable[[], Typed]) -> Typed:
        """What is read must have a column, and be within the limits."""
        self._n_atoms = 0
        whole = read()
        try:
            check_size(whole.tree)
        except ValueError as error:
            raise self._scanner.error(str(error), whole.start) from None
        if not columns_of(whole.tree):
            advice = ". Backticks quote a column's name" * (whole.type == "quoted")
            raise self._scanner.error(f"{quoted(whole.text)} has no column{advice}", whole.start)
        return whole

    def literal(self) -> float | str:
        """A number, true, false or quoted text."""
        part = self._literal()
        return part.tree.value if isinstance(part.tree, Constant) else part.text

    def _literal(self) -> Typed:
        scanner = self._scanner
        start = scanner.at
        if scanner.sees("'", '"', "-", "+", ".", "(", "true", "false", *string.digits):
            part = self._sum()
            if part.type == "quoted" or isinstance(part.tree, Constant):
                return part
        raise scanner.error("a number, or text in quotes, is needed there", start)

    def number(self, part: Typed, use: str) -> Expression:
        if part.type == "category":
            raise self._scanner.error(f"{use} needs a number, and {quoted(part.text)} is a category", part.start)
        if part.type == "quoted":
            cause = f"{use} needs a number, and {quoted(part.text)} is text. Backticks quote a column's name"
            raise self._scanner.error(cause, part.start)
        return part.tree

    def condition(self, part: Typed) -> Expression:
        if part.type != "boolean":
            example = {"category": "== 'a'", "date": ">= '2024-01-31'"}.get(part.type, "> 0")
            cause = f"{quoted(part.text)} is not true or false. Compare it, as in x {example}"
            raise self._scanner.error(cause, part.start)
        return part.tree

    def unknown_function(self, known: Collection[str]) -> InvalidError:
        """The error for the call that comes next."""
        scanner = self._scanner
        start = scanner.at
        name = scanner.function()
        scanner.move_to(scanner.text.index("(", start) + 1)
        inside = scanner.at
        argument = scanner.since(inside)[:60] if scanner.column() else "x"
        return scanner.error(unknown_function(name, argument, known), start)

    def _either(self) -> Typed:
        return self._joined("or", ("or", "||", "|"), self._both)

    def _both(self) -> Typed:
        return self._joined("and", ("and", "&&", "&"), self._negation)

    def _joined(self, operator: Operator, spellings: tuple[str, ...], operand: Callable[[], Typed]) -> Typed:
        parts = [operand()]
        while self._scanner.take(*spellings):
            parts.append(operand())
        if len(parts) == 1:
            return parts[0]
        return self._typed(apply(operator, *map(self.condition, parts)), "boolean", parts[0].start)

    def _negation(self) -> Typed:
        scanner = self._scanner
        start = scanner.at
        is_name = scanner.sees("not") and scanner.column()
        scanner.move_to(start)
        if not is_name and scanner.take("not", "!"):
            with scanner.nested():
                return self._typed(apply("not", self.condition(self._negation())), "boolean", start)
        left = self._sum()
        if symbol := scanner.take(*_COMPARISONS):
            right = self._literal() if left.type == "category" else self._sum()
            tree = self._comparison(_COMPARISONS[symbol], left, right)
        elif scanner.sees("not", "in", "%in%"):
            tree = self._membership(left)
        else:
            return left
        if scanner.sees(*_COMPARISONS):
            raise scanner.error("comparisons cannot be chained. Join them with and, as in 1 < x and x < 5")
        return self._typed(tree, "boolean", start)

    def _comparison(self, operator: Operator, left: Typed, right: Typed) -> Expression:
        for column, other in ((left, right), (right, left)):
            if column.type == "category":
                if operator not in ("=", "!="):
                    cause = f"{quoted(column.text)} is a category, which has no order. Use ==, != or in"
                    raise self._scanner.error(cause, column.start)
                test = self._text_in(column, [other])
                return test if operator == "=" else apply("not", test)
        return apply(operator, self._beside(left, right), self._beside(right, left))

    def _membership(self, subject: Typed) -> Expression:
        scanner = self._scanner
        is_negated = scanner.take("not")
        if not scanner.take("in", "%in%") or not (scanner.sees("(") or scanner.function() == "c"):
            raise scanner.error("a list in parentheses is needed there, as in x in (1, 2) or x not in ('a', 'b')")
        with scanner.parentheses("in "):
            listed = [self._literal()]
            while scanner.take(",") and not scanner.sees(")"):
                listed.append(self._literal())
        if subject.type == "category":
            test: Expression = self._text_in(subject, listed)
        else:
            values = [self._beside(each, subject) for each in listed]
            test = apply("in", self.number(subject, "in"), *values)
        return apply("not", test) if is_negated else test

    def _text_in(self, column: Typed, listed: list[Typed]) -> TextIn:
        for each in listed:
            if each.type != "quoted":
                cause = f"{quoted(column.text)} is a category, so compare it with text in quotes"
                raise self._scanner.error(cause, each.start)
        name = columns_of(column.tree)[0]
        return TextIn(name, tuple(dict.fromkeys(each.text for each in listed)), self._scanner.scope.formats.get(name))

    def _beside(self, part: Typed, other: Typed) -> Expression:
        """A part as a number that can be compared with the other."""
        if other.type == "date" and part.type == "quoted":
            return self._date(part).tree
        if other.type == "date" and not columns_of(part.tree):
            raise self._scanner.error("a date is written in quotes, as in '2024-01-31'", part.start)
        if part.type == "quoted":
            cause = f"{quoted(other.text)} is no category or date, so compare it with a value without quotes"
            cause += ". January and Monday are 1" * isinstance(other.tree, DatePart)
            raise self._scanner.error(cause, part.start)
        return self.number(part, "a comparison")

    def _date(self, part: Typed) -> Typed:
        try:
            moment = datetime.fromisoformat(part.text)
        except ValueError:
            cause = f"{quoted(part.text)} is no date. Write it as '2024-01-31' or '2024-01-31T08:00+01:00'"
            raise self._scanner.error(cause, part.start) from None
        microseconds = (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)
        return Typed(Constant(float(microseconds) / MICROSECONDS_PER_DAY), "date", part.start, part.text)

    def _sum(self) -> Typed:
        left = self._product()
        while symbol := self._scanner.take("+", "-"):
            right = self._product()
            if {left.type, right.type} == {"date", "quoted"}:
                left, right = (self._date(each) if each.type == "quoted" else each for each in (left, right))
            # A date moved by some days is a date, and the difference of two is a number.
            is_date = (left.type == "date") != (right.type == "date")
            left = self._arithmetic(symbol, left, right, "date" if is_date else "number")
        return left

    def _product(self) -> Typed:
        left = self._signed()
        while symbol := self._scanner.take("*", "/"):
            left = self._arithmetic(symbol, left, self._signed())
        return left

    def _signed(self) -> Typed:
        scanner = self._scanner
        start = scanner.at
        if sign := scanner.take("-", "+"):
            with scanner.nested():
                tree = self.number(self._signed(), sign)
            if sign == "-":
                tree = Constant(-tree.value) if isinstance(tree, Constant) else apply("*", -1, tree)
            return self._typed(tree, "number", start)
        base = self._atom()
        if not scanner.take("^", "**"):
            return base
        with scanner.nested():
            return self._arithmetic("^", base, self._signed())

    def _arithmetic(self, symbol: str, left: Typed, right: Typed, type: ColumnType = "number") -> Typed:
        a, b = (self.number(each, symbol) for each in (left, right))
        if symbol == "/" and isinstance(a, Constant) and isinstance(b, Constant) and abs(b.value) >= 1:
            # So that a fraction, as in 365.25 / 7, is a literal.
            return self._typed(Constant(a.value / b.value), type, left.start)
        continues = symbol in "+*" and isinstance(a, Operation) and a.operator == symbol
        before = a.operands if continues and isinstance(a, Operation) else (a,)
        return self._typed(Operation(cast(Operator, symbol), (*before, b)), type, left.start)

    def _atom(self) -> Typed:
        scanner = self._scanner
        start = scanner.at
        self._n_atoms += 1
        if self._n_atoms > MAX_NODES:
            raise scanner.error(f"it is over the limit of {MAX_NODES:,} values and operations")
        function = scanner.function()
        if function not in (*FUNCTIONS, *PARTS, "I") and (name := scanner.column()) is not None:
            return self._column(name, start)
        if (value := scanner.number()) is not None:
            return self._typed(Constant(value), "number", start)
        if (text := scanner.quoted_text()) is not None:
            return Typed(Expression(), "quoted", start, text)
        if truth := scanner.take("true", "false"):
            return self._typed(Constant(float(truth == "true")), "boolean", start)
        if function in FUNCTIONS:
            with scanner.parentheses(function):
                inner = self._argument()
            return self._typed(apply(cast(Operator, function), self.number(inner, function)), "number", start)
        if function in PARTS:
            return self._date_part(function)
        if function == "I" or scanner.sees("("):
            with scanner.parentheses(function):
                return self._either()._replace(start=start)
        raise self.unknown_function([*FUNCTIONS, *PARTS]) if function else scanner.no_column()

    def _date_part(self, part: PartName) -> Typed:
        scanner = self._scanner
        start = scanner.at
        with scanner.parentheses(part):
            date = self._argument()
        if not isinstance(date.tree, ColumnValue) or date.type != "date":
            raise scanner.error(f"{part} needs a column of dates. Upload it with the type date, if it is one", start)
        return self._typed(DatePart(date.tree.column, part), "number", start)

    def _argument(self) -> Typed:
        start = self._scanner.at
        name = self._scanner.whole_column()
        return self._either() if name is None else self._column(name, start)

    def _column(self, name: str, start: int) -> Typed:
        return Typed(ColumnValue(name), self._scanner.scope.types[name], start, name)

    def _typed(self, tree: Expression, type: ColumnType, start: int) -> Typed:
        """Its text is cut short, since a long sum would otherwise copy it for each operand."""
        scanner = self._scanner
        return Typed(tree, type, start, scanner.text[start : min(scanner.at, start + 100)].rstrip())
