"""Diagnostics against statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from statsmodels.stats.diagnostic import het_breuschpagan
from statsmodels.stats.outliers_influence import variance_inflation_factor
from statsmodels.stats.stattools import durbin_watson, jarque_bera

from fitline.fitting.split import permuted
from tests.fitting.helpers import Fitted, rows_of, sample

pytestmark = pytest.mark.usefixtures("precision")


@pytest.mark.parametrize("weighted", [False, True])
def test_diagnostics_match_statsmodels(weighted):
    data = sample()
    data["x"][3] = np.nan
    options = {"weights": {"column": "w"} if weighted else None, "validation": {"fraction": 0.2}, "partition_rows": 45}
    ours = Fitted(data, features=["x", "z", "h"], **options).diagnose()

    rows = np.flatnonzero((permuted(np.arange(200), 200, 0) >= 40) & ~np.isnan(data["x"]))
    train = rows_of(data, rows)
    design = np.c_[np.ones(len(rows)), train["x"], train["z"], train["h"] == "v"]
    weights = train["w"] if weighted else np.ones(len(rows))
    theirs = sm.OLS(train["y"] * weights**0.5, design * weights[:, None] ** 0.5).fit()
    influence = theirs.get_influence()

    assert_allclose(
        [ours.breusch_pagan.statistic, ours.breusch_pagan.p_value], het_breuschpagan(theirs.resid, design)[:2]
    )
    assert_allclose(ours.durbin_watson, durbin_watson(theirs.resid))
    normality = ours.jarque_bera
    assert_allclose(
        [normality.statistic, normality.p_value, normality.skewness, normality.kurtosis], jarque_bera(theirs.resid)
    )
    assert_allclose(ours.leave_one_out.mse, influence.ess_press / weights.sum())
    for measure, values in (("leverage", influence.hat_matrix_diag), ("cooks_distance", influence.cooks_distance[0])):
        greatest = np.argsort(-values)[:10]
        assert [row.row for row in getattr(ours, measure)] == list(rows[greatest])
        assert_allclose([getattr(row, measure) for row in getattr(ours, measure)], values[greatest])
    if not weighted:
        assert_allclose(list(ours.vif.values()), [variance_inflation_factor(design, j) for j in (1, 2, 3)])


def test_frequency_weights_are_diagnosed_as_repeated_rows():
    data = sample()
    weighted = Fitted(data, features=["x", "g"], weights={"column": "count", "kind": "frequency"}).diagnose()
    repeated = Fitted(rows_of(data, np.repeat(np.arange(200), data["count"])), features=["x", "g"]).diagnose()
    for part in ("vif", "breusch_pagan", "durbin_watson", "jarque_bera", "leave_one_out"):
        assert weighted.model_dump()[part] == pytest.approx(repeated.model_dump()[part])
    assert weighted.cooks_distance[0].cooks_distance == pytest.approx(repeated.cooks_distance[0].cooks_distance)


def test_what_is_undefined_is_null():
    data = sample() | {"lone": np.arange(200) == 9}
    data["twice"] = 2 * data["x"]
    ours = Fitted(data, features=["x", "twice", "lone"]).diagnose()
    assert (ours.vif["twice"], ours.leverage[0].row, ours.leverage[0].cooks_distance) == (None, 9, None)
    assert ours.leave_one_out.n == 199

    penalised = Fitted(data, features=["x", "z"], penalty={"alpha": 1}).diagnose()
    assert penalised.leverage is penalised.leave_one_out is None
    assert 1 < penalised.durbin_watson < 3

    exact = Fitted({"x": [1, 2, 3, 4], "y": [3, 5, 7, 9]}).diagnose()
    assert exact.durbin_watson is exact.jarque_bera.statistic is exact.breusch_pagan.statistic is None
