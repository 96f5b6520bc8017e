"""Uploads through HTTP: clean CSV beside PyArrow's own streaming, and every other format."""

import gzip
import os
import shutil
import socket
import statistics
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pyarrow as pa
from pyarrow import csv

from benchmarks.harness import (
    MIB,
    Server,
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
from benchmarks.ratios import check_same

Draw = Callable[[np.random.Generator, int], pl.DataFrame]
ROWS_OF_OTHER_FORMATS = 300_000
ROWS_A_SECOND = 1_000_000


def numbers(random: np.random.Generator, n_rows: int, n_columns: int = 20) -> pl.DataFrame:
    return pl.DataFrame(random.normal(size=(n_rows, n_columns)), orient="row")


def sales(random: np.random.Generator, n_rows: int) -> pl.DataFrame:
    """Amounts, counts, a category, a date and a boolean."""
    columns = {f"amount{number}": random.normal(5000, 1000, n_rows).round(2) for number in range(4)}
    columns |= {f"count{number}": random.integers(0, 10_000, n_rows) for number in range(3)}
    columns["city"] = random.choice(["Oslo", "Köln", "Rome", "São Paulo"], n_rows)
    columns["sold"] = np.datetime64("2020-01-01") + random.integers(0, 1500, n_rows)
    return pl.DataFrame(columns | {"garage": random.random(n_rows) < 0.5})


def invoices(random: np.random.Generator, n_rows: int) -> pl.DataFrame:
    """Distinct ids, amounts of either sign and any size, two dates, many levels, and missing values."""
    issued = np.datetime64("2009-01-01") + random.integers(0, 6000, n_rows)
    table = pl.DataFrame(
        {
            "reference": np.char.add("INV-", random.permutation(n_rows).astype(str)),
            "customer": np.char.add("Customer ", random.integers(0, 2000, n_rows).astype(str)),
            "issued": issued,
            "paid": issued + random.integers(0, 90, n_rows),
            "amount_due": random.lognormal(7, 2, n_rows).round(2),
            "amount_owed": random.normal(0, 20_000, n_rows).round(2),
            "weight": random.gamma(2, 3, n_rows),
            "items": random.poisson(4, n_rows),
        }
    )
    return table.with_columns(pl.when(pl.Series(random.random(n_rows) > 0.1)).then(pl.col("paid", "amount_owed")))


SHAPES: dict[str, Draw] = {"20 numbers": numbers, "10 mixed": sales, "5,000 numbers": partial(numbers, n_columns=5000)}


def write_csv(path: Path, draw: Draw, size: float) -> None:
    """About `size` bytes: a block of rows, repeated."""
    random = np.random.default_rng(0)
    row_bytes = len(draw(random, 20).write_csv(include_header=False)) / 20
    header, _, rows = draw(random, int(min(size, 10e6) / row_bytes) + 1).write_csv().encode().partition(b"\n")
    with path.open("wb") as file:
        file.write(header + b"\n")
        for _ in range(max(1, round(size / len(rows)))):
            file.write(rows)
        os.fsync(file.fileno())


def pieces(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(partial(file.read, MIB), b"")


def upload(server: Server, path: Path) -> dict:
    length = {"Content-Length": str(path.stat().st_size)}
    return server.call("POST", "/datasets", content=pieces(path), headers=length).json()


def timed_upload(server: Server, path: Path) -> float:
    """Seconds. Memory is measured in another run, since watching it takes a good part of a core."""
    answers = []
    time = seconds(lambda: answers.append(upload(server, path)))
    if problems := [column["problem"] for column in answers[0]["columns"] if column.get("problem")]:
        raise RuntimeError(problems[0])
    server.call("DELETE", f"/datasets/{answers[0]['id']}")
    return time


def transfer(path: Path, received: Path) -> None:
    """Over a loopback socket into a file, with no HTTP."""

    def send(address: tuple[str, int]) -> None:
        with socket.create_connection(address) as connection:
            for piece in pieces(path):
                connection.sendall(piece)

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as sender:
        sent = sender.submit(send, listener.getsockname())
        with listener.accept()[0] as connection, connection.makefile("rb") as stream, received.open("wb") as file:
            shutil.copyfileobj(stream, file, MIB)
        sent.result()


def stream_through_pyarrow(path: Path, stored: Path, block_size: int) -> None:
    with csv.open_csv(path, csv.ReadOptions(block_size=block_size)) as reader, pa.OSFile(str(stored), "wb") as file:
        with pa.ipc.new_file(file, reader.schema) as writer:
            for batch in reader:
                writer.write_batch(batch)
        os.fsync(file.fileno())


def timed_baseline(path: Path, block_size: int) -> tuple[float, float]:
    """Seconds for the transfer, and for PyArrow."""
    received, stored = path.with_name("received.csv"), path.with_name("stored.arrow")
    times = (
        seconds(partial(transfer, path, received)),
        seconds(partial(stream_through_pyarrow, received, stored, block_size)),
    )
    received.unlink()
    stored.unlink()
    return times


def warm_up(server: Server, folder: Path) -> None:
    """Starts a worker, which is a cost of the first upload alone."""
    write_csv(folder / "warm.csv", sales, 8e6)
    timed_upload(server, folder / "warm.csv")


def clean_csv(given: Namespace, folder: Path) -> Iterator[list[str]]:
    path = folder / "clean.csv"
    for megabytes in given.megabytes:
        for shape, draw in SHAPES.items():
            if not picked(given, label := f"{megabytes:,} MB, {shape}"):
                continue
            write_csv(path, draw, megabytes * 1e6 * given.scale)
            # PyArrow is several times faster on a wide table with large blocks.
            baseline = partial(timed_baseline, path, 16 * MIB if "5,000" in shape else MIB)
            with serve() as server:
                idle = server.memory()
                warm_up(server, folder)
                taken = interleaved({"ours": partial(timed_upload, server, path), "theirs": baseline}, given.repeats)
                peak = server.peak_memory(partial(check_last_row, server, path)) - idle
            ours, theirs = taken["ours"], list(map(sum, taken["theirs"]))
            parts = [f"{figure(statistics.median(times))} s" for times in zip(*taken["theirs"], strict=True)]
            ratios = [base / own for base, own in zip(theirs, ours, strict=True)]
            yield [label, spread(ours, " s"), *parts, spread(ratios, "×"), f"{figure(peak)} MiB"]


def check_last_row(server: Server, path: Path) -> None:
    """Uploads the file with a word for the first number of one more row, which must be caught."""
    with path.open("r+b") as file:
        row = [file.readline(), file.readline()][1]
        file.seek(0, os.SEEK_END)
        file.write(b"oops," + row.partition(b",")[2])
    if "oops" not in (upload(server, path)["columns"][0].get("problem") or ""):
        raise RuntimeError("A bad value in the last row went unnoticed.")


def write_workbook(table: pl.DataFrame, path: Path) -> None:
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()
    for row in [table.columns, *table.iter_rows()]:
        sheet.append(row)
    workbook.save(path)


def write_as_typed(table: pl.DataFrame, path: Path, amount: str = "${:,.2f}", date: str = "%m/%d/%Y") -> None:
    amounts = pl.col("^amount.*$").map_elements(amount.format, pl.String)
    table.with_columns(amounts, pl.col(pl.Date).dt.strftime(date)).write_csv(path)


FORMATS: dict[str, Callable[[pl.DataFrame, Path], object]] = {
    "CSV": pl.DataFrame.write_csv,
    "CSV, gzip": lambda table, path: path.write_bytes(gzip.compress(table.write_csv().encode(), 1)),
    "CSV, all quoted": partial(pl.DataFrame.write_csv, quote_style="always"),
    "CSV, Windows-1252, decimal commas": lambda table, path: path.write_bytes(
        table.write_csv(separator=";", decimal_comma=True, date_format="%d.%m.%Y").encode("cp1252")
    ),
    "CSV, dollars and US dates": write_as_typed,
    "CSV, euros and month names": partial(write_as_typed, amount="{:,.2f} €", date="%d %b %Y"),
    "TSV, UTF-16": lambda table, path: path.write_bytes(table.write_csv(separator="\t").encode("utf-16")),
    "JSON rows": pl.DataFrame.write_json,
    "JSON Lines": pl.DataFrame.write_ndjson,
    "Parquet": pl.DataFrame.write_parquet,
    "Arrow stream": pl.DataFrame.write_ipc_stream,
    "xlsx": lambda table, path: write_workbook(table.head(len(table) // 10), path),
}


def other_formats(given: Namespace, folder: Path) -> Iterator[list[str]]:
    table, path = sales(np.random.default_rng(0), int(ROWS_OF_OTHER_FORMATS * given.scale) + 10), folder / "table"
    for label, write in FORMATS.items():
        if picked(given, label):
            write(table, path)
            with serve() as server:
                warm_up(server, folder)
                idle = server.memory()
                peak = server.peak_memory(partial(timed_upload, server, path)) - idle
                times = [timed_upload(server, path) for _ in range(given.repeats)]
                n_rows = upload(server, path)["n_rows"]
            size, rate = figure(path.stat().st_size / 1e6), figure(n_rows / statistics.median(times))
            yield [label, f"{n_rows:,}", f"{size} MB", spread(times, " s"), rate, f"{figure(peak)} MiB"]


def rates(given: Namespace, folder: Path) -> Iterator[list[str]]:
    """The two slowest ways in which long tables are often written, each with two tables."""
    tables = {"10 mixed columns": (sales, ROWS_OF_OTHER_FORMATS), "8 other columns": (invoices, 530_000)}
    labels = {
        (form, columns): f"upload {form}, {scaled(given, n_rows):,} rows of {columns}"
        for form in ("JSON Lines", "CSV, dollars and US dates")
        for columns, (_, n_rows) in tables.items()
    }
    if not (labels := {key: label for key, label in labels.items() if picked(given, label)}):
        return
    path = folder / "table"
    with serve() as server:
        warm_up(server, folder)
        for (form, columns), label in labels.items():
            draw, n_rows = tables[columns]
            table = draw(np.random.default_rng(0), scaled(given, n_rows))
            FORMATS[form](table, path)
            check_stored(label, upload(server, path), table)
            taken = [len(table) / timed_upload(server, path) for _ in range(given.repeats)]
            verdict = "met" if statistics.median(taken) >= ROWS_A_SECOND else "**missed**"
            yield [label, spread(taken), f"{ROWS_A_SECOND:,}, {verdict}"]


def check_stored(label: str, dataset: dict, table: pl.DataFrame) -> None:
    """Stop unless each column's mean is the table's. Dates count in days, and text has none."""
    means = table.select(pl.exclude(pl.String).to_physical().mean()).row(0, named=True)
    stored = {column["name"]: column["mean"] for column in dataset["columns"]}
    check_same(label, [dataset["n_rows"], *map(stored.get, means)], [len(table), *means.values()], 1e-12)


def report(given: Namespace) -> None:
    with tempfile.TemporaryDirectory(prefix="fitline-bench-") as scratch:
        header = ["work", "rows a second", "target"]
        print_table("Uploads: median (least–greatest)", header, rates(given, Path(scratch)))


if __name__ == "__main__":
    parser = options(__doc__, repeats=3)
    parser.add_argument("--megabytes", type=int, nargs="+", default=[100, 1000], help="sizes of the clean CSV files")
    arguments = parser.parse_args()
    report(arguments)
    with tempfile.TemporaryDirectory(prefix="fitline-bench-") as scratch:
        columns = ["file", "fitline", "transfer", "PyArrow and sync", "their sum over ours", "peak beyond idle"]
        print_table("Clean CSV", columns, clean_csv(arguments, Path(scratch)))
        columns = ["format", "rows", "size", "time", "rows a second", "peak beyond a warm server"]
        print_table("Every format, with 10 mixed columns", columns, other_formats(arguments, Path(scratch)))
