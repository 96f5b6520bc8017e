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
