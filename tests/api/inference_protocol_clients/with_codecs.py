"""Asks the service at the given address through MLServer's codecs, and prints each model's answers."""

import json
import sys
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pandas as pd
from mlserver.codecs import Base64Codec, NumpyRequestCodec, PandasCodec
from mlserver.types import InferenceResponse, MetadataModelResponse, MetadataServerResponse


def call(path, body=None):
    with build_opener(ProxyHandler({})).open(f"http://{sys.argv[1]}/v2{path}", body) as response:
        return response.read()


def infer(model, request):
    return InferenceResponse.model_validate_json(call(f"/models/{model}/infer", request.model_dump_json().encode()))


MetadataServerResponse.model_validate_json(call(""))
MetadataModelResponse.model_validate_json(call("/models/columns"))

rows = np.array([[120.0, 4], [60, 2]])
reordered = pd.DataFrame({"rooms": [4, 2], "area": [120.0, 60]})
mixed = pd.DataFrame({"city": ["Tromsø", ""], "garden": [True, False], "area": [120, 60]}).astype({"city": object})
in_base64 = PandasCodec.encode_request(mixed)
in_base64.inputs[0] = Base64Codec.encode_input("city", [city.encode() for city in mixed.city])
answers = {
    "matrix": [
        NumpyRequestCodec.decode_response(infer("matrix", NumpyRequestCodec.encode_request(rows))).ravel().tolist(),
        PandasCodec.decode_response(infer("matrix", PandasCodec.encode_request(reordered)))["predictions"].tolist(),
    ],
    "columns": [
        PandasCodec.decode_response(infer("columns", PandasCodec.encode_request(mixed)))["predictions"].tolist(),
        PandasCodec.decode_response(infer("columns", in_base64))["predictions"].tolist(),
    ],
}
print(json.dumps(answers))
