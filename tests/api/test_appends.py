import io
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from tests.api.helpers import fit, ok, refused

FIRST = "price;area;city;sold;note\n1.200,50 €;50,5;Oslo;13/01/2024;\n900,00 €;40;Bergen;14/01/2024;\n"


def upload(client, body=FIRST, **query):
    return ok(client.post("/datasets", content=body, params=query), 201)


def append(client, dataset, body, **query):
    return client.post(f"/datasets/{dataset}/rows", content=body, params=query)


def rows(client, dataset, **query):
    return ok(client.get(f"/datasets/{dataset}/rows", params={"limit": 10_000, **query}))["rows"]


def test_new_rows_are_read_by_the_old_formats_and_take_the_name(client):
    old = upload(client, name="sales-appended")
    body = "sold;city;area;price;note\n02/03/2024;OSLO;1.250;2.000 €;new roof\n;;;;\n03/03/2024;NA;60;;\n"
    new = ok(append(client, "sales-appended", body), 201)
    assert rows(client, "sales-appended")[2:] == [
        {"price": 2000, "area": 1250, "city": "Oslo", "sold": "2024-03-02", "note": "new roof"},
        {"price": None, "area": 60, "city": None, "sold": "2024-03-03", "note": None},
    ]
    assert {"spellings_merged", "read_as_missing"} <= {warning["code"] for warning in new["warnings"]}
    assert (new["names"], new["n_rows"]) == (["sales-appended"], 4)
    assert [column["type"] for column in new["columns"]] == ["number", "number", "category", "date", "category"]
    assert ok(client.get(f"/datasets/{old['id']}")) == old | {"names": []}
    assert ok(append(client, old["id"], body), 201)["names"] == []


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("price;area;city;note\n1;2;Oslo;\n", ["lack", "sold"]),
        ("price;area;city;sold;note;pool\n1;2;Oslo;15/01/2024;;1\n", ["also have", "pool"]),
        ("price;area;city;sold;note\n1;large;Oslo;15/01/2024;\n", ["area", "line 2", "large"]),
        ("price;area;city;sold;note\n$5;2;Oslo;15/01/2024;\n", ["price", "€"]),
        ("price;area;city;sold;note\n1;2;Oslo;soon;\n", ["sold", "soon"]),
        ("price;area;city;sold;note\n1;2;17;15/01/2024;\n", ["city", "only numbers"]),
        ("price;area;city;sold;note\n", ["empty_table"]),
    ],
)
def test_rows_that_do_not_suit_are_refused_and_nothing_moves(client, body, words):
    old = upload(client, name="sales-refused")
    refused(append(client, "sales-refused", body), 422, *words)
    assert ok(client.get("/datasets/sales-refused"))["id"] == old["id"]


def test_a_code_page_is_the_datasets_own(client):
    old = upload(client, "y,town\n1,Łódź\n2,Kraków\n".encode("cp1250"), encoding="windows-1250")
    new = ok(append(client, old["id"], "y,town\n3,Łódź\n".encode("cp1250")), 201)
    assert [row["town"] for row in rows(client, new["id"])] == ["Łódź", "Kraków", "Łódź"]


def as_body(frame, kind):
    if kind == "parquet":
        buffer = io.BytesIO()
        frame.to_parquet(buffer, index=False)
        return buffer.getvalue()
    return frame.to_csv(index=False) if kind == "csv" else frame.to_json(orient="records", lines=kind == "jsonl")


def test_appends_in_any_format_and_size_equal_one_upload(client):
    generator = np.random.default_rng(3)
    ends = np.cumsum(generator.choice([1, 2, 30, 400], 35))
    n = ends[-1]
    frame = pd.DataFrame(
        {
            "x": np.where(generator.random(n) < 0.05, np.nan, generator.integers(-400, 400, n) / 8),
            "shop": [f"shop {code}" for code in generator.integers(0, 3 + np.arange(n) // 300)],
            "store_id": generator.integers(0, 9, n),
            "order_id": np.arange(n),
            "y": generator.integers(0, 800, n) / 16,
        }
    )
    whole = upload(client, as_body(frame, "csv"))
    steps = [upload(client, as_body(frame[: ends[1]], "csv"), name="parts")]
    for start, end in pairwise(ends[1:]):
        kind = generator.choice(["csv", "json", "parquet", "jsonl" if end - start > 1 else "csv"])
        steps.append(ok(append(client, "parts", as_body(frame[start:end], kind)), 201))

    for ours, theirs in zip(steps[-1]["columns"], whole["columns"], strict=True):
        del ours["format"], theirs["format"]
        assert ours == theirs | {"mean": theirs["mean"] and pytest.approx(theirs["mean"])}
    assert rows(client, "parts") == rows(client, whole["id"])
    assert rows(client, "parts", offset=37, limit=500) == rows(client, whole["id"], offset=37, limit=500)
    assert rows(client, "parts", offset=n + 5) == []
    spec = {"target": "y", "validation": {"folds": 3}}
    ours, theirs = (fit(client, dataset, **spec) for dataset in ("parts", whole["id"]))
    for route, read in {
        "": lambda model: {row["term"]: row["estimate"] for row in model["coefficients"]},
        "/metrics": lambda metrics: [metrics["validation"][score] for score in ("n", "mse", "mae")],
    }.items():
        found, expected = (read(ok(client.get(f"/models/{model}{route}"))) for model in (ours, theirs))
        assert found == pytest.approx(expected, rel=1e-9)


def test_deleting_any_dataset_leaves_the_others_whole_and_the_last_frees_the_disk(start_server):
    server = start_server()
    client = server.client
    steps = [upload(client, "x,y\n0,0\n0,0\n", name="log")]
    steps += [ok(append(client, "log", f"x,y\n{at},{at}\n"), 201) for at in range(1, 19)]
    files = server.data_dir / "datasets"
    # The sixteenth file took in the fifteen before it, so the latest dataset needs only that and three more.
    assert steps[-1]["bytes"] == sum((files / f"{step['id']}.arrow").stat().st_size for step in steps[15:])

    left = dict(enumerate(steps))
    for at in np.random.default_rng(0).permutation(len(steps))[:12]:
        assert client.delete(f"/datasets/{left.pop(at)['id']}").status_code == 204
    for at, step in left.items():
        assert [row["x"] for row in rows(client, step["id"])] == [0, *range(at + 1)]

    latest = ok(append(client, left[max(left)]["id"], "x,y\n7,7\n"), 201)
    model = fit(client, latest["id"], "y", name="log-model")
    client.delete("/datasets/log")
    before = sum(path.stat().st_size for path in files.iterdir())
    pruned = ok(client.post("/prune", json={"older_than_days": 0, "dry_run": False}))
    assert sum(path.stat().st_size for path in files.iterdir()) == latest["bytes"] == before - pruned["bytes"]
    assert ok(client.get(f"/models/{model}/diagnostics"))
    assert client.delete(f"/datasets/{latest['id']}").status_code == 204
    assert not list(files.iterdir())


def test_totals_and_notes_are_kept_out_as_in_an_upload(client):
    header = "city,area,price\n"
    data = "Oslo,51.5,1207\nOslo,62.25,1403\nOslo,48,1011\nBergen,70.5,1519\nBergen,33,807\nBergen,91,2113\n"
    dataset = upload(client, header + data)["id"]
    for footer in (",356.25,8060\n", "Total,356.25,8060\n", "Remarks,,\n,checked twice,\n,,by hand\n"):
        assert ok(append(client, dataset, header + data + footer), 201)["n_rows"] == 12
    with_subtotal = header + data.replace("Bergen", "Oslo Total,161.75,3621\nBergen", 1)
    refused(append(client, dataset, with_subtotal), 422, "ambiguous_totals")
    assert ok(append(client, dataset, with_subtotal, footer_rows=0), 201)["n_rows"] == 13


@pytest.mark.parametrize("query", [{"decimal": "point"}, {"spellings": "keep"}])
def test_a_refusal_keeps_its_advice_apart(client, query):
    problem = append(client, upload(client)["id"], FIRST, **query).json()
    assert "?" not in problem["cause"]
    assert "?" in problem["detail"].removeprefix(problem["cause"])
