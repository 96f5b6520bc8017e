"""Residuals, leverage and influence for every row, against statsmodels and against refitting."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import fitline
from fitline.inference.influence import residual_tables
from fitline.schemas.questions import ResidualOptions
from tests.fitting.helpers import Fitted, Slice, refusal, rows_of, sample

MEASURES = ["leverage", "studentized", "cooks_distance"]


def residuals(fitted, **options):
    tables = residual_tables(fitted.model, fitted.details, fitted.source, ResidualOptions(**options), fitted.limits)
    return pa.concat_tables(tables).to_pandas()


@pytest.mark.parametrize("covariance", ["classical", "HC3"])
def test_weighted_least_squares_matches_statsmodels(covariance):
    data = sample(60)
    request = {"weights": {"column": "w"}, "covariance": {"type": covariance}}
    ours = residuals(Fitted(data, features=["x", "g"], partition_rows=25, **request))
    fit = smf.wls("y ~ x + g", pd.DataFrame(data), weights=data["w"]).fit()
    theirs = sm.OLS(fit.model.wendog, fit.model.wexog).fit().get_influence()
    assert_allclose(ours[["prediction", "residual"]], np.c_[fit.fittedvalues, fit.resid], rtol=1e-9)
    expected = np.c_[theirs.hat_matrix_diag, theirs.resid_studentized_external, theirs.cooks_distance[0]]
    assert_allclose(ours[MEASURES], expected, rtol=1e-9)


@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_generalised_models_follow_r(family):
    data = sample(60)
    ours = residuals(Fitted(data, target="count", features=["x", "g"], family=family))
    distribution = sm.families.Poisson() if family == "poisson" else sm.families.Gamma(sm.families.links.Log())
    fit = smf.glm("count ~ x + g", pd.DataFrame(data), family=distribution).fit(tol=1e-13)
    theirs = fit.get_influence(observed=False)
    h, deviance = theirs.hat_matrix_diag, fit.resid_deviance
    studentized = np.sign(deviance) * np.sqrt(deviance**2 + h * fit.resid_pearson**2 / (1 - h))
    if family == "gamma":
        studentized /= np.sqrt((fit.deviance - deviance**2 / (1 - h)) / (fit.df_resid - 1))
    assert_allclose(ours[MEASURES], np.c_[h, studentized, theirs.cooks_distance[0]], rtol=1e-6)
    assert_allclose(ours["residual"], fit.resid_response, atol=1e-7)


def test_a_row_with_a_frequency_is_measured_as_one_of_its_copies():
    data = sample(40)
    weighted = residuals(Fitted(data, features=["x"], weights={"column": "count", "kind": "frequency"}))
    repeated = residuals(Fitted(rows_of(data, np.arange(40).repeat(data["count"])), features=["x"]))
    assert_allclose(weighted[MEASURES], repeated[MEASURES].iloc[data["count"].cumsum() - 1], rtol=1e-9)


def test_rows_keep_their_numbers_and_columns_on_any_page():
    data = sample(90) | {"row": np.arange(90)}
    data["x"][[0, 31, 32]] = np.nan
    fitted = Fitted(data, features=["x"], where="g != 'c'", validation={"fraction": 0.3}, partition_rows=16)
    whole = residuals(fitted, keep=("g", "*"))
    assert list(whole["row"]) == list(whole["kept:row"]) == list(np.flatnonzero((data["g"] != "c") & (data["x"] > -99)))
    assert list(whole.columns[:2]) == ["g", "x"]
    assert_allclose(whole["y"] - whole["prediction"], whole["residual"])
    held_out = whole[whole["held_out"]]
    assert (held_out["residual"] ** 2).mean() == pytest.approx(fitted.metrics.validation.mse)
    assert held_out[MEASURES].isna().all(axis=None)
    assert whole["leverage"].sum() == pytest.approx(2)
    for offset, limit in [(0, 0), (3, 1), (11, 30), (50, 100), (500, 5)]:
        page = residuals(fitted, offset=offset, limit=limit, keep=("g", "*"))
        pd.testing.assert_frame_equal(page, whole[offset : offset + limit].reset_index(drop=True))
    assert "no column 'gg'" in refusal(residuals, fitted, keep=("gg",))


@pytest.mark.parametrize("where", [None, "g != 'c'"])
def test_a_deep_page_of_a_complete_dataset_reads_only_its_own_partitions(where, monkeypatch):
    fitted = Fitted(sample(90), features=["x"], where=where, validation={"fraction": 0.3}, partition_rows=16)
    whole = residuals(fitted, keep=("h",))
    offsets = set()
    read = Slice.read

    def noting_read(partition, columns):
        offsets.update([partition.offset] * (columns != ["g"]))
        return read(partition, columns)

    monkeypatch.setattr(Slice, "read", noting_read)
    for offset in (16, 17, 47, len(whole) - 1, len(whole), 500):
        page = residuals(fitted, offset=offset, limit=20, keep=("h",))
        pd.testing.assert_frame_equal(page, whole[offset : offset + 20].reset_index(drop=True))
    assert min(offsets) == 16


@pytest.mark.parametrize("weights", [None, {"column": "w"}, {"column": "count", "kind": "frequency"}])
@pytest.mark.parametrize("absorbed", ["site", "g:h"])
def test_one_absorbed_set_gives_what_its_dummies_would(absorbed, weights):
    data = sample(90)
    data["x"][[4, 50]] = np.nan
    data["z"] += 1e6
    data["level"] = np.char.add(data["g"], data["h"]) if absorbed == "g:h" else data["site"]
    request = {"weights": weights, "validation": {"fraction": 0.2}, "partition_rows": 40}
    ours = residuals(Fitted(data, features=["x", "z"], absorb=[absorbed], **request))
    dummies = residuals(Fitted(data, features=["x", "z", "C(level)"], **request))
    assert ours["cooks_distance"].count() > 60
    assert_allclose(ours[MEASURES], dummies[MEASURES], rtol=1e-6, atol=1e-9)


def test_a_group_that_the_pooled_fit_serves_has_no_wrong_measure():
    data = sample(60)
    data["g"][0] = "z"
    [row] = fitline.fit(data, "y ~ x", group_by="g", on_warning=lambda _: None).residuals(group="z").to_pylist()
    pooled = fitline.fit(data, "y ~ x").residuals(limit=1).to_pylist()[0]
    assert row == pytest.approx(pooled | {"studentized": None})


def test_what_is_undefined_is_null():
    data = sample(30)
    data["g"][0] = "z"
    first = residuals(Fitted(data, features=["g"])).iloc[0]
    assert first["leverage"] == pytest.approx(1)
    assert first[MEASURES[1:]].isna().all()
    assert residuals(Fitted(data, features=["x"], penalty={"alpha": 1}))[MEASURES].isna().all(axis=None)
    assert residuals(Fitted(data, features=["x"], absorb=["g", "h"]))[MEASURES].isna().all(axis=None)
    median = residuals(Fitted(data, features=["x"], family="quantile"))
    assert median["leverage"].sum() == pytest.approx(2)
    assert median[MEASURES[1:]].isna().all(axis=None)
