"""A FastAPI app as it is usually written around scikit-learn."""

import numpy as np
import served
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel

app = FastAPI()


class Row(BaseModel):
    x1: float
    x2: float
    x3: float
    x4: float
    x5: float
    x6: float
    x7: float
    x8: float
    x9: float
    x10: float


class Rows(BaseModel):
    rows: list[Row]


@app.get("/v2/models/bench/ready")
def ready():
    return {"ready": True}


@app.post("/models/bench/predict")
def predict(request: Rows):
    features = np.array([list(row.model_dump().values()) for row in request.rows])
    return {"predictions": served.predict(features).tolist()}


uvicorn.run(app, host="127.0.0.1", port=served.PORT, access_log=False)
