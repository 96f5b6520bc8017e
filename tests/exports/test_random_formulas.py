"""Random formulas fit as an independent design matrix does, and their exports predict as the service does."""

import functools
import itertools
import operator
from datetime import datetime, timedelta

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline

from fitline.exports.document import from_json, to_json
from fitline.exports.sql import to_sql
from tests.fitting.helpers import Fitted, refusal

N_ROWS = 400
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "!=": operator.ne}


def table(seed):
    rng = np.random.default_rng(seed)
    columns = {name: rng.uniform(1, 3, N_ROWS) for name in "abcy"}
    columns |= {"n": rng.integers(1, 5, N_ROWS) * 1.0, "flag": rng.random(N_ROWS) < 0.5}
    columns |= {"g": rng.choice(["p", "q", "it's"], N_ROWS), "h": rng.choice(["u", "v"], N_ROWS)}
    days = [datetime(2024, 1, 1) + timedelta(days=int(day)) for day in rng.integers(0, 366, N_ROWS)]
    return {name: values.tolist() for name, values in columns.items()} | {"day": days}


def positive(rng, data, depth):
    """A text, and its values, which are above 0."""
    kind = rng.integers(6) if depth else 0
    if kind == 0:
        name = rng.choice(list("abcn"))
        return name, data[name]
    text, values = positive(rng, data, depth - 1)
    if kind == 1:
        name = rng.choice(["sqrt", "log1p"])
        return f"{name}({text})", getattr(np, name)(values)
    if kind == 2:
        power = rng.choice([2, -1, 0.5])
        return f"({text})^{power}", values**power
    symbol = rng.choice(list("+*/"))
    other, others = positive(rng, data, depth - 1)
    return f"({text} {symbol} {other})", _ARITHMETIC[symbol](values, others)


def condition(rng, data, depth):
    kind = rng.integers(8 if depth else 5)
    if kind < 2:
        symbol = rng.choice(list(_COMPARISONS))
        return f"a - n {symbol} -b / 3", _COMPARISONS[symbol](data["a"] - data["n"], -data["b"] / 3)
    if kind < 5:
        return [
            ("g != 'it''s'", data["g"] != "it's"),
            ("g in ('p', \"q\", 'new') & flag", (data["g"] != "it's") & data["flag"]),
            ("n not in (1, 4)", np.isin(data["n"], (2, 3))),
            ("n == 2", data["n"] == 2),
            ("day - 7 >= '2024-06-01'", data["day"] >= datetime(2024, 6, 8)),
        ][rng.integers(5)]
    (text, values), (other, others) = (condition(rng, data, depth - 1) for _ in range(2))
    if kind == 5:
        return f"not ({text})", ~values
    return (f"({text}) and ({other})", values & others) if kind == 6 else (f"({text} or {other})", values | others)


def indicators(values):
    return [values == level for level in np.unique(values)]


def random_factors(rng, data):
    """Three texts, each with columns that span, beside the ones, what it should."""
    (number, numbers), (test, truths) = positive(rng, data, 2), condition(rng, data, 2)
    knots = np.quantile(data["c"], [0, 1 / 3, 2 / 3, 1])
    choices = [
        (f"I({number} - b / 2)", [numbers - data["b"] / 2]),
        (f"log(2 * {number})", [np.log(numbers)]),
        (f"I({test})", [truths]),
        (f"I(a * ({test}))", [data["a"] * truths]),
        ("poly(a, 2)", [data["a"], data["a"] ** 2]),
        ("ns(c, 3)", list(CubicSpline(knots, np.eye(4), bc_type="natural")(data["c"]).T)),
        ("h", indicators(data["h"])),
        ("C(g, ref='q')", indicators(data["g"])),
        ("factor(n)", indicators(data["n"])),
        ("quarter(day)", indicators([(day.month - 1) // 3 for day in data["day"]] + np.zeros(N_ROWS))),
    ]
    return [choices[at] for at in rng.choice(len(choices), 3, replace=False)]


@functools.cache
def random_model(seed):
    """The fit, and the fitted values of its independent design. Every formula holds the margins of its products."""
    rng = np.random.default_rng(seed)
    columns = table(seed)
    texts, spans = zip(*random_factors(rng, {name: np.array(each) for name, each in columns.items()}), strict=True)
    shape, terms = [
        ("{} + {} + {}", "0 1 2"),
        ("{} * {} + {}", "0 1 2 01"),
        ("{} * ({} + {})", "0 1 2 01 02"),
        ("({} + {} + {})^2", "0 1 2 01 02 12"),
        ("{0} * {1} * {2} - {0}:{1}:{2} - {2}:{0}", "0 1 2 01 12"),
    ][rng.integers(5)]
    products = (each for term in terms.split() for each in itertools.product(*(spans[int(at)] for at in term)))
    design = np.array([np.ones(N_ROWS), *(np.prod(each, axis=0) for each in products)]).T
    fitted = design @ np.linalg.lstsq(design, columns["y"], rcond=1e-11)[0]
    return Fitted(columns, target="y ~ " + shape.format(*texts)), fitted


def served(fitted, rows):
    rows = rows | {"day": [day and day.isoformat() for day in rows["day"]]} if "day" in rows else rows
    return np.array(fitted.predict(rows, invalid="null")["predictions"], dtype=float)


@pytest.mark.parametrize("seed", range(40))
def test_fitted_values_are_those_of_an_independent_design(seed):
    ours, expected = random_model(seed)
    assert_allclose(served(ours, table(seed)), expected, rtol=1e-7)
    assert from_json(to_json(ours.model, ours.details), ours.limits)[0] == ours.model


def test_exports_predict_as_served_and_refuse_the_same_rows(engine):
    rows = {name: values[:24] for name, values in table(99).items()}
    for at, name in enumerate(rows):
        rows[name][at + 1] = None
    for at, (name, value) in enumerate(itertools.product("abn", (0.0, -1.0, -2.5)), 12):
        rows[name][at] = value
    rows["g"][22] = "new"
    for seed in range(12):
        ours, _ = random_model(seed)
        assert_allclose(engine.predict(ours.model, rows), served(ours, rows), rtol=1e-7, err_msg=f"seed {seed}")


@pytest.mark.parametrize("term", ["I(a^n)", "I(1 / (a - n))", "I(a > 2 or log(n) > 1)", "I(not sqrt(a) <= n)"])
def test_exports_have_a_value_exactly_where_the_service_has(engine, term):
    ours = Fitted(table(0), features=[term])
    a, n = zip(*itertools.product((3.0, 1.0, 0.0, -2.0, None), (3.0, 0.5, 0.0, -1.0, None)), strict=True)
    rows = {"a": list(a), "n": list(n)}
    expected = served(ours, rows)
    assert 0 < np.isnan(expected).sum() < len(a)
    assert_allclose(engine.predict(ours.model, rows), expected)


def test_an_expression_too_deep_to_write_out_is_not_exportable():
    ours = Fitted(table(0), features=["log1p(" * 12 + "a" + ")" * 12])
    assert refusal(to_sql, ours.model).startswith("not_exportable")
