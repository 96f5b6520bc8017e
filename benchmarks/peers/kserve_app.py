"""KServe at its fastest: REST alone, on uvloop, with no logs."""

import logging

import kserve
import numpy as np
import served
from kserve.protocol.rest.server import RESTServer


class Linear(kserve.Model):
    async def predict(self, payload, headers=None):
        if isinstance(payload, dict):
            return {"predictions": served.predict(np.array(payload["instances"])).tolist()}
        predictions = served.predict(payload.inputs[0].as_numpy())
        output = kserve.InferOutput("y", list(predictions.shape), "FP64", predictions.tolist())
        return kserve.InferResponse(payload.id or "0", self.name, [output])


logging.disable(logging.INFO)
model = Linear("bench")
model.ready = True
server = kserve.ModelServer(enable_grpc=False, enable_latency_logging=False)
server.register_model(model)
# ModelServer.start would listen on every interface, so its REST server is started by hand.
rest = RESTServer("kserve.model_server:app", server.dataplane, server.model_repository_extension, served.PORT)
rest.config.host, rest.config.access_log = "127.0.0.1", False
rest.run()
