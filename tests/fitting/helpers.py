"""Fits without the service: a real dataset file, read in partitions of a chosen size."""

import io
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import orjson
import pyarrow as pa
import pytest

from fitline.errors import FitlineError
from fitline.fitting.planning import plan_fit
from fitline.inference.diagnostics import diagnose
from fitline.limits import Limits
from fitline.pipeline.fit import fit
from fitline.prediction.model import Details, FittedModel
from fitline.prediction.predictor import Predictor
from fitline.schemas.fit import FitSpec
from fitline.schemas.predict import PredictOptions
from fitline.tables.ingest import ingest
from fitline.tables.options import ReadOptions
from fitline.tables.source import Source
from fitline.tables.storage.reading import read_rows
from fitline.tables.writer import to_arrow


@dataclass
class Slice:
    rows: pa.Table
    offset: int

    def read(self, columns):
        return iter(self.rows.select(columns).to_batches())


def source_of(columns, partition_rows=50_000, reading=None):
    with tempfile.TemporaryDirectory() as folder:
        body, stored = Path(folder, "body"), Path(folder, "stored")
        body.write_bytes(
            to_arrow(pa.table({name: pa.array(values, from_pandas=True) for name, values in columns.items()}))
        )
        summary = ingest(body, "application/vnd.apache.arrow.stream", reading or ReadOptions(), stored, Limits())
        table = read_rows(stored, 0, summary.n_rows)
    return Source(summary, [Slice(table.slice(at, partition_rows), at) for at in range(0, len(table), partition_rows)])


def read_back(details):
    file = io.BytesIO()
    details.write(file)
    file.seek(0)
    return Details.read(file)


class Fitted:
    """A model as the service would hold it: stored as JSON and read back."""

    def __init__(
        self,
        columns,
        *,
        partition_rows=50_000,
        second=None,
        reading=None,
        limits=None,
        report=lambda _: None,
        **request,
    ):
        self.source, self.limits = source_of(columns, partition_rows, reading), limits or Limits()
        second = second and source_of(second, partition_rows)
        spec = FitSpec.model_validate({"dataset": "data", "target": "y", **request})
        plan = plan_fit(spec, self.source.summary, second and second.summary, self.limits)
        model, details = fit(plan, self.source, second, report)
        self.model = FittedModel.model_validate_json(model.model_dump_json())
        self.details = read_back(details)
        self.predictor = Predictor(self.model, lambda: self.details, self.limits)
        self.metrics, self.statistics = self.model.metrics, self.model.metrics.statistics
        self.terms = [row.term for row in self.model.coefficients]
        self.warnings = {notice.code: notice.message for notice in self.model.warnings}

    def __getitem__(self, field):
        return np.array([getattr(row, field) for row in self.model.coefficients], dtype=float)

    def predict(self, columns, **options):
        options = PredictOptions(**options)
        answer = self.predictor.predict(_read(self.predictor.reader(options), columns), options).as_json()
        answer = orjson.loads(orjson.dumps(answer, option=orjson.OPT_SERIALIZE_NUMPY))
        return answer | {"warnings": {notice["code"]: notice["message"] for notice in answer["warnings"]}}

    def evaluate(self, columns):
        return self.predictor.evaluate([_read(self.predictor.scoring_reader, columns)])

    def diagnose(self):
        return diagnose(self.model, self.details, self.source, self.limits)


def _read(reader, columns):
    body = orjson.dumps(
        {"columns": {name: np.asarray(values, dtype=object).tolist() for name, values in columns.items()}},
        option=orjson.OPT_SERIALIZE_NUMPY,
    )
    return reader.read(body, "application/json", ReadOptions())


def refusal(action, *args, **options):
    """The code and detail of the error that an action must raise."""
    with pytest.raises(FitlineError) as caught:
        action(*args, **options)
    return f"{caught.value.code}: {caught.value.detail}"


def sample(n=200, seed=0):
    """Correlated numbers, two categories, weights, clusters, and noise that grows with x."""
    rng = np.random.default_rng(seed)
    x = rng.normal(5, 2, n)
    z = np.exp(0.2 * x + rng.normal(0, 0.5, n))
    g, h = rng.choice(["a", "b", "c"], n), rng.choice(["u", "v"], n)
    y = 3 + 2 * x - 0.5 * z + 1.5 * (g == "b") + x * (h == "v") + rng.normal(0, 1 + 0.2 * np.abs(x))
    counts, site = rng.integers(1, 5, n), rng.integers(0, 25, n)
    return {"x": x, "z": z, "g": g, "h": h, "y": y, "w": rng.uniform(0.2, 3, n), "count": counts, "site": site}


def rows_of(columns, rows):
    return {name: np.asarray(values)[rows] for name, values in columns.items()}
