"""Absorbed effects against the same fit with an indicator for each level, and against fixest."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array, hstack
from scipy.sparse.linalg import spsolve

import fitline
from fitline.errors import FitlineError
from fitline.regression.solvers.effects import preconditioner, reduced


def fit(table, target="y", **options):
    return fitline.fit(table, target, progress=False, on_warning=lambda _: None, **options)


def predicted(model, table, **options):
    """The predictions, and the codes of their warnings."""
    notices = []
    loaded = fitline.load(model.export(), on_warning=notices.append)
    return loaded.predict(pd.DataFrame(table), **options)["prediction"].to_numpy(), {each.code for each in notices}


def codes(model):
    return {notice.code for notice in model.warnings}


def refusal(work, *arguments, **options):
    with pytest.raises(FitlineError) as caught:
        work(*arguments, **options)
    return caught.value


def panel(seed=0, n=240):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "store": random.choice([f"s{at}" for at in range(12)], n),
            "week": random.integers(0, 5, n),
            "till": random.choice([0.5, -3.0, 1e12], n),
            "day": pd.to_datetime("2024-01-01") + pd.to_timedelta(random.integers(0, 120, n), "D"),
            "open": random.random(n) < 0.5,
            "kind": random.choice(["a", "b", "c"], n),
            "z": random.uniform(1, 9, n),
            "w": random.integers(0, 4, n),
            "shop": random.integers(0, 15, n),
        }
    )
    effects = random.normal(size=12)[table["store"].str[1:].astype(int)] + table["week"] ** 2 / 5
    table["x"] = (random.normal(size=n) + effects) * 10.0 ** random.integers(-6, 7)
    table["y"] = table["x"] / table["x"].std() + np.log(table["z"]) + effects + random.normal(size=n)
    return table


def random_request(random):
    """What is absorbed, the same as features, and the other options."""
    sets = [
        ("store", "store"),
        ("week", "C(week)"),
        ("C(till)", "C(till)"),
        ("month(day)", "month(day)"),
        ("open:kind", "both"),
    ]
    chosen = [sets[at] for at in random.permutation(len(sets))[: random.integers(1, 5)]]
    terms = ["x", "log(z)", "poly(z, 2)", "C(shop)", "x:kind", "I(x / z)"]
    covariances = ["classical", "HC0", "HC1", "HAC", "cluster"] + ["HC2", "HC3"] * 2 * (len(chosen) == 1)
    kind = str(random.choice(covariances))
    weights = [None, {"column": "w"}, {"column": "w", "kind": "precision" if kind == "HAC" else "frequency"}]
    options = {
        "features": [terms[at] for at in sorted(random.permutation(len(terms))[: random.integers(1, 4)])],
        "covariance": {"type": kind, "column": "z" if kind == "cluster" else None},
        "weights": weights[random.integers(3)],
        "validation": [None, {"fraction": 0.2}, {"folds": 3}, {"last": 0.1, "by": "z"}][random.integers(4)],
        "missing": ["drop", "impute"][random.integers(2)],
        "where": [None, "store != 's3'"][random.integers(2)],
        "offset": [None, "sqrt(w)"][random.integers(2)],
        "unseen": "average",
    }
    return *map(list, zip(*chosen, strict=True)), options


@pytest.mark.parametrize("seed", range(10))
def test_absorbing_equals_fitting_the_indicators(seed, precision):
    random = np.random.default_rng([seed, precision == "float64"])
    table = panel(seed).assign(both=lambda t: t["open"].astype(str) + t["kind"])
    table.loc[random.random(len(table)) < 0.05, "x"] = np.nan
    table.loc[random.random(len(table)) < 0.05, "store"] = None
    absorb, indicators, options = random_request(random)
    ours = fit(table, absorb=absorb, **options)
    theirs = fit(table, **options | {"features": indicators + options["features"]})

    expected = {row.term: row for row in theirs.coefficients}
    assert len(ours.coefficients)
    assert "(Intercept)" not in ours.estimates
    for row in ours.coefficients:
        assert vars(row) | {"term": 0} == pytest.approx(vars(expected[row.term]) | {"term": 0}, rel=1e-6, abs=0)
    assert (ours.n_rows, ours.rows_dropped, codes(ours)) == (theirs.n_rows, theirs.rows_dropped, codes(theirs))
    for part in ("train", "validation"):
        assert ours.metrics.model_dump()[part] == pytest.approx(theirs.metrics.model_dump()[part])
    shared = {"log_likelihood", "aic", "bic", "df_residual", "residual_std_error", "adjusted_r2", "durbin_watson"}
    statistics = theirs.metrics.statistics.model_dump(include=shared)
    assert ours.metrics.statistics.model_dump(include=shared) == pytest.approx(statistics)

    new = table.assign(store=table["store"].replace("s5", "new"), week=table["week"].replace(2, 77))
    values, warnings = predicted(ours, new, invalid="null")
    assert values == pytest.approx(predicted(theirs, new, invalid="null")[0], abs=1e-7, nan_ok=True)
    assert "not_estimable" not in warnings
    assert ours.evaluate(new).rmse == pytest.approx(theirs.evaluate(new).rmse)


def clustered(*columns):
    return {"covariance": {"type": "cluster", "columns": list(columns)}}


# From fixest 0.14.2 with fixef.rm = "none": both standard errors, the second p-value, and the within R².
WEIGHTED = {"weights": {"column": "w"}}
FIXEST = [
    ("a + b", {}, [0.140381090452, 0.14360729711, 0.000132523309237, 0.31912948805]),
    (
        "a + b",
        {"covariance": {"type": "HC1"}, **WEIGHTED},
        [0.177553888033, 0.169886775107, 8.42368140708e-4, 0.330218526],
    ),
    ("a + b", clustered("a"), [0.133535578618, 0.167675349077, 0.00357521624242, 0.31912948805]),
    ("a + b", clustered("region"), [0.14132506316, 0.10246685072, 0.0025441962017, 0.31912948805]),
    ("a + b", clustered("c") | WEIGHTED, [0.162482165252, 0.197544506195, 0.0180207582078, 0.330218526031]),
    ("a + b", clustered("a", "b"), [0.12355074333, 0.160404628138, 0.0161161343337, 0.31912948805]),
    ("a + b", clustered("region", "c"), [0.170326913772, 0.164309555341, 0.0176397548074, 0.31912948805]),
    ("a", clustered("a"), [0.186100288807, 0.18042178056, 0.00255804597843, 0.274319596824]),
    ("region^b + a", clustered("region"), [0.142341736917, 0.181689530096, 0.0406716616784, 0.314571223962]),
    ("a + region", {}, [0.160619436024, 0.162389486619, 0.000140784019527, 0.274319596824]),
]


@pytest.mark.parametrize(("absorbed", "options", "expected"), FIXEST)
def test_errors_are_those_of_fixest(absorbed, options, expected):
    i = np.arange(120)
    table = pd.DataFrame({"a": i * 7 % 17, "b": (i * i + i // 9) % 6, "c": (i**3 + i // 4) % 9, "w": 1 + i * 5 % 4})
    table = table.assign(x=np.sin(i * 1.3), z=np.cos(i * i * 0.37), region=table["a"] // 3)
    table["y"] = table.eval("x - 0.5 * z + a ** 0.5 + b / 3") + np.sin(i * i * 0.11) * (1 + table["x"] ** 2)
    model = fit(table, f"y ~ x + z | {absorbed}", **options)
    x, z = model.coefficients
    assert [x.std_error, z.std_error, z.p_value, model.metrics.statistics.r2_within] == pytest.approx(expected, 1e-7)


@pytest.mark.parametrize("columns", [["shop"], ["shop", "day"]])
@pytest.mark.parametrize("formula", ["y ~ x + kind | store", "y ~ x + kind"])
def test_many_clusters_are_summed_row_by_row_to_the_same_errors(formula, columns, monkeypatch):
    options = {"weights": {"column": "w"}, **clustered(*columns)}
    expected = [row.std_error for row in fit(panel(), formula, **options).coefficients]
    monkeypatch.setattr("fitline.inference.clusters._MANY_CLUSTERS", 0)
    monkeypatch.delattr("fitline.inference.clusters._sums_by_blocks")
    assert [row.std_error for row in fit(panel(), formula, **options).coefficients] == pytest.approx(expected)


def test_rows_of_several_partitions_are_shared_among_threads(monkeypatch):
    table = panel(n=3000).assign(store=lambda t: t["store"].where(t["z"] > 1.1))
    options = {"features": ["x", "C(shop)"], "absorb": ["store", "week", "day"], "validation": {"fraction": 0.1}}
    whole = fit(table, **options, **clustered("store"))
    monkeypatch.setattr("fitline.tables.storage.writing._BATCH_ROWS", 512)
    monkeypatch.setattr(reduced, "_ROWS_OF_A_PART", 100)
    monkeypatch.setattr(reduced, "_ROWS_PER_LEVEL", 1)
    parted = fit(table, **options, **clustered("store"))
    assert len(parted._data.partitions) == 6
    assert parted.estimates == pytest.approx(whole.estimates)
    assert parted.coefficients[0].std_error == pytest.approx(whole.coefficients[0].std_error)
    assert parted.metrics.validation.rmse == pytest.approx(whole.metrics.validation.rmse)


def test_a_validation_dataset_is_scored_with_new_levels_at_the_average():
    table = panel()
    second = panel(1, 60).assign(x=table["x"], store=lambda t: t["store"].replace({"s1": "new", "s2": None}))
    model = fit(table, features=["x"], absorb=["store", "week:kind"], validation={"dataset": second})
    scores = model.evaluate(second)
    assert model.metrics.validation.n == scores.n == second["store"].count()
    assert model.metrics.validation.rmse == pytest.approx(scores.rmse)
    assert f"{(second['store'] == 'new').sum()} of" in next(w.message for w in model.warnings if "unseen" in w.code)


@pytest.mark.parametrize("standardize", [True, False])
def test_a_penalty_leaves_the_effects_free(standardize):
    table = panel().assign(x=lambda t: t["x"] / t["x"].std() * 3, size=lambda t: t["week"] * 0.1)
    penalty = {"alpha": 0.4, "standardize": standardize}
    model = fit(table, features=["x", "z", "size"], absorb=["store", "week"], penalty=penalty)
    design = np.hstack([table[["x", "z"]], pd.get_dummies(table[["store", "week"]].astype(str), dtype=float)])
    ridge = np.zeros(design.shape[1])
    ridge[:2] = 0.4 * len(table) * (table[["x", "z"]].var(ddof=0) if standardize else 1)
    expected = np.linalg.lstsq(design.T @ design + np.diag(ridge), design.T @ table["y"])[0]
    assert model.estimates == pytest.approx({"x": expected[0], "z": expected[1], "size": None})
    assert predicted(model, table)[0] == pytest.approx(design @ expected)


@pytest.mark.parametrize(("scale", "offset"), [(1e-150, 0), (1e150, 0), (1, 1e9)])
def test_units_and_offsets_do_not_matter(scale, offset, precision):
    table = panel().assign(x=lambda t: (t["x"] / t["x"].std()).round(2))
    plain = fit(table, "y ~ x + z | store + week")
    moved = fit(table.assign(x=table["x"] * scale + offset, y=table["y"] + offset), "y ~ x + z | store + week")
    assert moved.estimates["x"] * scale == pytest.approx(plain.estimates["x"], rel=1e-6)
    assert moved.coefficients[1].std_error == pytest.approx(plain.coefficients[1].std_error, rel=1e-6)


def test_what_the_effects_determine_is_collinear_and_what_they_nearly_do_is_fitted(precision):
    table = panel()
    table["size"] = table["store"].str[1:].astype(int) ** 1.5 * 1e5 + table["week"] / 7
    table["sum"] = table["z"] + table["week"] / 3
    table["near"] = table["size"] + table["shop"] * 1e-3
    model = fit(table, "y ~ size + z + x + sum + near | store + week")
    expected = fit(table, "y ~ z + x + shop | store + week").estimates
    estimates = model.estimates
    assert (estimates.pop("size"), estimates.pop("sum")) == (None, None)
    assert list(estimates.values()) == pytest.approx([expected["z"], expected["x"], expected["shop"] * 1e3], rel=1e-5)
    (message,) = (notice.message for notice in model.warnings)
    assert "'size': constant, or determined by the absorbed effects" in message
    assert "'z', 'sum' are collinear" in message
    assert predicted(model, table)[1] == set()
    for name in ("size", "sum"):
        assert "not_estimable" in predicted(model, table.assign(**{name: table[name] * 1.01}))[1]


@pytest.mark.parametrize("precision", ["float64"], indirect=True)
def test_products_and_determined_features_need_no_second_fit_in_double_double(precision):
    model = fit(panel().assign(size=lambda t: t["week"] / 7), "y ~ poly(z, 2) + x:z + size | store + week")
    assert model.training.precision == "float64"


def test_an_exact_fit_has_no_tests():
    table = panel().assign(y=lambda t: t["z"] / 3 + t["week"] / 7 + t["store"].str.len())
    model = fit(table, "y ~ z + x | store + week")
    assert codes(model) == {"exact_fit"}
    assert [row.p_value for row in model.coefficients] == [None, None]


def test_a_level_for_every_row_leaves_nothing_to_estimate():
    model = fit(panel().assign(id=range(240)), "y ~ x | id + week")
    assert model.estimates == {"x": None}
    assert model.metrics.statistics.r2_within is None
    assert codes(model) == {"exact_fit", "collinear"}


def test_only_rows_whose_levels_the_data_connects_are_estimable():
    random = np.random.default_rng(0)
    worker = random.integers(0, 20, 200)
    table = pd.DataFrame({"worker": worker, "firm": worker // 10 * 3 + random.integers(0, 3, 200), "y": worker % 3})
    model = fit(table.assign(y=random.normal(size=200)), "y ~ 1 | worker + firm")
    assert predicted(model, {"worker": [0, 19], "firm": [2, 3]})[1] == set()
    assert predicted(model, {"worker": [0], "firm": [3]})[1] == {"not_estimable"}

    # Each pair of these sets is connected, and yet no row can be of another age than its year and cohort give.
    table = pd.DataFrame({"year": random.integers(0, 6, 300), "cohort": random.integers(0, 6, 300)})
    table = table.assign(age=table["year"] - table["cohort"], y=random.normal(size=300))
    model = fit(table, "y ~ 1 | year + cohort + age")
    assert predicted(model, table)[1] == set()
    assert predicted(model, {"year": [4], "cohort": [1], "age": [2]})[1] == {"not_estimable"}


def chain(n_firms):
    """Firms in a row, each joined to the next by one worker."""
    random = np.random.default_rng(0)
    worker = np.repeat(np.arange(2 * n_firms), 3)
    firm = np.minimum(worker // 2 + (np.arange(len(worker)) % 6 == 0), n_firms - 1)
    table = pd.DataFrame({"worker": worker, "firm": firm, "w": random.lognormal(0, 2, len(worker))})
    table["x"] = random.normal(size=len(table)) + firm / 10
    return table.assign(y=table["x"] + np.sin(firm / 50) + random.normal(size=len(table)), size=np.sqrt(firm) + worker)


@pytest.mark.parametrize("beside", [[], ["batch"]])
def test_poorly_connected_effects_converge_by_factorising(beside, monkeypatch):
    """With the larger set `batch`, the poor connection lies between the two sets that are not eliminated."""
    made = []
    factor = preconditioner._factor
    monkeypatch.setattr(preconditioner, "_factor", lambda *arguments: made.append(1) or factor(*arguments))
    table = chain(1500).sample(frac=8, replace=True, random_state=0) if beside else chain(1500)
    table = table.assign(batch=np.arange(len(table)) % 3001)
    model = fit(table, features=["x", "size"], absorb=["worker", "firm", *beside], weights={"column": "w"})
    assert made
    assert model.estimates["size"] is None
    values, warnings = predicted(model, table)
    assert warnings == set()

    residuals = (table["y"] - values) * table["w"]
    for name in ("worker", "firm", *beside):
        assert (residuals.groupby(table[name]).sum() / table.groupby(name)["w"].sum()).abs().max() < 1e-6
    if not beside:
        ones = [csr_array((np.ones(len(table)), (range(len(table)), table[name]))) for name in ("worker", "firm")]
        design = hstack([csr_array(table[["x"]].to_numpy()), ones[0], ones[1][:, 1:]]).tocsr()
        weighted = design.T.multiply(table["w"].to_numpy()).tocsr()
        exact = spsolve(weighted @ design, weighted @ table["y"].to_numpy())
        assert model.estimates["x"] == pytest.approx(exact[0], rel=1e-8)
        far, warnings = predicted(model, {"x": [0.0], "size": [1499**0.5], "worker": [0], "firm": [1499]})
        assert far == pytest.approx(exact[1] + exact[-1], rel=1e-5)
        assert "not_estimable" not in warnings


def test_a_feature_that_large_cancelling_effects_determine_is_collinear():
    rows = np.arange(60_000)
    table = pd.DataFrame({"worker": rows // 4, "firm": (rows + 1) // 4, "x": np.sin(rows), "y": np.cos(rows * 0.7)})
    model = fit(table.assign(moves=(table["firm"] - table["worker"]) / 3), "y ~ x + moves | worker + firm")
    assert model.estimates == pytest.approx(fit(table, "y ~ x | worker + firm").estimates | {"moves": None})


def test_a_missing_label_is_a_level_when_imputing():
    table = panel().assign(week=lambda t: t["week"].where(t.index >= 7))
    (notice,) = fit(table, "y ~ z | store:week", missing="impute").warnings
    assert notice.message == "Values were imputed in training rows: 'week' is missing in 7."


def test_effects_that_do_not_converge_fail_the_fit(monkeypatch):
    monkeypatch.setattr(reduced, "MOST_STEPS", 20)
    assert refusal(fit, chain(200), "y ~ x | worker + firm").code == "not_converged"


def test_an_unseen_level_or_combination_follows_the_rule_for_unseen():
    table = panel().query("not (store == 's1' and week == 1)")
    rows = pd.DataFrame({"z": 2.0, "store": ["s1", "s1", "new"], "week": [0, 1, 0]})
    strict = fit(table, "y ~ z | store:week")
    assert np.isnan(predicted(strict, rows, invalid="null")[0]).tolist() == [False, True, True]
    for table_of_rows in (rows, rows[1:2]):
        error = refusal(strict.predict, table_of_rows)
        assert error.code == "unseen_level"
        assert "'store' is 's1' and 'week' is '1'" in error.detail
    lenient = fit(table, "y ~ z | store:week", unseen="average")
    values, warnings = predicted(lenient, rows)
    assert values[1:] == pytest.approx(predicted(lenient, table.assign(z=2.0))[0].mean())
    assert warnings == {"unseen_levels"}


def test_contributions_add_up_and_average_zero():
    table = panel().query("w > 0")
    model = fit(table, "y ~ z + kind | store + week:open", weights={"column": "w"})
    parts = model.predict(table, explain=True)
    contributions = parts.filter(like="contribution:")
    assert [name.partition(":")[2] for name in contributions] == ["z", "kind", "store", "week:open"]
    assert (contributions.sum(axis=1) + parts["baseline"]).to_numpy() == pytest.approx(parts["prediction"].to_numpy())
    assert np.average(contributions, axis=0, weights=table["w"]) == pytest.approx(0, abs=1e-9)


def test_default_features_leave_out_what_is_absorbed_and_the_spec_fits_again():
    table = panel()[["y", "x", "store", "week", "kind"]]
    model = fit(table, absorb=["store:week"])
    assert list(model.estimates) == ["x", "kind[b]", "kind[c]"]
    assert not model.warnings
    assert fit(table, "y ~ . | store:week").estimates == model.estimates
    again = fit(table, **model.spec.model_dump(exclude={"dataset"}))
    assert again.estimates == model.estimates


@pytest.mark.parametrize(
    ("options", "code", "named"),
    [
        ({"family": "huber"}, "invalid_absorb", "huber"),
        ({"group_by": "kind"}, "invalid_request", "absorb"),
        ({"solver": {"method": "gd"}}, "invalid_solver", "absorb"),
        ({"penalty": {"alpha": "cv"}}, "invalid_penalty", "absorb"),
        ({"covariance": {"type": "HC3"}}, "invalid_covariance", "absorb"),
        ({"absorb": ["log(z)"]}, "invalid_term", "log(z)"),
        ({"absorb": ["C(store, min=5)"]}, "invalid_term", "without options"),
        ({"absorb": ["stor"]}, "unknown_column", "Did you mean 'store'"),
        ({"absorb": ["y"]}, "invalid_term", "target"),
    ],
)
def test_what_cannot_be_combined_is_refused_by_name(options, code, named):
    error = refusal(fit, panel(), **{"features": ["x"], "absorb": ["store", "week"]} | options)
    assert error.code == code
    assert named in error.detail


def test_questions_are_answered_as_by_the_indicators():
    table = panel().assign(price=lambda t: np.exp(t["y"] / 4))
    ours = fit(table, "log(price) ~ z * kind + z:C(week) | store + week")
    theirs = fit(table, "log(price) ~ z * kind + z:C(week) + store + C(week)")
    hypothesis = "kind[b] = 2*z:kind[c]"
    assert ours.test(hypothesis).statistic == pytest.approx(theirs.test(hypothesis).statistic)
    tests = {each.term: each.statistic for each in theirs.anova().terms}
    assert [each.statistic for each in ours.anova().terms] == pytest.approx(
        [tests[text] for text in ours.spec.features]
    )
    effects = {each.term: (each.estimate, each.std_error) for each in theirs.effects().effects}
    assert [each.term for each in ours.effects().effects] == ["z", "kind[b]", "kind[c]"]
    for each in ours.effects().effects:
        assert (each.estimate, each.std_error) == pytest.approx(effects[each.term])
    assert predicted(ours, table, scale="original")[0] == pytest.approx(predicted(theirs, table, scale="original")[0])


def test_what_needs_the_covariance_of_the_effects_is_refused_by_name():
    model = fit(panel(), "y ~ x | store")
    assert "absorb" in refusal(model.predict, panel(), interval="confidence").detail
    assert "absorb" in refusal(model.diagnostics).detail


def test_effects_alone_have_nothing_to_test():
    assert "no coefficient" in refusal(fit(panel(), "y ~ 1 | store").anova).detail


@pytest.mark.parametrize("name", ["week\nkind", "('week', 'kind') "])
def test_a_product_is_told_apart_from_a_column_of_any_name(name):
    table = panel().rename(columns={"store": name})
    model = fit(table, features=["z"], absorb=["week:kind", f"`{name.strip()}`"])
    expected, _ = predicted(fit(panel(), "y ~ z | week:kind + store"), panel())
    np.testing.assert_allclose(predicted(model, table)[0], expected)


def test_a_fit_that_is_too_wide_or_too_large_names_absorb(monkeypatch):
    monkeypatch.setenv("FITLINE_MAX_COEFFICIENTS", "10")
    assert "absorb" in refusal(fit, panel(), "y ~ x + store").detail
    assert fit(panel(), "y ~ x | store").n_rows == 240
    monkeypatch.setenv("FITLINE_MAX_FIT_BYTES", "50000")
    assert "Absorbing 241 levels" in refusal(fit, panel(), "y ~ x | z").detail


@pytest.mark.parametrize(
    "damage",
    [
        lambda document: document["arrays"].pop("table.effects.1"),
        lambda document: document["arrays"]["table.keys.1.0"].update(document["arrays"]["table.rows.1"], type="int64"),
        lambda document: document["model"]["internals"].update(absorption=None),
        lambda document: document["model"]["internals"]["absorption"].update(null_vector=[1.0, 2.0]),
        lambda document: document["model"]["internals"]["absorption"].update(n_levels=[12]),
        lambda document: document["model"]["internals"]["terms"]["absorbed"][0].update(factors=[]),
        lambda document: document["model"]["spec"].update(absorb=["store"]),
        lambda document: document["model"]["spec"].update(intercept=True),
        lambda document: document["model"]["inputs"].pop(),
    ],
)
def test_an_edited_export_is_refused(damage):
    document = json.loads(fit(panel(), "y ~ x | store + week:kind").export())
    damage(document)
    assert refusal(fitline.load, document).code == "invalid_model"
