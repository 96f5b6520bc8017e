"""Average effects against statsmodels: its own fits and designs, differentiated numerically."""

import functools

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import optimize, stats
from statsmodels.tools.numdiff import approx_fprime_cs

from fitline.inference.effects import average_effects
from tests.fitting.helpers import Fitted, rows_of, sample

FAMILIES = {
    "gaussian": (sm.families.Gaussian(), lambda eta: eta),
    "binomial": (sm.families.Binomial(), lambda eta: 1 / (1 + np.exp(-eta))),
    "poisson": (sm.families.Poisson(), np.exp),
    "gamma": (sm.families.Gamma(sm.families.links.Log()), np.exp),
}
# No whole number of rows is this share of a level, so each fit is unique.
TAU = 0.371
SLOPE = None
G = {"g[b]": ("g", "a", "b"), "g[c]": ("g", "a", "c")}
X, Z, T = {"x": ("x", SLOPE)}, {"z": ("z", SLOPE)}, {"t": ("t", 0, 1)}
# Our features, the same model for patsy, and each effect as the oracle's column with its two values.
TERMS = {
    "interactions": (["x*g", "t*x"], "x*g + t*x", X | G | T),
    "two categories": (["g*h"], "g*h", G | {"h[v]": ("h", "u", "v")}),
    "powers": (["poly(x, 3)", "poly(x, 2):z"], "x + I(x**2) + I(x**3) + x:z + I(x**2):z", X | Z),
    "functions": (["log(z)", "sqrt(z):x", "log1p(z)"], "np.log(z) + np.sqrt(z):x + np.log1p(z)", Z | X),
    "expressions": (["I(x / z)", "log(z / w)", "I(w ^ z / 9)"], "I(x / z) + np.log(z / w) + I(w**z / 9)",
                    X | Z | {"w": ("w", SLOPE)}),
    "hinge": (["x", "I((x - 5) * (x > 5))"], "x + np.maximum(x - 5, 0)", X),
    "spline": (["ns(x, 3)*t"], "cr(x, knots=knots, constraints='center')*t", X | T),
    "seasons": (["fourier(x, 7, 2)"],
                " + ".join(f"np.{f}({k} * np.pi * x / 7)" for f in ("sin", "cos") for k in "24"), X),
    "indicator": (["x*I(x >= 5)"], "x*old", X | {"I(x >= 5)": ("old", 0, 1)}),
    "calendar": (["quarter(d)", "d"], "C(quarter) + days",
                 {"d": ("days", SLOPE)} | {f"quarter(d)[{q}]": ("quarter", 1, q) for q in (2, 3, 4)}),
    "condition of levels": (["g", "x:I(g == 'b' and t == 1)", "t"], "g + I(x * (g == 'b') * t) + t", G | X | T),
    "pooled": (["C(k, ref='q', min=30)"], "C(pooled, Treatment('q'))",
               {"k[p]": ("pooled", "q", "p"), "k[(other)]": ("pooled", "q", "o")}),
    "number and category": (["C(count)", "x:count"], "C(count) + x:count",
                            {f"count[{n}]": ("count", 1, n) for n in (2, 3, 4)} | X),
    "share": (["poly(s, 2)"], "s + I(s**2)", {"s": ("s", SLOPE)}),
}  # fmt: skip


def table(family="gaussian", n=300):
    rng = np.random.default_rng(1)
    data = sample(n)
    data["z"] = data["z"] / 3
    data["t"] = rng.integers(0, 2, n)
    data["s"] = np.r_[0, 1, rng.random(n - 2)]
    data["k"] = rng.choice(list("pqrs"), n, p=[0.45, 0.45, 0.05, 0.05])
    data["d"] = np.datetime64("2023-01-01") + rng.integers(0, 700, n)
    eta = (data["y"] - data["y"].mean()) / 10 + 0.4 * data["t"]
    draws = {
        "binomial": rng.random(n) < 1 / (1 + np.exp(-eta)),
        "poisson": rng.poisson(np.exp(eta)),
        "gamma": rng.gamma(4, np.exp(eta)),
    }
    return data | {"y": draws.get(family, data["y"]) * 1.0}


def effects(fitted):
    found = average_effects(fitted.model, fitted.details, fitted.source, fitted.limits)
    rows = {row.term: [row.estimate, row.std_error] for row in found.effects}
    return rows, {notice.code: notice.message for notice in found.warnings}


def compared(frame, design, column, *values):
    """The design at each of a column's two values, and how far apart those count as."""
    step = 2e-6 * frame[column].std() if values == (SLOPE,) else 1
    values = (frame[column] - step / 2, frame[column] + step / 2) if values == (SLOPE,) else values
    return *(np.asarray(patsy.dmatrix(design, frame.assign(**{column: value}))) for value in values), step


def numerically(mean, coefficients, covariance, low, high, step):
    def effect(beta):
        return np.mean(mean(high @ beta) - mean(low @ beta)) / step

    gradient = approx_fprime_cs(coefficients, effect).ravel()
    return [effect(coefficients), np.sqrt(gradient @ covariance @ gradient)]


def assert_same(ours, theirs, rtol=2e-6):
    assert ours.keys() == theirs.keys()
    for name, expected in theirs.items():
        assert_allclose(ours[name], expected, rtol=rtol, atol=rtol * expected[1], err_msg=name)


def huber(y, x):
    fit = sm.RLM(y, x).fit(tol=1e-10, conv="coefs", maxiter=200)
    return fit.params, fit.cov_params()


def quantile(y, x):
    """The optimum of the linear program, with Powell's kernel covariance."""
    coefficients = -optimize.linprog(-y, A_eq=x.T, b_eq=np.zeros(x.shape[1]), bounds=(TAU - 1, TAU)).eqlin.marginals
    left = y - x @ coefficients
    half = sm.regression.quantile_regression.hall_sheather(len(y), TAU)
    width = np.diff(stats.norm.ppf([TAU - half, TAU + half])) * min(left.std(ddof=1), stats.iqr(left) / 1.34)
    bread = np.linalg.inv(x.T * stats.norm.pdf(left, scale=width) @ x)
    return coefficients, bread @ x.T @ x @ bread * TAU * (1 - TAU)


def their_fit(family, y, x):
    """The inverse link, the coefficients and their covariance."""
    if family not in FAMILIES:
        return lambda eta: eta, *{"huber": huber, "quantile": quantile}[family](y, np.asarray(x))
    distribution, mean = FAMILIES[family]
    fit = sm.GLM(y, x, distribution).fit(tol=1e-13)
    return mean, fit.params, fit.cov_params()


@functools.cache
def designs(kind):
    """Their design, and the two designs that each effect compares. These are the same in every family."""
    _, formula, expected = TERMS[kind]
    data = table()
    frame = pd.DataFrame(data)
    frame = frame.assign(old=(frame.x >= 5) * 1, quarter=frame.d.dt.quarter, days=data["d"].astype(float))
    frame["pooled"] = frame.k.replace({"r": "o", "s": "o"})
    knots = np.quantile(frame.x, [1 / 3, 2 / 3])  # noqa: F841, the formula reads it
    x = patsy.dmatrix(formula, frame)
    return x, {name: compared(frame, x.design_info, *how) for name, how in expected.items()}


@pytest.mark.parametrize("family", [*FAMILIES, "huber", "quantile"])
@pytest.mark.parametrize("kind", TERMS)
def test_each_kind_of_term_and_family(kind, family):
    data = table(family)
    request = {"family": family} | ({"quantile": TAU} if family == "quantile" else {})
    ours, warnings = effects(Fitted(data, features=TERMS[kind][0], partition_rows=160, **request))
    x, pairs = designs(kind)
    fit = their_fit(family, data["y"], x)
    theirs = {name: numerically(*fit, *pair) for name, pair in pairs.items()}
    # statsmodels does not round 0.6745, and divides a variance by n where rlm does by n - 1.
    assert_same(ours, theirs, rtol=5e-4 if family == "huber" else 2e-6)
    assert not warnings


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_an_offset_adds_to_the_effect_of_its_column(family):
    data = table(family)
    ours, _ = effects(Fitted(data, features=["x", "z"], offset="log(z * w)", family=family))
    frame = pd.DataFrame(data)
    distribution, mean = FAMILIES[family]
    x = patsy.dmatrix("x + z + np.log(z * w)", frame)
    fit = sm.GLM(data["y"], x[:, :-1], distribution, offset=x[:, -1]).fit(tol=1e-13)
    # The offset is a column whose coefficient is known to be 1.
    known = (mean, np.append(fit.params, 1), np.pad(fit.cov_params(), (0, 1)))
    assert_same(ours, {name: numerically(*known, *compared(frame, x.design_info, name, SLOPE)) for name in "xzw"})


def test_logistic_effects_are_those_of_get_margeff():
    data = table("binomial")
    ours, _ = effects(Fitted(data, features=["t", "x", "z"], family="binomial", covariance={"type": "HC0"}))
    theirs = smf.logit("y ~ t + x + z", pd.DataFrame(data)).fit(disp=0, cov_type="HC0").get_margeff(dummy=True)
    assert_allclose(list(ours.values()), np.c_[theirs.margeff, theirs.margeff_se], rtol=1e-6)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_the_average_is_over_the_rows_that_trained_each_as_often_as_it_counts(family):
    data = table(family)
    data["y"][:20] = np.nan
    data["order"] = np.arange(300)
    request = {"features": ["x*g", "t"], "family": family}
    weights = {"column": "count", "kind": "frequency"}
    ours = Fitted(data, where="order >= 10", validation={"last": 0.2, "by": "order"}, weights=weights, **request)
    trained = np.arange(20, 20 + ours.model.n_rows)
    assert len(trained) < 250
    assert_same(effects(ours)[0], effects(Fitted(rows_of(data, trained.repeat(data["count"][trained])), **request))[0])


def test_a_column_of_0_and_1_stays_one_where_gaps_are_filled():
    data = table()
    data["t"] = np.where(np.arange(300) < 9, np.nan, data["t"])
    fitted = Fitted(data, features=["t", "I(t * t * x)"], missing="impute")
    assert effects(fitted)[0]["t"][0] == pytest.approx(fitted["estimate"][1:] @ [1, data["x"].mean()])


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_terms_that_cancel_keep_their_digits(family):
    """The same polynomial, of a year and of that year less 2000."""
    data = table(family)
    data["x"] = np.round(data["x"] * 64) / 64
    request = {"features": ["poly(x, 4)", "g", "x:g"], "family": family}
    near, far = (effects(Fitted(data | {"x": data["x"] + shift}, **request))[0] for shift in (0, 2000))
    assert_same(far, near, rtol=1e-7)


@pytest.mark.parametrize("scale", [2.0**900, 2.0**-900])
def test_units_do_not_matter(scale):
    data = table()
    plain, scaled = (effects(Fitted(data | {"x": data["x"] * each}, features=["x*t"]))[0] for each in (1, scale))
    assert_allclose(np.array(scaled["x"]) * scale, plain["x"], rtol=1e-12)


def test_a_penalised_fit_has_effects_without_errors():
    fitted = Fitted(table(), features=["x", "g"], penalty={"alpha": 0.1})
    assert list(effects(fitted)[0].values()) == [[pytest.approx(each), None] for each in fitted["estimate"][1:]]


def test_what_the_data_cannot_tell_is_null_and_says_why():
    data = table()
    data["h"][data["g"] == "c"] = "u"
    data["w"][0] = 0
    data["twice"] = 2 * data["z"]
    ours, warnings = effects(Fitted(data, features=["g*h", "z", "twice", "sqrt(w)", "I(x * (s > 0.5))"]))
    assert [name for name, row in ours.items() if row[0] is not None] == ["g[b]", "x"]
    assert "'g[c]', 'h[v]', 'z', 'twice'" in warnings["not_estimable"]
    assert "'w'" in warnings["undefined_effect"]
    assert "'s'" in warnings["no_slope"]


def test_a_model_without_inputs_has_no_effects():
    assert effects(Fitted(table(), features=[])) == ({}, {})
