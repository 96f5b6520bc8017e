"""Each family through the service's routes."""

import numpy as np
import pytest

from tests.api.helpers import fit, ok, upload
from tests.api.test_inference_protocol import column, infer, outputs

ROWS = [{"y": (at * at % 11 + 1) / 12, "x": at / 4, "city": "ABC"[at % 3]} for at in range(40)]
MEANS = {
    "binomial": lambda linear: 1 / (1 + np.exp(-linear)),
    "poisson": np.exp,
    "gamma": np.exp,
    "huber": np.asarray,
    "quantile": np.asarray,
}


@pytest.mark.parametrize("family", MEANS)
def test_predictions_and_explanations_follow_from_the_coefficients_in_both_protocols(client, family):
    model = fit(client, upload(client, ROWS), "y", family=family, features=["x", "city"])
    intercept, slope, b, c = (each["estimate"] for each in ok(client.get(f"/models/{model}"))["coefficients"])
    columns = {"x": [1.0, 7.5], "city": ["B", "C"]}
    linear = intercept + slope * np.array(columns["x"]) + [b, c]
    options = {"interval": "confidence", "explain": True}
    answer = ok(client.post(f"/models/{model}/predict", json={"columns": columns}, params=options))
    assert answer["predictions"] == pytest.approx(MEANS[family](linear))
    assert answer["contributions"]["x"] == pytest.approx(slope * (np.array(columns["x"]) - 39 / 8))
    assert answer["baseline"] + np.sum(list(answer["contributions"].values()), axis=0) == pytest.approx(linear)

    inputs = column("x", "FP64", columns["x"]), column("city", "BYTES", columns["city"])
    found = outputs(infer(client, model, *inputs, parameters=options))
    for name in ("predictions", "lower", "upper"):
        assert found[name] == answer[name]
    assert found["contribution:city"] == answer["contributions"]["city"]
