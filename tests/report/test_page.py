"""The report as it is served, and as a browser shows it."""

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

ROWS = ["Predicted against actual", "Residuals", "Normal Q-Q"]


def upload(client, columns):
    columns = {name: np.asarray(values).tolist() for name, values in columns.items()}
    return client.post("/datasets", json={"columns": columns}).raise_for_status().json()["id"]


def report_of(client, dataset, target="y", **request):
    job = client.post("/fit?wait=100", json={"dataset": dataset, "target": target, **request})
    return f"/models/{job.raise_for_status().json()['model_id']}/report"


def titles_once_drawn(page):
    expect(page.locator("h1")).to_be_visible()
    expect(page.locator(".plot:not(:has(.trace))")).to_have_count(0)
    return page.locator("figure h3").all_text_contents()


@pytest.fixture(scope="module")
def table(client):
    rng, rows = np.random.default_rng(0), np.arange(2500)
    x = rng.uniform(1, 9, len(rows))
    days = (np.datetime64("2021-01-01") + rows % 900).astype(str)
    shops = [f"shop {row % 1000}" for row in rows]
    return upload(client, {"x": x, "day": days, "shop": shops, "same": rows * 0 + 4, "y": x + rng.random(len(rows))})


def test_a_saved_report_draws_itself_without_the_service(client, table, page, tmp_path):
    answer = client.get(report_of(client, table, features=["x"], solver={"method": "gd"}, validation={"fraction": 0.2}))
    policy = answer.headers["content-security-policy"]
    assert policy.startswith("default-src 'none'")
    assert "unsafe" not in policy
    saved = tmp_path / "report.html"
    saved.write_bytes(answer.content)
    requests = []
    page.context.unroute_all()
    page.context.set_offline(True)
    page.on("request", lambda request: requests.append(request.url))
    page.set_viewport_size({"width": 360, "height": 700})
    with without_errors(page):
        page.goto(saved.as_uri())
        assert titles_once_drawn(page) == ["The fit along x", *ROWS, "Coefficients", "Loss", "R²"]
    assert requests == [saved.as_uri()]
    assert fits_its_width(page)
    expect(page.locator("#drawn")).to_contain_text("Every row is drawn: 2,000 training and 500 held-out rows.")
    training, held_out = page.get_by_role("img", name="Residuals").locator(".scatterlayer .trace").all()[:2]
    assert (training.locator(".point").count(), held_out.locator(".point").count()) == (2000, 500)


KINDS = {
    "penalised": ({"features": ["x"], "penalty": {"alpha": 0.1}}, "x", "This model has no intervals."),
    "1,000 levels": ({"features": ["shop"]}, "shop", "The 12 largest of 999."),
    "dates": ({"target": "log(y)", "features": ["day"]}, "day", "Jan 2022"),
    "constant target": ({"target": "same", "features": ["x"], "solver": {"method": "gd"}}, "x", "Training"),
    "no features": ({"features": [], "validation": {"folds": 3}}, None, "Out of fold"),
}


@pytest.mark.parametrize(("request_", "along", "words"), KINDS.values(), ids=KINDS)
def test_unusual_models_are_drawn(server, table, page, request_, along, words):
    with without_errors(page):
        page.goto(server.url + report_of(server.client, table, **request_))
        expected = [f"The fit along {along}"] * bool(along) + [*ROWS, "Coefficients"]
        assert titles_once_drawn(page)[: len(expected)] == expected
    text = page.locator("main").text_content()
    assert words in text
    assert not [word for word in ("NaN", "undefined", "null", "Infinity") if word in text]


def test_names_and_levels_stay_text(server, page):
    dataset = upload(server.client, odd_columns())
    with without_errors(page):
        for feature in (FEATURE, CATEGORY):
            page.goto(server.url + report_of(server.client, dataset, TARGET, features=[feature]))
            assert titles_once_drawn(page)[0] == f"The fit along {feature}"
            curve = page.locator(".plot").first
            assert page.title() == f"Report on {TARGET} · fitline"
            assert page.locator("h1").text_content() == f"{TARGET} from {feature}"
            assert curve.locator(".xtitle, .ytitle").all_text_contents() == [feature, TARGET]
            assert page.locator("main :is(a, b, img, script)").count() == 0
        assert curve.locator(".xtick").all_text_contents() == LEVELS
        curve.locator(".point").nth(2).hover(force=True)
        expect(curve.locator(".hovertext")).to_contain_text(f"{CATEGORY}: {LEVELS[2]}")


def test_a_report_needs_its_dataset_but_not_its_validation_dataset(server, page):
    client = server.client
    data, second = (upload(client, {"x": [1, 2, 3, 4], "y": [2, 4, 5, 9]}) for _ in range(2))
    path = report_of(client, data, validation={"dataset": second})
    page.goto(server.url + path)
    expect(page.locator("#drawn")).to_contain_text("4 training and 4 held-out rows")
    client.delete(f"/datasets/{second}")
    page.reload()
    expect(page.locator("#drawn")).to_contain_text("that dataset has been deleted")
    client.delete(f"/datasets/{data}")
    answer = client.get(path)
    assert (answer.status_code, answer.json()["code"]) == (409, "dataset_deleted")


def test_another_model_and_the_truth_stand_beside_the_coefficients(client, server, table, page):
    line = {"kind": "polynomial", "coefficients": [3, -12, 8], "noise": 0}
    dataset = client.post("/datasets/synthetic", json=line).json()["id"]
    report, other = (report_of(client, dataset, features=[terms]) for terms in ("poly(x, 2)", "x"))
    page.goto(f"{server.url}{report}?beside={other.split('/')[2]}")
    rows = page.locator("section", has_text="Side by side").locator("tbody tr")
    expect(rows.nth(2).locator("td")).to_have_text(["\N{MINUS SIGN}12"] * 3)
    expect(rows.nth(3).locator("td")).to_have_text(["8", "\N{EN DASH}", "8"])
    page.goto(f"{server.url}{other}?beside={report.split('/')[2]}")
    expect(rows.locator("th")).to_have_text(["Training R²", "(Intercept)", "x", "x^2"])
    expect(rows.nth(3).locator("td")).to_have_text(["\N{EN DASH}", "8", "8"])

    plain = client.post("/models/import", json={"intercept": 1, "coefficients": {"x": 5}}).json()["id"]
    page.goto(f"{server.url}{report}?beside={plain}")
    expect(rows.nth(2).locator("td").nth(1)).to_have_text("5")

    unlike = report_of(client, table, "x", features=["y"]).split("/")[2]
    assert "same target" in client.get(report, params={"beside": unlike}).json()["detail"]
    assert client.get(report, params={"beside": "absent"}).status_code == 404


def test_a_report_leads_with_effects_where_coefficients_are_not_effects(server, table, page):
    path = report_of(server.client, table, features=["poly(x, 2)", "shop"])
    effect = server.client.get(path.replace("report", "effects")).json()["effects"][0]["estimate"]
    with without_errors(page):
        page.goto(server.url + path)
        first = page.locator("section").first
        expect(first.locator("h2")).to_have_text("Average effects")
        assert float(first.locator("tbody td").first.get_attribute("title")) == pytest.approx(effect)
        expect(first).to_contain_text("Left out for their many levels: shop")
        page.goto(server.url + report_of(server.client, table, features=["x", "month(day)"]))
        expect(page.locator("h2").first).to_have_text("Scores")
