import numpy as np
import pandas as pd
import pytest

from fitline.client import Client


@pytest.fixture(autouse=True)
def _without_the_callers_settings(monkeypatch):
    monkeypatch.delenv("FITLINE_URL", raising=False)
    monkeypatch.delenv("FITLINE_API_KEY", raising=False)


@pytest.fixture(scope="session")
def fitline(server):
    with Client(server.url, api_key="") as client:
        yield client


@pytest.fixture(scope="session")
def houses():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"area": random.uniform(40, 200, 90), "city": ["Bergen", "Oslo", "Tromsø"] * 30})
    return frame.assign(price=50 + 2 * frame["area"] + 30 * (frame["city"] == "Oslo") + random.normal(0, 5, 90))


@pytest.fixture(scope="session")
def prices(fitline, houses):
    return fitline.fit(houses, "price")
