"""Formulas: R's reading of them, the fields that they stand for, mistakes, and limits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fitline
from fitline.client import Client
from fitline.errors import InvalidError
from fitline.fitting.planning import plan_fit
from fitline.limits import Limits
from fitline.schemas.faults import validated
from fitline.schemas.fit import FitSpec
from fitline.tables.schema import Column, Summary
from tests.fitting.helpers import Fitted, refusal, sample
from tests.fuzz.grammar import PIECES, check_text


def planned(names="a b c d", **request):
    """The filled-in spec, for columns of numbers besides the category g and the date day."""
    types = dict.fromkeys(["y", *(names.split() if isinstance(names, str) else names)], "number")
    types |= {"g": "category", "day": "date"}
    columns = [
        Column(name=name, type=kind, missing=0, min=1, max=2, distinct=3 if kind == "category" else None)
        for name, kind in types.items()
    ]
    spec = validated(FitSpec, {"dataset": "data", **request})
    return plan_fit(spec, Summary(n_rows=100, columns=columns), None, Limits()).spec


# The expected terms are attr(terms(formula), "term.labels") in R 4.5.
@pytest.mark.parametrize(
    ("formula", "terms", "intercept"),
    [
        ("y ~ a*b*c", "a b c a:b a:c b:c a:b:c", True),
        ("y ~ c:a + b + a", "b a c:a", True),
        ("y ~ (a+b+c+d)^3 - a:b", "a b c d a:c a:d b:c b:d c:d a:b:c a:b:d a:c:d b:c:d", True),
        ("y ~ (a+b):(c+d)", "a:c a:d b:c b:d", True),
        ("y ~ (a+b)*(c+d)", "a b c d a:c a:d b:c b:d", True),
        ("y ~ a*b - a + 0", "b a:b", False),
        ("y ~ -1 + b:a + a:b + a:a", "a b:a", False),
        ("y ~ 0 + a + 1", "a", True),
        ("y ~ (a + b:c)^2 + d", "a d b:c a:b:c", True),
        ("y ~ a + b*(c - a) - 0", "a b c b:c", True),
        ("y ~ (a+b)^2:c*d", "d a:c b:c a:b:c a:c:d b:c:d a:b:c:d", True),
        ("y ~ (a+b+c)**9", "a b c a:b a:c b:c a:b:c", True),
        ("y ~ . - b - day + a:g", "a c d g a:g", True),
        ("y ~ g/a - 1", "g g:a", False),
        ("y ~ g/(a + b) + c", "g c g:a g:b", True),
        ("y ~ (g + factor(a))/b", "g factor(a) g:factor(a):b", True),
        ("y ~ g/factor(a)/b", "g g:factor(a) g:factor(a):b", True),
        ("y ~ b*g/a", "b g b:g b:g:a", True),
        ("y ~ a + -1", "a", False),
        ("y ~ 1", "", True),
    ],
)
def test_a_formula_expands_as_in_r(formula, terms, intercept):
    spec = planned(formula=formula)
    assert (spec.formula, spec.target, spec.features, spec.intercept) == (None, "y", terms.split(), intercept)


def test_features_expand_in_place_and_share_their_terms():
    features = ["c:d", "a*b", "a*(c + g)", "b"]
    assert planned(target="y", features=features).features == ["c:d", "a", "a:b", "c", "g", "a:c", "a:g", "b"]


def test_a_column_may_be_named_as_a_formula_is_written():
    names = ["a", "b", "a*b", "p ~ q", "lot size", "area (m2)", "2020", "a:b"]
    assert planned(names, target="p ~ q", features=["a*b", "a*b:g", "log(2020)"]).features[:2] == ["a*b", "a*b:g"]
    assert planned(names, target="log(p ~ q)", features=["a"]).target == "log(p ~ q)"
    spec = planned(names, formula="y ~ a*b + lot size:area (m2) + `2020` + `a*b`")
    assert spec.features == ["a", "b", "2020", "a*b", "a:b ", "lot size:`area (m2)`"]


def test_a_column_that_is_taken_out_of_the_dot_need_not_be_readable():
    table = b"y,x,odd,shop_id\n1,2,3,1\n2,1,4,1\n4,5,x1,2\n3,3,6,2\n5,7,8,1\n7,6,9,2\n"
    model = fitline.fit(table, "y ~ . - odd - shop_id", on_warning=lambda _: None)
    assert (model.spec.features, model.spec.exclude, model.warnings) == (["x"], [], [])


def test_taking_out_what_is_not_there_is_pointed_out():
    assert "I(a - b)" in Fitted(sample(), target="y ~ x - z").warnings["nothing_removed"]


def test_the_spec_of_a_formula_gives_the_same_model_again():
    data = sample()
    ours = Fitted(data, target="", formula="log(z) ~ 0 + C(g, Treatment('b')) * I(x / w)", where="h == 'u'")
    assert Fitted(data, **ours.model.spec.model_dump()).model == ours.model


def test_a_target_may_be_an_expression_with_or_without_its_i():
    data = sample()
    expected = np.polyfit(data["x"], data["y"] / data["z"], 1)[::-1]
    for request in ({"target": "y / z ~ x"}, {"target": "I(y/z) ~ x"}, {"target": "y / z", "features": ["x"]}):
        assert_allclose(Fitted(data, **request)["estimate"], expected)


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ b + a^2", "character 10 ('^2'): a power is written I(a^2), or poly(a, 2)"),
        ("y ~ a**3", "I(a^3)"),
        ("y ~ np.log(a)", "character 5 ('np.log(a)'): 'np.log' is not a function that can stand there. Write log(a)"),
        ("np.log(y) ~ a", "Write log(y)"),
        ("y ~ I(np.sqrt(a))", "Write sqrt(a)"),
        ("y ~ s(a)", "ns(a, 4)"),
        ("y ~ splines::bs(a, df=5)", "ns(a, 4)"),
        ("y ~ lag(a)", "No term depends on other rows"),
        ("y ~ Poly(a, 2)", "Write poly("),
        ("y ~ a / b", "I(a / b)"),
        ("y ~ a >= 65", "I(a >= 65)"),
        ("y ~ 2 * a", "I(2 * x)"),
        ("y ~ a + (1 | g)", "no random effects"),
        ("y ~ a + B", "no column 'B'. Did you mean 'b'? It stands in the formula 'y ~ a + B' at character 9"),
        ("y ~ a b", "'b' is not expected"),
        ("y ~ (a + b", "not closed"),
        ("y ~ (a + b)^1.5", "whole number"),
        ("y ~ a +", "missing before its end"),
        ("y + a", "it needs a target, then ~"),
        ("y ~ a ~ b", "'~' is not expected"),
        ("y ~ I(1 + 2)", "has no column"),
        ("y ~ I(g + 1)", "+ needs a number, and 'g' is a category"),
        ("y ~ I(g > 'a')", "has no order"),
        ("y ~ I(g == 1)", "text in quotes"),
        ("y ~ I(g == Oslo)", "text in quotes"),
        ("y ~ C(g, Sum)", "no other contrasts"),
        ("y ~ ns(a, knots=c(1, 2))", "give only df"),
        ("y ~ g + a %in% g", "a + a:b"),
        ("y ~ (g + a) / b", "I((g + a) / b)"),
        ("y ~ g * (a - 1)", "outside all parentheses"),
        ("y ~ log(a, 10)", "I(log(x) / log(10))"),
        ("y ~ C(day.dt.month)", "written month(day)"),
        ("y ~ I(weekday(day) == 'Monday')", "Monday are 1"),
        ("y ~ I(month(a) == 1)", "month needs a column of dates"),
        ("y ~ I(a == 'x')", "without quotes"),
        ("y ~ I(day > 2024-01-31)", "a date is written in quotes"),
        ("y ~ I(day > '31/01/2024')", "is no date"),
        ("y ~ I(1 < a < 3)", "cannot be chained"),
        ("y ~ I(a and b)", "'a' is not true or false"),
        ("y ~ I(a in (b))", "a number, or text in quotes"),
        ("y ~ I(a * 1e999)", "too large"),
        ("y ~ I(__import__('os').getpid())", "'__import__' is not a function"),
        ("y ~ " + "(" * 5000 + "a", "limit of 20 levels"),
        ("y ~ I(" + "-" * 5000 + "a)", "limit of 20 levels"),
        ("y ~ I(" + "a-" * 5000 + "a)", "limit of 50 operations"),
        ("y ~ I(" + "a+" * 20_000 + "a)", "limit of 10,000 values"),
        ("y ~ " + "a+" * 60_000, "limit of 100,000 characters"),
    ],
    ids=lambda value: value[:25],
)
def test_a_mistake_is_pointed_to_with_the_right_spelling(formula, words):
    assert words in refusal(planned, formula=formula)


@pytest.mark.parametrize(
    ("n_columns", "right", "limit"),
    [
        (40, "(.)^9", "FITLINE_MAX_COEFFICIENTS"),
        (5000, ".^2", "FITLINE_MAX_COEFFICIENTS"),
        (10, ".^99999999999 : .^9", "limit of 1,000,000 products"),
        (2000, " + ".join(["(. - .)"] * 1000), "limit of 1,000,000 products"),
        (100, "I(" + "x1 + " * 2000 + "1) * .", "limit of 500,000 characters"),
        (40, ":".join(f"x{at}" for at in range(40)), "FITLINE_MAX_DEGREE"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_formula_that_would_explode_meets_a_stated_limit(n_columns, right, limit):
    assert limit in refusal(planned, [f"x{at}" for at in range(n_columns)], formula=f"y ~ {right}")


def test_very_many_terms_are_refused_before_all_are_read():
    features = [f"log(a + {at})" for at in range(6001)]
    assert "FITLINE_MAX_COEFFICIENTS" in refusal(planned, target="y", features=[*features, "never read("])
    assert "500,000 characters" in refusal(planned, target="y", features=["never read(", "a + " * 200_000])


@pytest.mark.parametrize("field", [{"target": "y"}, {"features": []}, {"intercept": False}])
def test_a_formula_is_not_given_beside_what_it_stands_for(field):
    assert f"formula stands for {next(iter(field))}" in refusal(planned, formula="y ~ a", **field)
    if "target" not in field:
        assert f"formula stands for {next(iter(field))}" in refusal(planned, target="y ~ a", **field)


def test_random_text_is_refused_or_expands_to_a_spec_that_means_the_same():
    rng = np.random.default_rng(0)
    n_read = sum(check_text("".join(rng.choice(PIECES, rng.integers(1, 7)))) for _ in range(1000))
    assert n_read > 50


def test_a_formula_is_taken_by_the_client_and_the_library(client):
    data = {name: values.tolist() for name, values in sample().items()}
    local = fitline.fit(data, formula="y ~ x * g", where="h == 'u'")
    with Client(str(client.base_url)) as remote:
        dataset = remote.upload(data)
        for model in (
            remote.fit(dataset, "y ~ x * g", where="h == 'u'"),
            remote.fit(dataset, formula="y ~ x * g", where="h == 'u'"),
        ):
            assert model.estimates == pytest.approx(local.estimates)
        with pytest.raises(InvalidError, match="target: Field required"):
            remote.fit(dataset)
