import numpy as np
import pandas as pd
import pytest

from fitline.client import Client


@pytest.fixture(scope="session")
def service(server):
    """A client that keeps quiet. Tests of warnings make their own."""
    with Client(server.url, api_key="", on_warning=lambda _: None) as client:
        yield client


@pytest.fixture
def houses():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"area": random.uniform(40, 200, 90), "rooms": random.integers(1, 7, 90)})
    frame["city"] = ["Bergen", "Oslo", "Tromsø"] * 30
    return frame.assign(price=50 + 2 * frame["area"] + 30 * (frame["city"] == "Oslo") + random.normal(0, 5, 90))
