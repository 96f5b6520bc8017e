"""Hard designs against 80-digit arithmetic, and changes to the data that must not change the fit."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from tests.fitting.helpers import Fitted, refusal, rows_of, sample

exact = np.vectorize(mpmath.mpf, otypes=[object])


@pytest.fixture(autouse=True)
def _eighty_digits():
    with mpmath.workdps(80):
        yield


class Truth:
    """Least squares in high precision. Rows may be repeated `counts` times, with any mean and spread of targets."""

    def __init__(self, design, y, copies=1):
        y = exact(y).reshape(copies, -1)
        self.design, n = design, y.size
        self.inverse = np.array((mpmath.matrix((design.T @ design).tolist()) ** -1).tolist()) / copies
        self.estimates = self.inverse @ (design.T @ y.sum(axis=0))
        self.squares = ((y - design @ self.estimates) ** 2).sum(axis=0)
        self.df = n - design.shape[1]
        self.covariance = self.inverse * (self.squares.sum() / self.df)

    def hc3(self):
        leverage = ((self.design @ self.inverse) * self.design).sum(axis=1)
        return self.inverse @ (self.design.T * (self.squares / (1 - leverage) ** 2)) @ self.design @ self.inverse


def errors(covariance):
    return np.sqrt(covariance.diagonal().astype(float))


def powers(x, degree):
    return np.stack([exact(x) ** power for power in range(degree + 1)], axis=1)


@pytest.mark.parametrize(("low", "high", "degree", "digits"), [(-9, -3, 10, 12), (1990, 2020, 4, 13), (0, 1, 12, 13)])
@pytest.mark.parametrize("copies", [1, 1500])
def test_raw_polynomials_keep_their_digits(low, high, degree, digits, copies):
    rng = np.random.default_rng(degree)
    x, new = rng.uniform(low, high, 60), rng.uniform(low, high, 5)
    y = np.tile(np.sin(6 * (x - low) / (high - low)), copies) + rng.normal(0, 0.01, 60 * copies)
    data, features = {"x": np.tile(x, copies), "y": y}, [f"poly(x, {degree})"]
    truth, rtol = Truth(powers(x, degree), y, copies), 10.0**-digits * (1 if copies == 1 else 100)

    ours = Fitted(data, features=features)
    assert ours.model.training.precision == "double-double"
    assert_allclose(ours["estimate"], truth.estimates.astype(float), rtol=rtol)
    assert_allclose(ours["std_error"], errors(truth.covariance), rtol=rtol)

    robust, rows = Fitted(data, features=features, covariance={"type": "HC3"}), powers(new, degree)
    assert_allclose(robust["std_error"], errors(truth.hc3()), rtol=1e-10)
    for model, covariance in ((ours, truth.covariance), (robust, truth.hc3())):
        answer = model.predict({"x": new}, interval="confidence", explain=True)
        assert_allclose(answer["predictions"], (rows @ truth.estimates).astype(float), atol=1e-13, rtol=0)
        margins = stats.t.ppf(0.975, truth.df) * errors(rows @ covariance @ rows.T)
        assert_allclose(np.subtract(answer["upper"], answer["predictions"]), margins, rtol=1e-9)
        assert_allclose(
            np.add(answer["baseline"], answer["contributions"][features[0]]), answer["predictions"], atol=1e-13
        )


@pytest.mark.parametrize(
    ("closeness", "noise", "precision"),
    [
        (1, 1, "float64"),
        (3e-3, 1, "float64"),
        (1e-3, 1, "double-double"),
        (1e-9, 1, "double-double"),
        (1, 1e-4, "float64"),
        (1, 1e-8, "double-double"),
    ],
)
def test_ten_digits_survive_on_both_sides_of_the_switch(closeness, noise, precision):
    rng, copies = np.random.default_rng(1), 500
    x = rng.normal(100, 1, (200, 9))
    x[:, 1] = x[:, 0] + closeness * rng.normal(size=200)
    y = np.tile(x @ rng.normal(size=9), copies) + rng.normal(0, noise, 200 * copies)
    ours = Fitted({**{f"x{j}": np.tile(x[:, j], copies) for j in range(9)}, "y": y}, partition_rows=30_000)
    truth = Truth(exact(np.c_[np.ones(200), x]), y, copies)

    assert ours.model.training.precision == precision
    scale = np.maximum(np.abs(truth.estimates.astype(float)), errors(truth.covariance))
    assert np.abs((ours["estimate"] - truth.estimates).astype(float) / scale).max() < 1e-9
    assert_allclose(ours["std_error"], errors(truth.covariance), rtol=1e-10)


@pytest.mark.usefixtures("precision")
@pytest.mark.parametrize("seed", range(6))
def test_units_offsets_order_and_blocks_do_not_change_the_fit(seed):
    rng, data = np.random.default_rng(seed), sample(seed=seed)
    data["x"] = np.round(data["x"] * 64)
    options = {"features": ["x", "z", "g"], "weights": {"column": "w"}, "covariance": {"type": "HC2"}}
    base = Fitted(data, **options)

    unit, offset, y_unit = 2.0 ** rng.integers(-400, 400), 2.0 ** rng.integers(10, 45), 2.0 ** rng.integers(-400, 400)
    moved = data | {"x": (data["x"] + offset) * unit, "y": data["y"] * y_unit}
    changed = Fitted(rows_of(moved, rng.permutation(200)), partition_rows=int(rng.integers(1, 60)), **options)
    for field in ("estimate", "std_error"):
        assert_allclose(changed[field][1:] * [unit, 1, 1, 1] / y_unit, base[field][1:], rtol=1e-11)
    for field in ("predictions", "upper"):
        ours, theirs = changed.predict(moved, interval="confidence"), base.predict(data, interval="confidence")
        assert_allclose(np.array(ours[field]) / y_unit, theirs[field], atol=1e-10)

    swapped = Fitted(dict(reversed(data.items())), **options | {"features": ["g", "z", "x"]})
    assert_allclose(swapped["t_value"][[0, 4, 3, 1, 2]], base["t_value"], rtol=1e-11)


@pytest.mark.usefixtures("precision")
@pytest.mark.parametrize("unit", [1, 1e-9, 3e12])
def test_the_later_collinear_column_is_dropped_in_any_units(unit):
    data = sample()
    start = np.round(1e6 + data["x"], 2)
    span = np.round(data["z"], 2)
    data |= {"start": start, "end": np.round(start + span, 2), "span": span * unit, "flat": np.full(200, 0.1 * unit)}
    data["mix"] = [float(f"{value:.15g}") for value in (0.1 * data["w"] + 0.3 * data["count"]) * unit]
    ours = Fitted(data, features=["start", "end", "span", "w", "flat", "count", "mix"])
    without = Fitted(data, features=["start", "end", "w", "count"])

    assert list(np.array(ours.terms)[np.isnan(ours["estimate"])]) == ["span", "flat", "mix"]
    assert all(name in ours.warnings["collinear"] for name in ("span", "flat", "mix"))
    assert_allclose(ours["std_error"][~np.isnan(ours["estimate"])], without["std_error"], rtol=1e-9)
    assert ours.predict(data)["warnings"] == {}
    data["span"][7] += 0.01 * unit
    assert "row 7" in ours.predict(data)["warnings"]["not_estimable"]


@pytest.mark.usefixtures("precision")
def test_timestamps_keep_their_slope_and_their_predictions():
    steps, y = np.arange(1, 7), [2, 5, 5, 9, 10, 14]
    ours = Fitted({"x": 1_800_000_000_000 + steps, "y": y})
    assert_allclose(ours["estimate"][1], 79 / 35, rtol=1e-14)
    assert_allclose(ours.predict({"x": 1_800_000_000_000 + steps})["predictions"], 79 / 35 * steps - 0.4, rtol=1e-13)


def test_huge_values_neither_overflow_nor_vanish_silently():
    x, y = np.arange(1.0, 7), np.array([2, 5, 5, 9, 10, 14.0])
    ours = Fitted({"x": x * 1e300, "y": y * 1e300})
    assert_allclose(ours["estimate"], [-0.4e300, 79 / 35], rtol=1e-13)
    assert ours.metrics.train.mse is None
    assert ours.metrics.train.rmse == pytest.approx(Fitted({"x": x, "y": y}).metrics.train.rmse * 1e300)
    assert refusal(Fitted, {"x": x * 1e200, "y": y}, features=["poly(x, 2)"]).startswith("overflow")
    assert refusal(Fitted, {"x": x * 1e200, "y": y * 1e-200}).startswith("overflow")
    assert refusal(Fitted, {"x": x * 1e-200, "y": y * 1e200}).startswith("overflow")


def test_the_same_request_gives_the_same_model():
    options = {"features": ["x", "g"], "validation": {"folds": 3}, "partition_rows": 11}
    assert Fitted(sample(), **options).model == Fitted(sample(), **options).model


@pytest.mark.parametrize("options", [{"solver": {"method": "gd"}}, {"penalty": {"alpha": 0.1}}])
def test_an_offset_in_the_target_moves_only_the_intercept(options):
    x, y = np.arange(8.0), np.array([2.0, 5, 5, 9, 10, 14, 13, 18])
    moved, plain = Fitted({"x": x, "y": y + 1e15}, **options), Fitted({"x": x, "y": y}, **options)
    assert moved["estimate"][1] == pytest.approx(plain["estimate"][1], rel=1e-8)


@pytest.mark.parametrize("l1_ratio", [0, 0.5])
@pytest.mark.parametrize("size", [1, 1e6, 1e9, 1e11, 1e12, 1e15, 1e100])
def test_a_ridge_shares_an_effect_evenly_or_is_refused_as_too_light(size, l1_ratio):
    x, y = np.arange(8.0) * size, np.array([2.0, 5, 5, 9, 10, 14, 13, 18])
    penalty = {"alpha": 1, "l1_ratio": l1_ratio, "standardize": False}
    if size > 1e11:
        cause = refusal(Fitted, {"a": x, "b": x, "y": y}, penalty=penalty)
        assert cause.startswith("penalty_too_light: Earlier columns determine 'b'")
        assert Fitted({"a": x, "y": y}, penalty=penalty)["estimate"][1] == pytest.approx(15 / 7 / size, 1e-9, 0)
    else:
        _, a, b = Fitted({"a": x, "b": x, "y": y}, penalty=penalty)["estimate"]
        assert a / b == pytest.approx(1, rel=1e-6)
