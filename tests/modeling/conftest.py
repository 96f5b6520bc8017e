import math

import pytest

from fitline.fitting import passes


@pytest.fixture(params=["float64", "double-double"])
def precision(request, monkeypatch):
    """Starts every fit in one precision, so that small tables exercise the path of large ones too."""
    monkeypatch.setattr(passes, "_SMALL_PROBLEM", 0 if request.param == "float64" else math.inf)
    return request.param
