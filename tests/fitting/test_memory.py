"""A fit that the limit on memory admits stays within it."""

import re
import tracemalloc

import numpy as np
import pytest

from fitline.engine import Threads
from fitline.fitting.planning import plan_fit
from fitline.limits import Limits
from fitline.pipeline.fit import fit
from fitline.schemas.fit import FitSpec
from tests.fitting.helpers import refusal, source_of


@pytest.fixture(scope="module")
def source():
    rng = np.random.default_rng(0)
    x = rng.normal(size=4800)
    return source_of({"x": x, "g": [f"level {at % 600}" for at in range(4800)], "y": x + rng.normal(size=4800)}, 300)


@pytest.mark.parametrize(
    "request_",
    [
        {},
        {"validation": {"folds": 5}},
        {"covariance": {"type": "HC3"}},
        {"penalty": {"alpha": "cv"}},
        {"solver": {"method": "gd"}, "validation": {"fraction": 0.2}},
    ],
    ids=["plain", "folds", "robust", "penalised", "descent"],
)
def test_the_least_limit_that_admits_a_fit_bounds_its_peak_on_any_number_of_cores(source, request_):
    spec = FitSpec.model_validate({"dataset": "data", "target": "y", **request_})

    def fit_within(size):
        fit(plan_fit(spec, source.summary, None, Limits(max_fit_bytes=size)), source, engine=Threads(16))

    message = refusal(fit_within, 1_000_000)
    assert "FITLINE_MAX_FIT_BYTES" in message
    needed = int(re.search(r"take ([\d,]+) bytes", message)[1].replace(",", ""))
    fit_within(needed)  # Loads what the first fit of a kind loads.
    tracemalloc.start()
    try:
        fit_within(needed)
        assert needed / 3 < tracemalloc.get_traced_memory()[1] < needed
    finally:
        tracemalloc.stop()


def test_a_light_penalty_on_collinear_columns_is_charged_for_double_double():
    levels = np.arange(2400) % 200
    source = source_of({"g": levels.astype(str), "h": (levels // 2).astype(str), "y": np.sin(np.arange(2400))})

    def fit_with(alpha):
        spec = FitSpec(dataset="data", target="y", features=["C(g)", "C(h)"], penalty={"alpha": alpha})
        return fit(plan_fit(spec, source.summary, None, Limits(max_fit_bytes=220 * 302**2)), source)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fitline.fitting.passes._SMALL_PROBLEM", 0)
        assert fit_with(1.0)[0].training.precision == "float64"
        assert refusal(fit_with, 1e-9).startswith("fit_too_large")
