"""The diagnostics of the other families, against statsmodels and scikit-learn."""

import numpy as np
import pytest
import statsmodels.api as sm
from sklearn.metrics import roc_curve

from tests.fitting.helpers import Fitted, rows_of, sample

GLMS = {
    "binomial": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
}
FEATURES = ["x", "z"]


def table(family, n=150):
    rng = np.random.default_rng(1)
    columns = sample(n)
    mean = np.exp(0.4 * columns["x"] - 0.2 * columns["z"] - 1)
    targets = {"binomial": rng.random(n) < mean / (1 + mean), "poisson": rng.poisson(mean), "gamma": rng.gamma(3, mean)}
    return columns | {"y": targets.get(family, columns["y"]).astype(float)}


def design(columns):
    return sm.add_constant(np.column_stack([columns[name] for name in FEATURES]))


@pytest.mark.parametrize("family", GLMS)
def test_influence_and_inflation_are_those_of_the_weighted_fit(family):
    columns = table(family)
    found = Fitted(columns, features=FEATURES, family=family, partition_rows=40).diagnose()
    truth = sm.GLM(columns["y"], design(columns), GLMS[family]).fit(tol=1e-13)
    influence = truth.get_influence(observed=False)
    for measure, values in {
        "leverage": influence.hat_matrix_diag,
        "cooks_distance": influence.cooks_distance[0],
    }.items():
        listed = getattr(found, measure)
        assert [each.row for each in listed] == np.argsort(-values)[:10].tolist()
        np.testing.assert_allclose([getattr(each, measure) for each in listed], np.sort(values)[:-11:-1], rtol=1e-5)
    covariance = truth.cov_params()[1:, 1:]
    np.testing.assert_allclose(list(found.vif.values()), (covariance * np.linalg.inv(covariance)).diagonal(), rtol=1e-6)
    assert (found.breusch_pagan, found.jarque_bera, found.durbin_watson, found.leave_one_out) == (None,) * 4
    if family == "poisson":
        assert found.pearson.dispersion == pytest.approx(truth.pearson_chi2 / truth.df_resid)
    else:
        assert found.pearson is None


@pytest.mark.parametrize("n", [150, 3000])
def test_roc_and_calibration_come_from_every_row(n):
    columns = table("binomial", n)
    fitted = Fitted(columns, features=FEATURES, family="binomial", partition_rows=70)
    found = fitted.diagnose()
    chances = 1 / (1 + np.exp(-design(columns) @ fitted["estimate"]))
    exact = set(zip(*np.round(roc_curve(columns["y"], chances, drop_intermediate=False)[:2], 9), strict=True))
    drawn = set(zip(*np.round([found.roc.false_positive_rate, found.roc.true_positive_rate], 9), strict=True))
    assert {(0, 0), (1, 1)} < drawn <= exact
    assert 150 < len(drawn) <= 200
    tenths = np.argsort(chances).reshape(10, -1)
    np.testing.assert_allclose([each.observed for each in found.calibration], columns["y"][tenths].mean(axis=1))
    np.testing.assert_allclose([each.predicted for each in found.calibration], chances[tenths].mean(axis=1))


def test_huber_and_quantile_count_their_own_kinds_of_row():
    columns = table("huber")
    huber = Fitted(columns, features=FEATURES, family="huber")
    residuals = np.abs(columns["y"] - design(columns) @ huber["estimate"])
    assert huber.diagnose().share_downweighted == pytest.approx(
        np.mean(residuals > 1.345 * np.median(residuals) / 0.6745)
    )
    found = Fitted(columns, features=FEATURES, family="quantile", quantile=0.8).diagnose()
    assert 0.8 <= found.share_below <= 0.8 + 3 / 150
    assert found.leverage == [
        each.model_copy(update={"residual": own.residual, "cooks_distance": None})
        for each, own in zip(Fitted(columns, features=FEATURES).diagnose().leverage, found.leverage, strict=True)
    ]
    assert (found.cooks_distance, found.jarque_bera, found.share_downweighted) == (None,) * 3


def test_frequency_weights_are_repeated_rows():
    columns = table("poisson")
    request = {"features": FEATURES, "family": "poisson"}
    counted = Fitted(columns, weights={"column": "count", "kind": "frequency"}, **request).diagnose()
    repeated = Fitted(rows_of(columns, np.arange(150).repeat(columns["count"])), **request).diagnose()
    assert counted.pearson.model_dump() == pytest.approx(repeated.pearson.model_dump())
    assert counted.cooks_distance[0].cooks_distance == pytest.approx(repeated.cooks_distance[0].cooks_distance)
