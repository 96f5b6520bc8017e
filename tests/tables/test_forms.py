"""One table in every form in which it gets saved: each must read as the clean one does."""

import csv
import gzip
import io
import json
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fitline.limits import Limits
from fitline.tables.options import ReadOptions
from fitline.tables.reader import BatchReader
from tests.tables.helpers import COLUMNS, EXPECTED, NAMES, ROWS, TYPES, as_arrow, as_parquet, each_line, text, xlsx

CLEAN = text()
RECORDS = [dict(zip(NAMES, row, strict=True)) for row in zip(*EXPECTED.values(), strict=True)]
JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
FRAME = pd.DataFrame(COLUMNS)
TOTALS = ["Total", 629, 25, 28925, None, None, None]


def european(number, thousands=""):
    return f"{number:,}".translate({ord(","): thousands, ord("."): ","})


def dated(pattern):
    return text(date=lambda day: day.strftime(pattern))


def as_r_writes(separator, corner):
    quoted = text(delimiter=separator, quotechar="'", blank="NA", boolean=lambda truth: str(truth).upper())
    for word in {*NAMES, *COLUMNS["city"]}:
        quoted = quoted.replace(f"'{word}'", word).replace(word, f'"{word}"')
    return each_line(lambda number, line: (f'"{number}"{separator}' if number else corner) + line, quoted)


def saved(write):
    sink = io.BytesIO()
    write(sink)
    return sink.getvalue()


GERMAN = text(delimiter=";", number=european)
FORMS = {
    "clean": CLEAN,
    "semicolons": text(delimiter=";"),
    "tabs": text(delimiter="\t"),
    "pipes": text(delimiter="|"),
    "spaces": text(delimiter=" ", blank="NA"),
    "aligned by spaces": text(delimiter=" ", blank="NA").replace(" ", "   ").replace("São   ", "São "),
    "CRLF": text(lineterminator="\r\n"),
    "CR": text(lineterminator="\r"),
    "CR CR LF": text(lineterminator="\r\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 3),
    "no last line end": CLEAN.rstrip(),
    "DOS end of file": CLEAN + "\x1a",
    "UTF-8 with a mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": text(delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "UTF-16 LE without a mark": CLEAN.encode("utf-16-le"),
    "UTF-16 BE without a mark": CLEAN.encode("utf-16-be"),
    "UTF-16 BE": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "Windows-1252": GERMAN.encode("cp1252"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "gzip": gzip.compress(CLEAN.encode()),
    "all quoted": text(quoting=csv.QUOTE_ALL),
    "quoted after spaces": text(quoting=csv.QUOTE_ALL, number="{:,}".format).replace('","', '", "'),
    "padded": each_line(lambda _, line: f" {line.replace(',', '  , ')} "),
    "title": "House sales, all cities\n\n" + CLEAN,
    "title with no gap": "House sales\n" + CLEAN,
    "padded title": "House sales 2024,,,,,,\n,,,,,,\n" + CLEAN,
    "titles with commas over semicolons": "Sales, all cities, a, b\nBy Ann, 2024, c, d\n" + GERMAN,
    "export details": "Exported:,2024-07-01\nRows:,6\n\n" + CLEAN,
    "comments": "# Exported: 2024-07-01\n# Source: land registry, north, south, east, west, and, more\n" + CLEAN,
    "groups above the names": "Value,Size,Size,,Place,,\n" + CLEAN,
    "units under the names": CLEAN.replace("\n", "\n$,m²,-,(sq ft),,,\n", 1),
    "a survey's second header": CLEAN.replace("\n", "\n,,,,Response,,Response\n", 1),
    "single quotes": text(quoting=csv.QUOTE_ALL, quotechar="'"),
    "fixed widths": each_line(lambda _, line: "".join(cell.ljust(12) for cell in line.split(","))),
    "as pandas prints": FRAME.to_string(index=False),
    "tabs that align": each_line(lambda number, line: line.replace(",", "\t" * (1 + number % 2)), text(blank="NA")),
    "Excel's sep line": "sep=;\r\n" + text(delimiter=";"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "Markdown": each_line(lambda n, line: f"| {line.replace(',', ' | ')} |" + ("\n|" + "---|" * 7) * (n == 0)),
    "sqlcmd": CLEAN.replace("\n", "\n-----,----,-----,---,----,----,------\n", 1) + "\n(6 rows affected)\n",
    "psql": text(delimiter="|", boolean=lambda truth: "ft"[truth]) + "(6 rows)\n",
    "a note below": CLEAN + ",,,,,,\nPrices as registered,,,,,,\n",
    "empty rows": each_line(lambda number, line: line + ["", "\n", "\n  "][number % 3]) + ",,,,,,\n,,\n\n",
    "a separator ends each line": each_line(lambda _, line: line + ","),
    "a separator ends each row": each_line(lambda number, line: line + "," * bool(number)),
    "a separator ends the header": CLEAN.replace("\n", ",\n", 1),
    "empty columns on both sides": each_line(lambda _, line: f",,{line},,"),
    "totals": CLEAN + "Total,629,25,28925,,,\n",
    "totals under a text column": CLEAN + "2794462,629,25,28925,TOTAL:,,\n",
    "totals, mean and a note": CLEAN + "\nSum,629,25,28925,,,\nAverage,125.8,4.17,4820.8,,,\n\nSource: registry\n",
    "short totals": CLEAN + "Total,629\n",
    "German totals": GERMAN + "2794462,00;629,0;25;28.925;Summe;;\n",
    "decimal commas": GERMAN,
    "quoted decimal commas": text(number=european),
    "thousands commas": text(number="{:,}".format),
    "thousands points": text(delimiter=";", number=lambda number: european(number, ".")),
    "thousands spaces": text(delimiter=";", number=lambda number: european(number, "\u202f")),
    "thousands apostrophes": text(number=lambda number: f"{number:,}".replace(",", "’")),
    "dollars": text(number=lambda number: f"-${-number:,}" if number < 0 else f"${number:,}"),
    "accounting": text(number=lambda number: f" $({-number:,.2f})" if number < 0 else f" ${number:,.2f} "),
    "euros": text(delimiter=";", number=lambda number: european(number, ".") + "\u00a0€"),
    "units": text(number=lambda number: f"{number} ha"),
    "exponents": text(number="{:.10E}".format),
    "plus signs": text(number="{:+}".format),
    "typographic minus": CLEAN.replace("-2310", "−2310"),
    "trailing minus": CLEAN.replace("-2310", "2310-"),
    "full-width digits": CLEAN.replace("77.5", "７７．５"),
    **{f"missing as {word}": text(blank=word) for word in ["NA", "n/A", "#N/A", "Null", "NaN", "None", "-", "\\N"]},
    **{f"dates as {pattern}": dated(pattern) for pattern in [
        "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%m/%d/%y", "%d.%m.%y", "%b %d, %Y", "%d %B %Y", "%d-%b-%y",
        "%A, %B %d, %Y", "%d%b%Y", "%Y-%m-%d 00:00:00", "%Y-%m-%dT00:00:00.000Z", "%Y-%m-%dT05:30:00+05:30",
        "%m/%d/%Y 12:00:00 AM", "%Y-%m-%d 00:00:00.000000000 UTC", "%Y-%m-%d 01:00:00 +0100", "%Y年%m月%d日",
    ]},
    "TRUE and FALSE": text(boolean=lambda truth: str(truth).upper()),
    "Yes and No": text(boolean=lambda truth: ["No", "Yes"][truth]),
    "Y and N": text(boolean=lambda truth: "NY"[truth]),
    "WAHR and FALSCH": text(boolean=lambda truth: ["FALSCH", "WAHR"][truth]),
    "JSON rows": json.dumps({"rows": RECORDS}),
    "JSON columns": json.dumps({"columns": EXPECTED}, indent=2),
    "JSON array": json.dumps(RECORDS, indent=2),
    "JSON without its nulls": json.dumps([{k: v for k, v in row.items() if v is not None} for row in RECORDS]),
    "JSON of strings": json.dumps(list(csv.DictReader(io.StringIO(CLEAN)))),
    "JSON in UTF-16": json.dumps(RECORDS, ensure_ascii=False).encode("utf-16"),
    "JSON Lines": JSON_LINES,
    "JSON Lines with gaps": JSON_LINES.replace("\n", "\r\n\r\n"),
    "gzipped JSON Lines": gzip.compress(JSON_LINES.encode()),
    "xlsx": xlsx(Sales=[NAMES, *ROWS]),
    "xlsx laid out": xlsx(Sales=[[], [None, "Sales"], [], *([None, *row] for row in [NAMES, *ROWS, [], TOTALS])]),
    "xlsx behind a cover": xlsx(Cover=[["Sales"], ["By Ann"]], Empty=[], Sales=[NAMES, *ROWS]),
    "xlsx of text": xlsx(Sales=csv.reader(io.StringIO(CLEAN))),
    "Parquet": as_parquet(COLUMNS, row_group_size=4),
    "Parquet by Polars": saved(pl.DataFrame(COLUMNS).write_parquet),
    "Arrow stream": as_arrow(COLUMNS, max_chunksize=4),
    "compressed Arrow file": as_arrow(COLUMNS, pa.ipc.new_file, compression="zstd"),
    "Arrow file by Polars": saved(pl.DataFrame(COLUMNS).cast({"city": pl.Categorical}).write_ipc),
    "Arrow stream by Polars": saved(pl.DataFrame(COLUMNS).write_ipc_stream),
}  # fmt: skip
# Among rows to predict from, these extra lines are rows.
UPLOADS = {
    "dashes under the names": CLEAN.replace("\n", "\n-,-,-,-,,,\n", 1),
    "totals without a label": CLEAN + "2794462,,25,28925,,,\n",
}
INDEXED = {
    "pandas, with no name for it": FRAME.to_csv(index_label=False),
    "pandas": FRAME.to_csv(),
    "pandas, twice": FRAME.reset_index(names="Unnamed: 0").to_csv(index=False),
    "pandas to xlsx": saved(FRAME.to_excel),
    "pandas to Parquet": saved(FRAME.set_axis([5, 3, 8, 1, 9, 2]).to_parquet),
    "R's write.csv": as_r_writes(",", '"",'),
    "R's write.table": as_r_writes(" ", ""),
    "R's write.table with tabs": as_r_writes("\t", ""),
}


@pytest.mark.parametrize("form", FORMS | UPLOADS)
def test_every_form_uploads_as_the_clean_table(upload, form):
    dataset = upload((FORMS | UPLOADS)[form])
    assert dataset.values == EXPECTED
    assert {column.name: column.problem or column.type for column in dataset.result.columns} == TYPES


@pytest.mark.parametrize("form", INDEXED)
def test_a_row_index_is_marked(upload, form):
    dataset = upload(INDEXED[form])
    (index,) = (column.name for column in dataset.result.columns if column.row_index)
    del dataset.values[index]
    assert dataset.values == EXPECTED


@pytest.mark.parametrize("form", FORMS | INDEXED)
@pytest.mark.parametrize("names", [["garage", "sold", "city", "lot", "area"], NAMES])
def test_every_form_predicts_as_the_clean_table(form, names):
    body = (FORMS | INDEXED)[form]
    reader = BatchReader({name: TYPES[name] for name in names}, Limits())
    frame = reader.read(body.encode() if isinstance(body, str) else body, None, ReadOptions())
    numbers = COLUMNS | {"sold": np.array(COLUMNS["sold"], "datetime64[D]").astype(int)}
    assert not frame.unreadable
    np.testing.assert_array_equal(frame.numbers.T, np.array([numbers[n] for n in names if n != "city"], float))
    assert frame.numbers.flags.c_contiguous
    assert [pa.array(levels).to_pylist() for levels in frame.texts] == [COLUMNS["city"]]


def test_the_answer_says_how_the_file_was_read(upload):
    body = "Sales\n\n" + text(delimiter=";", number=european, date=lambda day: f"{day:%d.%m.%Y}") + "Total;629;;;;;\n"
    dataset = upload(gzip.compress(body.encode("cp1252")))
    assert dataset.result.reading.model_dump(exclude_none=True) == {
        "format": "csv",
        "compression": "gzip",
        "encoding": "windows-1252",
        "separator": ";",
        "decimal": ",",
        "date_order": "dmy",
        "header_row": 3,
        "footer_rows": 1,
    }
    assert dataset.warnings == ["encoding_guessed", "totals_row_skipped"]


@pytest.mark.parametrize("media_type", [None, "text/csv", "application/json", "application/x-www-form-urlencoded"])
@pytest.mark.parametrize("form", ["clean", "JSON rows", "JSON Lines", "xlsx", "Parquet"])
def test_content_counts_for_more_than_its_stated_type(upload, form, media_type):
    assert upload(FORMS[form], media_type).values == EXPECTED
