import shutil
import subprocess
import sys

import numpy as np
import pytest

from benchmarks.capping import capped, write_repeated
from benchmarks.data import linear
from benchmarks.harness import MIB
from tests.cluster.helpers import answer, register

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the cap reads /proc")

CAP = 768 * MIB
# Each file is one row group, and the cap leaves no room for each core to hold one whole.
N_ROWS = 1_600_000


def test_a_dataset_of_four_times_the_memory_cap_is_fitted(start_server, service, folder):
    count = write_repeated(folder, 4 * CAP, N_ROWS)
    # Compiling, which happens once after an installation, is no part of the fit.
    answer(service, register(service, folder / "part-0.parquet"), target="y")
    server = start_server(data_roots=folder)
    with capped(server.process.pid, CAP) as peaks:
        model = answer(server.client, register(server.client, folder), target="y")
    assert len(peaks) > 1
    assert sum(path.stat().st_size for path in folder.iterdir()) >= 4 * CAP
    shutil.rmtree(folder)

    features, target = linear(N_ROWS, 20)
    design = np.column_stack([np.ones(N_ROWS), features])
    assert model["n_rows"] == count * N_ROWS
    estimates = [row["estimate"] for row in model["coefficients"]]
    assert estimates == pytest.approx(np.linalg.solve(design.T @ design, design.T @ target), rel=1e-9)


def test_the_cap_kills_what_goes_over_it_even_for_a_moment():
    spike = "b'x' * 100_000_000; print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", spike], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        with pytest.raises(MemoryError), capped(process.pid, 64 * MIB):
            pass
        assert process.wait() == -9
