"""What a person does in the console, and tables to do it with."""

import csv
import io
from datetime import date, timedelta
from pathlib import Path

import numpy as np

HOUSES = Path(__file__).parents[2] / "examples" / "houses.csv"

_DROP = """([selector, files]) => {
    const dataTransfer = new DataTransfer();
    for (const [name, text] of Object.entries(files)) dataTransfer.items.add(new File([text], name));
    document.querySelector(selector).dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


def as_csv(columns):
    text = io.StringIO()
    csv.writer(text).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return text.getvalue()


def sales(seed=0, shift=0, n=400):
    """Every other day for over two years. `price` rises by 3 with each unit of `area`, and is 50 higher in Oslo."""
    random = np.random.default_rng(seed)
    area = random.integers(30, 150, n) + shift
    city = random.choice(["Bergen", "Oslo"], n)
    return {
        "sold": [date(2022, 1, 1) + timedelta(2 * row) for row in range(n)],
        "city": city,
        "area": area,
        "noise": random.uniform(1, 2, n).round(3),
        "bids": random.poisson(area / 60),
        "quick": (random.random(n) < area / 200).astype(int),
        "price": (100 + 3 * area + 50 * (city == "Oslo") + random.normal(0, 0.05, n)).round(3),
    }


def store(client, columns, **parameters):
    return client.post("/datasets", content=as_csv(columns), params=parameters).raise_for_status().json()["id"]


def fitted(client, dataset, formula, **spec):
    request = {"dataset": dataset, "formula": formula, **spec}
    return client.post("/fit?wait=100", json=request).raise_for_status().json()["model_id"]


def as_file(content, name):
    return {"name": name, "mimeType": "text/csv", "buffer": content.encode() if isinstance(content, str) else content}


def choose(page, content, name="table.csv", step="data"):
    page.set_input_files(f"#{step}:not([inert], [inert] *) [type=file]", as_file(content, name))


def drop(page, selector, files):
    page.wait_for_selector(selector)
    page.evaluate(_DROP, [selector, files])


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def set_fields(page, **values):
    for label, value in values.items():
        control = page.get_by_label(label.replace("_", " "), exact=True)
        is_select = control.evaluate("control => control.tagName") == "SELECT"
        control.select_option(value) if is_select else control.fill(value)


def unfold(page, title):
    page.locator("summary", has_text=title).click()


def rows(page, table):
    return page.get_by_role("region", name=table, exact=True).locator("tbody tr")


def cells(page, table, row):
    return rows(page, table).filter(has=page.get_by_role("rowheader", name=row, exact=True)).get_by_role("cell")


def downloaded(page):
    with page.expect_download() as download:
        press(page, "Download the predictions")
    return list(csv.DictReader(io.StringIO(download.value.path().read_text("utf-8-sig"))))
