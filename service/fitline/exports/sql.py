"""A model as one SQL expression over its input columns. It is NULL for a row that the service would refuse."""

import math
from collections.abc import Mapping, Sequence

from fitline.arrays import Floats
from fitline.errors import InvalidError, quoted
from fitline.exports.dialects import DIALECTS, Dialect, DialectName
from fitline.exports.equation import Coding, Lookup, Number, equation
from fitline.expressions import Constant, Expression, InZone, Operation, Operator, Power
from fitline.prediction.model import Details, FittedModel
from fitline.schemas.predict import ScaleName
from fitline.schemas.results import Input

# A sum is a tree as deep as it is long, and SQLite and DuckDB stop at a depth of 1,000.
_LONGEST_SUM = 32
# A database tries a CASE's branches in turn for every row.
_MOST_ENTRIES = 100_000


def to_sql(
    model: FittedModel, dialect: DialectName = "sqlite", scale: ScaleName | None = None, details: Details | None = None
) -> str:
    _check_names(model.inputs, DIALECTS[dialect])
    return _Writer(DIALECTS[dialect]).render(equation(model, scale, details, _MOST_ENTRIES))


class _Writer:
    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect

    def render(self, node: Expression) -> str:
        match node:
            case Constant(value):
                return self._dialect.literal(value)
            case Number(column) if column.fill is not None:
                fill = self._dialect.literal(column.fill)
                return f"CASE WHEN {self._is_missing(node)} THEN {fill} ELSE {self._number(node)} END"
            case Number():
                return self._number(node)
            case Lookup(coefficients, categories):
                return self._coefficient(coefficients, categories)
            case InZone(seconds, zone):
                return self._dialect.in_zone(self.render(seconds), zone)
            case Operation("month", (days,)):
                return self._dialect.month(self.render(days))
            case Operation("exp", (exponent,)):
                return self._dialect.exp(self.render(exponent))
            case Operation("logistic", (linear,)):
                return self._dialect.logistic(self.render(linear))
            case Power(base, exponent):
                return self._dialect.power(self.render(base), exponent)
            case Operation(operator, operands):
                return _operation(operator, list(map(self.render, operands)))
        raise TypeError(node)

    def _coefficient(self, coefficients: Floats, categories: Sequence[Coding]) -> str:
        """A CASE without an ELSE gives NULL, which is the answer to a level that the model does not take."""
        if not categories:
            number = float(coefficients)
            return self._dialect.number("NULL") if math.isnan(number) else self._dialect.literal(number)
        dialect = self._dialect
        category = categories[0]

        def pick(code: int | None) -> str:
            return dialect.number("NULL") if code is None else self._coefficient(coefficients[code], categories[1:])

        def case(subject: str, codes: Mapping[str | float, int | None]) -> str:
            arms = [f"WHEN {each} THEN {pick(code)}" for key, code in codes.items() for each in dialect.spellings(key)]
            otherwise = "" if category.unseen is None else f" ELSE {pick(category.unseen)}"
            return f"CASE {subject} {' '.join(arms)}{otherwise} END" if arms else pick(category.unseen)

        subject = category.input
        is_text = isinstance(subject, Number) and subject.column.type == "category"
        if isinstance(subject, Number):
            value = dialect.text(dialect.identifier(subject.column.name)) if is_text else self._number(subject)
        else:
            value = self.render(subject.value)
        if category.missing is None and category.unseen is None:
            return case(value, category.codes)
        if not is_text:
            sources = [subject] if isinstance(subject, Number) else subject.sources
            is_missing = " OR ".join(map(self._is_missing, sources)) or "1 = 0"
            known = case(value, category.codes)
            return f"CASE WHEN {is_missing} THEN {pick(category.missing)} WHEN {value} IS NOT NULL THEN {known} END"
        # Missing values become one text in the subject, because SQLite's parser takes few nested CASEs.
        texts = ", ".join(each for text in category.missing_texts for each in dialect.spellings(text))
        present = dialect.text(f"CASE WHEN {value} NOT IN ({texts}) THEN {value} ELSE '' END")
        return case(present, {**category.codes, "": category.missing})

    def _number(self, number: Number) -> str:
        value = self._read(number.column)
        for marker in number.markers:
            value = f"nullif({value}, {self._dialect.literal(marker)})"
        return value

    def _is_missing(self, number: Number) -> str:
        is_empty = self._dialect.is_missing(self._dialect.identifier(number.column.name))
        markers = ", ".join(map(self._dialect.literal, number.markers))
        return f"{is_empty} OR {self._read(number.column)} IN ({markers})" if markers else is_empty

    def _read(self, column: Input) -> str:
        dialect = self._dialect
        read = {"number": dialect.number, "boolean": dialect.boolean, "date": dialect.days}[column.type]
        return read(dialect.identifier(column.name))


def _operation(operator: Operator, operands: list[str]) -> str:
    match operator:
        case "+":
            return _chain("\n + ", operands)
        case "and" | "or":
            return _chain(f" {operator.upper()} ", operands)
        case "not":
            return f"(NOT {operands[0]})"
        case "in":
            return f"({operands[0]} IN ({', '.join(operands[1:])}))"
        case "where":
            otherwise = f" ELSE {operands[2]}" if operands[2:] else ""
            return f"CASE WHEN {operands[0]} THEN {operands[1]}{otherwise} END"
    if operator.isalpha():
        return f"{operator}({', '.join(operands)})"
    return f"({f' {operator} '.join(operands)})"


def _chain(operator: str, terms: list[str]) -> str:
    groups = ["(" + operator.join(terms[at : at + _LONGEST_SUM]) + ")" for at in range(0, len(terms), _LONGEST_SUM)]
    return groups[0] if len(groups) == 1 else _chain(operator, groups)


def _check_names(inputs: Sequence[Input], dialect: Dialect) -> None:
    seen: dict[str | bytes, str] = {}
    for name in (column.name for column in inputs):
        if "\0" in name:
            raise InvalidError("not_exportable", f"SQL cannot name column {quoted(name)}. Rename it and fit again.")
        if (first := seen.setdefault(dialect.identity(name), name)) != name:
            detail = f"{dialect.title} takes {quoted(first)} and {quoted(name)} for the same column."
            raise InvalidError("not_exportable", f"{detail} Rename one and fit again.")
