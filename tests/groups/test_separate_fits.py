"""Grouping equals a separate fit of each group's rows."""

import numpy as np
import pytest

from fitline.fitting.groups import fits
from fitline.limits import Limits
from fitline.prediction.groups.models import groups_page, one_group
from fitline.prediction.linear_predictor import LinearPredictor
from fitline.prediction.predictor import Predictor
from fitline.schemas.groups import GroupsQuery
from tests.fitting.helpers import Fitted, refusal, rows_of, sample

FIELDS = ("estimate", "std_error", "t_value", "p_value", "ci_lower", "ci_upper")
FEATURES = [["x", "z"], ["poly(x, 3)", "g"], ["x", "g", "h", "x:h"], ["log(z)", "g:h", "twice"], ["g", "x", "twice"]]
ERRORS = [
    {"type": "classical"},
    *({"type": f"HC{number}"} for number in range(4)),
    {"type": "cluster", "column": "site"},
    {"type": "cluster", "columns": ["site", "week"]},
    {"type": "HAC"},
    {"type": "HAC", "lags": 2},
]
WEIGHTS = [None, {"column": "w"}, {"column": "count", "kind": "frequency"}]


@pytest.fixture(params=["double-double", "float64"])
def precision(request, monkeypatch):
    if request.param == "float64":
        monkeypatch.setattr("fitline.fitting.passes._SMALL_PROBLEM", 0)
    return request.param


def stores(seed, n=420):
    """Store q lacks the reference level of g, and in store r `twice` is collinear with x."""
    rng = np.random.default_rng(seed)
    columns = sample(n, seed)
    store = columns["store"] = rng.choice(["p", "q", "r"], n)
    columns["g"][(store == "q") & (columns["g"] == "a")] = "c"
    columns["twice"] = np.where(store == "r", 2 * columns["x"], rng.normal(size=n))
    columns["week"] = rng.integers(0, 12, n)
    columns["y"] += (store == "p") * columns["x"]
    return columns


def groups_of(fit):
    return {group.group: group for group in groups_page(fit.predictor.linear, GroupsQuery(limit=1000)).items}


def table(coefficients):
    return np.array([[getattr(row, field) for field in FIELDS] for row in coefficients], dtype=float)


def known(result, *but):
    return result.model_dump(exclude_none=True, exclude=set(but))


def assert_same_fit(group, alone, rtol=1e-7):
    assert [row.term for row in group.coefficients] == alone.terms
    np.testing.assert_allclose(table(group.coefficients), table(alone.model.coefficients), rtol=rtol, atol=1e-12)
    assert group.n_rows == alone.model.n_rows
    assert known(group.metrics.train) == pytest.approx(known(alone.metrics.train), rel=rtol)


@pytest.mark.parametrize("seed", range(len(ERRORS) + 2))
def test_each_group_is_fitted_tested_and_predicted_as_it_would_be_alone(seed, precision):
    columns = stores(seed)
    covariance = ERRORS[seed % len(ERRORS)]
    request = {
        "features": FEATURES[seed % len(FEATURES)],
        "covariance": covariance,
        "weights": WEIGHTS[seed % (2 if covariance["type"] == "HAC" else 3)],
        "intercept": seed % 4 != 3,
        "unseen": "average",
        "offset": "week" if seed % 3 == 0 else None,
        "penalty": {"alpha": 0.05, "l1_ratio": seed % 2 / 2} if seed >= len(ERRORS) else None,
    }
    ours = Fitted(columns, partition_rows=150, group_by="store", **request)
    np.testing.assert_allclose(ours["estimate"], Fitted(columns, **request)["estimate"], rtol=1e-9, atol=1e-12)

    new = stores(100 + seed, 60)
    new["g"][:9] = ["a", "a", "new"] * 3
    options = {"explain": True, "interval": None if request["penalty"] else "prediction"}
    answer = ours.predict(new, **options)
    for label, group in groups_of(ours).items():
        alone = Fitted(rows_of(columns, columns["store"] == label), **request)
        assert_same_fit(group, alone)
        assert one_group(ours.predictor.linear, label).model.spec.covariance == alone.model.spec.covariance
        statistics = known(alone.statistics, "durbin_watson")
        assert known(group.metrics.statistics) == pytest.approx(statistics, rel=1e-6)

        own = new["store"] == label
        expected = alone.predict(rows_of(new, own), **options)
        for name in {"predictions", "lower", "upper"} & expected.keys():
            np.testing.assert_allclose(np.array(answer[name])[own], expected[name], rtol=1e-7)
        parts = {name: np.array(values)[own] for name, values in answer["contributions"].items()}
        np.testing.assert_allclose(answer["baseline"] + parts.pop("store"), expected["baseline"], rtol=1e-9)
        np.testing.assert_allclose([*parts.values()], [*expected["contributions"].values()], rtol=1e-7, atol=1e-9)
        ignored = {"extrapolation"}
        assert ours.predict(rows_of(new, own))["warnings"].keys() - ignored == expected["warnings"].keys() - ignored

        model, load_details, _ = one_group(ours.predictor.linear, label)
        alone.predictor = Predictor(model, load_details, alone.limits)
        assert type(alone.predictor.linear) is LinearPredictor
        rebuilt = alone.predict(rows_of(new, own), **options)
        for name in {"predictions", "lower", "baseline"} & expected.keys():
            np.testing.assert_allclose(rebuilt[name], expected[name], rtol=1e-7)


def test_only_hard_groups_take_double_double_and_none_loses_digits(monkeypatch):
    monkeypatch.setattr("fitline.fitting.passes._SMALL_PROBLEM", 0)
    passes = []
    moments = fits.GroupMoments
    monkeypatch.setattr(
        fits,
        "GroupMoments",
        lambda n, _, precise, **rest: passes.append((n, precise)) or moments(n, _, precise, **rest),
    )
    rng = np.random.default_rng(0)
    store = np.repeat(["far", "near", "plain", "wide"], 100)
    x, z, noise = rng.normal(size=(3, 400))
    z[100:200] = x[100:200] + 1e-9 * z[100:200]
    y = x + 2 * z + noise
    # The wide store keeps the pooled fit well conditioned.
    for column in (x, z, y):
        column[300:] *= 1e9
    x[:100] += 1e9
    columns = {"x": x, "z": z, "y": y, "store": store}
    ours = Fitted(columns, features=["x", "z"], group_by="store")
    assert passes == [(5, False), (1, True)]
    answer = ours.predict(columns, interval="confidence")
    for label, group in groups_of(ours).items():
        own = store == label
        alone = Fitted(rows_of(columns, own), features=["x", "z"])
        assert_same_fit(group, alone, rtol=1e-11)
        expected = alone.predict(rows_of(columns, own), interval="confidence")
        for name in ("predictions", "upper"):
            np.testing.assert_allclose(np.array(answer[name])[own], expected[name], rtol=1e-11, atol=1e-11)


def test_small_and_new_groups_take_the_pooled_fit(precision):
    columns = stores(1)
    columns["store"] = columns["store"].astype(object)
    columns["store"][:7] = ["one", "three", "three", "three", None, "one", "one"]
    columns["x"][5:7] = np.nan
    request = {"features": ["x", "z"], "covariance": {"type": "HC1"}}
    ours = Fitted(columns, group_by="store", unseen="average", **request)
    pooled = Fitted(rows_of(columns, np.arange(420) != 4), **request)
    assert ours.model.rows_dropped == 3
    assert "2 of 5 groups" in ours.warnings["groups_pooled"]
    assert '"one", "three"' in ours.warnings["groups_pooled"].replace("'", '"')
    groups = groups_of(ours)
    assert [label for label, group in groups.items() if group.pooled] == ["one", "three"]
    assert groups["three"].coefficients == ours.model.coefficients

    rows = {"x": [1, 2], "z": [2, 3], "store": ["three", "new"]}
    answer = ours.predict(rows, interval="prediction")
    assert answer["upper"] == pytest.approx(pooled.predict(rows, interval="prediction")["upper"], rel=1e-10)
    assert answer["warnings"]["unseen_levels"].startswith("1 of 2")
    scores = ours.evaluate({name: np.where(values == values, values, None) for name, values in columns.items()})
    assert (scores.n, scores.mse, scores.r2) == pytest.approx((417, ours.metrics.train.mse, ours.metrics.train.r2))


def test_a_level_that_a_group_lacks_is_unseen_there():
    ours = Fitted(stores(0), features=["x", "g"], group_by="store")
    rows = {"x": [5, 5, 5], "g": ["a", "a", "b"], "store": ["p", "q", "new"]}
    assert "no training row of group 'q'" in refusal(ours.predict, rows).replace('"', "'")
    assert [value is None for value in ours.predict(rows, invalid="null")["predictions"]] == [False, True, True]


def test_a_group_without_robust_errors_keeps_its_estimates():
    columns = stores(0)
    columns["site"][columns["store"] == "q"] = 0
    ours = Fitted(columns, features=["x"], group_by="store", covariance={"type": "cluster", "column": "site"})
    assert ours.warnings["degenerate_errors"].startswith("1 of 3 groups")
    slope = groups_of(ours)["q"].coefficients[1]
    alone = Fitted(rows_of(columns, columns["store"] == "q"), features=["x"])
    assert (slope.estimate, slope.std_error) == (pytest.approx(alone["estimate"][1]), None)
    assert refusal(ours.predict, {"x": [5], "store": ["q"]}, interval="confidence").startswith("no_intervals")


@pytest.mark.parametrize("kind", ["fold_column", "last", "dataset"])
def test_held_out_rows_are_scored_by_fits_that_never_saw_them(kind, precision):
    columns = stores(3) | {"fold": np.arange(420) % 3, "day": np.arange(420)}
    columns["store"][-5:] = "s"
    columns["store"][[0, 1, -9]] = "t"
    columns["g"][-12:-10] = "d"
    request = {"features": ["x", "g", "twice"], "group_by": "store", "weights": {"column": "w"}}
    is_late = columns["day"] >= 336
    held_out = [columns["fold"] == fold for fold in range(3)] if kind == "fold_column" else [is_late]
    if kind == "dataset":
        second = rows_of(columns, is_late)
        ours = Fitted(rows_of(columns, ~is_late), second=second, validation={"dataset": "second"}, **request)
    else:
        validation = {"fold_column": "fold"} if kind == "fold_column" else {"last": 0.2, "by": "day"}
        ours = Fitted(columns, partition_rows=100, validation=validation, **request)

    errors = np.full(420, np.nan)
    for rows in held_out:
        without = Fitted(rows_of(columns, ~rows), unseen="average", **request)
        errors[rows] = columns["y"][rows] - without.predict(rows_of(columns, rows))["predictions"]
    scored = {"": ours.metrics, **{label: group.metrics for label, group in groups_of(ours).items()}}
    assert ("s" in scored) == (kind == "fold_column")
    for label, metrics in scored.items():
        rows = ~np.isnan(errors) & ((columns["store"] == label) | (label == ""))
        weights = columns["w"][rows]
        assert metrics.validation.n == rows.sum()
        assert metrics.validation.mse == pytest.approx(np.average(errors[rows] ** 2, weights=weights))
        if rows.sum() > 1:
            variance = np.cov(columns["y"][rows], aweights=weights, bias=True)
            assert metrics.validation.r2 == pytest.approx(1 - metrics.validation.mse / variance)
    assert "unseen_levels" in ours.warnings
    assert ours.evaluate(rows_of(columns, ~is_late if kind != "fold_column" else slice(None))).mse == pytest.approx(
        ours.metrics.train.mse
    )


def test_the_number_of_threads_changes_no_digit(monkeypatch):
    tables = []
    for count in (1, 3, 8):
        monkeypatch.setattr("fitline.engine.cores", lambda count=count: count)
        fit = Fitted(stores(0), partition_rows=100, features=["x", "g"], group_by="site", validation={"folds": 2})
        tables.append({name: table.tobytes() for name, table in fit.details.tables.items()})
    assert tables[0] == tables[1] == tables[2]


def test_warnings_and_refusals_go_by_the_groups_fits():
    columns = rows_of(columns := stores(0), np.argsort(columns["store"]))
    columns["y"] = columns["x"] + 100 * (columns["store"] == "q")
    assert Fitted(columns, features=["x"], exclude=["store"], group_by="store").warnings.keys() == {"exact_fit"}
    light = {"features": ["x", "twice"], "penalty": {"alpha": 1e-30}}
    assert Fitted(columns, **light).model.training.alpha
    assert refusal(Fitted, columns, group_by="store", **light).startswith("penalty_too_light")
    assert "25 groups" in refusal(Fitted, columns, features=["x"], group_by="site", limits=Limits(max_fit_bytes=20_000))


@pytest.mark.parametrize(
    ("request_", "named"),
    [
        ({"family": "huber"}, "family huber"),
        ({"solver": {"method": "gd"}}, "gradient descent"),
        ({"penalty": {"alpha": "cv"}}, "cv"),
        ({"absorb": ["site"]}, "absorb"),
        ({"features": ["x:store"]}, "a feature"),
        ({"covariance": {"type": "cluster", "column": "store"}}, "clusters"),
        ({"validation": {"fold_column": "store"}}, "folds"),
    ],
)
def test_what_groups_cannot_take_is_refused_by_name(request_, named):
    message = refusal(Fitted, stores(0, 30), **{"features": ["x"], "group_by": "store", **request_})
    assert "group_by cannot be combined" in message
    assert named in message
