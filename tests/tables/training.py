"""Models trained on a CSV file as it was written, and rows for them in every format."""

import csv
import io
import json
from functools import partial

import pyarrow as pa

from fitline.fitting.planning import plan_fit
from fitline.limits import Limits
from fitline.pipeline.fit import fit
from fitline.prediction.model import FittedModel
from fitline.prediction.predictor import Predictor
from fitline.schemas.fit import FitSpec
from fitline.schemas.predict import PredictOptions
from fitline.tables.options import ReadOptions
from fitline.tables.storage.reading import open_source
from tests.tables.helpers import as_arrow, as_parquet, xlsx

OR_NULL = PredictOptions(invalid="null")


class Trained:
    """A model of `y`, stored as JSON and read back. Without `formats` it is as release 0.1.0 stored it."""

    def __init__(self, dataset, *, formats=True, **request):
        summary = dataset.result
        if not formats:
            columns = [column.model_copy(update={"format": None}) for column in summary.columns]
            summary = summary.model_copy(update={"columns": columns})
        features = [column.name for column in summary.columns if column.name != "y"]
        spec = FitSpec.model_validate({"dataset": "data", "target": "y", "features": features, **request})
        source = open_source(dataset.path, summary)
        model, details = fit(plan_fit(spec, summary, None, Limits()), source, None, lambda _: None)
        self.predictor = Predictor(FittedModel.model_validate_json(model.model_dump_json()), lambda: details, Limits())
        self.reader = self.predictor.reader(OR_NULL)

    def answer(self, body, **options):
        return self.predictor.predict(self.reader.read(body, media_type_of(body), ReadOptions(**options)), OR_NULL)

    def predict(self, body, **options):
        """None for an invalid row."""
        predictions = self.answer(body, **options).columns["predictions"]
        return [None if value != value else float(f"{value:.11g}") for value in predictions.round(7)]

    def reads_quickly(self, body):
        return self.reader.read_quickly(body, None, ReadOptions()) is not None


def media_type_of(body):
    """One line of JSON Lines is also a JSON document, so only the media type tells them apart."""
    return "application/x-ndjson" if body.endswith(b"}\n") else None


def as_csv(rows, separator=","):
    sink = io.StringIO()
    csv.writer(sink, delimiter=separator, lineterminator="\n").writerows([rows[0], *map(dict.values, rows)])
    return sink.getvalue().encode()


def _columns(rows):
    return {name: [row[name] for row in rows] for name in rows[0]}


def _typed(rows):
    return {name: pa.array(values) for name, values in _columns(rows).items()}


WRITERS = {
    "commas": as_csv,
    "semicolons": partial(as_csv, separator=";"),
    "tabs": partial(as_csv, separator="\t"),
    "pipes": partial(as_csv, separator="|"),
    "json rows": lambda rows: json.dumps({"rows": rows}).encode(),
    "json columns": lambda rows: json.dumps({"columns": _columns(rows)}).encode(),
    "json lines": lambda rows: "".join(json.dumps(row) + "\n" for row in rows).encode(),
    "xlsx": lambda rows: xlsx(rows=[list(rows[0]), *(list(row.values()) for row in rows)]),
    "parquet": lambda rows: as_parquet(_typed(rows)),
    "arrow": lambda rows: as_arrow(_typed(rows)),
}
