"""Reads the terms of a model in format 1, which holds them as text.

This is that format's grammar, and must never change: there, `a*b` is a column's name, whatever it comes to mean later.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import groupby

from fitline.errors import quoted
from fitline.tables.schema import ColumnType
from fitline.terms.bases import AnyBasis, Category, Polynomial
from fitline.terms.term import ModelTerms, Term
from fitline.terms.variable import Variable

_TOKEN = re.compile(r"`(?:[^`]|``)*+`|[^`(),:]+|.", re.DOTALL)


def terms_from_text(target: str, features: Sequence[str], types: Mapping[str, ColumnType]) -> ModelTerms:
    """Raises ValueError for a text that no model of that format can have."""
    match _term(target, types).factors:
        case [Polynomial(degree=1) as basis]:
            return ModelTerms(basis, tuple(_term(text, types) for text in features))
    raise ValueError(f"the target {quoted(target)} is not one number")


def _term(text: str, types: Mapping[str, ColumnType]) -> Term:
    if text in types:
        return Term(text, (_column(text, types),))
    tokens = (token for match in _TOKEN.finditer(text) if (token := match[0].strip()))
    factors = (list(run) for is_colon, run in groupby(tokens, ":".__eq__) if not is_colon)
    return Term(text, tuple(_factor(factor, types) for factor in factors))


def _factor(tokens: list[str], types: Mapping[str, ColumnType]) -> AnyBasis:
    match tokens:
        case [name]:
            return _column(_unquoted(name), types)
        case ["C", "(", name, ")"]:
            return Category(Variable(_unquoted(name)))
        case ["log" | "sqrt" as function, "(", name, ")"]:
            return Polynomial(Variable(_unquoted(name), function))
        case ["poly", "(", name, ",", degree, ")"]:
            return Polynomial.from_call(Variable(_unquoted(name)), [degree])
        case ["poly", "(", "log" | "sqrt" as function, "(", name, ")", ",", degree, ")"]:
            return Polynomial.from_call(Variable(_unquoted(name), function), [degree])
    raise ValueError(f"{quoted(''.join(tokens))} is no term")


def _column(name: str, types: Mapping[str, ColumnType]) -> AnyBasis:
    return Category(Variable(name)) if types.get(name) == "category" else Polynomial(Variable(name))


def _unquoted(token: str) -> str:
    return token[1:-1].replace("``", "`") if token.startswith("`") else token
