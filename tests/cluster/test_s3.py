"""A store that is no disk: an S3 server on loopback, read through s3fs."""

import io

import boto3
import pytest
from moto.server import ThreadedMotoServer
from pyarrow import parquet

from tests.api.helpers import refused
from tests.cluster.helpers import answer, assert_alike, post, post_fit, register, rows, sales, upload_parquet

SECRET = "open-sesame"


@pytest.fixture
def s3(monkeypatch):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "AWS_ACCESS_KEY_ID": "reader",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    client = boto3.client("s3")
    yield client
    client.close()
    server.stop()


def put(s3, key, table):
    content = io.BytesIO()
    parquet.write_table(table, content, row_group_size=700)
    s3.put_object(Bucket="lake", Key=key, Body=content.getvalue())


def test_objects_are_registered_fitted_and_watched_as_files_are(s3, start_server):
    table = sales()
    s3.create_bucket(Bucket="lake")
    for marker in ("open/sales/", "open/sales/_SUCCESS", "open/sales/half=0/"):
        s3.put_object(Bucket="lake", Key=marker, Body=b"")
    for half in range(2):
        put(s3, f"open/sales/half={half}/part[0].parquet", table.slice(3000 * half, 3000))
    put(s3, "open/sales2/part.parquet", table)
    put(s3, "open2/part.parquet", table)
    server = start_server("--store", "memory", data_roots="s3://lake/open,nostore://lake", log_level="debug")
    client = server.client

    external = register(client, "s3://lake/open/sales/")
    uploaded = upload_parquet(client, table.append_column("half", [[0] * 3000 + [1] * 3000]))
    assert external["warnings"] == []
    assert rows(client, external, offset=2995) == rows(client, uploaded, offset=2995)
    fitted = answer(client, external, validation={"folds": 3})
    fitted["warnings"].remove(next(each for each in fitted["warnings"] if each["code"] == "partition_feature"))
    assert_alike(fitted, answer(client, uploaded, validation={"folds": 3}))
    assert register(client, "s3://lake/open/sales2/part.parquet")["n_rows"] == 6000

    refused(post(client, "s3://lake/open2"), 422, "outside_data_roots")
    refused(post(client, "s3://lake/open/absent"), 422, "files_not_found")
    refused(post(client, "s3://lake/open/sales*"), 422, "files_not_found")
    refused(post(client, "nostore://lake"), 422, "unknown_store")
    assert SECRET not in str(refused(post(client, f"s3://reader:{SECRET}@lake/open"), 422, "environment"))

    put(s3, "open/sales/half=1/part[0].parquet", table.slice(0, 3000))
    refused(post_fit(client, external), 409, "half=1/part[0].parquet", "has changed")
    s3.delete_object(Bucket="lake", Key="open/sales/half=0/part[0].parquet")
    refused(post_fit(client, external), 409, "half=0/part[0].parquet", "is gone")
    assert SECRET not in server.log_path.read_text()


def test_marker_objects_are_no_files_and_a_log_above_a_prefix_is_seen(s3, start_server):
    s3.create_bucket(Bucket="lake")
    markers = [
        "sales",
        "sales/",
        "sales/day=1",
        "sales/day=1_$folder$",
        "sales/day=2/",
        "one.parquet/",
        "delta/_delta_log/0",
    ]
    for marker in markers:
        s3.put_object(Bucket="lake", Key=marker, Body=b"")
    for key in ("sales/day=1/part-0.parquet", "one.parquet", "delta/day=1/part-0.parquet"):
        put(s3, key, sales(50))
    client = start_server("--store", "memory", data_roots="s3://lake").client
    for uri in ("sales", "sales/", "sales/day=1", "one.parquet"):
        dataset = register(client, f"s3://lake/{uri}")
        assert (dataset["n_rows"], dataset["warnings"]) == (50, []), uri
    refused(post(client, "s3://lake/delta/day=1"), 422, "unsupported_format", "_delta_log")
