"""Asks the service at the given address through tritonclient, and prints each model's answers."""

import json
import sys

import numpy as np
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype


def tensor(name, array, **options):
    return triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(array, **options)


def infer(model, *inputs, **options):
    return client.infer(model, inputs, **options).as_numpy("predictions").tolist()


client = triton.InferenceServerClient(sys.argv[1])
assert client.is_server_live()
assert client.is_server_ready()
assert client.is_model_ready("matrix")
assert client.is_model_ready("matrix", "1")
assert not client.is_model_ready("absent")
assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
assert [each["name"] for each in client.get_model_metadata("matrix")["inputs"]] == ["area", "rooms"]
assert [each["name"] for each in client.get_model_config("matrix")["input"]] == ["area", "rooms"]

rows = np.array([[120.0, 4], [60, 2]])
bounds = client.infer("matrix", [tensor("x", rows)], parameters={"interval": "confidence"})
assert (bounds.as_numpy("lower") < bounds.as_numpy("upper")).all()
refusal = ""
try:
    infer("matrix", tensor("x", rows.reshape(1, 4)))
except InferenceServerException as error:
    refusal = error.message()
assert refusal.startswith("Tensor 'x' has the shape [1, 4]"), refusal

columns = {"garden": np.array([True, False]), "city": np.array(["Tromsø", ""], object), "area": rows[:, :1].copy()}
answers = {
    "matrix": [
        infer("matrix", tensor("input__0", rows)),
        infer("matrix", tensor("x", rows.astype(np.float32)), model_version="1", request_id="7"),
        infer("matrix", tensor("x", rows), request_compression_algorithm="gzip", response_compression_algorithm="gzip"),
        infer("matrix", tensor("x", rows, binary_data=False), request_compression_algorithm="deflate"),
        infer("matrix", tensor("x", rows), outputs=[triton.InferRequestedOutput("predictions")]),
        infer("matrix", tensor("x", rows), outputs=[triton.InferRequestedOutput("predictions", binary_data=False)]),
    ],
    "columns": [
        infer("columns", *(tensor(name, array, binary_data=binary) for name, array in columns.items()))
        for binary in (True, False)
    ],
}
print(json.dumps(answers))
