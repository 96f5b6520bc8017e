import numpy as np
import pandas as pd
import pytest

import fitline

DRAWS = {
    "normal": lambda generator, n: generator.normal(size=n),
    "skewed": lambda generator, n: generator.exponential(size=n),
    "counts": lambda generator, n: generator.poisson(2, n).astype(float),
    "mostly_ones": lambda generator, n: (generator.random(n) < 0.95).astype(float),
    "shop": lambda generator, n: generator.choice([f"shop {code}" for code in range(6)], n, p=[0.5, *[0.1] * 5]),
}


def draw(generator, n):
    return pd.DataFrame({name: values(generator, n) for name, values in DRAWS.items()})


def quietly(table, target="y", **options):
    return fitline.fit(table, target, on_warning=lambda _: None, **options)


def model_of(generator, n):
    table = draw(generator, n)
    return quietly(table.assign(y=table["normal"] + generator.normal(size=n)))


def test_under_one_in_a_hundred_unchanged_inputs_is_flagged():
    generator = np.random.default_rng(0)
    flags = [
        column.drifted
        for n_trained in (60, 300, 5_000)
        for model in (model_of(generator, n_trained) for _ in range(8))
        for n in (30, 30, 100, 300, 3_000)
        for column in model.drift(draw(generator, n)).inputs
    ]
    assert np.mean(flags) < 0.01
    assert not model_of(generator, 5_000).drift(draw(generator, 1_000_000)).drifted


@pytest.mark.parametrize("n_trained", [300, 5_000])
def test_a_shift_of_one_standard_deviation_is_caught_from_300_rows(n_trained):
    generator = np.random.default_rng(1)
    for _ in range(10):
        model = model_of(generator, n_trained)
        table = draw(generator, 300)
        numbers = table.select_dtypes("number")
        table[numbers.columns] += generator.choice([-1, 1]) * numbers.std()
        assert [column.drifted for column in model.drift(table).inputs] == [True] * 4 + [False]


def test_the_index_is_the_textbook_one_where_no_bin_is_empty():
    generator = np.random.default_rng(2)
    x = generator.normal(size=2_000)
    live = generator.normal(0.4, 1.2, 20_000)
    edges = np.r_[-np.inf, np.sort(x)[200::200], np.inf]
    p, q = (np.histogram(values, edges)[0] / len(values) for values in (live, x))
    (found,) = quietly({"x": x, "y": x + generator.normal(size=len(x))}).drift({"x": live}).inputs
    assert found.psi == pytest.approx(np.sum((p - q) * np.log(p / q)), rel=0.01)


def test_a_rare_value_that_becomes_common_is_drift():
    generator = np.random.default_rng(3)
    table = draw(generator, 1_000).assign(mostly_ones=lambda table: 1 - table["mostly_ones"])
    assert model_of(generator, 1_000).drift(table).inputs[3].drifted


@pytest.mark.parametrize(
    "options",
    [
        {"where": "x < 5000"},
        {"validation": {"last": 0.5, "by": "x"}},
        {"weights": {"column": "repeats", "kind": "frequency"}},
    ],
)
def test_the_profile_is_of_the_training_rows_alone(options):
    x = np.arange(10_000.0)
    model = quietly({"x": x, "y": x % 7, "repeats": (x < 5_000) * 2.0}, features=["x"], **options)
    (found,) = model.drift({"x": x[:5_000]}).inputs
    assert found.psi < 0.001
    assert found.training_mean == pytest.approx(2_499.5, abs=1)


def test_as_many_gaps_as_the_fit_dropped_are_no_drift_and_more_are():
    generator = np.random.default_rng(4)

    def with_gaps(share):
        table = draw(generator, 2_000)
        return table.assign(skewed=table["skewed"].mask(generator.random(2_000) < share))

    model = quietly(with_gaps(0.15).assign(y=generator.normal(size=2_000)))
    assert not model.drift(with_gaps(0.15)).drifted
    assert [column.name for column in model.drift(with_gaps(0.6)).inputs if column.drifted] == ["skewed"]


@pytest.mark.parametrize(
    "options",
    [
        {"features": ["normal"], "absorb": ["shop"]},
        {"features": ["normal"], "group_by": "shop"},
        {"features": ["normal", "shop"], "family": "poisson", "target": "counts", "offset": "skewed"},
        {"features": ["ns(normal, 3)", "I(shop == 'shop 0')"]},
        {"features": ["normal", "C(shop, min=250)"], "family": "quantile"},
    ],
    ids=["absorbed", "grouped", "poisson", "compared", "pooled"],
)
def test_every_kind_of_model_notices_a_change_in_a_category(options):
    generator = np.random.default_rng(5)
    table = draw(generator, 2_000)
    model = quietly(table.assign(y=table["normal"] + generator.normal(size=2_000)), **options)
    later = draw(generator, 1_000)
    assert not model.drift(later).drifted
    moved = model.drift(later.replace({"shop": {"shop 0": "shop 1"}}))
    assert [column.name for column in moved.inputs if column.drifted] == ["shop"]


@pytest.mark.parametrize("feature", ["shop", "C(counts)"])
def test_gaps_are_counted_where_the_model_has_a_level_for_them(feature):
    table = draw(np.random.default_rng(6), 500)
    table.loc[:49, ["shop", "counts"]] = None
    (found,) = quietly(table, "normal", features=[feature], missing="impute").drift(table).inputs
    assert (found.missing, found.psi) == (50, pytest.approx(0))
