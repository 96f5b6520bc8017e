"""Each family in the report and in the console, as a browser shows it."""

import numpy as np
import pytest

from tests.console.watching import expect, without_errors
from tests.report.test_contents import drawn
from tests.report.test_page import report_of, titles_once_drawn, upload

# The target, the plots that check the fit, and the first score.
SHOWN = {
    "binomial": ("sold", ["ROC curve", "Calibration", "Deviance residuals"], "AUC"),
    "poisson": ("visits", ["Predicted against actual", "Deviance residuals"], "Mean deviance"),
    "gamma": ("spent", ["Predicted against actual", "Deviance residuals", "Normal Q-Q"], "Mean deviance"),
    "huber": ("spent", ["Predicted against actual", "Residuals", "Normal Q-Q"], "Huber loss"),
    "quantile": ("spent", ["Predicted against actual", "Residuals"], "Pinball loss"),
}


def shop(n=400):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 4, n)
    mean = np.exp(x - 1.5)
    return {"x": x, "sold": rng.random(n) < mean / (1 + mean), "visits": rng.poisson(mean), "spent": rng.gamma(3, mean)}


@pytest.mark.parametrize("family", SHOWN)
def test_the_report_and_the_console_show_what_suits_the_family(server, page, family):
    target, plots, score = SHOWN[family]
    dataset = upload(server.client, shop())
    report = report_of(server.client, dataset, target, features=["x"], family=family, validation={"fraction": 0.25})
    with without_errors(page):
        page.goto(server.url + report)
        assert titles_once_drawn(page) == ["The fit along x", *plots, "Coefficients", "Loss"]
        texts = [page.locator("main").text_content()]
        if family in ("binomial", "quantile"):
            page.goto(f"{server.url}/#dataset={dataset}&model={report.split('/')[2]}")
            page.get_by_role("button", name="Predict", exact=True).click()
            expect(page.locator(".answer")).to_contain_text("With 95% confidence")
            texts.append(page.locator("#model").text_content())
    for text in texts:
        assert score in text
        assert not [word for word in ("NaN", "undefined", "null", "R²", "exact", "Least squares") if word in text]


def test_the_curve_is_a_chance_and_the_residuals_square_to_the_deviance():
    columns = shop() | {"w": np.arange(400) % 3 + 1}
    fitted, shown = drawn(columns, target="sold", features=["x"], family="binomial", weights={"column": "w"})
    intercept, slope = fitted["estimate"]
    curve = shown["curve"]
    np.testing.assert_allclose(curve["predicted"], 1 / (1 + np.exp(-intercept - slope * curve["x"])))
    assert 0 < curve["confidence"]["lower"].min() < curve["confidence"]["upper"].max() < 1
    assert "prediction" not in curve
    assert (shown["points"]["residual"] ** 2).sum() == pytest.approx(fitted.statistics.deviance)
    roc = shown["parts"][0]["roc"]
    area = np.trapezoid(roc["true_positive_rate"], roc["false_positive_rate"])
    assert area == pytest.approx(fitted.metrics.train.auc, abs=2e-3)


def test_held_out_rows_get_their_own_share_below_the_quantile():
    request = {"target": "spent", "features": ["x"], "family": "quantile", "quantile": 0.9}
    _, shown = drawn(shop(), validation={"fraction": 0.25}, **request)
    points = shown["points"]
    assert 0.9 <= shown["parts"][0]["share_below"] <= 0.9 + 2 / 300
    assert shown["parts"][1]["share_below"] == pytest.approx(np.mean(points["residual"][points["held_out"] == 1] <= 0))
