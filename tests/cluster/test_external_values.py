"""Merged spellings and two-digit years, in external files and over HTTP."""

import pyarrow as pa
import pytest

from tests.api.helpers import fit, ok
from tests.cluster.helpers import assert_alike, register, rows, upload_parquet, write_parts

# The commonest spelling, and the years that tear the usual window apart, show only in the second file.
TABLE = pa.table(
    {
        "city": ["oslo", "oslo", "Rome", "ROME", "Oslo", "Oslo", "Oslo", "Rome"],
        "day": [f"15 Jun {year}" for year in range(46, 54)],
        "month": [f"01/{month}" for month in ("09/01", "10/01", "11/01", "12/01", "01/02", "02/02", "03/02", "04/02")],
        "price": [1.0, 1.0, 2.0, 2.0, 1.0, 1.0, 1.0, 2.0],
    }
)


def test_external_files_are_read_as_their_upload_is(service, folder):
    external, uploaded = register(service, write_parts(folder, TABLE, 2)), upload_parquet(service, TABLE)
    assert_alike(external["columns"], uploaded["columns"])
    assert external["warnings"] == uploaded["warnings"]
    found = rows(service, external)
    assert found == rows(service, uploaded)
    assert (found[0]["city"], found[0]["day"], found[0]["month"]) == ("Oslo", "1946-06-15", "2001-09-01")
    assert {row["city"] for row in found} == {"Oslo", "Rome"}
    model = fit(service, external["id"], features=["city"])
    answer = ok(service.post(f"/models/{model}/predict", json=[{"city": "OSLO"}]))
    assert answer["predictions"] == pytest.approx([1])


def test_both_can_be_set(service, folder):
    request, options = {"uri": str(write_parts(folder, TABLE, 2))}, {"spellings": "keep", "first_year": 2000}
    dataset = ok(service.post("/datasets/external", json=request, params=options), 201)
    first = rows(service, dataset)[0]
    assert (first["city"], first["day"], dataset["columns"][0]["distinct"]) == ("oslo", "2046-06-15", 4)


@pytest.mark.parametrize("accept", ["text/csv", "application/json"])
def test_external_files_are_predicted_as_their_upload_is(service, folder, accept):
    uploaded = upload_parquet(service, TABLE)
    external = register(service, write_parts(folder, TABLE, 2))
    path = f"/models/{fit(service, uploaded['id'], features=['city'])}/predict"
    ours, theirs = (
        service.post(path, params={"dataset": each["id"], "keep": ["day", "city"]}, headers={"Accept": accept})
        for each in (external, uploaded)
    )
    assert ours.status_code == 200
    assert ours.text == theirs.text
    assert ours.text.count("Oslo") == 5
    assert "1953-06-15" in ours.text
