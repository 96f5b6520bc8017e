import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.api.helpers import ONE_HOUSE, eventually, fit, ok

PREDICT = {"method": "POST", "route": "/models/{id}/predict"}


def scrape(client):
    """Gives a function that adds up the samples with a name and these labels."""
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    return lambda name, **labels: sum(
        sample.value for sample in samples if sample.name == name and labels.items() <= sample.labels.items()
    )


def test_health_and_readiness_answer(client):
    assert ok(client.get("/healthz?probe=1")) == ok(client.get("/readyz")) == {"status": "ok"}
    assert client.head("/healthz").status_code == 200


def test_requests_rows_and_jobs_are_counted(client):
    before = scrape(client)
    model = fit(client)
    for rows in (ONE_HOUSE["rows"] * 3, ONE_HOUSE, [{}]):
        client.post(f"/models/{model}/predict", json=rows)
    after = scrape(client)

    def growth(name, **labels):
        return after(name, **labels) - before(name, **labels)

    assert growth("fitline_requests_total", **PREDICT, status="200") == 2
    assert growth("fitline_requests_total", **PREDICT, status="422") == 1
    assert growth("fitline_request_duration_seconds_bucket", **PREDICT, le="+Inf") == 3
    assert growth("fitline_request_duration_seconds_sum", **PREDICT) > 0
    assert growth("fitline_rows_predicted_total") == 4
    assert growth("fitline_jobs_total", status="succeeded") == 1
    assert after("fitline_store_up") == 1


def test_labels_hold_nothing_that_a_client_chose(client):
    client.get("/models/chosen-by-a-client")
    client.request("PROPFIND", "/chosen-by-a-client")
    metrics = client.get("/metrics").text
    assert "chosen" not in metrics
    assert "PROPFIND" not in metrics
    assert "fitline_queue_depth " in metrics


def test_counts_add_up_over_workers(start_server):
    server = start_server("--workers", 2)
    eventually(lambda: sum("url" in line for line in server.log()) == 2)
    model, workers, sent = fit(server.client), set(), []

    def both_have_predicted():
        with httpx.Client(base_url=server.url, trust_env=False) as client:
            sent.append(client.post(f"/models/{model}/predict", json=ONE_HOUSE).raise_for_status())
        workers.add(sent[-1].headers["x-request-id"].partition("-")[0])
        return len(workers) == 2

    eventually(both_have_predicted)
    eventually(lambda: scrape(server.client)("fitline_rows_predicted_total") == len(sent))
    assert scrape(server.client)("fitline_requests_total", **PREDICT) == len(sent)
    assert server.stop() == 0


def test_refusals_are_logged_under_their_request_id_and_good_predictions_are_not(server, client, model):
    good = client.post(f"/models/{model}/predict", json=ONE_HOUSE).headers["x-request-id"]
    client.post(f"/models/{model}/predict", json=[{}], headers={"X-Request-ID": "from-the-proxy"})
    (line,) = eventually(lambda: [line for line in server.log() if line.get("request_id") == "from-the-proxy"])
    assert (line["method"], line["path"], line["status"]) == ("POST", f"/models/{model}/predict", 422)
    assert good not in [line.get("request_id") for line in server.log()]
    assert " " not in client.get("/healthz", headers={"X-Request-ID": "a b"}).headers["x-request-id"]
