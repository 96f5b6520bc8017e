"""/v2 on the wire. test_inference_protocol_clients.py has the real clients."""

import gzip
import json
import random
import struct
import sys

import numpy as np
import psutil
import pytest

from tests.api.helpers import ITS_PRICE, fit, ok, upload

MIXED = [
    {
        "y": at * at % 11,
        "x": at / 4,
        "city": "ABÇ"[at % 3],
        "flag": at % 2 == 0,
        "sold": f"2024-01-{at * 7 % 28 + 1:02}",
    }
    for at in range(20)
]


def tensor(name="x", shape=(1, 2), datatype="FP64", data=(120, 4), **more):
    return {"name": name, "shape": shape, "datatype": datatype, "data": data, **more}


def column(name, datatype, data):
    return tensor(name, [len(data)], datatype, data)


def infer(client, model, *inputs, **request):
    return client.post(f"/v2/models/{model}/infer", content=json.dumps({"inputs": inputs, **request}))


def infer_binary(client, model, raw, shape=(1, 2), datatype="FP64", size=None, length=None, **request):
    parameters = {"binary_data_size": len(raw) if size is None else size}
    inputs = [{"name": "x", "shape": shape, "datatype": datatype, "parameters": parameters}]
    header = json.dumps({"inputs": inputs, **request}).encode()
    headers = {"Inference-Header-Content-Length": length or str(len(header))}
    return client.post(f"/v2/models/{model}/infer", content=header + raw, headers=headers)


def outputs(response):
    return {output["name"]: output["data"] for output in ok(response)["outputs"]}


def error(response, status=422):
    assert (response.status_code, response.headers["content-type"]) == (status, "application/json"), response.text
    assert list(response.json()) == ["error"]
    return response.json()["error"]


@pytest.fixture(scope="module")
def mixed(client):
    return fit(client, upload(client, MIXED), "y")


def test_an_answer_names_the_model_and_echoes_the_id(client, model):
    assert ok(infer(client, model, tensor(), id="7", novel="ignored", parameters={"priority": 1})) == {
        "model_name": model,
        "model_version": model,
        "id": "7",
        "outputs": [{"name": "predictions", "datatype": "FP64", "shape": [1], "data": [pytest.approx(ITS_PRICE)]}],
    }


@pytest.mark.parametrize(
    "inputs",
    [
        [tensor(data=[[120, 4]])],
        [tensor("area", datatype="INT32")],
        [tensor(datatype="BYTES", data=["120", "4"])],
        [column("rooms", "UINT8", [4]), column("note", "BYTES", ["unused"]), tensor("area", [1, 1], "FP32", [120])],
    ],
)
def test_a_row_may_be_sent_in_any_layout(client, model, inputs):
    assert outputs(infer(client, model, *inputs)) == {"predictions": [pytest.approx(ITS_PRICE)]}


@pytest.mark.parametrize(("datatype", "dtype"), [("FP16", "<f2"), ("FP32", "<f4"), ("INT8", "i1"), ("UINT64", "<u8")])
def test_binary_tensors_may_have_any_numeric_type(client, model, datatype, dtype):
    response = infer_binary(client, model, np.array([120, 4], dtype).tobytes(), datatype=datatype)
    assert outputs(response) == {"predictions": [pytest.approx(ITS_PRICE)]}


def test_no_rows_get_no_predictions(client, model):
    assert outputs(infer(client, model, tensor(shape=[0, 2], data=[]))) == {"predictions": []}


def test_every_type_of_column_and_option_answers_as_predict_does(client, mixed):
    columns = {name: [row[name] for row in MIXED[:3]] for name in ("x", "city", "flag", "sold")}
    columns["city"][1], columns["x"][2] = "unseen", 100.0
    options = {"interval": "prediction", "level": 0.9, "invalid": "null", "explain": True}
    expected = ok(client.post(f"/models/{mixed}/predict", json={"columns": columns}, params=options))
    declared = ok(client.get(f"/v2/models/{mixed}"))["inputs"]
    inputs = [column(each["name"], each["datatype"], columns[each["name"]]) for each in declared]
    response = infer(client, mixed, *inputs, parameters=options)
    found = outputs(response)
    assert [found[name] for name in ("predictions", "lower", "upper")] == [
        expected[name] for name in ("predictions", "lower", "upper")
    ]
    assert found["contribution:city"] == expected["contributions"]["city"]
    assert json.loads(response.json()["parameters"]["warnings"]) == expected["warnings"] != []
    assert "'unseen' in row 1" in error(infer(client, mixed, *inputs))


def test_a_matrix_of_numbers_may_hold_booleans(client):
    model = fit(client, upload(client, MIXED), "y", features=["flag", "x"])
    expected = ok(client.post(f"/models/{model}/predict", json=[{"flag": True, "x": 2}]))["predictions"]
    assert outputs(infer(client, model, tensor(data=[1.0, 2.0])))["predictions"] == expected
    assert "'flag'" in error(infer(client, model, tensor(data=[0.5, 2.0])))


def test_one_column_goes_by_any_name_unless_it_comes_from_a_data_frame(client):
    model, rooms = fit(client, features=["area"]), column("rooms", "FP64", [100])
    assert outputs(infer(client, model, rooms)) == {"predictions": [pytest.approx(225)]}
    assert "lacks column 'area'" in error(infer(client, model, rooms, parameters={"content_type": "pd"}))


def test_null_and_nan_are_missing_values(client, model):
    rows = tensor(shape=[20, 2], data=[None, 4, 120, float("nan"), *[120, 4] * 18])
    assert "'area' has no value in row 0" in error(infer(client, model, rows))
    found = outputs(infer(client, model, rows, parameters={"invalid": "null"}))["predictions"]
    assert found[:3] == [None, None, pytest.approx(ITS_PRICE)]


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ([], "length >= 1"),
        ([tensor(shape=[2, 2])], "has 2 values, but its shape [2, 2] needs 4"),
        ([tensor(shape=[10**6, 10**9])], "has 2 values"),
        ([tensor(shape=[10**9, 0], data=[])], "no columns"),
        ([tensor(shape=[-1, -2])], "shape[0]"),
        ([tensor(shape=[1, 1, 2])], "shape"),
        ([tensor(shape=[2])], "shape [n, 2] with the columns 'area', 'rooms'"),
        ([tensor(shape=[1, 3], data=[1, 2, 3])], "shape [n, 2]"),
        ([tensor(shape=[2, 2], data=[[1], [2, 3, 4]])], "nested data"),
        ([tensor(datatype="FP128")], "'FP128'"),
        ([tensor(data=None)], "needs an array"),
        ([tensor(data=["120", "4"])], "not FP64"),
        ([tensor(data=[120, True])], "not FP64"),
        ([tensor(data=[10**400, 4])], "not FP64"),
        ([tensor(data=[float("inf"), 4])], "'area'"),
        ([tensor(data=[1e308, 1e308])], "beyond the range"),
        ([tensor(datatype="INT64", data=[120.5, 4])], "not INT64"),
        ([tensor(datatype="INT8", data=[1200, 4])], "not INT8"),
        ([tensor(datatype="BYTES")], "not BYTES"),
        ([tensor(parameters={"binary_data_size": 16})], "both data and"),
        ([column("area", "FP64", [1])], "lacks column 'rooms'"),
        ([column("area", "FP64", [1]), column("area", "FP64", [1])], "given twice"),
        ([column("area", "FP64", [1]), column("rooms", "FP64", [1, 2])], "has 2 values"),
    ],
)
def test_a_tensor_at_odds_with_itself_or_the_model_is_refused(client, model, inputs, cause):
    assert cause in error(infer(client, model, *inputs))


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        ({"raw": bytes(8)}, "has 8 bytes, but its shape [1, 2] needs 16"),
        ({"raw": bytes(16), "datatype": "FP32"}, "needs 8 as FP32"),
        ({"raw": bytes(8), "size": 16}, "8 bytes are left"),
        ({"raw": bytes(16), "size": -16}, "binary_data_size '-16'"),
        ({"raw": bytes(20), "size": 16}, "4 bytes more"),
        ({"raw": bytes(16), "length": "9999"}, "Inference-Header-Content-Length is '9999'"),
        ({"raw": bytes(16), "length": "-1"}, "Inference-Header-Content-Length is '-1'"),
        ({"raw": bytes(16), "length": "10"}, "not JSON"),
        ({"raw": b"\1\0\0\0a\xff\xff\xff\xffb", "datatype": "BYTES"}, "not the 2 texts"),
        ({"raw": b"\1\0\0\0a\1\0\0\0\xff", "datatype": "BYTES"}, "not UTF-8 in element 1"),
        ({"raw": struct.pack("<2d", 1, float("inf"))}, "'rooms'"),
    ],
)
def test_binary_data_at_odds_with_its_header_is_refused(client, model, sent, cause):
    assert cause in error(infer_binary(client, model, **sent))


def test_outputs_and_parameters_are_checked(client, model):
    asked = infer(client, model, tensor(), parameters={"interval": "confidence"}, outputs=[{"name": "upper"}])
    assert list(outputs(asked)) == ["upper"]
    assert "there are 'predictions'" in error(infer(client, model, tensor(), outputs=[{"name": "proba"}]))
    assert "parameters.level" in error(infer(client, model, tensor(), parameters={"level": 2}))


@pytest.mark.parametrize("name", ["predict", "output-0", "output-1", "output__0"])
def test_the_predictions_answer_to_other_servers_names_for_them(client, model, name):
    assert outputs(infer(client, model, tensor(), outputs=[{"name": name}])) == {name: [pytest.approx(ITS_PRICE)]}


def test_texts_may_come_in_base64(client):
    model = fit(client, upload(client, MIXED), "y", features=["city"])

    def cities(*texts, **more):
        return infer(client, model, column("city", "BYTES", texts) | more)

    marked = {"parameters": {"content_type": "base64"}}
    assert outputs(cities("QQ==", "w4c=", **marked)) == outputs(cities("A", "Ç"))
    for text in ("A", "/w==", "Ç"):
        assert "not UTF-8 text in base64" in error(cities(text, **marked))


def test_a_model_has_a_configuration_in_tritons_words(client, mixed):
    config = ok(client.get(f"/v2/models/{mixed}/config"))
    types = {each["name"]: each["data_type"] for each in config["input"]}
    assert types == {"x": "TYPE_FP64", "city": "TYPE_STRING", "flag": "TYPE_BOOL", "sold": "TYPE_STRING"}
    assert config["output"] == [{"name": "predictions", "data_type": "TYPE_FP64", "dims": [-1]}]
    assert ok(client.get(f"/v2/models/{mixed}/versions/1/config")) == config


def test_mangled_requests_never_get_a_5xx(client, mixed):
    rng = random.Random(0)
    values = [None, 0, -1, 2**70, 1e308, True, "", "BYTES", "BOOL", "INT64", "x", [], [1], [[]], ["é"], [None], {}]
    values += [[2**63], [True], [{}], [0, 4], {"content_type": "pd"}, {"binary_data_size": 0}, {"invalid": []}]
    statuses = set()
    for _ in range(400):
        inputs = [column("x", "FP64", [1]), column("city", "BYTES", ["A"]), column("flag", "BOOL", [True])]
        request = {"inputs": [*inputs, column("sold", "BYTES", ["2024-01-05"])], "id": "", "outputs": None}
        for part in rng.choices([request, *request["inputs"]], k=rng.randint(1, 2)):
            part[rng.choice([*part, "parameters"])] = rng.choice(values)
        response = client.post(f"/v2/models/{mixed}/infer", json=request)
        assert response.status_code in (200, 422), request
        statuses.add(response.status_code)
    assert statuses == {200, 422}


def test_a_large_request_is_answered_by_a_worker(start_server):
    server = start_server("--store", "memory")
    model, rows = fit(server.client), np.random.default_rng(0).uniform(0, 200, (100_000, 2))
    parameters = {"binary_data_output": True, "interval": "confidence"}
    response = infer_binary(server.client, model, rows.tobytes(), rows.shape, parameters=parameters)
    found = np.frombuffer(response.content[int(response.headers["inference-header-content-length"]) :]).reshape(3, -1)
    np.testing.assert_allclose(found[0], 10 + rows @ [2, 5])
    assert (found[1] < found[0]).all()
    assert "fitline_rows_predicted_total 100000" in server.client.get("/metrics").text
    if sys.platform == "linux":  # Intervals load SciPy wherever they are computed.
        assert not [each for each in psutil.Process(server.process.pid).memory_maps() if "/scipy/" in each.path]


def test_a_version_is_1_or_the_id_of_the_model_that_holds_the_name(client, model):
    holder = fit(client, name="versioned")
    for version in ("1", holder):
        assert ok(infer(client, f"versioned/versions/{version}", tensor()))["model_version"] == holder
        assert ok(client.get(f"/v2/models/versioned/versions/{version}"))["versions"] == [holder]
    assert "no version" in error(infer(client, f"versioned/versions/{model}", tensor()), 404)
    assert "no version" in error(client.get("/v2/models/versioned/versions/2/ready"), 404)


def test_every_refusal_has_the_form_of_the_protocol(client, model):
    assert "no model 'absent'" in error(client.get("/v2/models/absent/ready"), 404)
    assert "nothing at" in error(client.get("/v2/repository/index"), 404)
    assert "takes POST" in error(client.get(f"/v2/models/{model}/infer"), 405)
    assert "not JSON" in error(client.post(f"/v2/models/{model}/infer", content=b"[" * 5000))


def test_keys_and_limits_hold(start_server):
    limits = {"max_rows": 10, "max_columns": 3, "max_document_bytes": 2000, "max_decompressed_bytes": 9000}
    client = start_server("--store", "memory", api_key="sesame", predict_key="lesser", **limits).client
    model = fit(client)
    client.headers["Authorization"] = "Bearer wrong"
    assert ok(client.get("/v2/health/live")) | ok(client.get("/v2/health/ready")) == {"live": True, "ready": True}
    for response in (infer(client, model, tensor()), client.get("/v2"), client.get(f"/v2/models/{model}")):
        assert "key" in error(response, 401)

    client.headers["Authorization"] = "Bearer lesser"
    ok(infer(client, model, tensor()))
    assert "FITLINE_MAX_ROWS" in error(infer(client, model, tensor(shape=[11, 2], data=[1] * 22)), 413)
    assert "FITLINE_MAX_COLUMNS" in error(infer(client, model, *[tensor()] * 4), 413)
    assert "FITLINE_MAX_DOCUMENT_BYTES" in error(infer(client, model, tensor(), id="x" * 2000), 413)
    bomb = {"content": gzip.compress(bytes(10_000)), "headers": {"Content-Encoding": "gzip"}}
    assert "FITLINE_MAX_DECOMPRESSED_BYTES" in error(client.post(f"/v2/models/{model}/infer", **bomb), 413)
