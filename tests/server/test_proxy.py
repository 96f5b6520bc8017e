"""The service under a path prefix, behind a real nginx."""

import os
import re
import shutil
import socket
import subprocess
from contextlib import closing
from pathlib import Path
from urllib.parse import urljoin

import httpx
import pytest

from fitline.client import Client
from tests.api.helpers import HOUSES, HOUSES_CSV, ITS_PRICE, ONE_HOUSE, eventually, fit, ok, upload
from tests.api.test_openapi import execute, expand
from tests.api.test_serve import is_listening
from tests.conftest import Server
from tests.console.using import choose, press, set_fields
from tests.console.watching import expect, without_errors

MANUAL = Path(__file__).parents[2] / "docs" / "operations.md"
CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    {temporary_paths}
    server {{
        listen 127.0.0.1:{port};
        {manuals_location}
        location /kept/ {{ proxy_pass {with_setting}; }}
        location /untold/ {{ proxy_pass {plain}/; }}
    }}
}}
"""


@pytest.fixture(scope="module")
def with_setting(tmp_path_factory):
    with closing(Server(tmp_path_factory.mktemp("server"), store="memory", root_path="kept/")) as server:
        yield server.start()


@pytest.fixture(scope="module")
def proxy(tmp_path_factory, server, with_setting):
    """Its URL. /fitline/ is set up as the manual says, /kept/ stays on the path, and /untold/ is taken off unsaid."""
    nginx = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    if nginx is None:
        pytest.skip("nginx is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (location,) = re.findall(r"```nginx\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    folder = tmp_path_factory.mktemp("nginx")
    (folder / "nginx.conf").write_text(
        CONFIG.format(
            port=port,
            temporary_paths=" ".join(f"{kind}_temp_path {kind};" for kind in kinds),
            manuals_location=location.replace("http://127.0.0.1:8000", server.url),
            with_setting=with_setting.url,
            plain=server.url,
        )
    )
    with subprocess.Popen([nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            eventually(lambda: is_listening(port), 20)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


@pytest.mark.parametrize("prefix", ["/fitline", "/kept"])
def test_locations_and_the_documents_server_lead_through_the_proxy(proxy, prefix):
    with httpx.Client(base_url=proxy + prefix, trust_env=False, timeout=120) as client:

        def follow(response):
            return ok(client.get(urljoin(proxy, response.headers["location"])))

        dataset = follow(client.post("/datasets", json=HOUSES))["id"]
        model = follow(client.post("/fit?wait=100", json={"dataset": dataset, "target": "price"}))["model_id"]
        exported = client.get(f"/models/{model}/export?format=json").content
        assert follow(client.post("/models/import", content=exported))["spec"]["target"] == "price"
        assert ok(client.get("/openapi.json"))["servers"] == [{"url": prefix}]


@pytest.mark.parametrize("prefix", ["/fitline", "/kept/"])
def test_the_python_client_works(proxy, prefix):
    with Client(proxy + prefix) as client:
        model = client.fit(client.upload(HOUSES), target="price")
        assert client.predict(model, ONE_HOUSE["rows"]) == [{"prediction": pytest.approx(ITS_PRICE)}]


@pytest.mark.parametrize("prefix", ["/fitline", "/untold"])
def test_swagger_ui_calls_through_the_proxy(proxy, page, prefix):
    page.goto(f"{proxy}{prefix}/docs")
    answer = execute(page, expand(page, "get", "/healthz"))
    assert (answer.url, answer.status) == (f"{proxy}{prefix}/healthz", 200)


def test_the_console_fits_names_and_shows_a_report(proxy, page):
    with without_errors(page):
        page.goto(f"{proxy}/fitline")
        choose(page, HOUSES_CSV, "behind-a-proxy.csv")
        set_fields(page, Predict="price", Check_it_on="null")
        press(page, "Fit the model")
        press(page, "Predict")
        expect(page.locator(".answer")).to_be_visible()
        set_fields(page, Name="proxied")
        press(page, "Promote")
        expect(page.locator("#use")).to_contain_text("answers at /fitline/models/proxied/predict")
        report = page.get_by_role("link", name="Open the report").get_attribute("href")
        page.get_by_role("link", name="Watch it").click()
        page.reload()
        expect(page.locator("#holder")).to_contain_text("answers at /fitline/models/proxied/predict")
        page.goto(report)
        expect(page.locator(".js-plotly-plot").first).to_be_visible()


def test_with_the_setting_a_path_is_served_with_or_without_the_prefix(with_setting):
    client = with_setting.client
    model = fit(client, upload(client))
    for prefix in ("", "/kept") * 5:  # Often enough to reach the shortcut.
        assert ok(client.post(f"{prefix}/models/{model}/predict", json=ONE_HOUSE))["model_id"] == model
    assert client.get("/kept").headers["location"] == "/kept/"
    assert "error" in client.get("/kept/v2/models/none").json()
    assert client.get("/keptx/models").status_code == 404


@pytest.mark.parametrize(
    ("forwarded", "prefix"),
    [("/a/", "/a"), ("/a, /b", "/a/b"), ("/", ""), ("//other.example", ""), ("/\\other.example", ""), ("/a/../", "")],
)
def test_a_forwarded_prefix_is_only_ever_a_path(client, forwarded, prefix):
    response = client.post("/datasets", json=HOUSES, headers={"X-Forwarded-Prefix": forwarded})
    assert response.headers["location"] == f"{prefix}/datasets/{ok(response, 201)['id']}"
