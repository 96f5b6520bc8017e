"""What is too large, cut short or corrupt is refused by its cause, and leaves no file."""

import gzip
import json
import random

import numpy as np
import pyarrow as pa
import pytest

from fitline.errors import FitlineError, TooLargeError
from fitline.limits import Limits
from fitline.tables.formats import body as body_module
from fitline.tables.options import ReadOptions
from fitline.tables.reader import BatchReader
from tests.tables.helpers import COLUMNS, EXPECTED, NAMES, ROWS, TYPES, as_arrow, as_parquet, text, xlsx

BODIES = {
    "csv": text().encode(),
    "gzip": gzip.compress(text().encode(), mtime=0),
    "json": json.dumps({"columns": EXPECTED}).encode(),
    "jsonl": "\n".join(json.dumps(dict(zip(NAMES, row, strict=True)), default=str) for row in ROWS).encode(),
    "xlsx": xlsx(Sheet=[NAMES, *ROWS]),
    "parquet": as_parquet(COLUMNS),
    "arrow stream": as_arrow(COLUMNS),
    "arrow file": as_arrow(COLUMNS, pa.ipc.new_file, compression="lz4"),
}
ZEROS = {"a": np.zeros(200_000), "b": np.zeros(200_000)}
BOMBS = {
    "gzip": gzip.compress(b"a\n" + b" " * 3_000_000 + b"1\n"),
    "xlsx": xlsx(Sheet=[["a"], *([f"{number} " + "x" * 30_000] for number in range(50))]),
    "parquet": as_parquet(ZEROS),
    "arrow stream": as_arrow({"a": ["x" * 5_000_000]}, compression="zstd"),
    "arrow file": as_arrow({"a": pa.array(["x" * 5_000_000]).dictionary_encode()}, pa.ipc.new_file, compression="zstd"),
}


@pytest.mark.parametrize("name", BODIES)
@pytest.mark.parametrize("limit", ["max_rows", "max_columns"])
def test_rows_and_columns_are_limited(refusal, name, limit):
    limits = Limits(**{limit: 5})
    assert limits.describe(limit) in refusal(BODIES[name], limits=limits)
    with pytest.raises(TooLargeError, match=limit.upper()):
        BatchReader(TYPES, limits).read(BODIES[name], None, ReadOptions())


@pytest.mark.parametrize("name", BOMBS)
def test_decompressed_size_is_limited(refusal, name):
    assert len(BOMBS[name]) < 100_000
    assert "FITLINE_MAX_DECOMPRESSED_BYTES" in refusal(BOMBS[name], limits=Limits(max_decompressed_bytes=1_000_000))


@pytest.mark.parametrize("name", ["json", "xlsx"])
def test_formats_that_are_read_whole_have_a_lower_limit(refusal, name):
    assert "FITLINE_MAX_DOCUMENT_BYTES" in refusal(BODIES[name], limits=Limits(max_document_bytes=100))


def test_a_sheet_with_a_far_corner_is_refused_before_it_is_laid_out(refusal):
    body = xlsx(lambda book: book["Sheet"].cell(1_000_000, 90, 1), Sheet=[["a"], [1]])
    assert "FITLINE_MAX_DOCUMENT_BYTES" in refusal(body)


def test_a_long_text_repeated_by_a_dictionary_is_refused_before_it_is_repeated(refusal):
    repeated = pa.DictionaryArray.from_arrays(np.zeros(60_000, np.int32), ["x" * 1_000_000])
    assert "FITLINE_MAX_BATCH_BYTES" in refusal(as_arrow({"a": repeated}))


def test_rows_to_predict_from_must_fit_in_memory():
    with pytest.raises(TooLargeError, match="FITLINE_MAX_BATCH_BYTES"):
        BatchReader({"a": "number"}, Limits(max_batch_bytes=10**6)).read(BOMBS["parquet"], None, ReadOptions())


@pytest.mark.parametrize("depth", [40, 100_000])
@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"k":', "}")])
def test_json_depth_is_limited(depth, opening, closing):
    body = f'{{"rows": [{{"x": 1, "other": {opening * depth}1{closing * depth}}}]}}'.encode()
    with pytest.raises(TooLargeError, match="FITLINE_MAX_JSON_DEPTH"):
        BatchReader({"x": "number"}, Limits()).read(body, None, ReadOptions())


def test_a_json_document_may_be_one_line_longer_than_any_csv_row(upload, refusal, monkeypatch):
    monkeypatch.setattr(body_module, "MAX_ROW_BYTES", 1000)
    assert "line_too_long" in refusal("a\n" + "x" * 5_000_000)
    assert upload(json.dumps([{"a": "x" * 100}] * 50_000)).result.n_rows == 50_000


def test_brackets_within_strings_are_no_nesting(upload):
    assert upload(json.dumps([{"a": '\\"' + "[" * 99}])).result.n_rows == 1


@pytest.mark.parametrize("name", sorted(BODIES.keys() - {"csv"}))
@pytest.mark.parametrize("share", [0.03, 0.5, 0.98])
def test_a_file_cut_short_is_refused(refusal, name, share):
    assert refusal(BODIES[name][: int(share * len(BODIES[name]))])


def test_a_body_that_is_not_what_its_type_says_is_refused(refusal):
    assert "Parquet" in refusal(b"a,b\n1,2\n", "application/vnd.apache.parquet")


@pytest.mark.parametrize("name", BODIES)
def test_a_damaged_byte_never_gives_an_unexpected_error(upload, tmp_path, name):
    draw, refused = random.Random(0), 0
    for _ in range(60):
        body = bytearray(BODIES[name])
        body[draw.randrange(len(body))] = draw.choice([0, 34, 44, 127, 255])
        (tmp_path / "stored.arrow").unlink(missing_ok=True)
        try:
            upload(bytes(body))
            (tmp_path / "stored.arrow").unlink()
            BatchReader(TYPES, Limits()).read(bytes(body), None, ReadOptions())
        except FitlineError:
            refused += 1
        assert not (tmp_path / "stored.arrow").exists()
    assert refused
