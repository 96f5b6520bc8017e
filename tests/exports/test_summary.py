import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from statsmodels.stats.stattools import durbin_watson

from fitline.exports.summary import summarize
from tests.exports.models import REQUESTS, fitted, table
from tests.fitting.helpers import Fitted


def numbers_after(label, text):
    line = next(line for line in text.splitlines() if line.startswith(label))
    return [float(word) for word in re.findall(r"-?\d[\d.]*(?:e[-+]\d+)?", line.removeprefix(label))]


def test_the_figures_are_those_of_statsmodels():
    columns = table(40)
    text = summarize(Fitted(columns, features=["big", "h"]).model)
    truth = smf.ols("y ~ big + h", pd.DataFrame(columns)).fit()
    for ours, theirs in {"(Intercept)": "Intercept", "big": "big", "h[v]": "h[T.v]"}.items():
        row = [each[theirs] for each in (truth.params, truth.bse, truth.tvalues, truth.pvalues)]
        np.testing.assert_allclose(numbers_after(ours, text), [*row, *truth.conf_int().loc[theirs]], rtol=5e-3)
    np.testing.assert_allclose(numbers_after("F-statistic:", text), [truth.fvalue, 2, 37, truth.f_pvalue], rtol=5e-3)
    np.testing.assert_allclose(numbers_after("Residual standard error:", text), [truth.scale**0.5, 37], rtol=1e-5)
    np.testing.assert_allclose(numbers_after("Training", text)[::3], [40, truth.rsquared], rtol=1e-5)


@pytest.mark.parametrize("kind", REQUESTS)
def test_every_model_has_a_line_for_each_coefficient(kind):
    text = summarize(fitted(kind).model)
    assert "None" not in text
    for row in fitted(kind).model.coefficients:
        assert "\n" + row.term.replace("\r\n", r"\r\n") + " " in text


@pytest.mark.parametrize(
    ("kind", "present", "absent"),
    [
        ("penalised", ["lasso, alpha", "by cross-validation", "none, since the fit is penalised"], ["Pr(>|t|)", "AIC"]),
        ("unconverged", ["NOT converged after 3 epochs", "Warning (not_converged)"], ["Std. Error"]),
        ("descent", ["gradient descent (auto), converged", "Validation (20% held out)", "***"], ["Warning"]),
        ("robust", ["robust (HC3)", "w (precision)", "(Wald)", " on 3 and 236 ", "NA: 1 not estimated"], ["classical"]),
        ("clustered", ["clustered by odd (10 clusters)", " on 1 and 9 ", "on 238 ", "Validation (4 folds)"], []),
        ("no intercept", ["Uncentred R-squared", "Reference levels: h[u]\n", " on 5 and 235 "], ["Adjusted"]),
        ("functions", ["regression of sqrt(w)"], ["Reference"]),
    ],
)
def test_it_says_how_the_model_was_fitted(kind, present, absent):
    text = summarize(fitted(kind).model)
    assert [phrase for phrase in present if phrase not in text] == []
    assert [phrase for phrase in absent if phrase in text] == []


def test_names_cannot_garble_a_terminal():
    name = "red\x1b[31m\x9b\u202e\u2028\tend"
    columns = {name: ["a\x07b", "c\rd"] * 3, "y\x08!": [1.0, 2, 1.1, 2.2, 0.9, 2.1]}
    text = summarize(Fitted(columns, target="y\x08!").model)
    assert text.replace("\n", "").isprintable()
    assert r"red\x1b[31m\x9b\u202e\u2028\tend[c\rd]" in text


def test_wide_characters_keep_the_columns_in_line():
    text = summarize(Fitted({"東京": [1.0, 2, 4], "abcd": [1.0, 0, 3], "y": [1.0, 2, 3]}).model)
    wide, narrow = (next(line for line in text.splitlines() if line.startswith(name)) for name in ("東京", "abcd"))
    assert len(wide) + 2 == len(narrow)
    assert "no rows are left" in text


def test_a_category_of_many_levels_is_folded_into_its_test():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=600), "shop": [f"s{row % 150}" for row in range(600)]})
    frame["y"] = frame.x + rng.normal(size=600)
    ours = Fitted(frame, features=["shop", "x"])
    text = summarize(ours.model, load_details=lambda: ours.details)
    theirs = smf.ols("y ~ shop + x", frame).fit()
    statistic, p_value, _ = theirs.compare_f_test(smf.ols("y ~ x", frame).fit())
    assert f"shop: 149 coefficients, not listed. F {statistic:.6g} on 149 and 449 degrees" in text
    assert f"p-value {p_value:.3g}" in text
    assert len(text.splitlines()) < 30
    assert re.search(rf"Durbin-Watson: +{durbin_watson(theirs.resid):.6g}", text)
    assert "149 coefficients, not listed\n" in summarize(Fitted(frame, features=["shop"], penalty={"alpha": 1}).model)
