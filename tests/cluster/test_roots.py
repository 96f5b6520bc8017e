"""Nothing outside FITLINE_DATA_ROOTS is read, and no credential comes out."""

import shutil
import subprocess
import sys

import pytest

from fitline.errors import InvalidError
from fitline.tables.external.roots import Roots
from tests.api.helpers import refused
from tests.cluster.helpers import post, post_fit, register, rows, write
from tests.conftest import FITLINE, environment

TABLE = {"price": [1.0, 3.5, 5.0], "area": [1.0, 2.0, 3.0]}
# Admitting an address only works on its text.
REMOTE = Roots.of(["s3://lake/open/", "http://127.0.0.1:1/open", "abfs://box@account/open"])


@pytest.fixture(scope="module")
def private(root):
    """A file in a folder whose name begins as the root's does."""
    return write(root.with_name("data2") / "private.parquet", TABLE)


@pytest.mark.parametrize(
    "uri",
    [
        "{root}2/private.parquet",
        "{root}2/absent.parquet",
        "{root}/..",
        "{root}/../data2",
        "{root}*/private.parquet",
        "file://{root}/%2e%2e/data2",
        "file://{root}/..%2Fdata2",
        "local://{root}2",
        "memory://{root}",
        "../data2",
    ],
)
def test_a_path_that_leaves_the_root_is_refused(service, root, private, uri):
    refused(post(service, uri.format(root=root)), 422, "outside_data_roots")


@pytest.mark.parametrize("uri", ["simplecache::file://{root}2", "file://{root}/a::file://{root}2", "file://{root}/%00"])
def test_chained_and_malformed_urls_are_refused(service, root, uri):
    refused(post(service, uri.format(root=root)), 422, "invalid_uri")


def test_odd_names_are_taken_literally(service, folder):
    path = write(folder / "100%25 [a]*é" / "x?.parquet", TABLE)
    write(path.with_name("x1.parquet"), TABLE)
    for uri in (path, path.as_uri(), f"{folder}/absent/../{path.parent.name}//{path.name}"):
        assert register(service, uri)["n_rows"] == 3


def test_links_are_followed_only_within_the_root(service, folder, private):
    inside = write(folder / "elsewhere" / "b.parquet", TABLE)
    table = write(folder / "table" / "z.parquet", TABLE).parent
    (table / "b.parquet").symlink_to(inside)
    (table / "latest.parquet").symlink_to("z.parquet")
    (table / "loop").symlink_to(table)
    assert register(service, table)["n_rows"] == 6
    for target in (private, private.parent):
        (link := table / "out.parquet").symlink_to(target)
        refused(post(service, link), 422, "outside_data_roots")
        refused(post(service, table), 422, "outside_data_roots", "out.parquet")
        link.unlink()
    link.symlink_to("absent")
    refused(post(service, table), 422, "out.parquet", "leads nowhere")


@pytest.mark.parametrize("swapped", ["file", "folder"])
def test_a_link_put_there_after_registration_is_not_followed_out(service, folder, private, swapped):
    path = write(folder / "table" / private.name, TABLE)
    dataset = register(service, path.parent)
    assert len(rows(service, dataset)) == 3
    shutil.rmtree(path.parent)
    if swapped == "file":
        path.parent.mkdir()
        path.symlink_to(private)
    else:
        path.parent.symlink_to(private.parent)
    refused(post_fit(service, dataset), 422, "outside_data_roots", private.name)


@pytest.mark.parametrize(
    "uri",
    [
        "s3://lake/open2",
        "s3://lake2/open",
        "s3://lake/open/../shut",
        "s3://lake/open/../../other/open",
        "s3://lake/op*",
        "s3://lake/open/%2e%2e/shut",
        "s3://lake/open/%252e%252e%252fshut",
        "s3://lake/open/..\\shut",
        "s3://lake/open/a::s3://lake/shut",
        "s3://key:sesame@lake/open",
        "s3://lake/open/a?signature=sesame",
        "gs://lake/open",
        "http://127.0.0.1:12/open",
        "http://127.0.0.1:1/open/..;/shut",
        "http://127.0.0.1:1/open/.\t./shut",
        "http://127.0.0.1:1@127.0.0.2/open",
        "http://sesame@127.0.0.1:1/open",
    ],
)
def test_a_url_that_leaves_the_root_or_holds_a_credential_is_refused_without_an_echo(uri):
    with pytest.raises(InvalidError) as refusal:
        REMOTE.admit(uri)
    assert "sesame" not in refusal.value.detail


def test_a_url_under_a_root_gets_one_spelling():
    assert REMOTE.admit("S3://lake//open/./a/../day=1%3A2/") == "s3://lake/open/day=1%3A2"
    assert REMOTE.admit("abfs://box@account/open") == "abfs://box@account/open"


@pytest.mark.parametrize(
    "setting", [{"data_roots": "ftp://me:sesame@127.0.0.1/data"}, {"dask_scheduler": "tcp://me:sesame@127.0.0.1:1"}]
)
def test_a_setting_with_a_password_stops_the_service_without_an_echo(setting):
    command = [*FITLINE, "serve", "--store", "memory", "--port", "0"]
    run = subprocess.run(command, env=environment(**setting), capture_output=True, text=True, timeout=60)
    assert run.returncode != 0
    assert f"FITLINE_{min(setting).upper()}" in run.stderr
    assert "sesame" not in run.stdout + run.stderr


def test_the_server_loads_nothing_for_external_files_or_the_cluster():
    heavy = "{'dask', 'distributed', 'fsspec', 'numba', 'pyarrow.parquet'}"
    code = f"import sys, fitline.app; fitline.app.Settings().reach(); print(*{heavy} & sys.modules.keys())"
    env = environment(dask_scheduler="tcp://127.0.0.1:1", data_roots="s3://lake")
    assert subprocess.check_output([sys.executable, "-c", code], env=env, text=True).split() == []
