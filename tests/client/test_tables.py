"""Every kind of table goes in, and the same kind comes back, with statsmodels' numbers."""

import gzip
import io
import tracemalloc
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf

from fitline.client import FitlineError, FitlineWarning
from fitline.client.tables import to_arrow

KINDS = {
    "pandas": lambda frame: frame,
    "pandas categories": lambda frame: frame.astype({"city": "category"}),
    "pandas on Arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "polars": pl.from_pandas,
    "polars categories": lambda frame: pl.from_pandas(frame).cast({"city": pl.Categorical}),
    "arrow": pa.Table.from_pandas,
    "arrow views": lambda frame: pa.table(pl.from_pandas(frame)),
    "record batch": lambda frame: pa.Table.from_pandas(frame).combine_chunks().to_batches()[0],
    "numpy records": lambda frame: frame.to_records(index=False),
    "rows": lambda frame: frame.to_dict("records"),
    "columns": lambda frame: frame.to_dict("list"),
}


@pytest.fixture(scope="module")
def reference(houses):
    return smf.ols("price ~ area + city", houses).fit()


@pytest.mark.parametrize("kind", KINDS)
def test_a_table_fits_and_comes_back_as_its_own_kind(fitline, houses, reference, kind):
    table = KINDS[kind](houses)
    model = fitline.fit(table, "price")
    answer = fitline.predict(model, table, interval="prediction", level=0.9)

    assert model.estimates["city[Oslo]"] == pytest.approx(reference.params["city[T.Oslo]"], rel=1e-10)
    assert type(answer) is type(table)
    expected = reference.get_prediction(houses).summary_frame(alpha=0.1)
    for ours, theirs in {"prediction": "mean", "lower": "obs_ci_lower", "upper": "obs_ci_upper"}.items():
        values = [row[ours] for row in answer] if kind == "rows" else answer[ours]
        np.testing.assert_allclose(np.asarray(values), expected[theirs], rtol=1e-10)
    assert fitline.evaluate(model, table).r2 == pytest.approx(reference.rsquared)


def test_a_file_is_taken_as_a_path_as_bytes_or_open(fitline, houses, reference, tmp_path):
    csv, parquet = tmp_path / "hus på øya.csv.gz", tmp_path / "houses.parquet"
    houses.to_csv(csv, index=False)
    houses.to_parquet(parquet)
    for file in (csv, str(csv), parquet, gzip.decompress(csv.read_bytes())):
        answer = fitline.predict(fitline.fit(file, "price"), file)
        np.testing.assert_allclose(answer["prediction"], reference.fittedvalues, rtol=1e-10)
    with parquet.open("rb") as file:
        assert fitline.upload(file).n_rows == 90
    with pytest.raises(TypeError, match="binary mode"):
        fitline.upload(io.StringIO("a\n1\n"))


def test_one_json_line_is_a_table(fitline, prices, tmp_path):
    (file := tmp_path / "one.jsonl").write_text('{"area": 100, "city": "Oslo"}\n')
    assert fitline.predict(prices, file).to_pylist() == [fitline.predict(prices, {"area": 100, "city": "Oslo"})]


def test_read_options_reach_the_reader(fitline):
    text = b"zip code|size\n1234|1,500\n5678|gone\n"
    read = {"separator": "|", "decimal": ",", "missing": ["gone"], "types": {"zip code": "category"}}
    rows = fitline.rows(fitline.upload(text, read=read)).to_pylist()
    assert rows == [{"zip code": "1234", "size": 1.5}, {"zip code": "5678", "size": None}]


def test_a_large_file_is_streamed(fitline, tmp_path):
    (file := tmp_path / "large.csv").write_bytes(b"a,b\n" + b"1.2345678901234,2.2345678901234\n" * 1_000_000)
    tracemalloc.start()
    try:
        dataset = fitline.upload(file)
        assert tracemalloc.get_traced_memory()[1] < file.stat().st_size / 3
    finally:
        tracemalloc.stop()
    assert dataset.n_rows == 1_000_000
    fitline.delete_dataset(dataset)


def test_a_frame_of_many_batches_keeps_its_rows_in_order(fitline, prices):
    random = np.random.default_rng(1)
    frame = pd.DataFrame({"area": random.uniform(60, 180, 200_001), "city": random.choice(["Oslo", "Bergen"], 200_001)})
    b = prices.estimates
    expected = b["(Intercept)"] + b["area"] * frame["area"] + b["city[Oslo]"] * (frame["city"] == "Oslo")
    for table in (frame, frame.astype({"city": "category"}), pl.from_pandas(frame)):
        np.testing.assert_allclose(fitline.predict(prices, table)["prediction"], expected, rtol=1e-12)


def test_the_index_is_kept_and_is_no_feature(fitline, houses, prices):
    shuffled = houses.sample(frac=1, random_state=0).iloc[[0, 0, 5, 9]]
    assert fitline.predict(prices, shuffled).index.equals(shuffled.index)
    assert [each.name for each in fitline.fit(houses.iloc[::-2], "price").inputs] == ["area", "city"]

    panel = houses.set_index("city")
    with pytest.warns(FitlineWarning, match="column_skipped.*city"):
        assert [each.name for each in fitline.fit(panel, "price").inputs] == ["area"]
    assert fitline.fit(panel, "price", features=["area", "city"]).estimates == prices.estimates
    assert fitline.predict(prices, panel).index.equals(panel.index)


def test_explanations_add_up_in_a_frame_that_can_be_changed(fitline, houses, prices):
    answer = fitline.predict(prices, houses, explain=True)
    assert list(answer) == ["prediction", "baseline", "contribution:area", "contribution:city"]
    np.testing.assert_allclose(answer.iloc[:, 1:].sum(axis=1), answer["prediction"])
    answer.iloc[0, 0] = 0


def test_plain_arrays_work_as_in_scikit_learn(fitline):
    features = np.random.default_rng(0).normal(size=(50, 2))
    target = 1 + features @ [2, 3] + np.sin(np.arange(50))
    design = np.column_stack([np.ones(50), features])
    expected = design @ np.linalg.lstsq(design, target)[0]

    fitline.fit(features, target, name="client-arrays", features=["x1", "x2"])
    np.testing.assert_allclose(fitline.predict("client-arrays", features), expected)
    assert fitline.evaluate("client-arrays", features, target).mse == pytest.approx(np.mean((target - expected) ** 2))
    assert [each.name for each in fitline.upload(features, columns=["a", "b"]).columns] == ["a", "b"]
    with pytest.raises(FitlineError, match=r"shape \(2,\), and needs \(rows, 2\).*x1, x2"):
        fitline.predict("client-arrays", features[0])


@pytest.mark.filterwarnings("ignore:exact_fit")
def test_an_array_is_predicted_as_it_was_fitted_whatever_the_order_of_the_features(fitline):
    features = np.random.default_rng(0).normal(size=(50, 3))
    target = 2 * features[:, 2] - features[:, 0]
    for terms in (["x3", "x2", "x1"], ["x3", "x1"]):
        model = fitline.fit(features, target, features=terms, penalty={"alpha": 1e-12})
        np.testing.assert_allclose(fitline.predict(model, features), target, atol=1e-6)


def test_a_target_given_as_a_series_replaces_its_column_and_must_line_up(fitline, houses, prices):
    assert fitline.fit(houses, 2 * houses["price"]).estimates["area"] == pytest.approx(2 * prices.estimates["area"])
    with pytest.raises(FitlineError, match="index"):
        fitline.fit(houses[["area"]], houses["price"].sort_values())


def test_bad_rows_are_missing_in_each_kinds_own_way(fitline, prices):
    rows = [{"area": 100}, {"area": 100, "city": "Oslo"}, {"area": float("nan"), "city": "Oslo"}]
    with pytest.warns(FitlineWarning, match="2 of 3 rows"):
        assert [row["prediction"] is None for row in fitline.predict(prices, rows, invalid="null")] == [1, 0, 1]
    with pytest.warns(FitlineWarning, match="2 of 3 rows"):
        assert fitline.predict(prices, pd.DataFrame(rows), invalid="null")["prediction"].isna().tolist() == [1, 0, 1]


@pytest.mark.parametrize("area", [100, 99.1, "99.5", np.float32(99.5), Decimal("99.1")])
def test_a_row_is_predicted_alike_alone_and_among_many(fitline, prices, area):
    row = {"area": area, "city": "Tromsø", 7: None}
    assert fitline.predict(prices, [row] * 100)[-1] == pytest.approx(fitline.predict(prices, row), rel=1e-15)


def test_no_rows_give_no_predictions(fitline, houses, prices):
    assert fitline.predict(prices, houses.head(0)).shape == (0, 1)
    assert fitline.predict(prices, []) == []


def test_values_that_arrow_has_no_plain_type_for_are_not_garbled(fitline):
    frame = pd.DataFrame(
        {
            "band": pd.cut([1, 5, np.nan], [0, 2, 9]),
            "mixed": [1, "2.5", pd.NA],
            "when": [date(2024, 1, 2), datetime(2024, 1, 2, 12), None],
            "sparse": pd.arrays.SparseArray([0.0, 1.5, 0.0]),
            7: pd.array([1, None, 3], "Int64"),
        }
    )
    rows = fitline.rows(fitline.upload(frame)).to_pydict()
    assert rows == {
        "band": ["(0, 2]", "(2, 9]", None],
        "mixed": [1, 2.5, None],
        "when": [datetime(2024, 1, 2), datetime(2024, 1, 2, 12), None],
        "sparse": [0, 1.5, 0],
        "7": [1, None, 3],
    }


@pytest.mark.parametrize("value", ["large", float("inf")])
def test_a_bad_value_is_refused_with_its_column_and_row(fitline, prices, value):
    with pytest.raises(FitlineError, match=r"(?=.*'area')(?=.*row 1)"):
        fitline.predict(prices, {"area": [100, value], "city": ["Oslo", "Oslo"]})


@pytest.mark.parametrize(
    ("table", "error", "words"),
    [
        ({"area": [1, 2], "city": ["Oslo"]}, FitlineError, "'city' has 1 values for 2 rows"),
        ({"area": [1, 2, 3, 4], "city": "Oslo"}, FitlineError, "'city' needs one value for each row"),
        ([[100, "Oslo"]], TypeError, "must be a dict"),
        (pd.Series([1.0]), TypeError, "A Series is not a table"),
        (pl.Series([1.0]), TypeError, "A Series is not a table"),
        ("absent.csv", FileNotFoundError, "absent.csv"),
    ],
)
def test_what_is_no_table_is_refused_in_plain_words(fitline, prices, table, error, words):
    with pytest.raises(error, match=words):
        fitline.predict(prices, table)


@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (11_000, 7), (130, 900)])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16, np.bool_])
def test_an_array_gives_its_columns_however_it_lies_in_memory(shape, dtype):
    array = np.random.default_rng(0).integers(0, 3, shape).astype(dtype)
    for laid in (array, np.asfortranarray(array), array[::-2, ::2]):
        np.testing.assert_array_equal([column.to_numpy() for column in to_arrow(laid).columns], laid.T)
