"""Large batches: predicting and scoring beside scikit-learn or statsmodels, and the memory that a long table takes.

A peer that predicts reads and writes the same bytes as fitline does, with PyArrow, behind a bare uvicorn. A peer that
scores has its rows in a DataFrame, while fitline is asked over HTTP about a stored dataset.
"""

import io
import shutil
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, repeat
from typing import Any

import numpy as np
import orjson
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_absolute_error, mean_squared_error, r2_score

from benchmarks.data import as_csv, as_table, fit_synthetic, linear
from benchmarks.harness import (
    ARROW,
    MIB,
    Server,
    arrow_stream,
    figure,
    interleaved,
    options,
    picked,
    print_table,
    repeating,
    rested_seconds,
    scaled,
    seconds,
    serve,
)
from benchmarks.load import Request
from benchmarks.peers import serve_function
from benchmarks.ratios import Ratio, check_same, print_ratios

SKLEARN = "scikit-learn"
# Rows to predict, rows to score, and columns. The code was tuned on the first alone.
SHAPES = [(1_200_000, 1_000_000, 10), (3_000_000, 3_000_000, 4), (250_000, 250_000, 60)]
MEMORY_ROWS = [9_600_000, 96_000_000]
MOST_MIB = 600
_BLOCK_ROWS = 20_000


def _write_json(frame: pd.DataFrame) -> bytes:
    columns = {name: np.ascontiguousarray(frame[name]) for name in frame}
    return orjson.dumps({"columns": columns}, option=orjson.OPT_SERIALIZE_NUMPY)


def _read_json(body: bytes) -> pd.DataFrame:
    document = orjson.loads(body)
    return pd.DataFrame(document.get("columns") or document["predictions"])


# Each form's media type, writer and reader.
FORMS = {
    "Arrow": (ARROW, arrow_stream, lambda body: pa.ipc.open_stream(body).read_pandas()),
    "CSV": (
        "text/csv",
        lambda frame: as_csv(pa.table(frame)),
        lambda body: pyarrow.csv.read_csv(pa.BufferReader(body)).to_pandas(),
    ),
    "JSON columns": ("application/json", _write_json, _read_json),
}


class Batches:
    """One table, with a model of it in fitline and in each peer."""

    def __init__(self, server: Server, given: Namespace, n_rows: int, n_features: int) -> None:
        self._server = server
        self._given = given
        self._frame = as_table(*linear(n_rows, n_features)).to_pandas()
        self._rows = self._frame.drop(columns="y")
        self._inputs = list(self._rows)
        self._path = f"/models/{server.fit(dataset=server.upload(self._frame), target='y')}"
        self._estimator = LinearRegression().fit(self._rows, self._frame.y)

    def headline(self, n_scored: int) -> Iterator[Ratio]:
        for form in ("Arrow", "CSV"):
            yield from self._predictions("predict", form, self._plain, target=1.5)
        yield from self._evaluation(self._frame[:n_scored].copy())

    def with_options(self) -> Iterator[Ratio]:
        rows = self._rows
        result = sm.OLS(self._frame.y, sm.add_constant(rows)).fit()
        means = self._frame.mean()

        def interval(rows: pd.DataFrame, obs: bool) -> pd.DataFrame:
            prediction = result.get_prediction(sm.add_constant(rows))
            return pd.DataFrame(np.c_[prediction.predicted_mean, prediction.conf_int(obs=obs)]).rename(columns=str)

        def explained(rows: pd.DataFrame) -> pd.DataFrame:
            contributions = (rows - means[self._inputs]) * self._estimator.coef_
            return self._plain(rows).assign(baseline=means.y).join(contributions)

        def nulled(rows: pd.DataFrame) -> pd.DataFrame:
            complete = rows.dropna()
            return self._plain(complete).set_index(complete.index).reindex(rows.index)

        def with_ids(rows: pd.DataFrame) -> pd.DataFrame:
            return rows[["id"]].join(self._plain(rows[self._inputs]))

        yield from self._predictions("predict", "JSON columns", self._plain)
        for kind in ("confidence", "prediction"):
            limits = partial(interval, obs=kind == "prediction")
            yield from self._predictions(
                f"{kind} intervals of", "Arrow", limits, f"?interval={kind}", peer="statsmodels"
            )
        yield from self._predictions("explain", "Arrow", explained, "?explain=true")
        gappy = rows.assign(x1=rows.x1.mask(np.arange(len(rows)) % 10 == 0))
        yield from self._predictions("nulls for bad rows among", "Arrow", nulled, "?invalid=null", gappy)
        for form in ("Arrow", "CSV"):
            yield from self._predictions("keep the ids of", form, with_ids, "?keep=id", rows.assign(id=rows.index))

    def _plain(self, rows: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame({"y": self._estimator.predict(rows)})

    def _predictions(
        self,
        verb: str,
        form: str,
        predict: Callable[[pd.DataFrame], pd.DataFrame],
        query: str = "",
        rows: pd.DataFrame | None = None,
        peer: str = SKLEARN,
        target: float = 1,
    ) -> Iterator[Ratio]:
        label = f"{verb} {len(self._rows):,} × {len(self._inputs)} as {form}"
        if picked(self._given, label):
            media_type, write, read = FORMS[form]
            request = Request(f"{self._path}/predict{query}", write(self._rows if rows is None else rows), media_type)
            with serve_function(lambda body: write(predict(read(body)))) as wrapped:
                ours, theirs = (partial(request.send, server) for server in (self._server, wrapped))
                check_same(label, read(ours().content), read(theirs().content))
                yield self._timed(label, f"{peer} behind uvicorn", ours, theirs, target)

    def _evaluation(self, frame: pd.DataFrame) -> Iterator[Ratio]:
        def theirs() -> list[float]:
            predicted = self._estimator.predict(frame[self._inputs])
            return [score(frame.y, predicted) for score in (mean_squared_error, mean_absolute_error, r2_score)]

        if picked(self._given, label := f"evaluate {len(frame):,} × {len(self._inputs)}"):
            ours = partial(self._server.call, "POST", f"{self._path}/metrics?dataset={self._server.upload(frame)}")
            scores = ours().json()
            check_same(label, [scores[name] for name in ("mse", "mae", "r2")], theirs())
            yield self._timed(label, SKLEARN, ours, theirs, 1)

    def _timed(self, label: str, peer: str, ours: Callable[[], Any], theirs: Callable[[], Any], target: float) -> Ratio:
        measures = {"ours": lambda: 1000 * rested_seconds(ours), "theirs": lambda: 1000 * rested_seconds(theirs)}
        return Ratio(label, peer, " ms", **interleaved(measures, self._given.repeats), target=target)


def ratios(given: Namespace, *, with_options: bool = False) -> Iterator[Ratio]:
    for number, (n_rows, n_scored, n_features) in enumerate(SHAPES):
        with serve() as server:
            batches = Batches(server, given, scaled(given, n_rows), n_features)
            yield from batches.headline(scaled(given, n_scored))
            if with_options and not number:
                yield from batches.with_options()


def _long_table(form: str, n_rows: int, given: Namespace) -> Iterator[list[str]]:
    """One block of rows is sent over and over, and the answer is checked as it comes, so the client holds neither."""
    if not picked(given, label := f"memory for {n_rows:,} × 10 as {form}"):
        return
    table = as_table(linear(_BLOCK_ROWS, 10)[0].round(4))
    media_type, write, read = FORMS[form]
    if form == "CSV":
        head, _, block = as_csv(table).partition(b"\n")
        head += b"\n"
    else:
        head = table.schema.serialize().to_pybytes()
        block = table.to_batches()[0].serialize().to_pybytes()
    n_blocks = max(n_rows // _BLOCK_ROWS, 1)
    if shutil.disk_usage(tempfile.gettempdir()).free < 3 * n_blocks * len(block):
        yield [label, "not run: the disk has no room for it", "", ""]
        return
    with serve() as server:
        path = f"/models/{fit_synthetic(server)}/predict"
        expected = read(Request(path, write(table.to_pandas()), media_type).send(server).content).to_numpy().sum()

        def predict() -> None:
            body = chain([head], repeat(block, n_blocks))
            with server.client.stream("POST", path, content=body, headers={"Accept": media_type}) as response:
                answer = io.BufferedReader(_Answer(response.raise_for_status().iter_raw()))
                batches = pyarrow.csv.open_csv(answer) if form == "CSV" else pa.ipc.open_stream(answer)
                check_same(label, sum(batch[0].to_numpy().sum() for batch in batches), n_blocks * expected)

        readings = [server.memory(mapped_files=True)]
        with repeating(lambda: readings.append(server.memory(mapped_files=True)), pause=0.02):
            taken = seconds(predict)
    verdict = f"{MOST_MIB} MiB, {'met' if max(readings) < MOST_MIB else '**missed**'}"
    yield [
        label,
        f"{figure(max(readings))} MiB",
        verdict,
        f"{figure(n_blocks * len(block) / MIB)} MiB in {figure(taken)} s",
    ]


class _Answer(io.RawIOBase):
    """A response's chunks as a file."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size] = self._rest[:size]
        self._rest = self._rest[size:]
        return size


def report_memory(given: Namespace) -> None:
    cases = [*(("CSV", n_rows) for n_rows in MEMORY_ROWS), ("Arrow", MEMORY_ROWS[0])]
    rows = chain.from_iterable(_long_table(form, scaled(given, n_rows), given) for form, n_rows in cases)
    print_table("Resident memory of all processes, mapped files included", ["work", "peak", "target", "body"], rows)


if __name__ == "__main__":
    arguments = options(__doc__).parse_args()
    print_ratios("Large batches", ratios(arguments, with_options=True))
    report_memory(arguments)
