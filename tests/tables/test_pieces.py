"""A table that is read in pieces has the outcome of one that is read whole."""

import random
import threading
from unittest.mock import Mock

import numpy as np
import pyarrow as pa
import pytest

import fitline
from fitline.errors import InvalidError
from fitline.limits import Limits
from fitline.tables import writer
from fitline.tables.batch import InputBatch
from fitline.tables.formats.arriving import ArrivingFile, FileReader, SlowArrivalError
from fitline.tables.options import ReadOptions
from fitline.tables.pieces import read_in_pieces
from fitline.tables.quick.columns import NotPlainError
from fitline.tables.quick.reader import QuickReader
from fitline.tables.reader import BatchReader
from fitline.tables.sampling import RowSample
from tests.tables.helpers import as_arrow

# What most of a column's cells look like, and what may turn up among them.
USUAL = {"x": [["1.5", "2"], ["1.234", "7"], ["1,234", "3"], ["2,5"], ["4"]], "day": [["2024-01-05"], ["01/02/2024"]]}
ODD = {
    "x": ["", "2,25", "2.25", "1.234", "1,234", "5 kg", "oops", "900"],
    "day": ["", "13/02/2024", "02/13/2024", "01/02/2024"],
    "city": ["OSLO", "Rome", ""],
    "other": ["3,75", "3.75", "25/12/2024", 'a;"b', "1;2"],
}


def training(decimal):
    rows = (f"{n % 7};{n}{decimal};2024-01-{n + 1:02};{['Oslo', 'Bern'][n % 2]}\n" for n in [1, 2, 3, 5, 9, 14, 20, 27])
    return ("y;x;day;city\n" + "".join(rows).replace("27" + decimal, "31" + decimal)).encode()


def a_table(chance):
    usual = {name: chance.choice(kinds) for name, kinds in USUAL.items()} | {"city": ["Oslo", "Bern"], "other": ["a"]}
    rows = [{name: chance.choice(cells) for name, cells in usual.items()} for _ in range(330)]
    for name in chance.choices(list(ODD), k=chance.randrange(4)):
        chance.choice(rows[chance.choice([0, 300]) :])[name] = chance.choice(ODD[name])
    lines = [";".join(usual), *(";".join(row.values()) for row in rows), chance.choice(["", "Source: us"])]
    return "\n".join(lines).encode()


def outcome(model, notices, body, **options):
    notices.clear()
    try:
        answer = model.predict(body, **options)
    except InvalidError as error:
        return error.code, error.detail
    return answer.to_pydict(), list(notices), answer["prediction"].num_chunks


@pytest.mark.parametrize("decimal", ["", ".5", ",5"])
def test_pieces_agree_with_the_whole(monkeypatch, decimal):
    notices = []
    model = fitline.fit(training(decimal), "y", features=["x", "day", "city"], on_warning=notices.append)
    chance = random.Random(decimal)
    monkeypatch.setattr("fitline.tables.formats.delimited._block_bytes", lambda _: 3000)
    n_in_pieces = 0
    for _ in range(25):
        body = a_table(chance)
        options = {"invalid": chance.choice(["error", "null"]), "keep": chance.choice([(), "other"])}
        whole = outcome(model, notices, body, **options)
        with monkeypatch.context() as small:
            small.setattr("fitline.tables.pieces.PIECE_CELLS", 1)
            pieces = outcome(model, notices, body, **options)
        assert pieces[:2] == whole[:2]
        n_in_pieces += pieces[2:] > whole[2:]
    assert n_in_pieces > 2


def typed_table(chance, generator):
    n = 3000
    x = generator.uniform(0, 40, n)
    x[generator.integers(n, size=2)] = chance.choice([1, np.nan, np.inf, -999])
    day = pa.array(generator.integers(19_723, 19_750, n), pa.int32()).cast(pa.date32())
    city = pa.array(generator.choice(chance.choice([["Oslo", "Bern"], ["Oslo", " OSLO", "", "Rome"]]), n))
    columns = {
        "x": chance.choice([x, x, x.astype("f4"), np.arange(n), pa.array(x).cast(pa.string())]),
        "day": chance.choice([day, day.cast(pa.timestamp("ns", "UTC")), day.cast(pa.string())]),
        "city": chance.choice([city, city.dictionary_encode(), city.cast(pa.large_string())]),
        "other": pa.array(np.arange(n) % 7).dictionary_encode(),
    }
    size = chance.choice([2500, 170])
    return pa.Table.from_batches(pa.table(dict(chance.sample(list(columns.items()), 4))).to_batches(size))


def test_typed_pieces_on_the_fast_path_agree_with_the_general_reader(monkeypatch):
    notices = []
    features = ["x", "day", "city"]
    model = fitline.fit(training(".5"), "y", features=features, read={"missing": ["-999"]}, on_warning=notices.append)
    chance = random.Random(0)
    generator = np.random.default_rng(0)
    monkeypatch.setattr("fitline.tables.quick.reader.PIECE_CELLS", 1)
    general = Mock(wraps=read_in_pieces)
    monkeypatch.setattr("fitline.tables.reader.read_in_pieces", general)
    n_quick = 0
    for _ in range(60):
        table = typed_table(chance, generator)
        options = {"invalid": chance.choice(["error", "null"]), "keep": chance.choice([(), "other", "*"])}
        general.reset_mock()
        quick = outcome(model, notices, table, **options)
        n_quick += not general.called
        with monkeypatch.context() as declining:
            declining.setattr(QuickReader, "pieces", Mock(side_effect=NotPlainError))
            assert repr(outcome(model, notices, table, **options)[:2]) == repr(quick[:2])
    assert 20 < n_quick < 60


def test_short_batches_are_joined_unless_their_types_differ():
    days = np.arange(10_000, dtype=np.int32)
    reader = BatchReader({"day": "date"}, Limits())

    def pieces():
        table = pa.table({"day": pa.array(days).cast(pa.date32())})
        body = as_arrow(pa.Table.from_batches(table.to_batches(100)))
        return reader.read_pieces(body, None, ReadOptions(), list, keep=["day"])

    assert [(piece.first_row, len(piece.kept["day"])) for piece in pieces()] == [(0, 4100), (4100, 4100), (8200, 1800)]
    assert np.array_equal(np.concatenate([piece.numbers[:, 0] for piece in pieces()]), days)
    days[150] = 9_000_000
    assert [list(piece.unreadable) for piece in pieces()] == [[150]]


def test_nothing_reads_on_once_a_piece_is_refused(monkeypatch):
    monkeypatch.setattr("fitline.tables.quick.reader.PIECE_CELLS", 1)
    body = as_arrow(pa.table({"x": np.arange(9000.0)}))

    def readers():
        return [thread for thread in threading.enumerate() if thread.name.startswith("reading")]

    def take(pieces):
        for _ in pieces:
            if readers():
                raise InvalidError("invalid_value", "Refused.")

    with pytest.raises(InvalidError) as held:
        BatchReader({"x": "number"}, Limits()).read_pieces(body, None, ReadOptions(), take)
    assert (held.value.code, readers()) == ("invalid_value", [])


def test_a_sample_of_pieces_is_even():
    sample = RowSample(2_000)
    for piece in np.split(np.arange(100_000.0), [10, 11, 500, 30_000, *range(60_000, 100_000, 37)]):
        sample.add(InputBatch(piece[:, None], [pa.array(piece.astype(str))], {}))
    batch = sample.batch()
    assert batch.texts[0].to_pylist() == batch.numbers[:, 0].astype(str).tolist()
    np.testing.assert_allclose(np.histogram(batch.numbers, 10, (0, 100_000))[0], 200, rtol=0.2)


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("exponents", [(-4, 9), (-300, 300)])
def test_floats_are_written_exactly_on_the_fast_path(exponents, width):
    generator = np.random.default_rng(0)
    values = generator.choice([-1, 1], 500) * 10 ** generator.uniform(*exponents, 500)
    values = np.r_[values, values.round(), 0.0, -0.0].reshape(-1, width)
    table = pa.table(list(values.T), names=list("abc"[:width]))
    written = writer._plain_floats(table)
    assert [list(map(float, line.split(b","))) for line in written.splitlines()] == values.tolist()
    assert writer.to_csv(table).endswith(b"\n" + written) == (exponents == (-4, 9))
    assert writer.csv_rows(pa.table({"a": [1.5, None, np.inf]})) == b'1.5\n""\n""\n'


def test_an_arriving_file_is_waited_for_but_not_for_long(tmp_path):
    (path := tmp_path / "body").write_bytes(b"ab")
    with pytest.raises(SlowArrivalError):
        ArrivingFile(path).wait_for(3)

    def finish():
        with path.open("ab") as file:
            file.write(b"cd")
        ArrivingFile(path).finish()

    threading.Timer(0.01, finish).start()
    reader = FileReader(ArrivingFile(path))
    assert [reader.read(3), reader.read(3), reader.read(3)] == [b"abc", b"d", b""]
    reader.close()
