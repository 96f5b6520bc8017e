"""The library gives what the service gives, with no service."""

import io
import json
import os
import pickle
import re
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf

import fitline
from fitline.client import Client
from fitline.errors import ConflictError, InvalidError, TooLargeError


def saved(frame, path, write):
    write(frame, path)
    return path


KINDS = {
    "pandas": lambda frame, _: frame,
    "named index": lambda frame, _: frame.rename_axis("house"),
    "polars": lambda frame, _: pl.from_pandas(frame),
    "arrow": lambda frame, _: pa.table(frame),
    "arrow in batches": lambda frame, _: pa.Table.from_batches(pa.table(frame).to_batches(7)),
    "records": lambda frame, _: frame.to_records(index=False),
    "columns": lambda frame, _: frame.to_dict("list"),
    "rows": lambda frame, _: frame.to_dict("records"),
    "a few rows": lambda frame, _: frame.head(12).to_dict("records"),
    "bytes": lambda frame, _: frame.to_csv(index=False, sep=";", decimal=",").encode(),
    "csv": lambda frame, folder: str(saved(frame, folder / "houses.csv.gz", pd.DataFrame.to_csv)),
    "parquet": lambda frame, folder: saved(frame, folder / "houses.parquet", pd.DataFrame.to_parquet),
}


def assert_same_model(ours, service, theirs):
    assert ours.coefficients == theirs.coefficients
    assert ours.metrics == service.metrics(theirs)
    assert ours.summary() == service.summary(theirs)
    for field in ("inputs", "n_rows", "rows_dropped", "training", "warnings", "estimates", "target_column"):
        assert getattr(ours, field) == getattr(theirs, field), field


def assert_same_table(ours, theirs):
    assert type(ours) is type(theirs)
    assert ours.equals(theirs) if hasattr(ours, "equals") else np.array_equal(ours, theirs)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_table_gives_the_services_very_numbers(kind, service, houses, tmp_path):
    table = KINDS[kind](houses, tmp_path)
    options = {"validation": {"dataset": table}}
    ours = fitline.fit(table, "price", on_warning=lambda _: None, **options)
    theirs = service.fit(table, "price", **options)
    assert_same_model(ours, service, theirs)
    asked = {"interval": "prediction", "level": 0.9, "explain": True}
    assert_same_table(ours.predict(table, **asked), service.predict(theirs, table, **asked))
    assert ours.evaluate(table) == service.evaluate(theirs, table)


@pytest.mark.parametrize(
    "options",
    [
        {"features": ["poly(area, 2)", "log(area):city"], "covariance": {"type": "HC3"}, "validation": {"folds": 5}},
        {"penalty": {"alpha": "cv", "l1_ratio": 1}, "validation": {"fraction": 0.2}, "seed": 3},
        {"solver": {"method": "gd", "optimizer": "adam", "epochs": 20}, "weights": {"column": "rooms"}},
    ],
)
def test_options_mean_what_they_mean_to_the_service(options, service, houses):
    ours = fitline.fit(houses, "log(price)", on_warning=lambda _: None, **options)
    theirs = service.fit(houses, "log(price)", **options)
    assert_same_model(ours, service, theirs)
    assert ours.history() == service.history(theirs)
    assert ours.diagnostics() == service.diagnostics(theirs)
    assert ours.export("sql", dialect="duckdb") == service.export(theirs, "sql", dialect="duckdb")


def test_arrays_of_several_batches_with_their_target_apart(service):
    random = np.random.default_rng(1)
    x = random.normal(size=(140_000, 3))
    y = x @ [1, 2, 3] + random.normal(size=len(x))
    ours = fitline.fit(x, y)
    theirs = service.fit(x, y)
    assert_same_model(ours, service, theirs)
    assert_same_table(ours.predict(x), service.predict(theirs, x))
    # BLAS sums a long vector on as many threads as this process has, and on one in the service.
    assert ours.evaluate(x, y).mse == pytest.approx(service.evaluate(theirs, x, y).mse, rel=1e-14)


@pytest.mark.parametrize("convert", [lambda frame: frame, pa.table], ids=["pandas", "arrow"])
def test_pandas_own_types_are_read_although_their_ipc_could_not_be(convert, service, houses):
    months = pd.period_range("2020-01", periods=2, freq="M")
    frame = houses.assign(size=pd.cut(houses["area"], [0, 100, 200]), season=months[[0, 1] * 45])
    table = convert(frame.astype({"season": "category"}))
    ours = fitline.fit(table, "price", on_warning=lambda _: None)
    theirs = service.fit(table, "price")
    assert "size[(100, 200]]" in ours.estimates
    assert_same_model(ours, service, theirs)
    assert_same_table(ours.predict(table), service.predict(theirs, table))


def test_an_open_file_a_pipe_and_one_row(houses):
    text = houses.to_csv(index=False).encode()
    model = fitline.fit(io.BytesIO(text), "price")
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb"):
        with os.fdopen(writing, "wb") as pipe:
            pipe.write(text)
        assert fitline.fit(f"/dev/fd/{reading}", "price").estimates == model.estimates
    terms = model.estimates
    expected = terms["(Intercept)"] + 100 * terms["area"] + 2 * terms["rooms"] + terms["city[Oslo]"]
    assert model.predict({"area": 100, "rooms": 2, "city": "Oslo"}) == {"prediction": pytest.approx(expected)}


def test_a_column_named_read_does_not_make_a_frame_a_file(houses):
    assert "read" in fitline.fit(houses.rename(columns={"area": "read"}), "price").estimates


def test_coefficients_convert_to_frames_and_agree_with_statsmodels(houses):
    coefficients = fitline.fit(houses, "price", features=["area", "rooms"]).coefficients
    truth = smf.ols("price ~ area + rooms", houses).fit()
    for frame in (pd.DataFrame(coefficients), pl.DataFrame(coefficients), coefficients.to_pandas().reset_index()):
        assert list(frame["term"]) == ["(Intercept)", "area", "rooms"]
        np.testing.assert_allclose(frame["estimate"], truth.params)
        np.testing.assert_allclose(frame["std_error"], truth.bse)
    penalised = fitline.fit(houses, "price", penalty={"alpha": 1}).coefficients
    assert penalised.to_pandas()["p_value"].dtype == np.float64


def test_a_model_is_saved_loaded_pickled_and_deployed(service, houses, tmp_path):
    model = fitline.fit(houses, "price")
    expected = model.predict(houses, interval="confidence")
    model.save(tmp_path / "prices.json")
    deployed = service.import_model(model, name="from-the-library")
    assert service.predict("from-the-library", houses, interval="confidence").equals(expected)
    for copy in (
        fitline.load(tmp_path / "prices.json"),
        fitline.load(service.export(deployed)),
        pickle.loads(pickle.dumps(model)),
    ):
        assert copy.predict(houses, interval="confidence").equals(expected)
        with pytest.raises(ConflictError, match="training rows"):
            copy.diagnostics()
    model.save(tmp_path / "prices.sql")
    with closing(sqlite3.connect(":memory:")) as database:
        houses.to_sql("houses", database)
        found = database.execute(f"SELECT {(tmp_path / 'prices.sql').read_text()} FROM houses").fetchall()
    np.testing.assert_allclose(np.ravel(found), expected["prediction"])


def test_diagnostics_are_of_the_rows_as_they_were_fitted(houses):
    columns = {name: houses[name].to_numpy(copy=True) for name in ("area", "price")}
    model = fitline.fit(columns, "price")
    before = model.diagnostics()
    columns["price"][:10] = 0
    assert model.diagnostics() == before


@pytest.mark.parametrize(
    "call",
    [
        lambda fit, houses: fit(houses, "prise"),
        lambda fit, houses: fit(houses, "price", folds=5),
        lambda fit, houses: fit(houses, "price", solver={"method": "gd", "epochs": 0}),
        lambda fit, houses: fit(houses, "price", penalty={"alpha": float("nan")}),
        lambda fit, houses: fit(houses, "price", read={"decimal": "dot"}),
        lambda fit, houses: fit(houses.head(0), "price"),
        lambda fit, houses: fit(houses, [1.0, 2.0]),
    ],
)
def test_refusals_are_the_clients(call, service, houses):
    found = []
    for fit in (fitline.fit, service.fit):
        with pytest.raises(InvalidError) as raised:
            call(fit, houses)
        found.append((raised.value.code, raised.value.detail))
    assert found[0] == found[1]


def test_warnings_are_the_clients_and_point_at_the_callers_line(server, houses):
    houses.loc[0, "area"] = None
    theirs = []
    with Client(server.url, api_key="", on_warning=theirs.append) as client:
        client.predict(client.fit(houses, "price"), houses.assign(area=1e4))
    with pytest.warns(fitline.FitlineWarning) as ours:
        fitline.fit(houses, "price").predict(houses.assign(area=1e4))
    assert [each.message.code for each in ours] == ["rows_dropped", "extrapolation"]
    assert [each.message.message for each in ours] == [notice.message for notice in theirs]
    assert {each.filename for each in ours} == {__file__}


def test_progress_goes_to_a_function(houses):
    seen = []
    fitline.fit(houses, "price", solver={"method": "gd"}, progress=seen.append)
    fractions = [progress.fraction for progress in seen]
    assert len(set(fractions)) > 1
    assert fractions == sorted(fractions)


def test_a_limit_is_set_by_the_variable_that_its_message_names(houses, monkeypatch):
    monkeypatch.setenv("FITLINE_MAX_ROWS", "10")
    with pytest.raises(TooLargeError, match="FITLINE_MAX_ROWS"):
        fitline.fit(houses, "price")


def test_imports_are_lazy_and_a_fit_needs_no_file_process_or_socket():
    script = """if True:
        import sys
        import fitline
        assert not {"numpy", "pydantic", "pyarrow"} & sys.modules.keys()
        assert "fit" in dir(fitline) and not hasattr(fitline, "fits")
        model = fitline.load({"intercept": 1, "coefficients": {"x": 2}})
        assert model.predict({"x": 3}) == {"prediction": 7}
        assert "numba" not in sys.modules

        table = {"x": [1, 2, 3, 4], "y": [1, 3, 2, 5]}
        fitline.fit(table, "y")
        assert not {"fastapi", "sqlalchemy", "sklearn", "fitline.store"} & sys.modules.keys()
        events = set()
        sys.addaudithook(lambda event, _: events.add("fork" if "fork" in event else event.partition(".")[0]))
        fitline.fit(table, "y").predict(table)
        assert not events & {"tempfile", "subprocess", "socket", "fork"}, events
    """
    subprocess.run([sys.executable, "-c", script], check=True, timeout=300)


def test_a_way_out_is_worded_as_a_keyword_that_works():
    table = b"day,y\n01/02/2024,1\n03/04/2024,2\n05/06/2024,4\n"
    with pytest.raises(InvalidError, match=r'read=\{"date_order": "dmy"\}') as raised:
        fitline.fit(table, "y", features=["day"], on_warning=lambda _: None)
    assert "?" not in str(raised.value)
    model = fitline.fit(table, "y", features=["day"], read={"date_order": "dmy"})
    with pytest.raises(InvalidError, match='with invalid="null"'):
        model.predict({"day": None})


def test_predictions_do_not_ignore_a_read_option_that_training_settled(houses):
    with pytest.raises(InvalidError, match="training data decides"):
        fitline.fit(houses, "price").predict(houses, read={"spellings": "keep"})


def test_the_report_shows_what_the_services_does(service, houses, tmp_path):
    def contents(page):
        return json.loads(re.search('id="contents">(.*?)</script>', page)[1])

    options = {"validation": {"dataset": houses.tail(30)}}
    ours, other = (fitline.fit(houses.head(60), formula, **options) for formula in ("price ~ .", "price ~ area"))
    theirs = contents(service.report(service.fit(houses.head(60), "price ~ .", **options)))
    ours.save(tmp_path / "report.html")
    shown = contents((tmp_path / "report.html").read_text("utf-8"))
    assert shown | {"model": ""} == theirs | {"id": None, "model": ""}
    assert dict(contents(ours.report(beside=other))["beside"][0]["estimates"]) == other.estimates
    with pytest.raises(ConflictError, match="training rows"):
        fitline.load(ours).report()
