"""Expressions, calendar parts, splines, seasons and a category's options, against design matrices built by hand."""

from datetime import UTC, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import CubicSpline

from fitline.exports.document import from_json, to_json
from fitline.limits import Limits
from fitline.tables.batch import as_floats
from fitline.terms.computations import CalendarPart
from tests.fitting.helpers import Fitted, refusal, rows_of, sample

EPOCH = datetime(1970, 1, 1)
FEATURES = ["I(x / z)", "I(g == 'a' or x > 6)", "ns(z, 3)", "quarter(d)", "fourier(d, 7, 2)", "C(site, min=12):x"]


@cache
def table(n=300, seed=0):
    data = sample(n, seed)
    days = np.random.default_rng(seed).uniform(19_000, 20_000, n).round(2)
    return data | {"d": np.array([EPOCH + timedelta(days=day) for day in days]), "days": days}


def as_json(data):
    return data | {"d": [day and day.isoformat() for day in data["d"]]}


def natural(x, training, df):
    """Natural splines that interpolate each knot's indicator span what ns does, with the constant."""
    knots = np.quantile(training, np.linspace(0, 1, df + 1))
    spline = CubicSpline(knots, np.eye(df + 1)[:, 1:], bc_type="natural")
    inside = np.clip(x, knots[0], knots[-1])
    return spline(inside) + spline(inside, 1) * (x - inside)[:, None]


def by_hand(rows, training):
    x, z = rows["x"], rows["z"]
    quarters = np.array([(day.month + 2) // 3 for day in rows["d"]])
    waves = [wave(2 * np.pi * k * rows["days"] / 7) for k in (1, 2) for wave in (np.sin, np.cos)]
    common = np.flatnonzero(np.bincount(training["site"]) >= 12)
    slopes = [x * (rows["site"] == site) for site in common] + [x * ~np.isin(rows["site"], common)]
    flags = [quarters == quarter for quarter in (2, 3, 4)]
    splines = natural(z, training["z"], 3)
    return np.column_stack([np.ones(len(x)), x / z, (rows["g"] == "a") | (x > 6), splines, *flags, *waves, *slopes])


def test_all_kinds_of_term_give_the_fit_intervals_and_scores_of_a_design_built_by_hand(precision):
    data, new = table(), table(40, seed=1)
    ours = Fitted(data, features=FEATURES, weights={"column": "w"}, partition_rows=70)
    truth = sm.WLS(data["y"], by_hand(data, data), weights=data["w"]).fit()
    expected = truth.get_prediction(by_hand(new, data))
    answer = ours.predict(as_json(new), interval="confidence", explain=True)
    assert_allclose(answer["predictions"], expected.predicted_mean, rtol=1e-8)
    assert_allclose(answer["upper"], expected.conf_int()[:, 1], rtol=1e-8)
    assert list(answer["contributions"]) == FEATURES
    assert_allclose(answer["baseline"] + np.sum(list(answer["contributions"].values()), axis=0), answer["predictions"])
    assert ours.evaluate(as_json(data)).mse == pytest.approx(ours.metrics.train.mse)
    assert [column.name for column in ours.model.inputs] == ["x", "z", "g", "d", "site"]
    assert from_json(to_json(ours.model, ours.details), Limits())[0] == ours.model
    assert ours.diagnose().durbin_watson == pytest.approx(sm.stats.durbin_watson(truth.wresid))


@pytest.mark.parametrize(
    "options",
    [
        {"validation": {"fraction": 0.3}},
        {"validation": {"fold_column": "h"}},
        {"penalty": {"alpha": 0.01, "l1_ratio": 0.5}, "validation": {"folds": 3}},
        {"solver": {"method": "gd"}},
        {"family": "poisson", "target": "count"},
    ],
    ids=str,
)
def test_terms_are_fitted_as_columns_that_were_prepared_beforehand(options):
    data = table()
    months = np.array([day.month for day in data["d"]])
    prepared = data | {"ratio": data["x"] / data["z"], "m": months, "s": np.sin(data["x"]), "c": np.cos(data["x"])}
    ours = Fitted(data, features=["I(x / z)", "month(d)", f"fourier(x, {2 * np.pi}, 1)"], **options)
    truth = Fitted(prepared, features=["ratio", "C(m)", "s", "c"], **options)
    assert ours.terms[1:3] == ["I(x / z)", "month(d)[2]"]
    assert_allclose(ours["estimate"], truth["estimate"], rtol=1e-5, atol=1e-8)
    if "validation" in options:
        assert ours.metrics.validation.mse == pytest.approx(truth.metrics.validation.mse)


def test_an_expression_is_a_target_that_may_share_a_column_with_the_features():
    data = table()
    ours = Fitted(data, target="log(w / z)", features=["z", "x"], validation={"dataset": "second"}, second=table(40, 1))
    truth = sm.OLS(np.log(data["w"] / data["z"]), np.column_stack([np.ones(300), data["z"], data["x"]])).fit()
    assert_allclose(ours["estimate"], truth.params)
    assert ours.evaluate(as_json(table(40, 1))).mse == pytest.approx(ours.metrics.validation.mse)
    assert from_json(to_json(ours.model, ours.details), Limits())[0] == ours.model
    assert "'w / z' has -1" in refusal(ours.evaluate, {"w": [-1], "z": [1], "x": [1]})
    assert "cannot be a feature" in refusal(Fitted, data, target="I(x - z)", features=["x", "z"])


def test_a_comparison_of_text_is_a_target():
    data = table()
    ours = Fitted(data, target="I(h == 'v')", features=["y", "g"], family="binomial")
    design = np.column_stack([np.ones(300), data["y"], data["g"] == "b", data["g"] == "c"])
    truth = sm.Logit(data["h"] == "v", design).fit(disp=False)
    assert_allclose(ours["estimate"], truth.params, rtol=1e-6)
    scores = ours.evaluate(as_json(data) | {"h": [None, *data["h"][1:]]})
    assert (scores.n, scores.rows_dropped) == (299, 1)


def test_a_row_without_a_finite_value_is_named_unless_it_does_not_count():
    data = table() | {"k": np.arange(300) - 7.0}
    assert "'I(x / k)' has no finite value in row 7" in refusal(Fitted, data, features=["I(x / k)"], partition_rows=5)
    ours = Fitted(data | {"y": np.where(data["k"] == 0, np.nan, data["y"])}, features=["I(x / k)"])
    assert "outside_domain: 'I(x / k)' has no finite value in row 0, where 'x' is 1 and 'k' is 0" in refusal(
        ours.predict, {"x": [1], "k": [0]}
    )
    assert "missing_value: Column 'k'" in refusal(ours.predict, {"x": [1], "k": [None]})
    assert ours.predict({"x": [1, 1], "k": [0, 1]}, invalid="null")["predictions"][0] is None


def test_only_ranges_that_matter_give_a_warning():
    ours = Fitted(table(), features=["I(x - z)", "month(d)", "fourier(d, 7, 1)", "I(w > 1)"])
    data = table()
    row = {"x": [5], "z": [3], "d": ["2099-01-01"], "w": [1e9]}
    assert ours.predict(row)["warnings"] == {}
    apart = row | {"x": [data["x"].min()], "z": [data["z"].max()]}
    assert "'I(x - z)' is" in ours.predict(apart)["warnings"]["extrapolation"]
    assert "'x' is 100" in ours.predict(row | {"x": [100], "z": [98]})["warnings"]["extrapolation"]


def test_numbers_are_computed_from_fills_and_categories_have_a_missing_level():
    data = table()
    gap = np.arange(300) % 7
    gappy = data | {"z": np.where(gap == 0, np.nan, data["z"])}
    gappy |= {"d": np.where(gap == 1, None, data["d"]), "g": np.where(gap == 2, None, data["g"])}
    ours = Fitted(gappy, features=["I(x / z)", "I(g != 'a')", "quarter(d)"], missing="impute")
    quarters = np.array([(day.month + 2) // 3 if day else 5 for day in gappy["d"]])
    ratio = data["x"] / np.where(gap == 0, np.nanmean(gappy["z"]), data["z"])
    design = np.column_stack([np.ones(300), ratio, gappy["g"] != "a", *(quarters == each for each in (2, 3, 4, 5))])
    answer = ours.predict(as_json(gappy))
    assert_allclose(answer["predictions"], sm.OLS(data["y"], design.astype(float)).fit().fittedvalues)
    assert (ours.terms[-1], answer["warnings"]) == ("quarter(d)[(missing)]", {})
    dropping = Fitted(gappy, features=["I(x / z)", "I(g != 'a' or x > 0)", "quarter(d)"])
    assert dropping.model.n_rows == np.count_nonzero(gap > 2)
    assert np.equal(dropping.predict(as_json(gappy), invalid="null")["predictions"], None).tolist() == list(gap <= 2)


@pytest.mark.parametrize("zone", [None, "Europe/Oslo", "Australia/Lord_Howe", "Asia/Kathmandu", "Etc/GMT+11"])
@pytest.mark.parametrize(("first", "hours"), [(datetime(1600, 1, 1), 900 * 8766), (datetime(2024, 3, 25), 20 * 24)])
def test_calendar_parts_are_those_of_pythons_dates(zone, first, hours):
    rng = np.random.default_rng(0)
    stamps = [first + timedelta(minutes=15 * int(each)) for each in rng.integers(0, 4 * hours, 2000)]
    stamps += [stamp - timedelta(microseconds=1 if stamp.year == 2024 else 1000) for stamp in stamps]
    local = [stamp.replace(tzinfo=UTC).astimezone(ZoneInfo(zone or "UTC")) for stamp in stamps]
    days = as_floats(pa.array([*stamps, None], pa.timestamp("us")))
    truths = {
        "quarter": [(each.month + 2) // 3 for each in local],
        "month": [each.month for each in local],
        "weekday": [each.isoweekday() for each in local],
        "hour": [each.hour for each in local],
    }
    for name, truth in truths.items():
        part = CalendarPart("d", name, zone)
        assert_array_equal(part.values({"d": days}), [*truth, np.nan])
        singly = [part.values({"d": days[[row]]}).item() for row in range(-100, 0)]
        assert_array_equal(singly, [*truth[-99:], np.nan])


def test_a_calendar_part_can_be_a_number_and_have_a_reference():
    data = table()
    ours = Fitted(data, features=["C(quarter(d), ref=3)", "poly(hour(d), 2)"], timezone="Asia/Tokyo")
    local = [day + timedelta(hours=9) for day in data["d"]]
    hours, quarters = np.array([(day.hour, (day.month + 2) // 3) for day in local]).T
    design = np.column_stack([np.ones(300), *(quarters == each for each in (1, 2, 4)), hours, hours**2])
    assert ours.terms[1:] == ["quarter(d)[1]", "quarter(d)[2]", "quarter(d)[4]", "hour(d)", "hour(d)^2"]
    assert_allclose(ours["estimate"], sm.OLS(data["y"], design).fit().params)


def test_a_month_that_training_lacked_is_refused_or_averaged():
    data = table()
    data = rows_of(data, [day.month != 7 for day in data["d"]])
    assert "unseen_level" in refusal(Fitted(data, features=["month(d)"]).predict, {"d": ["2024-07-01"]})
    averaged = Fitted(data, features=["month(d)"], unseen="average").predict({"d": ["2024-07-01"]})
    assert averaged["predictions"] == [pytest.approx(data["y"].mean())]


def test_a_spline_has_the_coefficients_of_r_also_where_knots_are_tied():
    """coef(lm(y ~ splines::ns(x, 4))) in R."""
    steps = np.arange(40.0)
    y = np.sin(steps / 5) + steps % 3
    for x, expected in [
        (steps**1.5, [1.1804494917, -2.1233071108, -0.62586102957, 1.6765305652, 0.021124666375]),
        (np.maximum(steps - 15, 0), [1.5592730583, -2.2070634009, -0.6464546025, -0.37693833059, 0.75331153873]),
    ]:
        ours = Fitted({"x": x, "y": y}, features=["ns(x, df=4)"])
        assert ours.terms[1:] == [f"ns(x, 4)[{number}]" for number in (1, 2, 3, 4)]
        assert_allclose(ours["estimate"], expected, rtol=1e-8)


def knots(fitted):
    return fitted.model.terms().features[0].factors[0].knots


def test_knots_come_from_the_training_rows_and_count_frequency_weights():
    data = table()
    ours = Fitted(data, features=["ns(log(z), 5)"], weights={"column": "count", "kind": "frequency"}, where="x > 4")
    repeated = np.repeat(np.log(data["z"]), data["count"] * (data["x"] > 4))
    assert_allclose(knots(ours), np.quantile(repeated, np.linspace(0, 1, 6)))
    held_out = Fitted(data, features=["ns(x, 2)"], validation={"last": 0.5, "by": "x"})
    assert_allclose(knots(held_out), np.quantile(np.sort(data["x"])[:150], [0, 0.5, 1]))


def test_beyond_its_size_the_sample_is_seeded_and_does_not_depend_on_partitions():
    x = np.arange(250_000.0)
    found = [
        knots(Fitted({"x": x, "y": x % 7}, features=["ns(x, 4)"], partition_rows=rows, seed=seed))
        for rows, seed in ((250_000, 0), (30_000, 0), (30_000, 1))
    ]
    assert found[0] == found[1] != found[2]
    assert_allclose(found[2], np.linspace(0, 249_999, 5), rtol=0.02)


def test_columns_that_repeat_others_or_vanish_have_no_estimate(precision):
    data = table() | {"m": np.arange(300) % 12}
    seasons = Fitted(data, features=["fourier(m, 12, 7)"])
    dropped = [
        term[-5:-1] for term, estimate in zip(seasons.terms, seasons["estimate"], strict=True) if np.isnan(estimate)
    ]
    assert dropped == ["sin6", "sin7", "cos7"]
    assert np.isnan(Fitted(data, features=["x", "ns(x, 4)"])["estimate"]).sum() == 1


@pytest.mark.parametrize(
    ("column", "written", "level"), [("g", "'b'", "b"), ("count", "3", "3"), ("b", "true", "true")]
)
def test_a_reference_level_holds_in_every_term_of_its_column(column, written, level):
    data = table() | {"b": table()["x"] > 5}
    ours = Fitted(data, features=[f"C({column}, ref={written})", "z", f"z:C({column})"])
    rows = np.char.lower(data[column].astype(str)) == level
    slope, intercept = np.polyfit(data["z"][rows], data["y"][rows], 1)
    assert_allclose(ours["estimate"][[0, ours.terms.index("z")]], [intercept, slope])
    assert ours.model.references() == {column: level}


def test_pooling_takes_more_levels_than_a_model_may_have_and_then_unseen_ones():
    names = np.array(["big"] * 100 + ["Oslo"] * 50 + [f"rare {number}" for number in range(150)])
    data = table() | {"town": names}
    ours = Fitted(data, features=["C(town, min=50)"], limits=Limits(max_coefficients=10), validation={"folds": 3})
    assert ours.terms[1:] == ["town[big]", "town[(other)]"]
    means = [data["y"][rows].mean() for rows in (slice(100, 150), slice(150, None), slice(150, None))]
    for copies in (1, 50):
        answer = ours.predict({"town": ["OSLO", "rare 3", "new"] * copies})
        assert_allclose(answer["predictions"], means * copies)
    assert "missing_value" in refusal(ours.predict, {"town": [None]})
    assert Fitted(data, features=["C(town, min=50, ref='(other)')"]).terms[1:] == ["town[Oslo]", "town[big]"]


@pytest.mark.parametrize(
    ("features", "options", "words"),
    [
        (["ns(x)"], {}, "ns needs df, a whole number from 1 to 200"),
        (["ns(x, 2.5)"], {}, "whole number"),
        (["ns(x, k=3)"], {}, "takes df, and no 'k'"),
        (["ns(I(x > 9), 3)"], {}, "too few distinct values"),
        (["fourier(x, 0, 2)"], {}, "period above 0"),
        (["fourier(x, 7)"], {}, "harmonics"),
        (["month(x)"], {}, "needs a column of dates"),
        (["month(d)"], {"timezone": "Mars/Olympus"}, "no time zone"),
        (["month(d)"], {"timezone": "../UTC"}, "no time zone"),
        (["d"], {"timezone": "Europe/Oslo"}, "the model has none"),
        (["C(g, ref='d')"], {}, "no level 'd' in the training rows. For ref, choose among 'a', 'b', 'c'"),
        (["C(site, ref=3, min=40)"], {}, "with 40 training rows or more"),
        (["C(g, ref='a')", "x:C(g, ref='b')"], {}, "differ in ref"),
        (["C(g, min=0)"], {}, "min needs a whole number"),
        (["C(site, min=5)"], {"covariance": {"type": "cluster", "column": "site"}}, "holds the clusters"),
        (["I(x/z):g", "g:I(x / z)"], {}, "same column"),
    ],
)
def test_a_term_that_cannot_be_honoured_is_refused_by_name(features, options, words):
    assert words in refusal(Fitted, table(), features=features, **options)


@pytest.mark.parametrize("zone", [None, "America/New_York"])
def test_parts_of_dates_stand_in_expressions_and_in_where(zone):
    data = table()
    local = [each.replace(tzinfo=UTC).astimezone(ZoneInfo(zone or "UTC")) for each in data["d"]]
    by_hand = data | {"m": [each.month for each in local], "hr": [each.hour for each in local]}
    features = ["I(month(d) == 12)", "I(x * hour(d))", "C(month(d) > 6)", "log(month(d))"]
    ours = Fitted(data, features=features, where="weekday(d) <= 5", timezone=zone)
    weekdays = rows_of(by_hand, [each.isoweekday() <= 5 for each in local])
    truth = Fitted(weekdays, features=["I(m == 12)", "I(x * hr)", "C(m > 6)", "log(m)"])
    assert_allclose(ours["estimate"], truth["estimate"])
    assert ours.diagnose().durbin_watson == pytest.approx(truth.diagnose().durbin_watson)
    assert not ours.predict({"x": [5], "d": ["2040-06-01T12:00"]})["warnings"]
    assert Fitted(data, features=["x"], where="weekday(d) <= 5", timezone=zone).model.n_rows == truth.model.n_rows
