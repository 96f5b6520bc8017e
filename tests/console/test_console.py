"""The console in Chromium, against a real service. One module, so that its tests share one browser."""

import io
import json
import os
import re
import shutil
import subprocess
from contextlib import closing

import httpx
import numpy as np
import openpyxl
import pytest

from tests.api.helpers import eventually
from tests.console.using import (
    HOUSES,
    as_csv,
    as_file,
    cells,
    choose,
    downloaded,
    drop,
    fitted,
    press,
    rows,
    sales,
    set_fields,
    store,
    unfold,
)
from tests.console.watching import (
    CATEGORY,
    FEATURE,
    LEVELS,
    TARGET,
    broken_words,
    expect,
    fits_its_width,
    odd_columns,
    without_errors,
)

FOR_PROGRAMMERS = re.compile(r"\?\w+|=null|curl -|GET /|\{\"")


@pytest.fixture(autouse=True)
def _without_scrolling_animation(page):
    page.emulate_media(reduced_motion="reduce")


@pytest.fixture(scope="module")
def dataset(client):
    return store(client, sales(), name="console-sales")


def show(page, server, model):
    page.goto(f"{server.url}/#model={model}")
    expect(page).to_have_url(re.compile(f"model={model}&dataset="))
    page.wait_for_selector("[aria-busy]", state="detached")


def request_shown(page):
    command = page.locator("#question .curl code").text_content()
    return json.loads(re.search(r"--json '(.*)'", command)[1])


def names_of_datasets(client, start):
    names = (name for item in client.get("/datasets?limit=1000").json()["items"] for name in item["names"])
    return sorted(name for name in names if name.startswith(start))


def test_from_a_dropped_file_to_a_named_model_and_back(server, client, page):
    price, area, rooms = np.loadtxt(HOUSES, delimiter=",", skiprows=1).T
    truth = np.linalg.lstsq(np.column_stack([np.ones(200), area, rooms]), price)[0]
    with without_errors(page):
        page.goto(server.url)
        drop(page, "#data .drop", {"my homes.csv": HOUSES.read_text()})
        expect(page.locator("#data")).to_contain_text("200 rows, 3 columns. Read as CSV")
        set_fields(page, Check_it_on="null")
        press(page, "Fit the model")
        expect(cells(page, "Effects", "area is 1 more").first).to_have_text(f"{truth[1]:,.0f} higher")
        (model,) = client.get("/models?dataset=my-homes").json()["items"]
        page.locator("#use").get_by_label("area").fill("120")
        page.locator("#use").get_by_label("rooms").fill("4")
        press(page, "Predict")
        expect(page.locator(".answer strong")).to_have_text(f"{truth @ [1, 120, 4]:,.0f}")
        set_fields(page, Give_me="metrics")
        choose(page, HOUSES.read_text(), step="use")
        expect(cells(page, "Scores", "This file").first).to_have_text(f"{model['metrics']['train']['r2']:.3f}")

        set_fields(page, Form_of_area="log(#)")
        press(page, "Fit the model")
        expect(page.locator("#model .headline")).to_have_text("price from log(area) and rooms")
        page.go_back()
        expect(page.locator("#model .headline")).to_have_text("price from area and rooms")
        expect(page.get_by_label("Form of area")).to_have_value("#")
        set_fields(page, Name="from-console")
        press(page, "Promote")
        expect(page.locator("#siblings .tag")).to_have_text("from-console")
        assert client.get("/models/from-console").json()["id"] == model["id"]
        page.go_back()
        page.go_back()
        expect(page.locator("h1")).to_contain_text("What drives")


def test_remedies_are_buttons_and_each_reading_is_one_named_dataset(server, client, page):
    theirs = store(client, {"x": [1]}, name="ways-missing-k-A")
    days = ["6/15/44", "6/15/49", "6/15/51", "6/15/55"]
    with without_errors(page, refusals=[422, 422]):
        page.goto(server.url)
        choose(page, "x,y")
        expect(page.get_by_role("alert")).to_have_text("The table has no rows of data.")
        choose(page, "1,2\n3,4\n5,7\n")
        expect(page.get_by_role("alert")).to_contain_text("looks like data")
        expect(page.get_by_role("alert")).not_to_contain_text(FOR_PROGRAMMERS)
        press(page, "There are no column names")
        expect(cells(page, "Columns", "column2").first).to_have_text("number")

        choose(page, as_csv({"x": [1, "k.A.", 3, 4], "a: b": [1, 2, "(it's?)", 9], "born": days}), "ways.csv")
        expect(page.locator("#data .notes")).to_contain_text("line 3 has 'k.A.'")
        expect(page.locator("#data .notes")).not_to_contain_text(FOR_PROGRAMMERS)
        for is_again in (False, True):
            if is_again:
                page.go_back()
            press(page, "Read k.A. as missing")
            expect(cells(page, "Columns", "x")).to_contain_text(["number", "1", "1 to 4"])
        assert names_of_datasets(client, "ways") == ["ways", "ways-missing-k-A", "ways-missing-k-A-2"]
        assert client.get("/datasets/ways-missing-k-A").json()["id"] == theirs
        press(page, "Read a: b as a category")
        expect(cells(page, "Columns", "a: b").first).to_have_text("category")
        press(page, "Set the first two-digit year…")
        page.keyboard.type("2000\n")
        expect(cells(page, "Columns", "born").nth(2)).to_have_text("2044-06-15 to 2055-06-15")
        expect(cells(page, "Columns", "x").first).to_have_text("number")


def test_after_a_reload_a_way_out_asks_for_the_file_and_keeps_earlier_choices(server, page):
    text = as_csv({"day": [f"0{day}/02/2024" for day in range(1, 5)], "x": [1, "k.A.", 5, 4]})
    page.goto(server.url)
    choose(page, text)
    press(page, "Read k.A. as missing")
    expect(cells(page, "Columns", "x").first).to_have_text("number")
    page.reload()
    with page.expect_file_chooser() as chooser:
        press(page, "Day first")
    chooser.value.set_files(as_file(text, "table.csv"))
    expect(cells(page, "Columns", "day").nth(2)).to_have_text("2024-02-01 to 2024-02-04")
    expect(cells(page, "Columns", "x").first).to_have_text("number")


def test_sheets_are_offered_and_every_dropped_file_is_stored_under_its_own_name(server, client, page):
    book = openpyxl.Workbook()
    for sheet, column in [(book.active, "a"), (book.create_sheet("Q2 north"), "b")]:
        for row in [[column, "y"], [1, 2], [3, 5]]:
            sheet.append(row)
    book.save(body := io.BytesIO())
    with without_errors(page):
        page.goto(server.url)
        choose(page, body.getvalue(), "ledger.xlsx")
        press(page, "Read the sheet Q2 north")
        expect(page.locator("#data .headline")).to_have_text("ledger-Q2-north")
        expect(page.get_by_label("Sheet", exact=True).locator("option")).to_have_text(
            ["Automatic", "Sheet", "Q2 north"]
        )
        drop(page, "#question", {"बिक्री सूची.csv": "x,y\n1,2\n3,5\n", "बिक्री सूची.txt": "x,y\n1,2\n"})
        expect(page.locator("#data").get_by_text("is stored")).to_have_count(2)
    assert names_of_datasets(client, "बिक्री") == ["बिक्री-सूची", "बिक्री-सूची-2"]


def test_the_family_and_calendar_terms_are_proposed_and_a_formula_is_taken(server, dataset, page):
    with without_errors(page, refusals=[422]):
        page.goto(f"{server.url}/#dataset={dataset}")
        for target, family in [("bids", "poisson"), ("city", "binomial"), ("area", "gaussian"), ("quick", "binomial")]:
            set_fields(page, Predict=target)
            expect(page.get_by_label("Treat it as")).to_have_value(family)
        assert request_shown(page)["features"] == ["sold", "month(sold)", "city", "area", "noise", "bids", "price"]
        press(page, "Write a formula")
        set_fields(page, Formula="quick ~ aera")
        press(page, "Fit the model")
        expect(page.locator("#question").get_by_role("alert")).to_contain_text("aera")
        set_fields(page, Formula="quick ~ area + month(sold)")
        press(page, "Fit the model")
        expect(cells(page, "Effects", "area is 1 more").first).to_have_text(re.compile(r"0\.[3-6]\d* points higher"))
        expect(rows(page, "Effects").nth(1)).to_contain_text("sold is February, not January")
        press(page, "What matters")
        expect(cells(page, "Tests", "area").first).to_have_text("Clearly matters")
        expect(cells(page, "Tests", "month(sold)").first).to_have_text("No clear sign that it matters")
        press(page, "Predict")
        expect(page.locator(".answer")).to_contain_text(re.compile(r"chance of quick\d\d(\.\d)?%"))


@pytest.mark.parametrize(
    ("formula", "spec"),
    [
        (
            "log(price) ~ noise + log(area)",
            {"penalty": {"alpha": 0.01, "l1_ratio": 0.3}, "weights": {"column": "bids"}},
        ),
        ("price ~ 0 + area * city", {"where": "area > 40", "seed": 7, "validation": {"folds": 3}}),
        ("bids ~ city + offset(log(area))", {"family": "poisson", "covariance": {"type": "HC0"}}),
        ("price ~ area", {"solver": {"method": "gd", "optimizer": "sgd", "momentum": 0.5, "epochs": 20}}),
    ],
)
def test_the_form_and_its_command_are_those_of_the_model_on_show(server, client, dataset, page, formula, spec):
    model = fitted(client, dataset, formula, **spec)
    with without_errors(page):
        show(page, server, model)
        again = client.post("/fit?wait=100", json=request_shown(page)).json()
    assert client.get(f"/models/{again['model_id']}").json()["spec"] == client.get(f"/models/{model}").json()["spec"]


def test_a_slope_is_stretched_to_a_long_step_for_a_trend_but_not_for_a_wave(server, client, page):
    step = 5 * np.arange(400)
    dataset = store(client, {"sold": sales()["sold"], "step": step, "x": sales()["area"], "y": np.sin(step / 150)})
    for formula, change in [
        ("y ~ sold + fourier(x, 7, 1)", "sold is a year later"),
        ("y ~ fourier(sold, 365.25, 1)", "sold is a day later"),
        ("y ~ step", "step is 100 more"),
        ("y ~ fourier(step, 100, 1)", "step is 1 more"),
    ]:
        show(page, server, fitted(client, dataset, formula))
        expect(cells(page, "Effects", change).first).to_be_visible()


def test_a_yes_or_no_that_is_told_perfectly_offers_a_penalty(server, client, page):
    page.goto(f"{server.url}/#dataset={store(client, {'x': range(40), 'y': [0] * 20 + [1] * 20})}")
    press(page, "Fit the model")
    expect(page.get_by_role("alert")).not_to_contain_text(FOR_PROGRAMMERS)
    press(page, "Fit with a penalty")
    expect(page.locator("#model")).to_contain_text("Logistic, ridge")
    expect(page.get_by_label("Penalty", exact=True)).to_have_value("0")


def test_gaps_too_few_rows_and_an_unfinished_descent_each_offer_a_way_out(server, client, dataset, page):
    values = np.random.default_rng(0).normal(size=(16, 12)).round(3)
    columns = {f"x{at}": column for at, column in enumerate(values)} | {"x0": [1, 2, 4, *[""] * 9]}
    page.goto(f"{server.url}/#dataset={store(client, columns)}")
    press(page, "Fit the model")
    press(page, "Fill the gaps in")
    press(page, "Fit with a penalty")
    expect(page.locator("#model")).to_contain_text("Ridge")
    expect(page.get_by_label("Missing values")).to_have_value('"impute"')

    show(
        page, server, fitted(client, dataset, "price ~ area", solver={"method": "gd", "optimizer": "adam", "epochs": 2})
    )
    press(page, "Training")
    expect(page.locator("#model .plot .trace")).to_have_count(2)
    press(page, "Fit it exactly")
    expect(page.locator("#model .row.top .muted")).to_have_text("Least squares · 400 training rows")


def test_a_failed_fit_is_not_reported_beside_the_next_refusal(server, dataset, page):
    page.goto(f"{server.url}/#dataset={dataset}")
    set_fields(page, Predict="bids", Treat_it_as="gamma")
    press(page, "Fit the model")
    expect(page.get_by_role("alert")).to_contain_text("needs a value above 0")
    press(page, "Write a formula")
    set_fields(page, Formula="bids ~ aera")
    press(page, "Fit the model")
    expect(page.get_by_role("alert")).to_contain_text(["aera"])
    expect(page.get_by_role("alert")).to_have_count(1)


def test_a_dataset_that_is_picked_after_a_reload_keeps_all_its_reading_options(server, client, page):
    text = "Export\nday\tx\ty\tzip\n" + "".join(f"0{n}/02/24\t{x}\t1,{n}00\t{n}\n" for n, x in enumerate("1-5q9", 1))
    options = {"separator": "tab", "encoding": "utf-8", "decimal": "comma", "date_order": "dmy", "first_year": 1900}
    options |= {"spellings": "keep", "header_row": 2, "footer_rows": 0, "missing": "-", "types": "zip:category"}
    earlier = client.post("/datasets", content=text, params=options).json()
    page.goto(server.url)
    set_fields(page, Or_one_from_before=earlier["id"])
    unfold(page, "Read the file differently")
    expect(page.get_by_label("Decimal mark")).to_have_value("comma")
    with page.expect_file_chooser() as chooser:
        press(page, "Read q as missing")
    chooser.value.set_files(as_file(text, "picked.csv"))
    expect(cells(page, "Columns", "x").first).to_have_text("number")
    later = client.get(f"/datasets/{page.locator('#data .headline').text_content()}").json()
    assert later["reading"]["options"] == earlier["reading"]["options"] | {"missing": ["-", "q"]}


def test_a_dataset_stored_without_its_options_and_causes_is_read_again_from_the_same_sheet(server, client, page):
    book = openpyxl.Workbook()
    book.active.append(["cover"])
    sheet = book.create_sheet("Later")
    for row in [["x", "y"], [1, 2], ["none given", 3], ["q", 5], [4, 6], [5, 9]]:
        sheet.append(row)
    book.save(body := io.BytesIO())
    earlier = client.post("/datasets?sheet=Later&missing=none given", content=body.getvalue()).json()
    options = earlier["reading"].pop("options")
    for each in (*earlier["columns"], *earlier["warnings"]):
        each.pop("cause", None)
    page.route(f"**/datasets/{earlier['id']}", lambda route: route.fulfill(json=earlier))
    with without_errors(page):
        page.goto(f"{server.url}/#dataset={earlier['id']}")
        expect(page.locator("#data .notes")).to_contain_text(earlier["columns"][0]["problem"])
        with page.expect_file_chooser() as chooser:
            press(page, "Read q as missing")
        chooser.value.set_files(as_file(body.getvalue(), "earlier.xlsx"))
        expect(cells(page, "Columns", "x").first).to_have_text("number")
    later = client.get(f"/datasets/{page.locator('#data .headline').text_content()}").json()
    assert later["reading"]["options"] == options | {"missing": ["none given", "q"]}


def test_json_that_holds_no_table_is_refused_without_advice_on_requests(server, page):
    page.goto(server.url)
    for text, words in [
        ('{"data": [{"x": 1}]}', "Unknown field 'data'"),
        ("{}", "holds no table"),
        ('{"rows": [], "columns": {}}', "has both"),
        ('{"rows": 3}', "wrong shape"),
        ('[{"x": 1}, {"x": ', "not valid JSON"),
    ]:
        choose(page, text, "export.json")
        expect(page.get_by_role("alert")).to_contain_text(words)
        assert not re.search("Send|query|body", page.get_by_role("alert").text_content())


def test_an_upload_that_loses_the_race_for_its_name_takes_the_next(server, client, page):
    theirs = []

    def overtake(route):
        theirs.append(store(client, {"x": [1]}, name="raced"))
        route.continue_()

    page.route(re.compile(r"/datasets\?name=raced&"), overtake)
    page.goto(server.url)
    choose(page, "x,y\n1,2\n3,5\n", "raced.csv")
    expect(page.locator("#data .headline")).to_have_text("raced-2")
    assert [client.get("/datasets/raced").json()["id"]] == theirs


def test_a_wrong_value_among_folded_options_is_named_and_shown(server, dataset, page):
    page.goto(f"{server.url}/#dataset={dataset}")
    unfold(page, "More options")
    set_fields(page, Penalty="0", **{"Penalty’s_alpha": "-1"})
    unfold(page, "More options")
    press(page, "Fit the model")
    expect(page.get_by_role("alert")).to_have_text("Penalty’s alpha: Give 0 or more.")
    expect(page.get_by_label("Penalty’s alpha")).to_be_focused()


def test_a_long_fit_stays_in_sight_through_a_reload_another_dataset_and_a_restart(start_server, page):
    server = start_server()
    first, second = (store(server.client, sales(), name=name) for name in ("first", "second"))
    page.goto(f"{server.url}/#dataset={first}")
    unfold(page, "More options")
    with without_errors(page):
        set_fields(page, Method="adam", Epochs="10000000", Batch_size="1")
        press(page, "Fit the model")
        expect(page.locator("#question .plot .trace")).to_have_count(3)
        page.reload()
        expect(page.locator("#question .plot .trace")).to_have_count(3)
        assert page.locator("#question .plot").first.evaluate("plot => plot.data[0].x[0]") <= 1
        set_fields(page, Or_one_from_before=second)
        expect(page.locator("#running").get_by_role("button", name="Cancel")).to_be_visible()
        set_fields(page, Or_one_from_before=first)
        expect(page.locator("#question").get_by_role("button", name="Cancel")).to_be_visible()
    server.stop()
    expect(page.locator("#question")).to_contain_text("The service is not answering")
    page.get_by_role("button", name="Fit the model").dispatch_event("click")
    choose(page, "x,y\n1,2\n")
    expect(page.locator("#data").get_by_role("alert")).to_contain_text("The service did not answer")
    server.start()
    press(page, "Cancel")
    expect(page.locator("#question")).to_contain_text("The fit was cancelled")
    assert [job["status"] for job in server.client.get("/jobs").json()["items"]] == ["cancelled"]


def test_somebody_elses_fit_does_not_block_mine_and_mine_is_not_started_twice(start_server, page):
    server = start_server()
    dataset = store(server.client, sales())
    endless = {"method": "gd", "optimizer": "adam", "epochs": 10_000_000, "batch_size": 1, "tolerance": 0}
    theirs = server.client.post("/fit", json={"dataset": dataset, "target": "bids", "solver": endless}).json()["id"]
    page.goto(f"{server.url}/#dataset={dataset}")
    expect(page.locator("#running")).to_contain_text("bids from")
    expect(page.get_by_label("Predict", exact=True)).to_have_value("price")
    unfold(page, "More options")
    for _ in range(2):
        set_fields(page, Method="adam", Epochs="10000000", Batch_size="1")
        press(page, "Fit the model")
        expect(page.locator("#question").get_by_role("button", name="Cancel")).to_be_visible()
        page.go_back()
        expect(page.locator("#running .job")).to_have_count(2)
    page.get_by_role("link", name="Stored").click()
    expect(page.locator("#datasets")).to_be_visible()
    expect(page.locator("#running .job")).to_have_count(2)
    mine, other = server.client.get("/jobs").json()["items"]
    assert (mine["spec"]["target"], other["id"]) == ("price", theirs)
    for job in (mine, other):
        server.client.post(f"/jobs/{job['id']}/cancel").raise_for_status()


def test_a_time_series_is_offered_its_latest_rows_and_a_refusal_goes_with_its_request(server, client, page):
    columns = {"sold": sales()["sold"], "y": np.sin(np.arange(400) / 20)}
    show(page, server, fitted(client, store(client, columns), "y ~ sold"))
    expect(page.locator("#model .notes")).to_contain_text("Score it on the latest rows.")
    expect(page.locator("#model .notes")).not_to_contain_text(FOR_PROGRAMMERS)
    press(page, "Write a formula")
    set_fields(page, Formula="y ~ slod")
    press(page, "Fit the model")
    expect(page.get_by_role("alert")).to_contain_text("slod")
    press(page, "Check it on the latest rows")
    expect(rows(page, "Scores").first).to_contain_text("Held out")
    expect(page.get_by_role("alert")).to_have_count(0)
    assert request_shown(page)["validation"] == {"last": 0.2, "by": "sold"}


@pytest.mark.parametrize(
    ("formula", "group_by", "tab"), [("y ~ x", True, "Groups"), ("y ~ x | {}", False, "Absorbed levels")]
)
def test_a_long_column_name_leaves_room_for_the_numbers_on_a_phone(server, client, page, formula, group_by, tab):
    name = "product_category_name_of_the_retailers_own_catalogue"
    dataset = store(client, {name: sales()["city"], "x": sales()["area"], "y": sales()["price"]})
    page.set_viewport_size({"width": 360, "height": 700})
    show(page, server, fitted(client, dataset, formula.format(name), group_by=name if group_by else None))
    press(page, tab)
    table = page.locator("#model .scroll", has=page.get_by_role("rowheader", name="Oslo", exact=True))
    assert table.evaluate("table => table.scrollWidth <= table.clientWidth")


def test_loss_curves_are_drawn_within_the_pages_policy_and_their_labels_stay_apart(server, page):
    draw = """async (losses) => {
        const { trainingCurves } = await import("./console/charts.js");
        const history = { epoch: [1, 2], train_loss: losses, validation_loss: [], validation_r2: [] };
        document.body.append(trainingCurves({ family: "gaussian" }, history));
    }"""
    with without_errors(page):
        page.goto(server.url)
        for losses in ([1, 1e200], [1, 1e-30], [1e-12, 1e12], [4e9, 9e8], [12, 1], [101, 1]):
            page.evaluate(draw, losses)
        expect(page.locator(".plot .trace")).to_have_count(6)
    for plot in page.locator(".plot").all():
        tops = plot.locator(".ytick text").evaluate_all(
            "labels => labels.map((each) => each.getBoundingClientRect().y)"
        )
        assert np.diff(sorted(tops)).min() >= 14


def test_in_german_a_comma_is_a_decimal_mark_and_a_narrow_range_keeps_its_digits(server, client, dataset, browser):
    model = fitted(client, dataset, "price ~ area + city")
    with closing(browser.new_context(locale="de-DE", reduced_motion="reduce")) as context:
        show(page := context.new_page(), server, model)
        area = page.locator("#use").get_by_label("area")
        area.fill("304,433")
        press(page, "Predict")
        expect(page.get_by_role("alert")).to_contain_text("Write 304433 or 304.433")
        area.fill("304,4333")
        press(page, "Predict")
        expect(page.locator(".answer")).to_contain_text("from 1,013.2 to 1,013.4.")


def test_from_a_german_file_to_a_name_in_a_german_browser(server, client, browser):
    area, price = [1.5, 2.25, 3], [1200.5, 2400.75, 3100]
    context = browser.new_context(locale="de-DE", timezone_id="Europe/Berlin", reduced_motion="reduce")
    with closing(context), without_errors(page := context.new_page()):
        page.goto(server.url)
        choose(page, "Fläche;Preis\n1,5;1.200,50\n2,25;2.400,75\n3;3.100,00\n", "Häuser.csv")
        expect(cells(page, "Columns", "Preis").nth(2)).to_have_text("1,200.5 to 3,100")
        press(page, "Fit the model")
        page.locator("#use").get_by_label("Fläche").fill("2,5")
        press(page, "Predict")
        shown = float(page.locator(".answer strong").get_attribute("title"))
        set_fields(page, Name="Häuserpreise")
        press(page, "Promote")
        page.get_by_role("link", name="Watch it").click()
        expect(page.locator("#holder .headline")).to_have_text("Preis from Fläche")
    assert shown == pytest.approx(np.polyval(np.polyfit(area, price, 1), 2.5))


def test_a_scored_file_keeps_its_columns_and_says_what_was_predicted(server, client, dataset, page):
    def scored(formula, **spec):
        show(page, server, fitted(client, dataset, formula, **spec))
        choose(page, 'id,area,price\n007,90,"a,1\n,2,3,4\nb"\n\n008,,\n009,100,\n', step="use")
        return downloaded(page)

    first, second, third = scored("log(price) ~ log(area)")
    assert list(first)[3:] == ["predicted price", "lower 95% limit for a new row", "upper 95% limit for a new row"]
    assert (first["id"], first["price"]) == ("007", "a,1\n,2,3,4\nb")
    assert (second["id"], second["predicted price"]) == ("008", "")
    assert float(third["predicted price"]) == pytest.approx(425, rel=0.05)
    expect(page.locator("#use .notes")).to_contain_text("1 of 3 rows have no prediction")
    assert list(scored("price ~ area", weights={"column": "noise"})[0])[-1] == "upper 95% limit for the mean"
    first, second, _ = scored("sold ~ area")
    assert (first["predicted sold"][:4], second["predicted sold"], first["price"]) == ("2023", "", "a,1\n,2,3,4\nb")
    page.locator("#use").get_by_label("area").fill("")
    press(page, "Predict")
    expect(page.get_by_role("alert")).to_contain_text("Column 'area' has no value")
    expect(page.get_by_role("alert")).not_to_contain_text("null")


def test_a_model_that_could_not_be_shown_leaves_no_other_to_promote(server, client, page):
    dataset = store(client, sales())
    held = fitted(client, dataset, "price ~ area", name="guarded")
    wanted, earlier = (fitted(client, dataset, f"area ~ {feature}") for feature in ("bids", "noise"))
    show(page, server, earlier)
    page.context.set_offline(True)
    page.get_by_role("row", name="area from bids").get_by_role("button", name="Show").click()
    expect(page.get_by_role("alert").first).to_contain_text("did not answer")
    expect(page.locator("#use")).to_have_count(0)
    page.context.set_offline(False)
    page.get_by_role("button", name="Try again").first.click()
    set_fields(page, Name="guarded")
    press(page, "Promote")
    expect(page.get_by_role("alert")).to_contain_text("would change their meaning")
    assert client.get("/models/guarded").json()["id"] == held
    press(page, "Promote anyway")
    expect(page.locator("#use")).to_contain_text("This model now answers at")
    assert client.get("/models/guarded").json()["id"] == wanted


@pytest.mark.parametrize(
    ("formula", "spec", "tab", "row", "answer"),
    [
        ("price ~ area", {"group_by": "city"}, "Groups", "Oslo", "such rows"),
        ("price ~ area | city", {}, "Absorbed levels", "Oslo", "price"),
        ("price ~ area", {"family": "gamma"}, "What matters", "area", "the mean lies"),
        ("price ~ area", {"family": "huber"}, "Coefficients", "area", "the mean lies"),
        ("price ~ area", {"family": "quantile"}, "Coefficients", "area", "median price"),
    ],
)
def test_every_kind_of_model_is_shown_and_predicts(server, client, dataset, page, formula, spec, tab, row, answer):
    with without_errors(page):
        show(page, server, fitted(client, dataset, formula, **spec))
        expect(cells(page, "Effects", "area is 1 more").first).to_have_text(re.compile(r"[23][.\d]* higher"))
        press(page, tab)
        expect(page.locator("#model").get_by_role("rowheader", name=row, exact=True)).to_be_visible()
        press(page, "Predict")
        expect(page.locator(".answer")).to_contain_text(answer)


def test_the_overview_finds_and_deletes_and_a_model_opens_without_its_dataset(server, client, page):
    dataset = store(client, sales(), name="doomed")
    model = fitted(client, dataset, "price ~ area", name="orphan")
    with without_errors(page, refusals=[404]):
        page.goto(server.url)
        page.get_by_role("link", name="Stored").click()
        set_fields(page, Search="DOOMED")
        page.reload()
        expect(page.locator("tbody tr")).to_contain_text(
            ["orphan", "price from area", re.compile(r"doomed.*\d kB\d+ \w+ 20\d\d")]
        )
        press(page, "Delete doomed")
        page.keyboard.press("Enter")
        expect(page.get_by_role("dialog")).to_have_count(0)
        press(page, "Delete doomed")
        expect(page.get_by_role("dialog")).to_contain_text("It trained 1 model")
        press(page, "Delete")
        expect(page.locator("tbody tr")).to_have_count(0)
        set_fields(page, Search="orphan")
        page.get_by_role("link", name="price from area").click()
        press(page, "Predict")
        expect(page.locator(".answer")).to_be_visible()
        page.go_back()
        press(page, "Delete price from area")
        expect(page.get_by_role("dialog")).to_contain_text("Applications that call orphan")
        press(page, "Delete")
        expect(page.locator("tbody tr")).to_have_count(0)
    assert client.get(f"/models/{model}").status_code == client.get(f"/datasets/{dataset}").status_code == 404


def test_a_name_is_watched_compared_promoted_and_rolled_back(server, client, dataset, page):
    holder = fitted(client, dataset, "price ~ area + noise", name="console-live")
    candidate = fitted(client, dataset, "price ~ area + city")
    later = store(client, sales(seed=1, shift=200))
    with without_errors(page):
        page.goto(f"{server.url}/#name=console-live")
        expect(page.locator("#drift")).to_contain_text("No rows yet")
        set_fields(page, Set_the_training_rows_against=later, Candidate=candidate, On_the_rows_of=later)
        page.reload()
        expect(page.locator(".histogram.drifted h3")).to_have_text(["Predicted price", "area"])
        expect(page.get_by_role("img", name=re.compile(r"^area\..*from \d+: 100% of these rows"))).to_be_visible()
        expect(page.locator("#candidate")).to_contain_text("The candidate is clearly better.")
        set_fields(page, On_the_rows_of=dataset)
        expect(page.locator("#candidate .note")).to_have_text([re.compile("“Holder”.*training rows flatter")])
        set_fields(page, On_the_rows_of=later)
        expect(page.locator("#candidate .note", has_text="flatter")).to_have_count(0)
        press(page, "Promote the candidate")
        expect(page.locator("#holder .headline")).to_have_text("price from area and city")
        press(page, "Roll back…")
        press(page, "Roll back")
        expect(rows(page, "History")).to_contain_text(["Rolled back", "Promoted", "Promoted"])
    assert client.get("/names/console-live").json()["model_id"] == holder


def test_the_rows_that_a_name_is_asked_about_are_drawn_beside_its_training_rows(server, client, dataset, page):
    fitted(client, dataset, "price ~ area + noise + city", name="console-drifting", unseen="average")
    asked = sales(seed=2, shift=200)
    asked["city"] = [*["Trondheim"] * 100, *asked["city"][100:]]
    client.post("/models/console-drifting/predict", content=as_csv(asked)).raise_for_status()
    eventually(lambda: client.get("/models/console-drifting/drift").json()["n_rows"] == 400)
    with without_errors(page):
        page.goto(f"{server.url}/#name=console-drifting")
        expect(page.locator("#drift")).to_contain_text("2 of 3 inputs have drifted in 400 rows.")
    expect(page.locator(".histogram:not(.drifted) h3")).to_have_text(["noise"])
    area, city = (page.locator(".histogram", has=page.get_by_role("heading", name=name)) for name in ("area", "city"))
    expect(area).to_contain_text(f"Mean {asked['area'].mean():.1f}, was ")
    expect(area).to_contain_text("400 out of range")
    expect(city).to_contain_text("100 with a new level")
    expect(city.get_by_title("new levels: 25% of these rows, 0% in training")).to_be_visible()
    *others, last = area.locator("i:not(.before)").evaluate_all("bars => bars.map((bar) => bar.style.height)")
    assert (set(others), last) == ({"0%"}, "100%")


def test_bins_are_labelled_by_values_that_their_rows_can_have(server, client, page):
    columns = {
        "is_new": [row % 4 == 0 for row in range(400)],
        "visits": [0, 0, 0, 0, 7] * 80,
        "pressure": 1013 + np.arange(400) / 400,
        "sold": sales()["sold"],
        "price": sales()["price"],
    }
    dataset = store(client, columns)
    fitted(client, dataset, "price ~ is_new + visits + pressure + month(sold)", name="console-bins")
    later = store(client, columns | {"visits": [0, 0, 0, 3, 9] * 80})
    page.goto(f"{server.url}/#name=console-bins&drift={later}")
    for name, labels in [
        ("is_new", ["false", "true"]),
        ("visits", ["0", "0 to 7", "7", "over 7"]),
        ("pressure", ["under 1,013.1", "1,013.1 to 1,013.2", "1,013.2 to 1,013.3", "1,013.3 to 1,013.4"]),
        ("sold", ["any date"]),
    ]:
        bars = page.get_by_role("img", name=f"{name}.").locator("span")
        expect(bars.first).to_be_visible()
        shown = bars.evaluate_all("bars => bars.map((bar) => bar.title.split(':')[0])")
        assert shown[:4] == labels


def test_on_a_phone_long_names_wrap_between_their_words_on_every_screen(server, client, page):
    target, feature = "net_revenue_after_returns_and_discounts", "DistanceToNearestDistributionCentreInKilometres"
    name = "revenue_forecast_for_the_logistics_planning_team"
    dataset = store(client, {feature: sales()["area"], target: sales()["price"]}, name=f"data_of_the_{name}")
    model = fitted(client, dataset, f"{target} ~ {feature}", name=name)
    page.set_viewport_size({"width": 360, "height": 700})
    screens = {
        f"#model={model}": "#siblings",
        f"#stored=all&find={name}": "#models",
        f"#name={name}&drift={dataset}": ".histogram",
        f"models/{model}/report": "footer",
    }
    for address, last in screens.items():
        page.goto(f"{server.url}/{address}")
        page.wait_for_selector(last)
        page.wait_for_selector("[aria-busy]", state="detached")
        assert (broken_words(page), fits_its_width(page)) == ([], True), address


def test_long_names_on_a_narrow_screen_by_keyboard_alone(server, page):
    focused = "() => { const e = document.activeElement; return e.ariaLabel ?? (e.labels?.[0] ?? e).textContent }"

    def tab_to(name):
        for _ in range(100):
            page.keyboard.press("Tab")
            if page.evaluate(focused) == name:
                return
        pytest.fail(f"Tab never reached {name}")

    values = np.random.default_rng(0).normal(size=(14, 200)).round(3)
    text = as_csv({f"a_rather_long_name_for_measurement_{at}": column for at, column in enumerate(values)})
    page.set_viewport_size({"width": 360, "height": 700})
    with without_errors(page):
        page.goto(server.url)
        prompt = page.locator("#data .drop").text_content()
        with page.expect_file_chooser() as chooser:
            tab_to(prompt)
            page.keyboard.press("Space")
        chooser.value.set_files(as_file(text, "wide.csv"))
        expect(page.locator("#question")).to_contain_text("13 of 13")
        tab_to("Find a column")
        page.keyboard.type("ment_1")
        tab_to("None")
        page.keyboard.press("Enter")
        tab_to("Fit the model")
        page.keyboard.press("Enter")
        expect(page.locator("#model h2")).to_be_focused()
        expect(rows(page, "Effects")).to_have_count(9)
        tab_to("Predict")
        page.keyboard.press("Enter")
        expect(page.locator(".answer")).to_be_visible()
        tab_to("Name")
        page.keyboard.type("by-keyboard\n")
        expect(page.locator("#use")).to_contain_text("This model now answers at")
    assert fits_its_width(page)
    is_cut = "labels => labels.some((label) => label.scrollWidth > label.clientWidth)"
    assert not page.locator(".feature label span, .field > span").evaluate_all(is_cut)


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

    def unlock():
        set_fields(page, API_key=key)
        press(page, "Continue")
        expect(page.get_by_role("dialog")).to_have_count(0)

    page.goto(server.url)
    set_fields(page, API_key="the-predict-key-0123456789")
    press(page, "Continue")
    expect(page.get_by_role("alert")).to_contain_text("This key only predicts")
    unlock()
    with without_errors(page, refusals=[401, 401]):
        choose(page, text, file_name)
        page.get_by_label(f"Form of {FEATURE}").select_option("log(#)")
        page.evaluate("sessionStorage.setItem('fitline key', 'withdrawn')")
        press(page, "Fit the model")
        set_fields(page, API_key="a-wrong-one")
        press(page, "Continue")
        expect(page.get_by_role("alert")).to_have_text("That is not this service’s key.")
        unlock()
        press(page, "Coefficients")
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
        expect(report.value.locator("footer")).to_contain_text("mdl_")
        report.value.reload()
        expect(report.value.locator(".plot:has(.trace)").first).to_be_visible()
        assert key not in report.value.url + page.url
        with page.expect_download() as download:
            press(page, "Download the report")
        assert download.value.path().read_bytes() == server.client.get("/models/odd/report").content

    with httpx.Client(base_url=server.url, trust_env=False) as anyone:
        predict_key = {"Authorization": "Bearer the-predict-key-0123456789"}
        assert anyone.get("/models/odd/report").status_code == 401
        assert anyone.get("/models/odd/report", headers=predict_key).status_code == 403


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
