"""The README's calls through openapi-python-client. Arguments: the service's URL, houses.csv and the document."""

import json
import sys
from pathlib import Path

from fitline_api import Client, models
from fitline_api.api.datasets import upload_dataset
from fitline_api.api.exports import export_model, import_model
from fitline_api.api.fitting import fit
from fitline_api.api.models import get_metrics, get_model, list_models
from fitline_api.api.open_inference_protocol import infer
from fitline_api.api.predicting import predict
from fitline_api.types import File

url, houses, document_path = sys.argv[1:]

document = json.loads(Path(document_path).read_text())
operations = {operation["operationId"] for path in document["paths"].values() for operation in path.values()}
assert operations <= {module.stem for module in Path("fitline_api/api").rglob("*.py")}
assert {name.replace("_", "") for name in document["components"]["schemas"]} <= set(models.__all__)

with Client(url) as client, Path(houses).open("rb") as file:
    dataset = upload_dataset.sync(client=client, name="houses", body=models.FileForm(File(file, "houses.csv")))
    assert dataset.n_rows == 200, dataset
    job = fit.sync(client=client, wait=120, body=models.FitRequest(dataset="houses", target="price", name="prices"))
    assert job.status == "succeeded", job
    house = models.Table(rows=[models.Row.from_dict({"area": 120, "rooms": 4})])
    (price,) = predict.sync("prices", client=client, body=house).predictions
    assert 300_000 < price < 400_000, price
    assert get_metrics.sync("prices", client=client).train.n == 200

    # Every other kind of body, and the answers that hold a fit's options.
    as_file = File(b"area,rooms\n120,4\n")
    assert predict.sync("prices", client=client, body=as_file).predictions == [price]
    tensor = models.InputTensor.from_dict({"name": "x", "shape": [1, 2], "datatype": "FP64", "data": [120, 4]})
    assert infer.sync("prices", client=client, body=models.InferenceRequest([tensor])).outputs[0].data == [price]
    export = json.loads(export_model.sync_detailed("prices", client=client).content)
    copy = import_model.sync(client=client, body=models.ModelDocument.from_dict(export))
    assert copy.coefficients == get_model.sync("prices", client=client).coefficients
    assert [item.id for item in list_models.sync(client=client).items] == [copy.id, job.model_id]
    line = models.PlainCoefficients.from_dict({"intercept": 1, "coefficients": {"x": 2}})
    assert import_model.sync(client=client, body=line).n_rows is None
    assert get_model.sync("prizes", client=client).code == "model_not_found"
