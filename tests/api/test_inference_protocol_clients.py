"""tritonclient, kserve and MLServer's codecs on their default settings.

Their pins clash with ours, so they run in the benchmarks' environments, which are made on first use.
"""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

from benchmarks.peers import python_of
from tests.api.helpers import fit, ok, upload

SCRIPTS = Path(__file__).with_name("inference_protocol_clients")
COLUMNS = {"area": [120.0, 60.0], "city": ["Tromsø", None], "garden": [True, False]}
TRAINING = [
    {"price": at * at % 17, "area": 50 + 5 * at, "city": ["Oslo", "Tromsø", None][at % 3], "garden": at % 2 == 0}
    for at in range(20)
]


# One test for each environment, so that parallel tests never build the same one.
@pytest.mark.peers
@pytest.mark.parametrize(("environment", "scripts"), [("mlserver", ["triton", "codecs"]), ("kserve", ["kserve"])])
def test_real_clients_get_what_predict_gives(server, client, environment, scripts):
    fit(client, name="matrix")
    fit(client, upload(client, TRAINING), name="columns", missing="impute")
    expected = {
        "matrix": [270, 140],
        "columns": ok(client.post("/models/columns/predict", json={"columns": COLUMNS}))["predictions"],
    }
    for script in scripts:
        command = [python_of(environment), SCRIPTS / f"with_{script}.py", f"127.0.0.1:{server.port}"]
        run = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert run.returncode == 0, run.stderr
        answers = json.loads(run.stdout.splitlines()[-1])
        assert answers.keys() == expected.keys()
        for model, found in answers.items():
            assert found
            np.testing.assert_allclose(found, [expected[model]] * len(found), rtol=1e-14)
