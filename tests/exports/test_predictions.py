"""SQL and ONNX exports, run in the real engines, predict as the service does."""

import sqlite3
from datetime import datetime

import numpy as np
import pytest

from fitline.exports.sql import to_sql
from fitline.prediction.predictor import Predictor
from fitline.tables.options import ReadOptions
from tests.exports.models import REQUESTS, fitted, new_rows, table
from tests.fitting.helpers import Fitted, refusal


def served(fit, rows):
    return np.array(fit.predict(rows, invalid="null")["predictions"], dtype=float)


def sizes(fit, rows):
    """Σ|coefficient × value| for each row, from the service's predictions with one coefficient at a time."""
    model, total = fit.model, 0
    internals = model.internals.model_copy(update={"corrections": [0.0] * len(model.coefficients)})
    for kept in model.coefficients:
        coefficients = [row if row is kept else row.model_copy(update={"estimate": 0.0}) for row in model.coefficients]
        alone = object.__new__(Fitted)
        single = model.model_copy(update={"coefficients": coefficients, "internals": internals})
        alone.predictor = Predictor(single, lambda: fit.details, fit.limits)
        total += np.abs(served(alone, rows))
    return total


def assert_as_served(found, fit, rows):
    expected = served(fit, rows)
    assert np.isfinite(expected).all()
    assert (np.abs(found - expected) <= 1e-12 * sizes(fit, rows)).all()


@pytest.mark.parametrize("kind", REQUESTS)
def test_every_kind_of_model_predicts_as_served(engine, kind):
    rows = new_rows(kind)
    assert_as_served(engine.predict(fitted(kind).model, rows), fitted(kind), rows)


@pytest.mark.parametrize(
    ("kind", "column", "value"),
    [
        ("categories", "g", "unseen"),
        ("categories", "g", "A"),
        ("categories", "g", None),
        ("categories", "g", "(missing)"),
        ("categories", "same", "another"),
        ("categories", "cyl", 5),
        ("categories", "cyl", None),
        ("categories", "dose", 0.33333333333333337),
        ("categories", "flag", None),
        ("categories", "day", datetime(2024, 1, 1, 0, 0, 0, 1)),
        ("products", "g", "unseen"),
        ("products", "h", "unseen"),
        ("products", "cyl", 5),
        ("collinear", "twice", None),
        ("collinear", "g again", "a"),
        ("penalised", "g", "unseen"),
        ("functions", "z", 0.0),
        ("functions", "z", -1.0),
        ("booleans and dates", "sold", None),
        ("booleans and dates", "flag", None),
        ("imputed", "g", "unseen"),
        ("imputed", "cyl", 5),
        ("imputed", "z", -1.0),
        ("averaged", "g", None),
        ("averaged", "g", ""),
        ("averaged", "g", "N/A"),
        ("averaged", "cyl", None),
        ("imputed without gaps", "g", "unseen"),
    ],
)
def test_a_row_that_the_service_refuses_gets_no_number(engine, kind, column, value):
    rows = new_rows(kind, 6)
    rows[column][2] = value
    refused = [False, False, True, False, False, False]
    assert np.isnan(served(fitted(kind), rows)).tolist() == refused
    assert np.isnan(engine.predict(fitted(kind).model, rows)).tolist() == refused


@pytest.mark.parametrize(("kind", "text", "number"), [("averaged", "new", 5), ("imputed without gaps", None, None)])
def test_the_average_level_is_exported(engine, kind, text, number):
    rows = new_rows(kind, 6)
    rows["g"][:2], rows["h"][1:3], rows["cyl"][2:4], rows["same"][4] = [text] * 2, [text] * 2, [number] * 2, text
    assert_as_served(engine.predict(fitted(kind).model, rows), fitted(kind), rows)


@pytest.mark.parametrize("missing", ["drop", "impute"])
def test_markers_of_missing_values_are_exported(engine, missing):
    data = {name: table()[name] for name in ("x", "cyl", "g", "y")}
    data["x"][0], data["cyl"][1], data["g"][2] = -999.0, -999, "unknown"
    reading = ReadOptions(missing=("-999", "unknown"))
    fit = Fitted(data, reading=reading, features=["x", "C(cyl)", "g"], missing=missing)
    rows = {name: data[name][:4] for name in ("x", "cyl", "g")}
    assert np.isnan(served(fit, rows)).tolist() == [missing == "drop"] * 3 + [False]
    np.testing.assert_allclose(engine.predict(fit.model, rows), served(fit, rows), rtol=1e-12)


def test_the_missing_level_can_be_named_or_left_empty(engine):
    rows = new_rows("imputed", 6)
    rows["g"][:3] = ["(missing)", "", None]
    assert_as_served(engine.predict(fitted("imputed").model, rows), fitted("imputed"), rows)


def test_powers_neither_overflow_nor_fail_on_underflow(engine):
    x = np.linspace(-1e50, 1e50, 40)
    fit = Fitted({"x": x, "y": np.cos(x / 1e50)}, features=["poly(x, 4)"])
    rows = {"x": [1e100, 1e-40, -1e-200, 0.0, 3e49]}
    assert_as_served(engine.predict(fit.model, rows), fit, rows)


def test_a_nul_in_a_level_does_not_end_the_text(engine):
    fit = Fitted({"g": ["a\0b", "c"] * 3, "y": [1.0, 2.0] * 3})
    rows = {"g": ["a", "c"] if engine.name == "postgresql" else ["a", "c", "a\0b"]}
    np.testing.assert_allclose(engine.predict(fit.model, rows), [np.nan, 2, 1][: len(rows["g"])])


@pytest.fixture(scope="module")
def wide():
    rng = np.random.default_rng(0)
    columns = {f"x{at}": rng.normal(size=1100) for at in range(1100)}
    columns |= {"g": [f"level {at}" for at in range(1100)], "y": rng.normal(size=1100)}
    fit = Fitted(columns, features=[name for name in columns if name != "y"], penalty={"alpha": 1.0})
    # PostgreSQL keeps a row within 8 kB, so these are small integers.
    rows = {f"x{at}": rng.integers(-3, 4, 2).tolist() for at in range(1100)} | {"g": ["level 0", "level 999"]}
    return fit, rows


def test_thousands_of_coefficients_stay_within_limits_on_depth(engine, wide):
    fit, rows = wide
    types = {} if engine.name == "onnx" else {"types": dict.fromkeys(list(rows)[:-1], "SMALLINT")}
    np.testing.assert_allclose(engine.predict(fit.model, rows, **types), served(fit, rows), rtol=0, atol=1e-13)


def test_a_product_of_many_categories_stays_within_limits_on_nesting(engine):
    rng = np.random.default_rng(0)
    columns = {f"c{at}": rng.choice([None, "a"], 50).tolist() for at in range(10)}
    term = ":".join(columns)
    fit = Fitted(columns | {"y": rng.normal(size=50)}, features=[term], missing="impute", penalty={"alpha": 1.0})
    rows = {name: levels[:12] for name, levels in columns.items()}
    np.testing.assert_allclose(engine.predict(fit.model, rows), served(fit, rows), rtol=0, atol=1e-13)


def test_columns_of_narrow_and_decimal_types_are_computed_in_float64(database):
    rows = {"x": [1.5, 2.25], "z": [0.125, 3.5], "big": [2_000_000_000, 7]}
    types = {"x": "REAL", "z": "DECIMAL(6, 3)", "big": "INTEGER"}
    found = database.predict(fitted("powers").model, rows, types)
    assert_as_served(found, fitted("powers"), rows)


def test_text_is_compared_by_case_whatever_the_collation(database):
    if database.name == "postgresql":
        settings = "provider = icu, locale = 'und-u-ks-level2', deterministic = false"
        database.connection.execute(f"CREATE COLLATION IF NOT EXISTS nocase ({settings})")
    for missing, levels in (("drop", ["a", "b"]), ("impute", ["a", None])):
        fit = Fitted({"g": levels * 3, "y": [1.0, 2.0] * 3}, missing=missing)
        found = database.predict(fit.model, {"g": ["a", "A"]}, {"g": "TEXT COLLATE nocase"})
        np.testing.assert_allclose(found, [1, np.nan])


def test_dates_and_zones_are_read_in_utc(database):
    fit, moments = fitted("a date near 1970"), ["1970-01-02T03:04:05.678901+02:00", "1970-01-01 00:00:00Z"]
    zoned = "TEXT" if database.name == "sqlite" else "TIMESTAMPTZ"
    assert_as_served(database.predict(fit.model, {"sold": moments}, {"sold": zoned}), fit, {"sold": moments})
    days = {"sold": ["1970-01-03"]}
    assert_as_served(database.predict(fit.model, days, {"sold": "DATE"}), fit, days)


def test_nan_is_imputed_as_null_is(database):
    fit = Fitted({"x": [1.0, 2.0, 6.0, None], "y": [1.0, 2.0, 6.0, 3.0]}, missing="impute")
    np.testing.assert_allclose(database.predict(fit.model, {"x": [np.nan, None, 1.0]}), [3, 3, 1])


def test_sqlite_reads_numbers_in_text_and_never_makes_0_of_the_rest(sqlite_engine):
    columns, rows = {"x": [1.0, 2.0, 6.0], "y": [1.0, 2.0, 6.0]}, {"x": ["1.5", "4", "", "n/a", "5 ha"]}
    np.testing.assert_allclose(sqlite_engine.predict(Fitted(columns).model, rows), [1.5, 4, np.nan, np.nan, np.nan])
    imputing = Fitted(columns, missing="impute").model
    np.testing.assert_allclose(sqlite_engine.predict(imputing, rows), [1.5, 4, 3, np.nan, np.nan])
    assert np.isnan(sqlite_engine.predict(fitted("a date near 1970").model, {"sold": ["now", "2440000", ""]})).all()


def test_sqlite_finds_levels_that_its_own_parser_would_misread(sqlite_engine):
    doses = (np.random.default_rng(0).uniform(1, 2, 100) * 1e-300).tolist()
    fit = Fitted({"dose": doses, "y": np.arange(100.0)}, features=["C(dose)"])
    np.testing.assert_allclose(sqlite_engine.predict(fit.model, {"dose": doses}), range(100), atol=1e-9)


def test_sqlite_fails_on_a_column_that_the_table_lacks(sqlite_engine):
    with pytest.raises(sqlite3.OperationalError, match="no such column: z"):
        sqlite_engine.predict(fitted("numbers").model, {"x": [1.0], "big": [1]})


@pytest.mark.parametrize(
    ("dialect", "names"), [("sqlite", ("x", "X")), ("duckdb", ("x", "X")), ("postgresql", ("x" * 63, "x" * 64))]
)
def test_names_that_a_database_cannot_tell_apart_are_refused(dialect, names):
    fit = Fitted({names[0]: [1.0, 2, 3, 5], names[1]: [1.0, 0, 0, 2], "y": [1.0, 2, 4, 3]})
    assert "for the same column" in refusal(to_sql, fit.model, dialect)


def test_onnx_has_one_input_for_each_column(onnx_engine):
    inputs = onnx_engine.session(fitted("imputed").model).get_inputs()
    assert [each.name for each in inputs] == [column.name for column in fitted("imputed").model.inputs]
    assert {each.name for each in inputs if each.type != "tensor(double)"} == {"g", "h"}


def test_onnx_takes_no_other_number_for_a_boolean(onnx_engine):
    rows = new_rows("booleans and dates", 2) | {"flag": [1.0, 2.0]}
    assert np.isnan(onnx_engine.predict(fitted("booleans and dates").model, rows)).tolist() == [False, True]


def test_a_levels_usual_spellings_are_not_taken_for_the_average(engine):
    fit = Fitted({"city": ["Oslo", "Rome"] * 3, "y": [1.0, 3.0] * 3}, unseen="average")
    rows = {"city": ["OSLO", "rome", "Paris"]}
    np.testing.assert_allclose([engine.predict(fit.model, rows), served(fit, rows)], [[1, 3, 2]] * 2)


def test_log1p_keeps_the_digits_of_a_small_number_and_has_no_value_from_minus_one_down(engine):
    x = np.linspace(-0.9, 50, 30)
    fit = Fitted({"x": x, "y": 3 * np.log1p(x)}, features=["log1p(x)"], intercept=False)
    rows = {"x": [1e-20, -1e-17, 3e-9, 0.0, -0.999, 1e300, -1.0, -2.0]}
    expected = [*3 * np.log1p(rows["x"][:6]), np.nan, np.nan]
    np.testing.assert_allclose([engine.predict(fit.model, rows), served(fit, rows)], [expected] * 2, rtol=1e-14)
