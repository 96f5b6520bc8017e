"""The console, driven in Chromium against a real service."""

import csv
import io
import json
import os
import shutil
import subprocess
from pathlib import Path

import httpx
import numpy as np
import pytest

from tests.console.watching import (
    CATEGORY,
    FEATURE,
    LEVELS,
    TARGET,
    expect,
    fits_its_width,
    odd_columns,
    without_errors,
)

HOUSES = Path(__file__).parents[2] / "examples" / "houses.csv"


def as_csv(columns):
    text = io.StringIO()
    csv.writer(text).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return text.getvalue()


def choose(page, text, name="table.csv", step="data"):
    page.set_input_files(f"#{step} [type=file]", {"name": name, "mimeType": "text/csv", "buffer": text.encode()})


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def set_fields(page, **values):
    for label, value in values.items():
        control = page.get_by_label(label.replace("_", " "), exact=True)
        is_select = control.evaluate("control => control.tagName") == "SELECT"
        control.select_option(value) if is_select else control.fill(value)


def cells(page, table, row):
    rows = page.get_by_role("region", name=table, exact=True).get_by_role("row")
    return rows.filter(has=page.get_by_role("rowheader", name=row, exact=True)).get_by_role("cell")


def test_from_a_dropped_file_to_a_named_model(server, page):
    price, area, rooms = np.loadtxt(HOUSES, delimiter=",", skiprows=1).T
    truth = np.linalg.lstsq(np.column_stack([np.ones(200), area, rooms]), price)[0]
    with without_errors(page):
        page.goto(server.url)
        drop = (
            "text => { const data = new DataTransfer(); data.items.add(new File([text], 'my homes.csv')); return data }"
        )
        page.dispatch_event("#data .drop", "drop", {"dataTransfer": page.evaluate_handle(drop, HOUSES.read_text())})
        expect(page.locator("#data")).to_contain_text("200 rows, 3 columns Read as CSV")
        expect(cells(page, "Columns", "area").first).to_have_text("number")

        set_fields(page, Predict="price", Check_it_on="")
        press(page, "Fit the model")
        expect(cells(page, "Coefficients", "area").first).to_have_text(f"{truth[1]:,.0f}")
        (model,) = server.client.get("/models?dataset=my-homes").json()["items"]
        slope = server.client.get(f"/models/{model['id']}").json()["coefficients"][1]
        expect(cells(page, "Coefficients", "area").nth(1)).to_have_text(
            f"{slope['ci_lower']:,.0f} to {slope['ci_upper']:,.0f}"
        )

        page.locator("#use").get_by_label("area").fill("120")
        page.locator("#use").get_by_label("rooms").fill("4")
        press(page, "Predict")
        expect(page.locator(".answer strong")).to_have_text(f"{truth @ [1, 120, 4]:,.0f}")

        choose(page, "rooms,area\n3,90\n,100\n", step="use")
        expect(page.locator("#use")).to_contain_text("1 of 2 rows have no prediction")
        with page.expect_download() as download:
            press(page, "Download the predictions")
        first, second = csv.DictReader(io.StringIO(download.value.path().read_text()))
        assert (float(first["prediction"]), second["prediction"]) == (pytest.approx(truth @ [1, 90, 3]), "")
        choose(page, HOUSES.read_text(), step="use")
        set_fields(page, Give_me="metrics")
        expect(cells(page, "Scores", "This file").first).to_have_text(f"{model['metrics']['train']['r2']:.3f}")

        set_fields(page, Check_it_on="fraction", Method="gd", Form_of_area="log(#)")
        press(page, "Fit the model")
        expect(page.locator("#model .plot .trace")).to_have_count(4)
        expect(page.locator("#compare tbody th")).to_contain_text(["price from log(area) and rooms", "price from area"])
        press(page, "Show")
        expect(page.locator(".headline")).to_have_text("price from area and rooms")
        set_fields(page, Name="from-console")
        press(page, "Promote")
        expect(page.locator("#compare .tag")).to_have_text("from-console")
        assert server.client.get("/models/from-console").json()["id"] == model["id"]

        page.reload()
        with page.expect_popup() as report:
            page.get_by_role("link", name="Open the report").click()
        expect(report.value.locator("footer")).to_contain_text(model["id"])
        expect(report.value.locator(".plot:has(.trace)")).to_have_count(4)


def test_a_long_fit_moves_its_curves_outlasts_a_reload_and_is_cancelled(server, page):
    def last_epoch():
        return page.locator("#question .plot").last.evaluate("plot => plot.data[0].x.at(-1)")

    with without_errors(page):
        page.goto(server.url)
        choose(page, HOUSES.read_text())
        set_fields(page, Method="gd", Optimizer="adam", Epochs="10000000", Batch_size="1")
        press(page, "Fit the model")
        expect(page.locator("#question .plot .trace")).to_have_count(3)
        earlier = last_epoch()
        assert any(page.wait_for_timeout(100) or last_epoch() > earlier for _ in range(300))
        page.reload()
        press(page, "Cancel")
        expect(page.locator("#question")).to_contain_text("The fit was cancelled")
    assert server.client.get("/jobs/latest").json()["status"] == "cancelled"


def test_the_curve_of_a_diverging_fit_is_drawn_within_the_pages_policy(server, page):
    draw = """async (losses) => {
        const { trainingCurves } = await import("./console/charts.js");
        const history = { epoch: [1, 2], train_loss: losses, validation_loss: [], validation_r2: [] };
        document.body.append(trainingCurves(history));
    }"""
    with without_errors(page):
        page.goto(server.url)
        for losses in ([1, 1e200], [1, 1e-30], [1e-12, 1e12]):
            page.evaluate(draw, losses)
        expect(page.locator(".plot .trace")).to_have_count(3)


def test_refusals_appear_where_they_happen_with_their_ways_out(server, page):
    with without_errors(page, refusals=[422, 422, 422]):
        page.goto(server.url)
        choose(page, "1,2\n3,4\n5,7\n")
        expect(page.locator("#data").get_by_role("alert")).to_contain_text("looks like data")
        press(page, "There are no column names")
        expect(cells(page, "Columns", "column2").first).to_have_text("number")

        days = [f"0{day}/02/2024" for day in range(1, 7)]
        choose(page, as_csv({"day": days, "x": [1, 2, "no & yes", 5, 4, 9], "y": [3, 5, 7, 8, 11, 12]}))
        expect(cells(page, "Columns", "day").first).to_have_text("unreadable")
        press(page, "Day first")
        expect(cells(page, "Columns", "day").nth(2)).to_have_text("2024-02-01 to 2024-02-06")
        press(page, "Read “no & yes” as missing")
        expect(cells(page, "Columns", "x")).to_contain_text(["number", "1", "1 to 9"])

        set_fields(page, Method="gd", Optimizer="sgd", Learning_rate="50")
        press(page, "Fit the model")
        expect(page.locator("#question").get_by_role("alert")).to_contain_text("learning")
        set_fields(page, Method="closed_form")
        press(page, "Fit the model")
        page.locator("#use").get_by_label("x", exact=True).fill("")
        press(page, "Predict")
        expect(page.locator("#use").get_by_role("alert")).to_contain_text("Column 'x' has no value")
        expect(page.locator("#question").get_by_role("alert")).to_have_count(0)
        set_fields(page, Name="two words")
        press(page, "Promote")
        expect(page.locator("#use").get_by_role("alert").nth(1)).to_contain_text("is not usable")


def test_problems_and_warnings_offer_their_remedies_as_they_are(server, page):
    days = ["6/15/44", "6/15/49", "6/15/51", "6/15/55"]
    columns = {"x": [1, "k.A.", 3, 4], "a: b": [1, 2, "(it's?)", 9], "city": ["Oslo", "OSLO"] * 2, "born": days}
    with without_errors(page):
        page.goto(server.url)
        choose(page, as_csv(columns))
        for remedy in ("?missing=k.A.", "?missing=%28it%27s%3F%29", "?types=a:%20b:category"):
            expect(page.locator("#data .note code").get_by_text(remedy, exact=True)).to_be_visible()
        press(page, "Read “k.A.” as missing")
        expect(cells(page, "Columns", "x")).to_contain_text(["number", "1", "1 to 4"])
        press(page, "Read a: b as a category")
        expect(cells(page, "Columns", "a: b").first).to_have_text("category")
        press(page, "Oslo and OSLO are two levels")
        expect(cells(page, "Columns", "city").nth(2)).to_have_text("2 levels")
        press(page, "Set the first two-digit year…")
        page.keyboard.type("2000\n")
        expect(cells(page, "Columns", "born").nth(2)).to_have_text("2044-06-15 to 2055-06-15")


def test_a_name_moves_to_a_model_of_another_target_only_on_second_asking(server, page):
    with without_errors(page, refusals=[409]):
        page.goto(server.url)
        choose(page, HOUSES.read_text(), "held.csv")
        set_fields(page, Predict="area")
        held = server.client.post("/fit?wait=60", json={"dataset": "held", "target": "price", "name": "live"}).json()
        press(page, "Fit the model")
        set_fields(page, Name="live")
        press(page, "Promote")
        expect(page.locator("#use").get_by_role("alert")).to_contain_text("would change their meaning")
        assert server.client.get("/models/live").json()["id"] == held["model_id"]
        press(page, "Promote anyway")
        expect(page.locator("#use")).to_contain_text("This model now answers at")
    assert server.client.get("/models/live").json()["spec"]["target"] == "area"


def test_an_upload_never_takes_a_name_that_is_in_use(server, page):
    held = server.client.post("/datasets?name=taken", json=[{"x": 1}]).json()["id"]
    page.goto(server.url)
    choose(page, "x,y\n1,2\n3,5\n", "taken.csv")
    expect(page.locator("#data")).to_contain_text("2 rows, 2 columns")
    assert server.client.get("/datasets/taken").json()["id"] == held
    assert server.client.get("/datasets/taken-2").json()["n_rows"] == 2


def test_eighty_columns_on_a_narrow_screen_by_keyboard_alone(server, page):
    focused = "() => { const e = document.activeElement; return e.ariaLabel ?? (e.labels?.[0] ?? e).textContent }"

    def tab_to(name):
        for _ in range(400):
            page.keyboard.press("Tab")
            if page.evaluate(focused) == name:
                return
        pytest.fail(f"Tab never reached {name}")

    values = np.random.default_rng(0).normal(size=(80, 200)).round(3)
    text = as_csv({f"a_rather_long_name_for_measurement_{at}": column for at, column in enumerate(values)})
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark", reduced_motion="reduce")
    with without_errors(page):
        page.goto(server.url)
        prompt = page.locator("#data .drop").text_content()
        with page.expect_file_chooser() as chooser:
            tab_to(prompt)
            page.keyboard.press("Space")
        chooser.value.set_files({"name": "wide.csv", "mimeType": "text/csv", "buffer": text.encode()})
        expect(page.locator("#question")).to_contain_text("79 of 79")
        tab_to("Find a column")
        page.keyboard.type("ment_1")
        tab_to("None")
        page.keyboard.press("Enter")
        expect(page.locator("#question")).to_contain_text("68 of 79")
        tab_to("Fit the model")
        page.keyboard.press("Enter")
        expect(page.locator("#model h2")).to_be_focused()
        expect(page.get_by_role("region", name="Coefficients").get_by_role("rowheader")).to_have_count(69)
        tab_to("Predict")
        page.keyboard.press("Enter")
        expect(page.locator(".answer")).to_be_visible()
    assert fits_its_width(page)


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not on PATH")
def test_with_a_key_and_odd_names_the_copied_commands_run(start_server, page, tmp_path):
    key, file_name, text = "the-full-key-0123456789", 'it\'s $(touch hacked);, "x".csv', as_csv(odd_columns())
    server = start_server(api_key=key, predict_key="the-predict-key-0123456789")
    (tmp_path / file_name).write_text(text)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])

    def run_copied(step, which=0):
        box = page.locator(f"#{step} .curl").nth(which)
        box.get_by_text("As curl").click()
        box.get_by_role("button", name="Copy").click()
        expect(box.get_by_role("button")).to_have_text("Copied")
        command = page.evaluate("navigator.clipboard.readText()")
        assert key not in command
        variables = {"PATH": os.environ["PATH"], "FITLINE_API_KEY": key}
        return subprocess.run(
            ["sh", "-c", command], cwd=tmp_path, env=variables, capture_output=True, check=True
        ).stdout

    with without_errors(page, refusals=[401, 403]):
        page.goto(server.url)
        set_fields(page, API_key="the-predict-key-0123456789")
        press(page, "Continue")
        expect(page.get_by_role("alert")).to_contain_text("This key only predicts")
        set_fields(page, API_key=key)
        press(page, "Continue")

        choose(page, text, file_name)
        page.get_by_label(f"Form of {FEATURE}").select_option("log(#)")
        set_fields(page, Method="gd")
        press(page, "Fit the model")
        terms = page.get_by_role("region", name="Coefficients").get_by_role("rowheader")
        expect(terms).to_have_text(["(Intercept)", f"log({FEATURE})", *(f"{CATEGORY}[{each}]" for each in LEVELS[1:])])
        press(page, "Predict")
        shown = float(page.locator(".answer strong").get_attribute("title"))
        choose(page, text, file_name, step="use")
        set_fields(page, Name="odd")
        press(page, "Promote")
        expect(page.locator("#use .curl")).to_have_count(3)
        assert page.locator("section :is(b, img, script, a[href='/x'])").count() == 0

        assert [column["name"] for column in json.loads(run_copied("data"))["columns"]] == [FEATURE, CATEGORY, TARGET]
        job = json.loads(run_copied("question"))
        assert (job["status"], job["spec"]) == ("succeeded", server.client.get("/jobs").json()["items"][1]["spec"])
        assert json.loads(run_copied("use"))["predictions"] == [shown]
        assert len(run_copied("use", 1).splitlines()) == 61
        assert json.loads(run_copied("use", 2))["names"] == ["odd"]
        assert [path.name for path in tmp_path.iterdir()] == [file_name]

        with page.expect_popup() as report:
            page.get_by_role("link", name="Open the report").click()
        expect(report.value.locator(".plot:has(.trace)")).to_have_count(6)
        assert key not in report.value.url + page.url
        with page.expect_download() as download:
            press(page, "Download the report")
        assert download.value.path().read_bytes() == server.client.get("/models/odd/report").content

    with httpx.Client(base_url=server.url, trust_env=False) as anyone:
        predict_key = {"Authorization": "Bearer the-predict-key-0123456789"}
        assert anyone.get("/models/odd/report").status_code == 401
        assert anyone.get("/models/odd/report", headers=predict_key).status_code == 403


def test_a_service_that_has_gone_is_named_as_the_cause(start_server, page):
    server = start_server()
    page.goto(server.url)
    expect(page.locator("#data .drop")).to_be_visible()
    server.stop()
    choose(page, "x,y\n1,2\n")
    expect(page.locator("#data").get_by_role("alert")).to_contain_text("The service did not answer")


def test_files_are_served_under_a_strict_policy_and_revalidated(client):
    policy = client.get("/").headers["content-security-policy"]
    assert policy.startswith("default-src 'none'")
    assert "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy
    tag = client.get("/console/main.js").headers["etag"]
    assert client.get("/console/main.js", headers={"If-None-Match": tag}).status_code == 304
    assert client.get("/console/..%2Fapp.py").status_code == client.get("/console/absent.js").status_code == 404


def test_the_default_features_start_out_ticked(server, page):
    rows = range(30)
    columns = {"order_id": rows, "note": [f"n{row}" for row in rows], "constructor": rows, "y": rows}
    page.goto(server.url)
    choose(page, as_csv(columns))
    for name in ("order_id", "note", "constructor"):
        expect(page.get_by_role("checkbox", name=name)).to_be_checked(checked=name == "constructor")
