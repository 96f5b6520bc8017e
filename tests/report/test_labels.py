"""Long names stay apart and readable in a report, on a phone too."""

from itertools import pairwise

import numpy as np
import pytest

from tests.console.watching import expect, fits_its_width, without_errors
from tests.report.test_page import report_of, titles_once_drawn, upload

ASPECTS = ["delivery", "packaging", "price"]
QUESTIONS = [f"customer_satisfaction_survey_question_{aspect}_score_out_of_ten" for aspect in ASPECTS]


@pytest.fixture(scope="module")
def orders(client):
    rng = np.random.default_rng(0)
    levels = [f"home_and_garden_furniture_{row % 200:03}_sold_by_a_partner" for row in range(600)]
    numbers = {name: rng.normal(size=600) for name in [*QUESTIONS, "y"]}
    return upload(client, {"product_category_name": levels, **numbers})


def open_on_a_phone(page, url):
    page.set_viewport_size({"width": 360, "height": 700})
    with without_errors(page):
        page.goto(url)
        titles_once_drawn(page)
    assert fits_its_width(page)
    return page.get_by_role("img", name="Coefficients").locator(".ytick").all_text_contents()


def test_the_labels_of_199_levels_differ_and_do_not_overlap(server, orders, page):
    path = report_of(server.client, orders, features=["product_category_name"])
    labels = open_on_a_phone(page, server.url + path)
    slopes = server.client.get(path.removesuffix("/report")).json()["coefficients"][1:]
    largest = sorted(row["term"] for row in sorted(slopes, key=lambda row: -abs(row["estimate"]))[:12])
    for term, label in zip(largest, labels, strict=True):
        assert label.startswith("product_category_name[")
        assert term.split("_")[-5] in label
    ticks = page.locator(".plot").first.locator(".xtick")
    assert len(set(ticks.all_text_contents())) == ticks.count() > 5
    boxes = [tick.bounding_box() for tick in ticks.all()]
    assert all(left["x"] + left["width"] <= right["x"] for left, right in pairwise(boxes))


def test_long_names_keep_the_word_in_which_they_differ(server, orders, page):
    labels = open_on_a_phone(page, server.url + report_of(server.client, orders, features=QUESTIONS))
    assert all(aspect in label for aspect, label in zip(ASPECTS, labels, strict=True))
    open_on_a_phone(page, server.url + report_of(server.client, orders, QUESTIONS[0], features=QUESTIONS[2:]))
    curve = page.locator(".plot").first
    expect(curve.locator(".xtitle")).to_contain_text("price")
    expect(curve.locator(".ytitle")).to_contain_text("deliv")


def test_different_texts_are_never_shortened_alike(server, page):
    rng = np.random.default_rng(0)
    parts = ["a" * 15, "ab", "_", "é", "👩‍👩‍👧", "नाम", "[x]"]
    sets = [sorted({"".join(rng.choice(parts, rng.integers(1, 12))) for _ in range(20)}) for _ in range(20)]
    sets.append(["a" * length for length in range(15, 40)])
    page.goto(server.url)
    script = """async (sets) => {
        const { shortened, termLabels } = await import("./console/labels.js");
        return sets.map((texts) => [shortened(texts, 20), termLabels(texts, 20)]);
    }"""
    for texts, (short, terms) in zip(sets, page.evaluate(script, sets), strict=True):
        assert len(set(short)) == len(set(terms)) == len(texts)


def test_a_long_term_leaves_its_estimate_on_a_phones_screen(server, orders, page):
    open_on_a_phone(page, server.url + report_of(server.client, orders, features=QUESTIONS))
    cell = page.get_by_role("region", name="Coefficients").locator("td").first.bounding_box()
    assert cell["x"] + cell["width"] <= 360
