"""Tests of features and hypotheses, and the covariance, against statsmodels and against refitting."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import fitline
from fitline.errors import FitlineError
from fitline.inference.hypotheses import anova, covariance_matrix, joint_test
from fitline.inference.hypothesis_parser import CONSTANT, HypothesisParser
from fitline.schemas.questions import Hypotheses
from tests.fitting.helpers import Fitted, refusal, sample


def ask_test(fitted, *hypotheses, terms=None):
    return joint_test(fitted.model, fitted.details, Hypotheses(hypotheses=list(hypotheses) or None, terms=terms))


def by_term(fitted):
    return {row.term: row for row in anova(fitted.model, fitted.details).terms}


@pytest.fixture(scope="module")
def plain():
    data = sample()
    return Fitted(data | {"twice": 2 * data["z"]}, features=["x", "g", "z", "twice", "C(count)"])


@pytest.mark.parametrize("robust", [None, "hc3"])
def test_anova_is_of_type_two(robust):
    data = sample()
    ours = by_term(Fitted(data, features=["g*h*x", "z"], covariance={"type": (robust or "").upper() or "classical"}))
    theirs = sm.stats.anova_lm(smf.ols("y ~ g*h*x + z", pd.DataFrame(data)).fit(), typ=2, robust=robust)
    assert set(ours) == set(theirs.index[:-1])
    for term, row in ours.items():
        assert [row.df, row.statistic, row.p_value] == pytest.approx(list(theirs.loc[term, ["df", "F", "PR(>F)"]]))


@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
def test_among_collinear_columns_a_feature_is_tested_by_what_it_adds():
    data = sample()
    data["h"][data["g"] == "c"] = "u"
    data["trait"] = np.sqrt(data["site"] + 0.1)
    data["sum"] = 0.1 * data["z"] + 0.3 * data["w"]
    ours = by_term(Fitted(data, features=["trait", "C(site)", "x", "g*h", "z", "w", "sum"]))

    def fit(without=""):
        return smf.ols(f"y ~ trait + C(site) + x + g*h + z + w {without}", pd.DataFrame(data)).fit()

    assert [(ours[term].df, ours[term].statistic) for term in ("trait", "z", "w", "sum")] == [(0, None)] * 4
    for term, larger in {"C(site)": "", "x": "", "g:h": "", "g": "- g:h"}.items():
        smaller = fit(f"{larger} - {term}")
        df = smaller.df_resid - fit(larger).df_resid
        assert ours[term].df == df
        assert ours[term].statistic == pytest.approx((smaller.ssr - fit(larger).ssr) / df / fit().scale)


@pytest.mark.parametrize("seed", range(10))
def test_rounding_draws_no_feature_into_a_collinearity(seed):
    a, b, near, other, y = np.random.default_rng(seed).normal(size=(5, 12 + 30 * seed))
    data = {"near": a + near / 100, "other": other, "a": a + 100, "b": b + 100, "y": y}
    data["c"] = 0.1 * data["a"] + 0.7 * data["b"]
    fitted = Fitted(data)
    assert [row.df for row in by_term(fitted).values()] == [1, 1, 0, 0, 0]
    assert "the features 'a', 'b', 'c' are collinear" in fitted.warnings["collinear"]


@pytest.mark.parametrize("request_", [{}, {"family": "gamma"}, {"absorb": ["site"]}])
def test_large_columns_are_not_named_in_the_collinearity_of_others(request_):
    data = sample()
    data |= {"year": data["x"] + 2000, "ms": 1.7e12 + 1e3 * np.arange(200), "kg": data["w"] * 0.45359237}
    fitted = Fitted(data, target="z", features=["ms", "poly(year, 3)", "w", "kg"], **request_)
    assert "the features 'w', 'kg' are collinear" in fitted.warnings["collinear"]
    assert [row.df for row in by_term(fitted).values()] == [1, 3, 0, 0]


def test_the_notations_of_car_and_statsmodels_get_a_hint(plain):
    assert "Write * between" in refusal(ask_test, plain, "2 x = 1")
    assert "not after a comma" in refusal(ask_test, plain, "x = 1, g[b] = 0")


def test_names_may_be_written_as_the_formula_had_them():
    model = fitline.fit(sample(), "y ~ x + factor(count) + factor(count):x + ns(z, 2)")
    for written in ("factor(count):x", "C(count) : x", "count:x"):
        assert model.test(terms=written) == model.test(terms=model.anova().terms[-1].term)
    assert model.test(terms="ns(z,2)") == model.test(terms="z")
    assert model.test("count[2]:x = 2*ns(z,2)[1]").p_value == model.test("x:count[2] = 2*ns(z, 2)[1]").p_value
    twice = Fitted(sample(), features=["poly(x, 2)", "fourier(x, 7, 1)"])
    assert "unknown_term" in refusal(ask_test, twice, terms=["x"])


def test_a_model_of_the_first_release_is_tested_as_its_coefficients_are():
    model = fitline.load(Path(__file__).parents[1] / "store/frozen/0.1.0-external/export.json")
    for row in model.coefficients:
        assert model.test(row.term).p_value == pytest.approx(row.p_value)


@pytest.mark.usefixtures("precision")
@pytest.mark.parametrize("covariance", [{"type": "classical"}, {"type": "cluster", "column": "site"}])
def test_hypotheses_and_the_covariance_match_statsmodels(covariance):
    data = sample()
    fitted = Fitted(data, features=["g", "x", "z"], covariance=covariance)
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": data["site"]}} if "column" in covariance else {}
    theirs = smf.ols("y ~ g + x + z", pd.DataFrame(data)).fit(use_t=True, **clustered)
    assert_allclose(covariance_matrix(fitted.model, fitted.details)["matrix"], theirs.cov_params(), rtol=1e-9)

    ours = ask_test(fitted, "g[b] = 1 + g[c]", "2*(x - z/4) = 5 - (Intercept)")
    restrictions = [[0, 1, -1, 0, 0], [1, 0, 0, 2, -0.5]], [1, 5]
    joint, each = theirs.f_test(restrictions), theirs.t_test(restrictions)
    assert [ours.statistic, ours.p_value, ours.df_denominator] == pytest.approx(
        [joint.fvalue, joint.pvalue, joint.df_denom]
    )
    expected = np.c_[each.effect - [1, 5], each.sd, each.pvalue]
    assert_allclose([[row.estimate, row.std_error, row.p_value] for row in ours.estimates], expected, rtol=1e-8)
    assert ask_test(fitted, terms=["g", "z"]).statistic == pytest.approx(theirs.f_test(np.eye(5)[[1, 2, 4]]).fvalue)


def test_z_tests_join_into_chi_squared():
    data = sample()
    ours = ask_test(Fitted(data, target="count", features=["g", "x"], family="poisson"), terms=["g"])
    theirs = smf.poisson("count ~ g + x", pd.DataFrame(data)).fit(disp=0).wald_test(np.eye(4)[1:3], scalar=True)
    assert [ours.statistic, ours.p_value] == pytest.approx([theirs.statistic, theirs.pvalue])
    assert (ours.df, ours.df_denominator) == (2, None)


@pytest.mark.parametrize("kind", ["classical", "HC1"])
def test_an_ill_conditioned_design_keeps_its_digits(kind):
    data = sample()
    data["x"] = np.round(data["x"] * 64) / 64
    near, far = (
        Fitted(data | {"x": data["x"] + shift}, features=["poly(x, 4)", "g"], covariance={"type": kind})
        for shift in (0, 2000)
    )
    assert far.statistics.condition_number > 1e20
    for term, row in by_term(near).items():
        assert by_term(far)[term].statistic == pytest.approx(row.statistic, rel=1e-8)
    assert ask_test(far, "x^3", "x^4").statistic == pytest.approx(ask_test(near, "x^3", "x^4").statistic, rel=1e-8)


@pytest.mark.parametrize("scale", [1e-200, 1e13, 1e200])
def test_units_do_not_matter(scale):
    data = sample()
    expected = ask_test(Fitted(data, features=["x", "z"]), terms=["x", "z"]).statistic
    fitted = Fitted(data | {"x": data["x"] * scale}, features=["x", "z"])
    assert ask_test(fitted, "x + z = 0", "x - z = 0").statistic == pytest.approx(expected)


def test_a_feature_goes_by_its_column_too(plain):
    assert ask_test(plain, terms=["count"]) == ask_test(plain, terms=["C( count )"])
    assert ask_test(plain, "count[2] = count[3] = count[4] = 0").statistic == pytest.approx(
        by_term(plain)["C(count)"].statistic
    )


NAMES = [
    "(Intercept)",
    "a",
    "b",
    "a-b",
    "a b",
    "I(a >= 2)",
    "city[Oslo = 1]",
    "x^2",
    "a:b",
    "2020",
    "2nd",
    "it`s",
    "-c",
]


@pytest.mark.parametrize(
    ("text", "weights"),
    [
        ("a-b", {"a-b": 1}),
        ("a - b", {"a": 1, "b": -1}),
        ("`a`-b==1e-3", {"a": 1, "b": -1, CONSTANT: -0.001}),
        ("a b=-a", {"a b": 1, "a": 1}),
        ("I(a >= 2)=city[Oslo = 1]", {"I(a >= 2)": 1, "city[Oslo = 1]": -1}),
        ("-(x^2*3 - (Intercept))/2 = a:b", {"x^2": -1.5, "(Intercept)": 0.5, "a:b": -1}),
        ("`2020` + 2*2nd = 2020", {"2020": 1, "2nd": 2, CONSTANT: -2020}),
        (" it`s = `it``s` + -c ", {"-c": -1}),
    ],
)
def test_names_may_hold_anything(text, weights):
    (found,) = HypothesisParser(NAMES).parse(text)
    assert {key if key == CONSTANT else NAMES[key]: weight for key, weight in found.weights.items()} == weights


@pytest.mark.parametrize(
    ("hypotheses", "cause"),
    [
        (["x = z", "z = g[b]", "0.1*x = 0.1*g[b]"], "redundant_hypothesis"),
        (["x = 1", "z = 2", "x + z = 4"], "'x + z = 4' contradicts 'x = 1', 'z = 2'"),
        (["x"] * 5000, "redundant_hypothesis"),
        (["x = x"], "says nothing of any coefficient"),
        (["twice = 1"], "undetermined_coefficient: The data do not determine the effect of 'twice'"),
        (["g = 0"], "give 'g' in \"terms\""),
        (["g[a] = g[b]"], "reference level"),
        (["Intercept = 0"], "Did you mean '(Intercept)'"),
        (["x2 = 0"], "no coefficient 'x2'"),
        (["x * z = 0"], "not linear"),
        (["1 / x = 2"], "not linear"),
        (["x / 0"], "divides by 0"),
        (["x >= 0"], "only equalities"),
        (["x = 1e999"], "beyond the range"),
        (["(x"], "not closed"),
        (["x)"], "out of place"),
        ([""], "missing before the end"),
        (["(" * 5000 + "x"], "nested"),
    ],
)
def test_a_faulty_hypothesis_is_refused_with_its_cause(plain, hypotheses, cause):
    assert cause in refusal(ask_test, plain, *hypotheses)


def test_any_text_is_tested_or_refused(plain):
    rng = np.random.default_rng(0)
    pieces = [*"xz+-*/()=` []1.e", "g[b]", "0", "1e300", "(Intercept)"]
    outcomes = set()
    for _ in range(1000):
        try:
            outcomes.add(ask_test(plain, "".join(rng.choice(pieces, rng.integers(1, 7)))).df)
        except FitlineError as error:
            outcomes.add(error.code)
    assert outcomes >= {1, "invalid_hypothesis", "unknown_coefficient"}


def test_faulty_terms_are_refused(plain):
    assert "no feature 'y'" in refusal(ask_test, plain, terms=["y"])
    assert "given twice" in refusal(ask_test, plain, terms=["count", "C(count)"])
    assert "undetermined" in refusal(ask_test, plain, terms=["twice"])
    assert "undetermined" in refusal(ask_test, plain, terms=["x", "twice"])
    assert ask_test(plain, terms=["z", "twice"]).df == 1


def test_without_a_variance_there_is_no_test():
    data = sample()
    penalised = Fitted(data, features=["x"], penalty={"alpha": 1})
    for ask in (anova, covariance_matrix):
        assert "penalised" in refusal(ask, penalised.model, penalised.details)
    assert "penalised" in refusal(ask_test, penalised, "x")
    assert "exact" in refusal(ask_test, Fitted({"x": [1, 2, 3], "y": [2, 4, 6]}), "x = 2")
    clustered = Fitted(data, features=["x", "C(site)"], covariance={"type": "cluster", "column": "site"})
    assert "fewer clusters" in refusal(ask_test, clustered, terms=["site"])
    assert [row.statistic is None for row in by_term(clustered).values()] == [False, True]
