"""The Python client and the commands beside plain HTTP, and the summary, exports and report by size."""

import subprocess
import sys
import tempfile
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa

from benchmarks import data
from benchmarks.harness import (
    ARROW,
    Server,
    arrow_stream,
    figure,
    interleaved,
    options,
    picked,
    print_table,
    scaled,
    seconds,
    serve,
    spread,
)
from fitline.client import Client, FitlineWarning

Work = Callable[[], object]
Pair = tuple[str, Work, Work]

FEATURES = 10
VIEWS = ["summary", "export?format=json", "export?format=sql", "export?format=onnx", "report"]


def client_pairs(server: Server, client: Client, model: str, n_rows: int) -> Iterator[Pair]:
    """Plain HTTP gets its body ready-made and leaves the answer as bytes, so the gap is all that the client adds."""
    features, target = data.linear(n_rows, FEATURES)
    table = data.as_table(features).combine_chunks()
    post = partial(server.call, "POST", f"/models/{model}/predict")
    as_arrow = partial(post, content=arrow_stream(table), headers={"Content-Type": ARROW, "Accept": ARROW})
    for kind, given in {"Arrow": table, "pandas": table.to_pandas(), "NumPy": features}.items():
        yield f"predict {n_rows:,} × {FEATURES}, {kind}", partial(client.predict, client.model(model), given), as_arrow
    rows = table.slice(0, 100_000).to_pylist()
    yield (
        f"predict {len(rows):,} × {FEATURES}, dicts (HTTP: `json=`)",
        partial(client.predict, model, rows),
        partial(post, json=rows),
    )
    if n_rows > FEATURES:
        frame = data.as_table(features, target).to_pandas()
        yield (
            f"fit {n_rows:,} × {FEATURES}, pandas",
            partial(client.fit, frame, "y"),
            partial(fit_body, server, arrow_stream(frame)),
        )


def fit_body(server: Server, body: bytes) -> None:
    server.fit(dataset=server.call("POST", "/datasets", content=body).json()["id"], target="y")


def command_pairs(server: Server, model: str, n_rows: int, folder: Path) -> Iterator[Pair]:
    """Whole processes, start-up included, beside curl."""
    (file := folder / "table.csv").write_bytes(data.as_csv(data.as_table(*data.linear(n_rows, FEATURES))))

    def curl(path: str, *flags: str) -> None:
        run("curl", "-sSf", "--noproxy", "*", "-X", "POST", server.url + path, *flags)

    def curl_fit() -> None:
        curl("/datasets?name=table", "-T", str(file))
        curl("/fit?wait=600", "-d", '{"dataset": "table", "target": "y"}')

    curl_predict = partial(curl, f"/models/{model}/predict", "-T", str(file), "-H", "Accept: text/csv")
    fitline = partial(run, Path(sys.executable).with_name("fitline"))
    for place, flags in {"--url": ["--url", server.url], "in-process": ["--data-dir", folder / "data"]}.items():
        size = f"{n_rows:,} × {FEATURES} CSV, {place}"
        if n_rows > FEATURES:
            yield f"`fitline fit`, {size}", partial(fitline, "fit", file, "-t", "y", *flags), curl_fit
        yield f"`fitline predict`, {size}", partial(fitline, "predict", model, file, *flags), curl_predict


def run(*command: object) -> None:
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)


def compared(given: Namespace, pairs: Iterator[Pair]) -> Iterator[list[str]]:
    for label, ours, plain in pairs:
        if picked(given, label):
            sides = {"ours": partial(milliseconds, ours), "plain": partial(milliseconds, plain)}
            interleaved(sides, 1)
            times = interleaved(sides, given.repeats)
            ratio = median(times["ours"]) / median(times["plain"])
            yield [label, spread(times["ours"], " ms"), spread(times["plain"], " ms"), f"{figure(ratio)}×"]


def milliseconds(work: Work) -> float:
    """The median of as many calls as a fifth of a second takes."""
    times = [seconds(work)]
    while sum(times) < 0.2:
        times.append(seconds(work))
    return 1000 * median(times)


def views(given: Namespace, server: Server) -> Iterator[list[str]]:
    random, n_rows = np.random.default_rng(0), scaled(given, 1_000_000)
    shops = {"x": random.normal(size=50_000), "shop": pa.array(np.arange(50_000) % 1000).cast(pa.string())}
    shops["y"] = shops["x"] + random.normal(size=50_000)
    fits = {
        "200 × 3": partial(data.fit_synthetic, server, 200, 3),
        f"{n_rows:,} × 20": partial(data.fit_synthetic, server, n_rows, 20),
        "5,000 × 1,000": partial(data.fit_synthetic, server, 5000, 1000),
        "50,000 rows, 1,000 levels": lambda: server.fit(dataset=server.upload(shops), target="y"),
    }
    for label, fit in fits.items():
        if picked(given, f"views of {label}"):
            model = fit()
            calls = (partial(server.call, "GET", f"/models/{model}/{view}") for view in VIEWS)
            times = ([1000 * seconds(call) for _ in range(given.repeats + 1)][1:] for call in calls)
            yield [label, *(spread(each, " ms") for each in times)]


def main(given: Namespace) -> None:
    warnings.simplefilter("ignore", FitlineWarning)
    sizes, header = (1, 1000, scaled(given, 1_000_000)), ["work", "time", "plain HTTP", "ratio"]
    with (
        tempfile.TemporaryDirectory(prefix="fitline-bench-") as folder,
        serve(data_dir=Path(folder, "data")) as server,
        Client(server.url, api_key="") as client,
    ):
        model = data.fit_synthetic(server, 100_000, FEATURES)
        pairs = (pair for size in sizes for pair in client_pairs(server, client, model, size))
        print_table("The Python client", header, compared(given, pairs))
        pairs = (pair for size in sizes for pair in command_pairs(server, model, size, Path(folder)))
        print_table("The commands", header, compared(given, pairs))
        print_table("Views of a model", ["fitted on", *VIEWS], views(given, server))


if __name__ == "__main__":
    main(options(__doc__, repeats=3).parse_args())
