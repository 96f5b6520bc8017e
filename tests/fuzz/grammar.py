"""What must hold for any text that is given as a formula, a feature or a filter."""

from pydantic import TypeAdapter

from fitline.errors import InvalidError
from fitline.fitting.planning import plan_fit
from fitline.limits import Limits
from fitline.schemas.fit import FitSpec
from fitline.tables.schema import Column, Summary
from fitline.terms.term import ModelTerms

TYPES = {"y": "number", "x": "number", "z": "number", "g": "category", "a b": "date", "log": "number", "x*z": "number"}
TYPES |= {"`:(": "boolean", "x:g": "number", "2": "number"}
PIECES = [*TYPES, *"xzgxzg++**::-^.,()|~'`=<>/ ", "```:(`", "0", "1", "1e308", "'a'", "'2024-01-31'", "`2`", "`x*z`"]
PIECES += ["log(", "sqrt(", "I(", "poly(", "C(", "ns(", "month(", "offset(", "ref=", " and ", " or ", "not ", " in ("]
PIECES += ["log(x)", "I(x/z)", "(x+g)", ")^2", ", 2)", "x>1", "g=='a'", "month(a b)", "g/", "==", "+x", "+g", "*z"]

_STORED = TypeAdapter(ModelTerms)


def check_text(text, more_columns=()):
    """It is refused briefly, or else its spec and its stored terms both mean the same. Says how often it was read."""
    types = dict.fromkeys(more_columns, "number") | TYPES
    columns = [Column(name=name, type=kind, missing=0, min=1, max=1, distinct=2) for name, kind in types.items()]
    summary = Summary(n_rows=100, columns=columns)
    n_read = 0
    for request in (
        {"formula": f"y ~ {text}"},
        {"formula": f"{text} ~ g"},
        {"target": "y", "features": [text]},
        {"target": "y", "features": [f"I({text})"]},
        {"target": "y", "features": ["x"], "where": text},
    ):
        try:
            plan = plan_fit(FitSpec(dataset="", **request), summary, None, Limits())
        except InvalidError as error:
            assert len(error.detail) < 2000, request  # noqa: PT017
            continue
        n_read += 1
        assert plan_fit(plan.spec, summary, None, Limits()).terms == plan.terms, request
        assert _STORED.validate_json(_STORED.dump_json(plan.terms)) == plan.terms, request
    return n_read
