"""Runs exports in the real engines. Columns are lists of Python values, None where missing."""

from datetime import datetime, timedelta

import numpy as np
import onnx
import onnxruntime

from fitline.exports.graph import to_onnx
from fitline.exports.sql import to_sql

EPOCH = datetime(1970, 1, 1)
_TYPES = {float: "DOUBLE PRECISION", int: "BIGINT", bool: "BOOLEAN", str: "TEXT", datetime: "TIMESTAMP"}


def _kind(values):
    return next(type(value) for value in values if value is not None)


class Database:
    def __init__(self, dialect, connection):
        self.name, self.connection = dialect, connection

    def predict(self, model, columns, types=None, scale=None, details=None):
        """`types` gives SQL types for some of the columns."""
        types = {name: _TYPES[_kind(values)] for name, values in columns.items()} | (types or {})
        declared = ", ".join('"{}" {}'.format(name.replace('"', '""'), types[name]) for name in columns)
        self.connection.execute("DROP TABLE IF EXISTS t")
        self.connection.execute(f"CREATE TEMPORARY TABLE t (position INTEGER, {declared})")
        marks = ", ".join(["%s" if self.name == "postgresql" else "?"] * (len(columns) + 1))
        for position, row in enumerate(zip(*columns.values(), strict=True)):
            if self.name == "sqlite":
                row = [value.isoformat() if isinstance(value, datetime) else value for value in row]
            self.connection.execute(f"INSERT INTO t VALUES ({marks})", [position, *row])
        expression = to_sql(model, self.name, scale, details)
        rows = self.connection.execute(f"SELECT {expression} FROM t ORDER BY position").fetchall()
        assert {type(value) for (value,) in rows} <= {float, type(None)}
        return np.array(rows, dtype=float).ravel()


class Onnx:
    name = "onnx"

    def session(self, model, scale=None, details=None):
        content = to_onnx(model, scale, details)
        onnx.checker.check_model(content, full_check=True)
        onnxruntime.disable_telemetry_events()
        return onnxruntime.InferenceSession(content)

    def predict(self, model, columns, scale=None, details=None):
        session = self.session(model, scale, details)
        (predictions,) = session.run(None, {each.name: _tensor(columns[each.name]) for each in session.get_inputs()})
        assert predictions.dtype == np.float64
        return predictions


def _tensor(values):
    if _kind(values) is str:
        return np.array([value or "" for value in values], dtype=object)
    days = [(value - EPOCH) / timedelta(days=1) if isinstance(value, datetime) else value for value in values]
    return np.array(days, dtype=float)
