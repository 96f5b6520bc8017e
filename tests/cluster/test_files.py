"""External datasets answer as the same table does when it is uploaded."""

import datetime
import os
import shutil
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from fitline.tables.external.files import File, Fingerprint
from fitline.tables.external.manifest import ListedFile, spans
from fitline.tables.external.roots import Roots
from tests.api.helpers import fit, ok, refused
from tests.cluster.helpers import (
    answer,
    assert_alike,
    post,
    post_fit,
    register,
    rows,
    sales,
    upload_parquet,
    write,
    write_parts,
)
from tests.tables.writers import WRITTEN

LINE = {"price": [1.0, 3.5, 5.0, 7.5], "area": [1.0, 2.0, 3.0, 4.0]}


def codes(dataset):
    return {warning["code"]: warning["message"] for warning in dataset["warnings"]}


def test_columns_of_every_type_are_read_as_an_uploads_are(service, folder):
    table = pa.table(
        {
            "whole": pa.array([1, 2, None, 4], pa.int16()),
            "single": pa.array([0.5, float("nan"), 2.5, 1], pa.float32()),
            "money": [Decimal("1.10"), Decimal("2.25"), None, Decimal("0.07")],
            "flag": [True, None, False, True],
            "day": [datetime.date(2024, 1, day) for day in (1, 2, 3, 4)],
            "moment": pa.array([0, 10**18, None, 5000], pa.timestamp("ns", "Europe/Oslo")),
            " text ": [" a", "a", "", None],
            "factor": pa.array(["x", None, "", "x"]).dictionary_encode(),
            "coded": pa.array([6, 8, 6, None]).dictionary_encode(),
            "postcode": ["0123", "4567", "0123", "9999"],
            "written": ["1,5", "2,25", "NA", "4"],
            "late": pa.array([None, None, "31/01/2024", "01/02/2024"]),
            "nothing": pa.nulls(4),
            "nested": [[1], [], None, [2, 3]],
            "big_id": [2**60, 2**60 + 1, 2**60 + 2, 2**60 + 3],
        }
    )
    external, uploaded = register(service, write_parts(folder, table, 2)), upload_parquet(service, table)
    for column in (*external["columns"], *uploaded["columns"]):
        column["problem"] = column["problem"] and column["problem"].replace("file 'part-0.parquet', ", "")
    assert_alike(external["columns"], uploaded["columns"])
    assert codes(external).keys() == codes(uploaded).keys()
    assert rows(service, external) == rows(service, uploaded)
    assert (external["uri"], uploaded["uri"]) == (str(folder), None)


@pytest.mark.parametrize("name", WRITTEN)
def test_a_writers_own_type_keeps_its_meaning(service, folder, name):
    bodies, kind, values = WRITTEN[name]()
    for format in (format for format in bodies if format.startswith("parquet")):
        (folder / format).write_bytes(bodies[format])
        dataset = register(service, folder / format)
        assert [(column["type"], column["problem"]) for column in dataset["columns"]] == [(kind, None)]
        assert [row["v"] for row in rows(service, dataset)] == values


def test_rows_are_read_by_the_formats_that_registration_found(service, folder):
    columns = {"length": ["1.234 m", "2,5 m", "-9"], "sent": ["01/02/2024", "01/13/2024", "-9"], "day": [20240131] * 3}
    dataset = register(service, write(folder / "a.parquet", columns), missing="-9", types="day:date")
    assert [list(row.values()) for row in rows(service, dataset)] == [
        [1234, "2024-01-02", "2024-01-31"],
        [2.5, "2024-01-13", "2024-01-31"],
        [None, None, "2024-01-31"],
    ]


def test_everything_that_reads_a_dataset_reads_an_external_one(service, folder):
    table = sales()
    external, uploaded = register(service, write_parts(folder, table)), upload_parquet(service, table)
    for page in ({"offset": 495, "limit": 1020}, {"offset": 5990}, {"offset": 6000}, {"limit": 0}):
        assert rows(service, external, **page) == rows(service, uploaded, **page)

    def everything(dataset, other):
        model = fit(service, dataset["id"], validation={"dataset": other["id"]})
        assert service.get(f"/models/{model}/report").status_code == 200
        return [
            answer(service, dataset, validation={"fraction": 0.3}),
            answer(service, dataset, solver={"method": "gd", "batch_size": 64})["n_rows"],
            ok(service.get(f"/models/{model}/metrics")),
            ok(service.get(f"/models/{model}/diagnostics")),
            ok(service.post(f"/models/{model}/metrics", params={"dataset": dataset["id"]})),
        ]

    assert_alike(everything(external, uploaded), everything(uploaded, external))


def test_a_folder_is_read_as_spark_leaves_it(service, folder):
    write(folder / "year=2023" / "city=New%20York%2FNY" / "part-0.snappy.parquet", LINE)
    write(folder / "year=2024" / "city=__HIVE_DEFAULT_PARTITION__" / "000000_0", {"price": [9.0], "area": [5.0]})
    write(folder / "year=2024" / "city=Oslo" / "empty.parquet", pa.table(LINE).slice(0, 0))
    for hidden in ("_temporary/0/part-1.parquet", ".part-2.parquet", "_metadata", "part-0.parquet.bak"):
        write(folder / hidden, LINE)
    for other in ("_SUCCESS", "README", "year=2023_$folder$"):
        (folder / other).touch()
    os.mkfifo(folder / "pipe.parquet")
    dataset = register(service, folder)
    assert rows(service, dataset, offset=3) == [
        {"price": 7.5, "area": 4.0, "year": 2023, "city": "New York/NY"},
        {"price": 9.0, "area": 5.0, "year": 2024, "city": None},
    ]
    assert "3 of its entries" in codes(dataset)["files_skipped"]


def test_a_column_that_folders_give_is_marked(service, folder):
    for day in (1, 2):
        write(folder / f"day={day}" / "area=9" / "part-0.parquet", LINE)
    dataset = register(service, folder)
    assert [column["name"] for column in dataset["columns"] if column["partition"]] == ["day"]
    assert "'day'" in codes(answer(service, dataset))["partition_feature"]


def test_repeated_and_empty_names_are_made_distinct(service, folder):
    write(folder / "a.parquet", pa.table([[1.5], ["a"], [2.5]], names=["x", "x", ""]))
    dataset = register(service, folder)
    assert rows(service, dataset) == [{"x_1": 1.5, "x_2": "a", "column3": 2.5}]
    assert list(codes(dataset)) == ["columns_renamed"]


def test_every_name_that_writers_give_their_parts_is_read_and_an_empty_file_is_passed_over(service, folder):
    names = ["part-00000-3f2a.c000", "part-00001-3f2a.c001.snappy", "part-00002-3f2a-c000", "frame.parquet.gzip"]
    for name in names:
        write(folder / name, LINE)
    (folder / "part-00003-3f2a-c000.csv").write_text("price,area\n1,2\n")
    (folder / "empty.parquet").touch()
    dataset = register(service, folder)
    assert dataset["n_rows"] == 4 * len(names)
    assert "2 of its entries, first 'empty.parquet'" in codes(dataset)["files_skipped"]
    refused(post(service, folder / "empty.parquet"), 422, "malformed_table", "empty.parquet")


@pytest.mark.parametrize(
    "log",
    ["_delta_log/0.json", ".hoodie/hoodie.properties", "metadata/v1.metadata.json", "metadata/1.metadata.json.gz"],
)
def test_nothing_inside_a_table_with_a_log_is_registered(service, folder, log):
    part = write(folder / "table" / "data" / "year=2024" / "part-0.parquet", LINE)
    beside = write(folder / "plain" / "data" / "part-0.parquet", LINE)
    (folder / "table" / log).parent.mkdir()
    (folder / "table" / log).write_text("{}")
    (folder / "links").mkdir()
    (folder / "links" / "year=2024").symlink_to(part.parent)
    for uri in (part, *part.parents[:3], folder / "links"):
        refused(post(service, uri), 422, "unsupported_format", "deleted")
    assert register(service, beside.parent)["n_rows"] == 4


def test_files_whose_schemas_differ_are_matched_by_name(service, folder):
    write(folder / "a.parquet", {"price": [1, 2], "area": pa.nulls(2), "old": ["x", "y"]})
    write(folder / "b.parquet", {"new": [True], "area": ["2.5"], "price": [0.5]})
    dataset = register(service, folder)
    assert rows(service, dataset, offset=1) == [
        {"price": 2, "area": None, "old": "y", "new": None},
        {"price": 0.5, "area": 2.5, "old": None, "new": True},
    ]
    old, new = (warning["message"] for warning in dataset["warnings"])
    assert "'old' is not in 1 of the 2 files, first 'b.parquet'" in old
    assert "'new' is not in 1 of the 2 files, first 'a.parquet'" in new


def test_a_stray_value_is_named_by_file_and_row_and_its_way_out_works(service, folder):
    write(folder / "a.parquet", LINE)
    write(folder / "b.parquet", {"price": [9.0, 11.0], "area": ["5.0", "unknown"]})
    refused(post_fit(service, register(service, folder)), 422, "file 'b.parquet', row 1", "?missing=unknown")
    assert answer(service, register(service, folder, missing="unknown"))["n_rows"] == 5
    assert rows(service, register(service, folder, types="area:category"), offset=4)[0]["area"] == "5"


def test_rows_are_found_deep_in_one_large_row_group(service, folder):
    count = np.arange(300_000.0)
    dataset = register(service, write(folder / "one", {"price": 2 * count, "area": count}, row_group_size=len(count)))
    assert [row["area"] for row in rows(service, dataset, offset=131_070, limit=4)] == list(range(131_070, 131_074))
    assert answer(service, dataset)["coefficients"][1]["estimate"] == pytest.approx(2, rel=1e-12)


@pytest.mark.parametrize("seed", range(20))
def test_partitions_hold_every_row_once_and_in_order(seed):
    random = np.random.default_rng(seed)
    sizes = [random.choice([0, 1, 100_000, 5_000_000], random.integers(0, 9)).tolist() for _ in range(5)]
    files = [ListedFile(File("", str(at), Roots()), Fingerprint(0, "", 0), groups) for at, groups in enumerate(sizes)]
    offset, covered = 0, []
    for span in spans(files, n_columns=20):
        groups = sizes[int(span.file.name)]
        assert (span.offset, span.first_row) == (offset, sum(groups[: span.groups.start]))
        assert span.n_rows == sum(groups[group] for group in span.groups) > 0
        covered += [(span.file.name, group) for group in span.groups if groups[group]]
        offset += span.n_rows
    assert covered == [(str(at), group) for at, groups in enumerate(sizes) for group, n in enumerate(groups) if n]


def test_what_is_no_table_is_refused_with_the_cause(service, folder):
    refused(post(service, folder), 422, "empty_table")
    refused(post(service, folder / "absent"), 422, "files_not_found")
    refused(post(service, folder / ("x" * 300)), 422, "files_not_found")
    whole = write(folder / "a.parquet", sales()).read_bytes()
    refused(post(service, folder / "*.parquet"), 422, "not expanded")
    refused(post(service, folder, types="absent:number"), 422, "unknown_column")
    refused(post(service, folder, footer_rows=1), 422, "footer_rows")
    refused(service.post("/datasets/external", json={"uri": str(folder), "url": ""}), 422, "url")
    for damaged in (b"price,area\n1,2\n", whole[:-100], whole[:4] + b"\xff" * 200 + whole[204:]):
        (folder / "b.parquet").write_bytes(damaged)
        refused(post(service, folder), 422, "malformed_table", "b.parquet")
    (folder / "_delta_log").mkdir()
    refused(post(service, folder), 422, "Delta")


def swap_two_prices_and_hide_it(path):
    before, table = path.stat(), parquet.read_table(path)
    write(path, table.set_column(0, "price", table["price"].take([0, 2, 1, 3])), compression="none")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


def replace_by_folder(path):
    path.unlink()
    path.mkdir()


@pytest.mark.parametrize(
    "mishap", [os.unlink, replace_by_folder, swap_two_prices_and_hide_it, lambda path: write(path, sales())]
)
def test_a_file_that_is_no_longer_the_same_fails_by_name(service, folder, mishap):
    paths = [write(folder / f"part-{part}.parquet", LINE, compression="none") for part in range(3)]
    dataset = register(service, folder)
    model = fit(service, dataset["id"])
    mishap(paths[1])
    for response in (
        post_fit(service, dataset),
        service.get(f"/datasets/{dataset['id']}/rows"),
        service.get(f"/models/{model}/diagnostics"),
        service.post(f"/models/{model}/metrics", params={"dataset": dataset["id"]}),
    ):
        refused(response, 409, "files_changed", "part-1.parquet")


def test_a_file_that_changes_while_it_is_read_fails_too(folder):
    path = write(folder / "a.parquet", LINE)
    with pytest.raises(Exception, match="has changed"), File(str(folder), path.name, Roots.of(["/"])).opened(None):
        write(path, sales())


def test_restored_and_added_files_leave_the_answer_as_it_was(service, folder, tmp_path):
    dataset = register(service, write_parts(folder, sales(), 2))
    before = answer(service, dataset)
    shutil.copytree(folder, tmp_path / "backup")
    shutil.rmtree(folder)
    shutil.copytree(tmp_path / "backup", folder, copy_function=shutil.copy)
    write(folder / "part-9.parquet", sales(seed=1))
    assert answer(service, dataset) == before


def test_a_dataset_outlasts_a_restart_but_not_its_root_and_its_files_outlast_it(start_server, folder):
    path = write(folder / "a.parquet", LINE)
    content, server = path.read_bytes(), start_server(data_roots=folder)
    dataset = ok(server.client.post("/datasets/external", json={"uri": path.as_uri(), "name": "line"}), 201)
    server.kill()
    assert len(rows(server.start().client, {"id": "line"})) == 4
    server.stop()
    del server.settings["data_roots"]
    refused(server.start().client.get("/datasets/line/rows"), 422, "FITLINE_DATA_ROOTS")
    refused(post(server.client, path), 422, "reads no external files", "FITLINE_DATA_ROOTS")
    assert server.client.delete(f"/datasets/{dataset['id']}").status_code == 204
    assert path.read_bytes() == content
    assert list((server.data_dir / "datasets").iterdir()) == []


def test_mini_batches_that_cannot_be_held_are_refused_at_once_with_the_alternative(start_server, folder):
    client = start_server("--store", "memory", data_roots=folder, max_fit_bytes=100_000).client
    dataset = register(client, write_parts(folder, sales()))
    refusal = post_fit(client, dataset, wait=0, solver={"method": "gd", "batch_size": 32})
    refused(refusal, 422, "fit_too_large", "Leave batch_size out")
    assert ok(client.get("/jobs"))["items"] == []
    assert ok(post_fit(client, dataset, solver={"method": "gd"}))["status"] == "succeeded"
