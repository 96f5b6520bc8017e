"""What a fit does unasked: the average level, scores on every row, default features, and warnings."""

import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from fitline.fitting.planning import plan_fit
from fitline.limits import Limits
from fitline.prediction.predictor import Predictor
from fitline.regression.solvers.penalized import ElasticNet, ValidatedAlphas, solve_penalized
from fitline.regression.solvers.penalized.objective import mean_squared_errors
from fitline.report.points import read_points
from fitline.schemas.fit import FitSpec
from fitline.tables.options import ReadOptions
from tests.fitting.helpers import Fitted, refusal, rows_of, sample, source_of

FEATURES = ["x", "g", "h", "g:h", "x:g"]
FORMULA = "y ~ x + g * h + x:g"


def average_prediction(train, row, formula=FORMULA):
    """By statsmodels: the row's predictions at each training level of its unseen columns, weighted by their shares."""
    train = pd.DataFrame(train)
    fit, unseen = smf.ols(formula, train).fit(), [name for name in "gh" if row[name] not in set(train[name])]
    choices = list(itertools.product(*(train[name].value_counts(normalize=True).items() for name in unseen)))
    rows = pd.DataFrame(
        [row | {name: level for name, (level, _) in zip(unseen, each, strict=True)} for each in choices]
    )
    return fit.predict(rows).to_numpy() @ [np.prod([share for _, share in each]) for each in choices]


def columns_of(rows):
    return {name: [row[name] for row in rows] for name in rows[0]}


NEW = [{"x": 4.0, "g": g, "h": h} for g, h in [("a", "u"), ("new", "v"), ("b", "new"), ("new", "new")]]


def test_an_unseen_level_is_refused_unless_the_fit_asked_for_the_average(precision):
    assert refusal(Fitted(sample(), features=FEATURES).predict, columns_of(NEW)).startswith("unseen_level")
    answer = Fitted(sample(), features=FEATURES, unseen="average").predict(columns_of(NEW), explain=True)
    assert answer["predictions"] == pytest.approx([average_prediction(sample(), row) for row in NEW], rel=1e-10)
    assert answer["warnings"]["unseen_levels"].startswith("3 of 4 predictions")
    assert answer["baseline"] + np.sum(list(answer["contributions"].values()), axis=0) == pytest.approx(
        answer["predictions"]
    )


def test_the_average_levels_interval_is_that_of_the_average_row():
    data = sample()
    truth = smf.ols("y ~ g + x", pd.DataFrame(data)).fit()
    limits = truth.t_test([1, np.mean(data["g"] == "b"), np.mean(data["g"] == "c"), 4]).conf_int()[0]
    answer = Fitted(data, features=["g", "x"], unseen="average").predict(
        {"g": ["new"], "x": [4]}, interval="confidence"
    )
    assert [*answer["lower"], *answer["upper"]] == pytest.approx(limits)


def test_the_average_keeps_its_digits_where_terms_cancel():
    data = sample()
    data["year"] = 2000 + data["x"]
    fit = Fitted(data, features=["poly(year, 5)", "g", "poly(year, 5):g"], unseen="average")
    *at_levels, average = fit.predict({"year": [2004.5] * 4, "g": ["a", "b", "c", "new"]})["predictions"]
    assert average == pytest.approx(np.dot(at_levels, [np.mean(data["g"] == level) for level in "abc"]), rel=1e-12)


def test_frequency_weights_count_in_the_shares_as_repeated_rows():
    data = sample()
    fit = Fitted(data, features=FEATURES, unseen="average", weights={"column": "count", "kind": "frequency"})
    repeated = rows_of(data, np.repeat(np.arange(200), data["count"]))
    assert fit.predict(columns_of(NEW))["predictions"] == pytest.approx([average_prediction(repeated, r) for r in NEW])


def test_an_imputing_model_takes_a_category_that_was_never_missing_at_the_average():
    answer = Fitted(sample(), features=FEATURES, missing="impute").predict({"x": [4], "g": [None], "h": ["v"]})
    assert answer["predictions"] == pytest.approx([average_prediction(sample(), NEW[1])])
    assert "unseen_levels" in answer["warnings"]


def test_a_stale_model_cannot_win_by_skipping_a_new_category():
    old, new = sample(400), sample(400, seed=1)
    new["g"][200:] = "d"
    new["y"][200:] += 6
    stale, fresh = (Fitted(data, features=["x", "g"]).evaluate(new) for data in (old, new))
    fit = smf.ols("y ~ x + g", pd.DataFrame(old)).fit()
    at_average = sum(np.mean(old["g"] == g) * fit.predict(pd.DataFrame(new).assign(g=g)) for g in "abc")
    expected = np.append(fit.predict(pd.DataFrame(new)[:200]), at_average[200:])
    assert (stale.n, stale.rmse) == (400, pytest.approx(np.sqrt(np.mean((new["y"] - expected) ** 2))))
    assert stale.rmse > fresh.rmse
    assert [(each.code, each.message[:10]) for each in stale.warnings] == [("unseen_levels", "200 of 400")]


def test_a_model_without_counts_takes_its_shares_from_its_means():
    fit, rows = Fitted(sample(), features=FEATURES), columns_of(NEW) | {"y": [1, 2, 3, 4]}
    expected = fit.evaluate(rows).mse
    internals = fit.model.internals.model_copy(update={"level_counts": None})
    fit.predictor = Predictor(fit.model.model_copy(update={"internals": internals}), lambda: fit.details, fit.limits)
    assert fit.evaluate(rows).mse == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(3))
def test_folds_score_every_row(precision, seed):
    data = sample(120, seed)
    data["fold"] = np.arange(120) % 3
    data["g"][[0, 3, 6, 9]], data["h"][[0, 1, 4]] = "d", ["w", "q", "q"]
    frame, formula = pd.DataFrame(data), "y ~ x * g + h"
    errors = [
        row["y"] - average_prediction(frame[frame["fold"] != row["fold"]], row, formula)
        for row in frame.to_dict("records")
        if row["g"] == "d" or row["h"] in "wq"
    ]
    for fold, rows in frame[(frame["g"] != "d") & frame["h"].isin(["u", "v"])].groupby("fold"):
        errors += list(rows["y"] - smf.ols(formula, frame[frame["fold"] != fold]).fit().predict(rows))
    fit = Fitted(data, features=["x", "g", "x:g", "h"], validation={"fold_column": "fold"}, partition_rows=50)
    assert (fit.metrics.validation.n, fit.metrics.validation.mse) == (120, pytest.approx(np.mean(np.square(errors))))
    assert fit.warnings["unseen_levels"].startswith("6 of 120")


def test_a_product_too_wide_to_average_is_refused_by_the_fit():
    data = {f"c{at}": np.random.default_rng(at).choice(["a", "b"], 50) for at in range(9)}
    request = {"features": [":".join(data)], "unseen": "average", "penalty": {"alpha": 1.0}}
    assert "averaged" in refusal(Fitted, data | {"y": np.arange(50)}, **request)


def test_nearly_unique_names_are_skipped_so_that_folds_score_every_row():
    data = sample(392)
    fit = Fitted(
        {"x": data["x"], "y": data["y"], "name": [f"car {at % 301}" for at in range(392)]}, validation={"folds": 5}
    )
    assert (fit.terms, fit.metrics.validation.n) == (["(Intercept)", "x"], 392)
    assert "'name'" in fit.warnings["column_skipped"]


DISTINCT, REPEATED = np.arange(40) * 3 + 1, np.arange(40) % 4


@pytest.mark.parametrize(
    ("name", "values", "feature"),
    [
        *((name, DISTINCT, None) for name in ("rownames", "Order", "index", "PID", "customerId", "Row No.", "#", "ID")),
        *((name, REPEATED, f"C({name})") for name in ("store_id", "StoreID", "storeid", "Store Id", "id_store")),
        *((name, DISTINCT, name) for name in ("paid", "year", "orders", "price index", "x1")),
        *((name, REPEATED, name) for name in ("valid", "Order", "humid", "index")),
        ("store (id)", REPEATED, "C(`store (id)`)"),
        ("index", DISTINCT / 7, "index"),
        ("customer_id", np.arange(40) % 30, None),
        ("text", [f"t{at % 21}" for at in range(40)], None),
        ("text", [f"t{at % 20}" for at in range(40)], "text"),
        ("text", list("abcde"), None),
        ("text", list("abcaa"), "text"),
    ],
)
def test_a_default_feature_follows_from_a_columns_name_and_values(name, values, feature):
    data = sample(len(values))
    fit = Fitted({"x": data["x"], name: values, "y": data["y"]})
    assert fit.model.spec.features == (["x", feature] if feature else ["x"])
    assert ("column_skipped" in fit.warnings) == (feature is None)
    assert ("id_as_category" in fit.warnings) == (feature or "").startswith("C(")


def test_an_id_with_too_many_values_for_a_category_is_skipped():
    data = sample()
    fit = Fitted({"x": data["x"], "site_id": data["site"], "y": data["y"]}, limits=Limits(max_coefficients=10))
    assert "FITLINE_MAX_COEFFICIENTS" in fit.warnings["column_skipped"]


@pytest.mark.parametrize("method", ["closed_form", "gd"])
def test_a_total_of_its_own_parts_is_named_as_a_leak(precision, method):
    data = sample()
    net, tax = 1000 * data["x"], 1000 * data["z"]
    parts = {"net": net.round(2), "w": data["w"], "tax": tax.round(2), "y": (net + tax).round(2)}
    assert "from 'net', 'tax', or" in Fitted(parts, solver={"method": method}).warnings["exact_fit"]
    assert "exact_fit" not in Fitted(data, solver={"method": method}).warnings


def test_an_exact_fit_for_lack_of_rows_is_no_leak():
    assert "as many coefficients as rows" in Fitted(sample(3), features=["x", "z"]).warnings["exact_fit"]


def test_imputed_values_are_counted_by_column():
    data = {name: values.astype(object) for name, values in sample().items()}
    data["x"][:3], data["g"][2:7], data["y"][0] = None, None, None
    message = Fitted(data, features=["x", "z", "g"], missing="impute").warnings["values_imputed"]
    assert message.endswith("'g' is missing in 5, 'x' is missing in 2.")
    assert "values_imputed" not in Fitted(sample(), missing="impute").warnings


def test_a_collinearity_names_every_feature_in_it(precision):
    data = sample()
    data["trait"], data["twice"] = np.sqrt(data["site"]), 2 * data["x"]
    message = Fitted(data, features=["trait", "z", "C(site)", "x", "twice"]).warnings["collinear"]
    assert "No estimate for 'site[24]': the features 'trait', 'C(site)' are collinear" in message
    assert "No estimate for 'twice': the features 'x', 'twice' are collinear" in message
    assert "'z'" not in message


def test_categories_that_would_leave_too_few_rows_are_skipped():
    data = sample(100)
    states = {name: [f"{name} {at // 2}" for at in range(100)] for name in ("state", "state_code")}
    table = {"x": data["x"], "z": data["z"], **states, "g": data["g"], "y": data["y"]}
    fit = Fitted(table)
    assert fit.model.spec.features == ["x", "z", "state", "g"]
    assert "'state_code'" in fit.warnings["column_skipped"]
    assert "state_code" in Fitted(table, penalty={"alpha": 1.0}).model.spec.features
    assert refusal(Fitted, rows_of(sample(), slice(4))).startswith("too_few_rows")


@pytest.mark.parametrize(
    ("name", "values", "feature"),
    [
        ("rownames", DISTINCT, None),
        ("rownames", 1960 + DISTINCT / 4, None),
        ("Order", DISTINCT, None),
        ("PID", DISTINCT * 1000, None),
        ("storeid", REPEATED, "C(storeid)"),
        ("Order", REPEATED, "Order"),
        ("index", np.linspace(0, 10, 40) ** 2, "index"),
    ],
)
def test_default_features_need_no_count_that_the_first_release_did_not_store(name, values, feature):
    data = sample(40)
    summary = source_of({"x": data["x"], name: values, "y": data["y"]}).summary
    columns = [column.model_copy(update={"format": None, "distinct": None}) for column in summary.columns]
    plan = plan_fit(FitSpec(dataset="", target="y"), summary.model_copy(update={"columns": columns}), None, Limits())
    assert plan.spec.features == (["x", feature] if feature else ["x"])


@pytest.mark.parametrize("weights", [None, {"column": "count", "kind": "frequency"}, {"column": "w"}])
def test_alpha_is_chosen_by_the_errors_that_validation_reports(precision, weights, monkeypatch):
    """Each fold lacks a level, and one of them the reference, whose effect is far from the average."""
    data = sample(90)
    data["fold"] = np.arange(90) % 3
    data["g"][[0, 3, 6, 1, 4]] = ["A", "A", "A", "d", "d"]
    data["h"][[0, 2, 5]] = "w"
    data["y"][[0, 3, 6]] += 30
    request = {"features": ["x", "g", "h", "g:h", "x:g"], "validation": {"fold_column": "fold"}, "weights": weights}
    expected = Fitted(data, penalty={"alpha": 0.1}, **request).metrics.validation.mse
    pooled = []

    def choose_alpha(whole, folds, intercept, l1_ratio, standardize, tick):
        total = 0.0
        for training, held_out in folds:
            best = solve_penalized(training, intercept, ElasticNet(0.1, l1_ratio, standardize), tick)
            total += held_out.weight * mean_squared_errors(held_out, np.array([best.intercept]), best.slopes[None])[0]
        pooled.append(total / whole.weight * whole.units[-1] ** 2)
        return ValidatedAlphas(np.array([0.1]), np.zeros(1), np.zeros(1))

    monkeypatch.setattr("fitline.fitting.estimators.penalized.choose_alpha", choose_alpha)
    Fitted(data, penalty={"alpha": "cv"}, **request)
    assert pooled[0] == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("missing", [None, "impute"])
@pytest.mark.parametrize("method", ["closed_form", "gd"])
def test_a_validation_dataset_is_read_with_the_training_markers(missing, method):
    training, marked = sample(), sample(60, seed=1)
    training["x"][0] = -999
    blank = {name: values.astype(object) for name, values in marked.items()}
    for row, (name, marker) in enumerate({"x": -999, "y": -999, "w": -999, "count": -999, "g": "?"}.items()):
        marked[name][row] = marker
        blank[name][row] = None
    request = {
        "features": ["x", "g", "C(count)"],
        "weights": {"column": "w"},
        "missing": missing,
        "solver": {"method": method},
        "validation": {"dataset": "other"},
        "reading": ReadOptions(missing=["-999", "?"]),
    }
    ours, expected = (Fitted(training, second=rows, **request) for rows in (marked, blank))
    assert ours.metrics.validation == expected.metrics.validation
    assert ours.metrics.validation.n == (58 if missing else 55)
    assert ours.metrics.validation.mse == pytest.approx(ours.evaluate(marked).mse)
    points = list(read_points(ours.predictor, ours.source, source_of(marked), Limits()))
    assert sum(each["held_out"].sum() for each in points) == ours.metrics.validation.n
