"""Fits of the rows that `where` selects, and validation on the latest rows."""

import itertools

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import fitline
from fitline.engine import Threads
from fitline.fitting.latest import first_held_out
from fitline.limits import Limits
from fitline.report.points import read_points
from fitline.schemas.fit import Validation
from fitline.terms.language.evaluation import evaluate, rows_where
from fitline.terms.language.parser import parse_condition
from fitline.terms.language.scanner import Scope
from tests.fitting.helpers import Fitted, refusal, rows_of, sample, source_of

WHERE = "g in ('a', 'c') and not x < 3 or day >= '2024-07-01'"


def dated(n=200, seed=0):
    data = sample(n, seed)
    data["day"] = np.datetime64("2024-01-01") + np.random.default_rng(seed).integers(0, 200, n)
    data["z"][::17] = np.nan
    return data


def selected(data):
    return np.flatnonzero((data["g"] != "b") & (data["x"] >= 3) | (data["day"] >= np.datetime64("2024-07-01")))


def points(fitted):
    batches = list(read_points(fitted.predictor, fitted.source, None, fitted.limits))
    return {field: np.concatenate([batch[field] for batch in batches]) for field in batches[0]}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"features": ["ns(x, 3)", "C(site, min=5)"], "validation": {"fraction": 0.3}},
        {"validation": {"folds": 4}, "missing": "impute", "penalty": {"alpha": "cv"}},
        {"validation": {"last": 0.25, "by": "day"}, "weights": {"column": "w"}},
        {"features": ["x", "h"], "covariance": {"type": "cluster", "column": "site"}},
        {"features": ["x"], "covariance": {"type": "HAC"}},
        {"features": ["x"], "solver": {"method": "gd", "optimizer": "adam", "epochs": 3, "batch_size": 16}},
        {"target": "count", "features": ["x", "h"], "family": "poisson"},
        {"features": ["x", "h"], "family": "huber"},
        {"features": ["x"], "absorb": ["site"], "validation": {"last": 0.25, "by": "day"}},
        {"features": ["x"], "group_by": "h", "validation": {"fraction": 0.3}},
    ],
)
def test_a_filtered_fit_is_the_fit_of_an_upload_of_its_rows(options):
    data = dated()
    rows = selected(data)
    ours = Fitted(data, where=WHERE, partition_rows=7, **options)
    alone = Fitted(rows_of(data, rows), **options)
    assert (ours.terms, ours.warnings) == (alone.terms, alone.warnings)
    assert (ours.model.n_rows, ours.model.rows_dropped) == (alone.model.n_rows, alone.model.rows_dropped)
    for field in ("estimate", "std_error"):
        assert_allclose(ours[field], alone[field], rtol=1e-7)
    if "validation" in options:
        assert ours.metrics.validation.mse == pytest.approx(alone.metrics.validation.mse)

    # Rows keep the numbers that they have in the dataset.
    drawn, expected = points(ours), points(alone)
    assert drawn["row"].tolist() == rows[expected["row"].astype(int)].tolist()
    assert drawn["held_out"].tolist() == expected["held_out"].tolist()
    if options.keys() & {"absorb", "group_by"}:
        return
    found, expected = (each.diagnose().cooks_distance or [] for each in (ours, alone))
    assert [each.row for each in found] == [rows[each.row] for each in expected]


def test_residuals_and_effects_are_those_of_the_selected_rows():
    data = dated()
    rows = selected(data)
    request = {"target": "y ~ poly(x, 2) + h", "validation": {"last": 0.25, "by": "day"}}
    ours, alone = fitline.fit(data, where=WHERE, **request), fitline.fit(rows_of(data, rows), **request)
    found, expected = (each.residuals(keep=["site"]).to_pydict() for each in (ours, alone))
    assert found.pop("row") == rows[expected.pop("row")].tolist()
    for name, values in expected.items():
        assert found[name] == pytest.approx(values)
    assert ours.effects().effects[0].estimate == pytest.approx(alone.effects().effects[0].estimate)


def test_what_is_wrong_only_with_the_other_rows_is_no_obstacle():
    data = sample()
    wrong = np.arange(200) < 150
    data |= {"z": np.where(wrong, -1, data["z"]), "x": np.where(wrong, np.nan, data["x"])}
    data |= {"w": np.where(wrong, -1, data["w"]), "count": np.where(wrong, -2, data["count"])}
    data["g"] = np.where(wrong, np.arange(200).astype(str).astype(object) + "x", data["g"])
    request = {"target": "count ~ x + log(z) + g", "weights": {"column": "w"}, "family": "poisson"}
    ours = Fitted(data, where="z > 0", limits=Limits(max_coefficients=10), **request)
    assert (ours.model.n_rows, ours.model.rows_dropped, len(ours.terms)) == (50, 0, 5)


def test_default_features_are_chosen_by_the_selected_rows():
    data = sample()
    data["z"] = np.where(data["h"] == "u", np.nan, data["z"])
    assert "'z' is not a feature, because it is empty" in Fitted(data, where="h == 'u'").warnings["column_skipped"]


def test_a_missing_value_selects_no_row_unless_the_rest_decides():
    data = {"y": np.arange(6.0), "a": [1, None, None, 0, 1, 0], "b": [True, True, False, None, None, False]}
    expected = {"a > 0 or b": [0, 1, 4], "not (a > 0 and b)": [2, 3, 5], "a != 1": [3, 5], "1 / a > 0": [0, 4]}
    for where, rows in expected.items():
        assert points(Fitted(data, features=[], where=where))["row"].tolist() == rows


def test_later_tables_are_never_filtered():
    data = sample()
    ours = Fitted(data, features=["x"], where="h == 'u'", second=data, validation={"dataset": "second"})
    assert [column.name for column in ours.model.inputs] == ["x"]
    assert ours.metrics.validation.n == ours.evaluate(data).n == len(ours.predict(data)["predictions"]) == 200


def test_a_refusal_names_the_row_of_the_dataset():
    data = sample()
    data["z"][150] = 0
    data["x"][np.flatnonzero(data["g"] == "a")[0]] = np.nan
    assert "in row 150" in refusal(Fitted, data, target="y ~ x + log(z)", where="z == 0 or g == 'a'")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"where": "x > 100"}, "no_rows: None of the dataset's 200 rows meets where 'x > 100'"),
        ({"where": "x"}, "invalid_where: Cannot read the filter 'x' at character 1: 'x' is not true or false"),
        ({"where": "G == 1"}, "unknown_column"),
        ({"where": ""}, "invalid_where"),
        ({"validation": {"last": 0.2, "by": "g"}}, "found by dates or numbers"),
        ({"validation": {"last": 0.2, "by": "Day"}}, "Did you mean 'day'"),
        ({"validation": {"last": 0.001, "by": "day"}}, "holds out 0 of 200 rows"),
        ({"validation": {"last": 0.9, "by": "count"}}, "reach back to its first value, 1, so none is left"),
    ],
)
def test_rows_that_cannot_be_found_are_refused(options, words):
    assert words in refusal(Fitted, dated(), features=["x"], **options)


@pytest.mark.parametrize("missing", ["drop", "impute"])
def test_the_latest_rows_are_held_out_with_their_ties(missing):
    data = sample()
    data["year"] = np.where(np.arange(200) < 10, np.nan, 2000 + data["site"])
    ours = Fitted(data, features=["x"], validation={"last": 0.2, "by": "year"}, partition_rows=30, missing=missing)
    first = np.sort(data["year"][10:])[-38]
    earlier, latest = data["year"] < first, data["year"] >= first
    line = np.polyfit(data["x"][earlier], data["y"][earlier], 1)
    assert_allclose(ours["estimate"], line[::-1])
    assert (ours.model.rows_dropped, ours.metrics.validation.n) == (10, latest.sum())
    assert ours.metrics.validation.mse == pytest.approx(np.mean((data["y"] - np.polyval(line, data["x"]))[latest] ** 2))
    assert ours.model.inputs[0].max == data["x"][earlier].max()
    drawn = points(ours)
    assert drawn["row"][drawn["held_out"] == 1].tolist() == np.flatnonzero(latest).tolist()
    assert earlier[[row.row for row in ours.diagnose().leverage]].all()


@pytest.mark.parametrize("seed", range(8))
def test_the_first_held_out_value_is_an_exact_order_statistic(seed):
    rng = np.random.default_rng(seed)
    values = [rng.normal(size=9000), rng.integers(0, 50, 9000) * 1.0, 1e9 + rng.random(9000) / 1e4][seed % 3]
    values[:2] = [-1.7e308, 1.7e308] if seed > 3 else values[:2]
    share = rng.uniform(0.05, 0.9)
    found = first_held_out(Validation(last=share, by="t"), source_of({"t": values}, 1000), Threads(1))
    assert found == np.sort(values)[-round(share * 9000)]


@pytest.mark.parametrize("text", ["x < 1 or g == 'a'", "x >= z and g != 'b'", "1 / x > 0 or not (z <= 1 and x != 2)"])
@pytest.mark.parametrize("levels", [["a", "b", "c"], ["a", "b", None]])
def test_a_row_without_a_value_meets_neither_a_condition_nor_its_opposite(text, levels):
    x, z, g = zip(*itertools.product([0, 1, 2, np.nan], [0, 1, 2, np.nan], levels), strict=True)
    columns = {"x": np.array(x), "z": np.array(z), "g": pa.array(g).dictionary_encode()}
    condition = parse_condition(text, Scope({"x": "number", "z": "number", "g": "category"}), "filter", "")
    for truth in (True, False):
        assert (rows_where(condition, columns, truth) == (evaluate(condition, columns) == truth)).all()


def series(persistence, per_date=1, n_dates=150, shared=True):
    """Shuffled rows, one for each shop and date. The shops have the same errors, or each its own."""
    rng = np.random.default_rng(1)
    errors = lfilter([1], [1, -persistence], rng.normal(size=(1 if shared else per_date, n_dates)))
    shop, days = np.divmod(np.arange(per_date * n_dates), n_dates)
    x = rng.normal(size=len(days))
    y = x + errors[shop % len(errors), days] + rng.normal(0, 0.3, len(days))
    table = {"sold": np.datetime64("2024-01-01") + days, "shop": shop, "x": x, "y": y}
    return rows_of(table, rng.permutation(len(days)))


@pytest.mark.parametrize("order", [None, "sold", "shop"])
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ({"n_dates": 60_000}, {}),
        ({"per_date": 1000, "n_dates": 60}, {}),
        ({"per_date": 100, "n_dates": 200}, {"absorb": ["shop"]}),
        ({"per_date": 100, "n_dates": 200, "shared": False}, {"group_by": "shop"}),
    ],
)
def test_autocorrelation_is_found_in_long_series_wide_panels_and_groups(shape, options, order):
    for persistence in (0.85, 0):
        data = series(persistence, **shape)
        data = rows_of(data, np.argsort(data[order], kind="stable")) if order else data
        warnings = Fitted(data, features=["x"], partition_rows=7000, **options).warnings
        assert ("autocorrelated_residuals" in warnings) == bool(persistence)


def test_groups_that_have_trends_of_their_own_are_judged_by_their_own_fits():
    data = series(0, per_date=2)
    data["y"] += data["shop"] * np.where(data["sold"] > np.datetime64("2024-03-15"), 30, 0)
    data["shop"] = np.array(["a", "b"])[data["shop"]]
    features = ["x", "I(sold > '2024-03-15')"]
    assert "autocorrelated_residuals" not in Fitted(data, features=features, group_by="shop").warnings
    assert "autocorrelated_residuals" in Fitted(data, features=["x"], group_by="shop").warnings


@pytest.mark.parametrize("per_date", [1, 5])
@pytest.mark.parametrize("options", [{}, {"validation": {"folds": 5}}, {"features": ["x"], "where": "x < 2"}])
def test_residuals_that_follow_each_other_in_time_are_warned_of_in_any_order_of_rows(per_date, options):
    message = Fitted(series(0.9, per_date), **options).warnings["autocorrelated_residuals"]
    assert '"validation": {"last": 0.2, "by": "sold"}' in message
    assert ("HAC" in message) == (per_date == 1)
    assert "autocorrelated_residuals" not in Fitted(series(0, per_date), **options).warnings


def test_a_fit_that_is_validated_ahead_needs_no_such_warning():
    assert not Fitted(series(0.9), features=["x"], validation={"last": 0.2, "by": "sold"}).warnings


def test_a_date_that_is_predicted_does_not_order_the_residuals():
    assert not Fitted(series(0), target="sold", features=["x"]).warnings
