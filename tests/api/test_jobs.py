import json

import pytest

from tests.api.helpers import HOUSES, ok, refused, start_endless_job, upload


def events(response):
    return (json.loads(line.removeprefix("data: ")) for line in response.iter_lines() if line.startswith("data: "))


def test_a_fit_is_accepted_and_can_be_waited_for(client):
    response = client.post("/fit", json={"dataset": upload(client), "target": "price"})
    assert ok(response, 202)["status"] == "queued"
    job = ok(client.get(response.headers["location"], params={"wait": 100}))
    assert (job["status"], job["progress"]["fraction"], job["error"]) == ("succeeded", 1, None)
    estimates = [row["estimate"] for row in ok(client.get(f"/models/{job['model_id']}"))["coefficients"]]
    assert estimates == pytest.approx([10, 2, 5])
    assert ok(client.get("/jobs/latest")) == ok(client.get("/jobs?status=succeeded"))["items"][0] == job
    refused(client.post(f"/jobs/{job['id']}/cancel"), 409, "succeeded")


def test_what_the_schema_shows_to_be_wrong_is_refused_at_once(client):
    refused(client.post("/fit", json={"dataset": upload(client), "target": "cost"}), 422, "cost")


def test_a_waited_fit_that_fails_answers_with_the_jobs_error(client):
    solver = {"method": "gd", "learning_rate": 1000}
    response = client.post(
        "/fit?wait=100", json={"dataset": upload(client, HOUSES), "target": "price", "solver": solver}
    )
    problem = refused(response, 422, "diverged")
    assert ok(client.get(response.headers["location"]))["error"]["detail"] == problem["detail"]


def test_a_stream_shows_progress_and_ends_with_the_job(client):
    job = start_endless_job(client)
    assert ok(client.get(f"/jobs/{job}?wait=0.05"))["status"] in ("queued", "running")
    with client.stream("GET", f"/jobs/{job}/events") as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        states = events(response)
        assert next(state for state in states if state["progress"]["epoch"])["status"] == "running"
        assert ok(client.post(f"/jobs/{job}/cancel"))["status"] == "cancelled"
        assert list(states)[-1]["status"] == "cancelled"


@pytest.mark.parametrize(("method", "rest"), [("GET", ""), ("GET", "/events"), ("POST", "/cancel")])
def test_an_unknown_job_is_not_found(client, method, rest):
    refused(client.request(method, f"/jobs/nothing{rest}"), 404, "job_not_found", "'nothing'")


def test_a_job_shows_its_models_warnings(client):
    dataset = upload(client, [*HOUSES, {"price": 1, "area": None, "rooms": 2}])
    job = ok(client.post("/fit?wait=100", json={"dataset": dataset, "target": "price"}))
    assert [warning["code"] for warning in job["warnings"]] == ["rows_dropped"]
    assert job["warnings"] == ok(client.get(f"/models/{job['model_id']}"))["warnings"]


def test_a_browser_stops_following_a_job_that_has_ended(client, server, page):
    job = ok(client.post("/fit", json={"dataset": upload(client), "target": "price"}), 202)["id"]
    page.goto(f"{server.url}/healthz")
    statuses = page.evaluate(
        """(path) => new Promise((resolve) => {
          const source = new EventSource(path), seen = [];
          source.onmessage = (event) => seen.push(JSON.parse(event.data).status);
          let endings = 0;
          source.onerror = () => (source.readyState === EventSource.CLOSED || ++endings > 1) && resolve(seen);
        })""",
        f"/jobs/{job}/events",
    )
    assert statuses.index("succeeded") == len(statuses) - 1
