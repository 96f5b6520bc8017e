"""Asks the service at the given address through kserve's REST client, and prints each model's answers."""

import asyncio
import json
import sys

import httpx
import numpy as np
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig
from kserve.protocol.infer_type import RequestedOutput

url, client = f"http://{sys.argv[1]}", InferenceRESTClient(RESTConfig(protocol="v2"))


def tensor(name, datatype, array, **options):
    made = InferInput(name, list(array.shape), datatype)
    made.set_data_from_numpy(array, **options)
    return made


async def infer(model, *inputs, **options):
    response = await client.infer(url, InferRequest(model, list(inputs), **options), model_name=model)
    assert response.model_name == model
    return response.outputs[0].as_numpy().tolist()


async def main():
    assert await client.is_server_live(url)
    assert await client.is_server_ready(url)
    assert await client.is_model_ready(url, "matrix")

    rows, refusal = np.array([[120.0, 4], [60, 2]]), ""
    try:
        await infer("matrix", tensor("x", "FP64", rows.reshape(1, 4)))
    except httpx.HTTPStatusError as error:
        refusal = str(error)
    assert refusal.startswith("Tensor 'x' has the shape [1, 4]"), refusal

    in_binary = [RequestedOutput("predictions", parameters={"binary_data": True})]
    columns = [
        tensor("city", "BYTES", np.array(["Tromsø", ""], object)),
        tensor("garden", "BOOL", np.array([True, False]), binary_data=False),
        tensor("area", "INT64", np.array([120, 60])),
    ]
    return {
        "matrix": [
            await infer("matrix", tensor("input-0", "FP64", rows)),
            await infer("matrix", InferInput("input-0", [2, 2], "FP32", rows.tolist())),
            await infer("matrix", tensor("x", "FP64", rows), request_outputs=in_binary),
        ],
        "columns": [await infer("columns", *columns)],
    }


print(json.dumps(asyncio.run(main())))
