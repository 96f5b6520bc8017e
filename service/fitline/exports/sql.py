"""A model as one SQL expression over its input columns. It is NULL for a row that the service would refuse."""

from collections.abc import Sequence

from fitline.errors import InvalidError, quoted
from fitline.exports.dialects import DIALECTS, Dialect, DialectName
from fitline.exports.equation import Equation, Multiplier, Summand
from fitline.modeling.levels import MISSING_LEVEL
from fitline.modeling.model import Input, Model
from fitline.regression.doubled import Floats

# A sum is a tree as deep as it is long, and SQLite and DuckDB stop at a depth of 1,000.
_LONGEST_SUM = 32


def to_sql(model: Model, dialect: DialectName = "sqlite") -> str:
    _check_names(model.inputs, DIALECTS[dialect])
    return _Writer(Equation.of(model), DIALECTS[dialect]).expression()


class _Writer:
    def __init__(self, equation: Equation, dialect: Dialect) -> None:
        self._equation, self._dialect = equation, dialect

    def expression(self) -> str:
        equation, literal = self._equation, self._dialect.literal
        total = _sum([literal(equation.intercept), *map(self._summand, equation.summands)])
        return total if equation.unit == 1 else f"({total} * {literal(equation.unit)})"

    def _summand(self, summand: Summand) -> str:
        coefficient = self._coefficient(summand.coefficients, summand.categories)
        return " * ".join([*map(self._multiplier, summand.multipliers), coefficient])

    def _coefficient(self, coefficients: Floats, categories: Sequence[Input]) -> str:
        """No CASE has an ELSE for levels, so an unseen one gives NULL."""
        if not categories:
            return self._dialect.literal(float(coefficients))
        dialect, column = self._dialect, categories[0]
        values = self._equation.levels[column.name].values
        picks = {value: self._coefficient(coefficients[code], categories[1:]) for code, value in enumerate(values)}
        name, if_missing = dialect.identifier(column.name), picks.pop(None, None)
        if column.type != "category":
            known = self._case(self._number(column), picks)
            return f"CASE WHEN {dialect.is_missing(name)} THEN {if_missing} ELSE {known} END" if if_missing else known
        if if_missing is None:
            return self._case(dialect.text(name), picks)
        text = f"coalesce(nullif({dialect.text(name)}, ''), '{MISSING_LEVEL}')"
        return self._case(dialect.text(text), picks | {MISSING_LEVEL: if_missing})

    def _case(self, subject: str, picks: dict[str | float | None, str]) -> str:
        arms = [
            f"WHEN {spelling} THEN {pick}"
            for value, pick in picks.items()
            if value is not None
            for spelling in self._dialect.spellings(value)
        ]
        return f"CASE {subject} {' '.join(arms)} END" if arms else self._dialect.number("NULL")

    def _multiplier(self, multiplier: Multiplier) -> str:
        dialect, column = self._dialect, multiplier.column
        value = self._number(column)
        if column.fill is not None:
            is_missing = dialect.is_missing(dialect.identifier(column.name))
            value = f"CASE WHEN {is_missing} THEN {dialect.literal(column.fill)} ELSE {value} END"
        if multiplier.transform == "log":
            value = f"CASE WHEN {value} > 0 THEN ln({value}) END"
        elif multiplier.transform == "sqrt":
            value = f"CASE WHEN {value} >= 0 THEN sqrt({value}) END"
        if multiplier.scale != 1:
            value = f"({value} * {dialect.literal(multiplier.scale)})"
        return value if multiplier.power == 1 else dialect.power(value, multiplier.power)

    def _number(self, column: Input) -> str:
        dialect = self._dialect
        read = {"number": dialect.number, "boolean": dialect.boolean, "date": dialect.days}[column.type]
        return read(dialect.identifier(column.name))


def _sum(terms: list[str]) -> str:
    groups = ["(" + "\n + ".join(terms[at : at + _LONGEST_SUM]) + ")" for at in range(0, len(terms), _LONGEST_SUM)]
    return groups[0] if len(groups) == 1 else _sum(groups)


def _check_names(inputs: Sequence[Input], dialect: Dialect) -> None:
    seen: dict[str | bytes, str] = {}
    for name in (column.name for column in inputs):
        if "\0" in name:
            raise InvalidError("not_exportable", f"SQL cannot name column {quoted(name)}. Rename it and fit again.")
        if (first := seen.setdefault(dialect.identity(name), name)) != name:
            detail = f"{dialect.title} takes {quoted(first)} and {quoted(name)} for the same column."
            raise InvalidError("not_exportable", f"{detail} Rename one and fit again.")
