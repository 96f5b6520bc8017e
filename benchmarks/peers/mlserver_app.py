"""MLServer at its fastest: on uvloop, with no worker pool, metrics, gzip or logs."""

import tempfile

import served
import uvloop
from mlserver import MLModel, MLServer, ModelSettings, Settings
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceResponse


class Linear(MLModel):
    async def predict(self, payload):
        predictions = served.predict(NumpyCodec.decode_input(payload.inputs[0]))
        return InferenceResponse(model_name=self.name, outputs=[NumpyCodec.encode_output("y", predictions)])


async def main():
    with tempfile.TemporaryDirectory() as scratch:
        settings = Settings(
            host="127.0.0.1",
            http_port=served.PORT,
            grpc_port=0,
            debug=False,
            parallel_workers=0,
            gzip_enabled=False,
            metrics_endpoint=None,
            metrics_dir=scratch,
        )
        await MLServer(settings).start([ModelSettings(name="bench", implementation=Linear)])


uvloop.run(main())
