"""The client's methods, against a real service."""

import pickle
import sqlite3
import threading
import warnings
from contextlib import closing

import numpy as np
import pytest
import statsmodels.formula.api as smf

from fitline.client import Client, FitlineError, FitlineWarning
from fitline.client.methods import base
from fitline.errors import ConflictError, InvalidError, NotFoundError
from fitline.schemas.fit import Covariance

ENDLESS = {"method": "gd", "optimizer": "adam", "batch_size": 1, "epochs": 10_000_000, "tolerance": 0}


def test_options_are_taken_as_dicts_types_and_numpy_values(fitline, houses):
    model = fitline.fit(
        houses.assign(w=np.arange(1, 91)),
        "price",
        features=houses.columns[:1],
        weights={"column": "w"},
        covariance=Covariance(type="HC3"),
        seed=np.int64(3),
    )
    reference = smf.wls("price ~ area", houses, weights=np.arange(1, 91)).fit(cov_type="HC3")
    assert [each.std_error for each in model.coefficients] == pytest.approx(reference.bse.tolist())
    assert model.spec.seed == 3


def test_a_second_table_validates(fitline, houses):
    model = fitline.fit(houses[:60], "price", validation={"dataset": houses[60:]})
    assert fitline.metrics(model).validation.mse == pytest.approx(fitline.evaluate(model, houses[60:]).mse)


def test_a_synthetic_fit_has_a_history_and_diagnostics(fitline):
    dataset = fitline.synthetic("linear", "client.plane", n_rows=500, n_features=2, noise=0.01)
    model = fitline.fit("client.plane", "y", solver={"method": "gd"})

    assert model.estimates == pytest.approx(dataset.truth, abs=0.01)
    assert fitline.history(model).train_loss[-1] == pytest.approx(fitline.evaluate(model, dataset).mse)
    assert fitline.diagnostics(model).vif == pytest.approx({"x1": 1, "x2": 1}, abs=0.05)
    assert fitline.rows(dataset, 498).num_rows == 2
    assert fitline.health().status == "ok"
    fitline.delete_dataset(dataset)
    with pytest.raises(NotFoundError):
        fitline.dataset(dataset)


def test_parquet_is_registered_where_it_lies(start_server, houses, prices, tmp_path):
    houses.to_parquet(file := tmp_path / "houses.parquet")
    with Client(start_server(data_roots=tmp_path).url) as client:
        assert client.register(str(file), "outside").uri.endswith("houses.parquet")
        assert client.fit("outside", "price").estimates == pytest.approx(prices.estimates)


def test_the_summary_report_and_exports_describe_the_model(fitline, prices):
    row = {"area": 100, "city": "Tromsø"}
    expected = fitline.predict(prices, row)

    assert "city[Tromsø]" in fitline.summary(prices)
    assert "<html" in fitline.report(prices)
    assert fitline.import_model(fitline.export(prices), "client-copy").id != prices.id
    assert fitline.predict("client-copy", row) == expected
    with closing(sqlite3.connect(":memory:")) as database:
        query = f"select {fitline.export(prices, 'sql').decode()} from (select :area as area, :city as city)"
        assert database.execute(query, row).fetchone()[0] == pytest.approx(expected["prediction"])


def test_a_name_moves_and_rolls_back(fitline, houses):
    name = "größe_東京.v1"
    old, new = (fitline.fit(houses, "price", name=name, features=[feature]) for feature in ("area", "city"))

    assert [each.id for each in fitline.models(name=name)] == [new.id, old.id]
    assert fitline.give_name(old, name).names == [name]
    assert fitline.model(name).id == old.id
    with pytest.raises(ConflictError):
        fitline.delete_model(old)
    fitline.remove_name(old, name)
    fitline.delete_model(old)
    assert list(fitline.models(dataset=old.dataset_id)) == []


@pytest.mark.parametrize("suffix", ["?force=true", "#", "%00", " ", "/", "/names/client-kept", "/../client-kept"])
def test_a_name_cannot_turn_into_another_request(fitline, prices, suffix):
    fitline.give_name(prices, "client-kept")
    with pytest.raises((NotFoundError, InvalidError)):
        fitline.delete_model(f"client-kept{suffix}")
    assert fitline.model("client-kept").id == prices.id


def test_lists_follow_their_pages(fitline, monkeypatch):
    monkeypatch.setattr(base, "_PAGE_SIZE", 2)
    made = [fitline.synthetic("linear", n_rows=3).id for _ in range(5)]
    assert [each.id for each in fitline.datasets(limit=5)] == made[::-1]
    assert [each.id for each in fitline.datasets()][:5] == made[::-1]


def test_progress_is_reported_and_an_interruption_cancels_the_job(fitline, houses):
    seen = []

    def interrupt_once_under_way(job):
        seen.append(job)
        if job.progress.epoch:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fitline.fit(houses, "price", solver=ENDLESS, progress=interrupt_once_under_way)
    assert fitline.job(seen[-1]).status == "cancelled"
    assert next(fitline.jobs(status="cancelled")).id == seen[-1].id


def test_a_submitted_job_can_be_awaited_or_cancelled(fitline, houses, prices):
    assert fitline.wait(fitline.submit(houses, "price").id).estimates == prices.estimates
    job = fitline.submit(houses, "price", solver=ENDLESS)
    assert not fitline.job(job, wait=0.05).finished
    assert fitline.cancel(job).status == "cancelled"
    with pytest.raises(ConflictError, match="was cancelled"):
        fitline.wait(job)


def test_a_wait_outlasts_a_restart_of_the_service(start_server, houses, prices):
    server = start_server()
    with Client(server.url) as client:
        job = client.submit(houses, "price")
        server.kill()
        (restart := threading.Thread(target=server.start)).start()
        try:
            assert client.wait(job).estimates == prices.estimates
        finally:
            restart.join()


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        ({"features": ["aera"]}, "unknown_column", "aera"),
        ({"penalti": {}}, "invalid_request", "penalti: Unknown field"),
        ({"solver": {"method": "gd", "learning_rate": float("nan")}}, "invalid_request", "learning_rate"),
        ({"solver": {"method": "gd", "learning_rate": 1e6}}, "diverged", "learning rate"),
    ],
)
def test_a_refused_or_failed_fit_raises_its_problem_and_leaves_no_upload(fitline, houses, options, code, words):
    before = list(fitline.datasets(limit=1))
    with pytest.raises(InvalidError, match=words) as raised:
        fitline.fit(houses, "price", **options)
    assert (raised.value.status, raised.value.code) == (422, code)
    assert list(fitline.datasets(limit=1)) == before


def test_a_failed_fit_keeps_a_dataset_that_it_did_not_upload(fitline, houses):
    dataset = fitline.upload(houses)
    with pytest.raises(InvalidError):
        fitline.fit(dataset, "absent")
    assert fitline.dataset(dataset) == dataset


@pytest.mark.parametrize("data", ["absent.csv", "folder/absent"])
def test_a_mistyped_path_is_not_called_a_dataset_alone(fitline, data):
    with pytest.raises(NotFoundError, match=f"no file or dataset '{data}'"):
        fitline.fit(data, "price")


def test_warnings_point_at_the_caller_and_are_filtered_by_code(server, fitline, houses, prices):
    mansion = {"area": 5000, "city": "Oslo"}
    with pytest.warns(FitlineWarning) as caught:
        fitline.predict(prices, mansion)
    assert [(each.message.code, each.filename) for each in caught] == [("extrapolation", __file__)]
    with pytest.warns(FitlineWarning, match="collinear.*twice"):
        fitline.fit(houses.assign(twice=2 * houses["area"]), "price")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "extrapolation", FitlineWarning)
        fitline.predict(prices, mansion)

    notices = []
    with Client(server.url, on_warning=notices.append) as client:
        for format in ("csv", "json"):
            client.predict_as(format, prices, mansion)
    assert [notice.code for notice in notices] == ["extrapolation"] * 2


def test_the_address_and_key_come_from_the_environment(start_server, monkeypatch):
    server = start_server(api_key="secret", predict_key="lesser")
    monkeypatch.setenv("FITLINE_URL", server.url.removeprefix("http://") + "/")
    monkeypatch.setenv("FITLINE_API_KEY", "secret\n")
    with Client() as client:
        assert list(client.datasets()) == []
    for key, status, code in [("", 401, "unauthorized"), ("lesser", 403, "forbidden")]:
        with Client(api_key=key) as client, pytest.raises(FitlineError) as raised:
            client.synthetic("linear")
        copy = pickle.loads(pickle.dumps(raised.value))  # As when it leaves a process pool.
        assert (copy.status, copy.code) == (status, code)


def test_a_name_takes_another_target_only_by_force(fitline, houses):
    prices = fitline.fit(houses, "price", name="client-meaning")
    with pytest.raises(ConflictError, match="force=True"):
        fitline.fit(houses, "log(price)", name="client-meaning")
    logged = fitline.fit(houses, "log(price)", name="client-meaning", force=True)
    assert logged.names == fitline.give_name(prices, "client-meaning", force=True).names == ["client-meaning"]


@pytest.mark.parametrize(
    ("column", "target", "transform"),
    [("y", "log(y)", np.log), ("y (kr)", "sqrt( `y (kr)` )", np.sqrt), ("log(y)", "log(y)", np.asarray)],
)
def test_a_transformed_target_is_scored_on_the_values_of_its_column(fitline, houses, column, target, transform):
    model = fitline.fit(houses[["area", "price"]].rename(columns={"price": column}), target)
    reference = smf.ols("y ~ area", houses.assign(y=transform(houses["price"]))).fit()
    for features, values in [(houses[["area"]], houses["price"]), (houses["area"].to_numpy(), list(houses["price"]))]:
        assert fitline.evaluate(model, features, values).r2 == pytest.approx(reference.rsquared)


def test_a_dataset_can_ask_for_a_name_only_if_it_is_free(fitline):
    table = {"x": [1, 2], "y": [3, 5]}
    first = fitline.upload(table, "only-once", if_name_free=True, idempotency_key="only-once")
    assert fitline.upload(table, "only-once", if_name_free=True, idempotency_key="only-once").id == first.id
    for store in (
        lambda: fitline.upload(table, "only-once", if_name_free=True),
        lambda: fitline.synthetic("linear", "only-once", if_name_free=True),
        lambda: fitline.register("data/sales", "only-once", if_name_free=True),
    ):
        with pytest.raises(ConflictError, match=first.id) as raised:
            store()
        assert raised.value.code == "name_taken"
    assert fitline.dataset("only-once").id == first.id
    with pytest.raises(InvalidError, match="needs a name"):
        fitline.upload(table, if_name_free=True)
