import json
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect

from tests.api.helpers import HOUSES_CSV, ITS_PRICE, fit, ok, upload
from tests.conftest import FITLINE

DOCUMENT = Path(__file__).parents[2] / "openapi" / "openapi.json"
CANCEL = "/jobs/{id}/cancel"  # It has no example, since it needs the id of a job that has not ended.


def test_the_committed_document_is_current(client):
    printed = subprocess.check_output([*FITLINE, "openapi"], text=True)
    assert DOCUMENT.read_text() == printed, "run: fitline openapi > openapi/openapi.json"
    assert ok(client.get("/openapi.json")) == json.loads(printed)


def execute(page, block):
    """Presses an operation's Execute button, and returns the service's answer."""
    with page.expect_response(lambda response: response.request.resource_type == "fetch", timeout=100_000) as answer:
        block.locator("button.execute").click()
    expect(block.locator(".live-responses-table tbody .response-col_status")).to_contain_text(
        str(answer.value.status), timeout=30_000
    )
    return answer.value


def expand(page, method, path):
    block = page.locator(f".opblock-{method}").filter(has=page.locator(f'[data-path="{path}"]'))
    block.locator(".opblock-summary-control").click()
    return block


def example_requests(document):
    """Each example, in the order in which Swagger UI shows them."""
    tags = [tag["name"] for tag in document["tags"]]
    operations = [(path, *each) for path, methods in document["paths"].items() for each in methods.items()]
    for path, method, operation in sorted(operations, key=lambda each: tags.index(each[2]["tags"][0])):
        if path == CANCEL:
            continue
        given = {"path": {}, "query": {}}
        for parameter in operation.get("parameters", ()):
            if "examples" in parameter:
                given[parameter["in"]][parameter["name"]] = next(iter(parameter["examples"].values()))["value"]
        request = {"method": method, "url": path.format(**given["path"]), "params": given["query"]}
        content = operation.get("requestBody", {}).get("content", {}).values()
        bodies = [media["example"] for media in content if "example" in media]
        bodies += [example["value"] for media in content for example in media.get("examples", {}).values()]
        assert bodies or not content, f"Swagger UI would make up a body for {path}"
        for body in bodies or [None]:
            yield request | {"content" if isinstance(body, str) else "json": body}


@pytest.fixture
def fresh(start_server):
    """An empty service, with the folder that the example of an external dataset names."""
    server = start_server("--store", "memory", data_roots="data")
    (server.folder / "data/sales").mkdir(parents=True)
    pq.write_table(pa.table({"units": [3, 5]}), server.folder / "data/sales/part-0.parquet")
    return server


def test_every_example_succeeds_when_tried_from_the_top_down(fresh):
    requests = list(example_requests(ok(fresh.client.get("/openapi.json"))))
    assert {"/datasets/external", "/fit", "/models/import"} <= {request["url"] for request in requests}
    for request in requests:
        response = fresh.client.request(**request)
        assert response.is_success, f"{request}: {response.text}"


def test_the_examples_that_build_on_one_another_succeed_as_the_page_fills_them_in(fresh, page):
    """The page sends only a route's first example. Pressing every route's button would take minutes."""
    routes = [
        ("post", "/datasets"),
        ("post", "/datasets/external"),
        ("post", "/fit"),
        ("post", "/models/import"),
        ("post", "/models/compare"),
        ("put", "/models/{id}/names/{name}"),
    ]
    page.goto(f"{fresh.url}/docs")
    places = []
    for method, path in routes:
        block = expand(page, method, path)
        places.append(block.evaluate("block => [...document.querySelectorAll('.opblock')].indexOf(block)"))
        answer = execute(page, block)
        assert answer.ok, f"{path}: {answer.text()}"
        block.locator(".opblock-summary-control").click()
    assert places == sorted(places)


def test_a_file_is_uploaded_fitted_and_predicted_from_with_a_key(start_server, page):
    page.goto(f"{start_server('--store', 'memory', api_key='sesame').url}/docs")
    page.get_by_role("button", name="Authorize").click()
    page.locator(".modal-ux input").fill("sesame")
    page.locator(".modal-ux button.authorize").click()
    page.locator(".modal-ux .btn-done").click()

    block = expand(page, "post", "/datasets")
    block.get_by_label("Request content type").select_option("multipart/form-data")
    file = {"name": "houses.csv", "mimeType": "text/csv", "buffer": HOUSES_CSV.encode()}
    block.locator("input[type=file]").set_input_files(file)
    assert execute(page, block).json()["n_rows"] == 6
    assert execute(page, expand(page, "post", "/fit")).json()["status"] == "succeeded"
    (price,) = execute(page, expand(page, "post", "/models/{id}/predict")).json()["predictions"]
    assert round(price) == ITS_PRICE


def test_generated_requests_get_no_5xx_and_no_answer_off_its_schema(start_server):
    # Low limits keep generated fits and tables short.
    server = start_server("--store", "memory", max_epochs=1000, max_synthetic_cells=100_000)
    fit(server.client, upload(server.client, name="houses"), name="prices")
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json", "--checks", checks]
    options = ["--seed", "1", "--max-examples", "10", "--phases", "examples,fuzzing", "--suppress-health-check", "all"]
    run = subprocess.run([*command, *options], cwd=server.folder, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert [line for line in server.log() if line["level"] == "error"] == []


def test_the_document_avoids_what_generators_misread():
    """.ci/check-clients runs the generators themselves."""
    document = json.loads(DOCUMENT.read_text())
    schemas = document["components"]["schemas"]
    assert not [
        field for each in schemas.values() for field in each.get("properties", {}).values() if "default" in field
    ]
    assert schemas["FitRequest"]["required"] == ["dataset"]
    assert schemas["FitRequest"]["properties"]["seed"]["description"] == "Default: `0`."
    assert "fraction" in schemas["Progress"]["required"]
    bodies = [
        each["requestBody"] for path in document["paths"].values() for each in path.values() if "requestBody" in each
    ]
    known = {"application/json", "multipart/form-data", "application/octet-stream"}
    assert {media_type for body in bodies for media_type in body["content"]} == known
