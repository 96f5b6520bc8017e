"""Comparisons, against losses worked out here from the models' predictions."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fitline
from fitline.client import Client
from fitline.errors import InvalidError


def table(n, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": random.uniform(1, 3, n), "z": random.uniform(1, 2, n), "w": random.integers(0, 4, n)})
    frame["g"] = random.choice(["a", "b", "c"], n)
    frame["y"] = 1000 * np.exp(0.5 * frame.x + 0.3 * frame.z + random.normal(0, 0.2, n))
    frame["count"] = random.poisson(frame.y / 1000)
    return frame.assign(yes=(frame["count"] > 4).astype(int))


TRAINING, LATER = table(300, 0), table(200, 1)


def fit(target="y", features=("x",), rows=TRAINING, **options):
    return fitline.fit(rows, target, features=features, on_warning=lambda _: None, **options)


def compare(*models, rows=LATER):
    return fitline.compare(models, rows, on_warning=lambda _: None)


def predictions(model, rows=LATER, **options):
    return model.predict(rows, **options)["prediction"]


def check(comparison, first, second):
    """From each row's loss under the two models."""
    assert [model.loss for model in comparison.models] == pytest.approx([first.mean(), second.mean()], rel=1e-10)
    paired = [(model.difference, model.std_error) for model in comparison.models]
    assert paired == [(0, 0), pytest.approx(((second - first).mean(), stats.sem(second - first)), rel=1e-9)]
    assert (comparison.n, comparison.best) == (len(first), str(int(second.mean() < first.mean())))


@pytest.mark.parametrize(
    ("target", "options", "loss"),
    [
        ("y", {}, lambda y, mean: (y - mean) ** 2),
        ("yes", {"family": "binomial"}, lambda y, chance: -stats.bernoulli.logpmf(y, chance)),
        (
            "count",
            {"family": "poisson"},
            lambda y, mean: 2 * (stats.poisson.logpmf(y, y) - stats.poisson.logpmf(y, mean)),
        ),
        ("y", {"family": "quantile", "quantile": 0.9}, lambda y, q: np.maximum(0.9 * (y - q), 0.1 * (q - y))),
    ],
)
def test_differences_are_paired_in_the_familys_loss(target, options, loss):
    # The second model's target has another range, and so another working unit.
    wider = TRAINING.assign(y=TRAINING.y.where(TRAINING.index > 0, 1e5))
    models = fit(target, **options), fit(target, ["x", "z"], wider, **options)
    check(compare(*models), *(loss(LATER[target], predictions(model)) for model in models))


def test_models_on_different_scales_are_compared_in_the_columns_own_units():
    plain, of_log, of_root = (fit(target) for target in ("y", "log(y)", "sqrt(y)"))
    rows = LATER.assign(y=LATER.y.where(LATER.index > 0, 0.0))  # It has no log, and is scored all the same.
    smearing = np.exp(np.log(TRAINING.y) - predictions(of_log, TRAINING)).mean()
    from_log = (rows.y - np.exp(predictions(of_log)) * smearing) ** 2
    noise = ((np.sqrt(TRAINING.y) - predictions(of_root, TRAINING)) ** 2).mean()
    check(compare(of_log, plain, rows=rows), from_log, (rows.y - predictions(plain)) ** 2)
    check(compare(of_log, of_root, rows=rows), from_log, (rows.y - predictions(of_root) ** 2 - noise) ** 2)
    assert [compare(of_log, other).target for other in (plain, of_log)] == ["y", "log(y)"]
    medians = [fit(target, family="quantile") for target in ("I(y / z)", "log(y / z)")]
    ratio = LATER.y / LATER.z
    errors = ratio - predictions(medians[0]), ratio - np.exp(predictions(medians[1]))
    check(compare(*medians), *(np.abs(each) / 2 for each in errors))


def test_huber_losses_share_the_first_models_threshold():
    first, second = fit(family="huber"), fit(features=["x", "z"], family="huber")
    threshold = 1.345 * np.median(np.abs(TRAINING.y - predictions(first, TRAINING))) / 0.6745
    residuals = (np.abs(LATER.y - predictions(model)) for model in (first, second))
    losses = [np.where(r < threshold, r * r / 2, threshold * (r - threshold / 2)).mean() for r in residuals]
    assert [model.loss for model in compare(first, second).models] == pytest.approx(losses, rel=1e-3)


def test_a_row_that_one_model_cannot_score_is_left_out_for_all_but_an_unseen_level_is_scored():
    first, second = fit(features=["x", "g"], unseen="average"), fit(features=["log(z)"])
    rows = LATER.copy()
    rows.loc[:4, "x"] = np.nan
    rows.loc[3:9, "z"] = -1
    rows.loc[10, "y"] = np.nan
    rows.loc[190:, "g"] = "new"
    comparison = compare(first, second, rows=rows)
    check(comparison, *((rows.y[11:] - predictions(model, rows[11:])) ** 2 for model in (first, second)))
    assert comparison.rows_dropped == 11
    assert [notice.code for notice in comparison.warnings] == ["unseen_levels", "rows_dropped"]
    with pytest.raises(InvalidError, match="No row can be scored by all"):
        compare(first, second, rows=rows[:11])
    with pytest.raises(InvalidError, match=r"model 1: .*'z'"):
        compare(first, second, rows=rows.drop(columns="z"))


def test_frequencies_count_as_repeats_and_other_weights_as_in_a_ratio():
    def weighted(kind):
        models = [fit(features=features, weights={"column": "w", "kind": kind}) for features in (["x"], ["x", "z"])]
        return models, [(LATER.y - predictions(model)) ** 2 for model in models]

    models, losses = weighted("frequency")
    check(compare(*models), *(np.repeat(loss, LATER.w) for loss in losses))
    check(compare(*models, rows=LATER.drop(columns="w")), *losses)
    models, losses = weighted("precision")
    differences = losses[1] - losses[0]
    mean = np.average(differences, weights=LATER.w)
    linearised = (LATER.w * (differences - mean))[LATER.w > 0] / LATER.w[LATER.w > 0].mean()
    second = compare(*models).models[1]
    assert (second.difference, second.std_error) == pytest.approx((mean, stats.sem(linearised)))
    mixed = compare(models[0], fit())
    assert (mixed.n, [notice.code for notice in mixed.warnings]) == (200, ["weights_differ"])


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        ({}, {"target": "z"}, "predict 'y' and 'z'"),
        ({}, {"family": "gamma"}, "gaussian and gamma"),
        ({"family": "quantile"}, {"family": "quantile", "quantile": 0.9}, "quantile 0.5 and quantile 0.9"),
        ({"family": "huber"}, {"family": "huber", "target": "log(y)"}, r"'y' and 'log\(y\)'"),
        (*({"rows": TRAINING.assign(y=TRAINING.y.map(f"{{:.1f}} {unit}".format))} for unit in ("kg", "lb")), "'lb'"),
    ],
)
def test_models_whose_losses_cannot_be_compared_are_refused_by_name(first, second, words):
    with pytest.raises(InvalidError, match=f"old and new cannot be compared.*{words}"):
        fitline.compare({"old": fit(**first), "new": fit(**second)}, LATER)


def test_the_service_gives_the_librarys_numbers_over_many_batches(server):
    models = fit(features=["x", "g"]), fit(features=["z"])
    rows = table(300_000, 2)
    rows.loc[299_000:, "z"] = np.nan
    expected = compare(*models, rows=io.BytesIO(rows.to_parquet()))
    with Client(server.url, api_key="", on_warning=lambda _: None) as client:
        found = client.compare([client.import_model(model) for model in models], rows)
    assert (found.n, found.rows_dropped, "row 299000" in found.warnings[0].message) == (299_000, 1000, True)
    for ours, theirs in zip(found.models, expected.models, strict=True):
        assert ours.model_dump(exclude={"model_id"}) == pytest.approx(theirs.model_dump(exclude={"model_id"}))
