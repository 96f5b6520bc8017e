"""Fuzz column typing: `python tests/fuzz/fuzz_typing.py -max_total_time=180`. Needs atheris.

Any cells must get a type. A column without a problem loses no value, and reads alike whole and cell by cell.
"""

import math
import sys

import atheris
import pyarrow as pa

with atheris.instrument_imports(include=["fitline"]):
    from fitline.tables.options import ReadOptions
    from fitline.tables.parsing.cells import BLANKS, MARKERS, Missing, UniformColumn, read_cells
    from fitline.tables.parsing.labels import label
    from fitline.tables.sniffing.counts import TypeCounts
    from fitline.tables.sniffing.messages import assumptions, column_problem
    from fitline.tables.sniffing.types import decide

PIECES = [
    *"\n\n\n\n\n\n0011239..,,--+e/:() $€%'T Zkｘ５−\u00a0\u0301İ", "234", "000", "2024", "01", "12", "31",
    "e999", "Jan", "pm", " ha", "NA", "nan", "inf", "true", "F", "2024-01-31", "10:30",
    "9007199254740993", '="', '"', "\\E", "Q1", "m2", " days ",
]  # fmt: skip
DECLARED = [{}, {}, {}, {"v": "number"}, {"v": "date"}, {"v": "boolean"}, {"v": "category"}]
OPTIONS = [{}, {}, {"decimal": ","}, {"decimal": "."}, {"date_order": "mdy"}]


def read(cells, declared, options):
    type_counts = TypeCounts()
    type_counts.add(cells, str)
    parser = decide({"v": type_counts}, declared, options, point_is_usual=True)["v"]
    list(assumptions("v", parser, type_counts, has_points=True))
    if column_problem("v", parser, type_counts):
        return None
    values = parser.convert(cells)
    return parser.kind, (values.cast(pa.int64()) if parser.kind == "date" else values).to_pylist()


def check(data):
    if len(data) < 2:
        return
    declared, options = DECLARED[data[0] % len(DECLARED)], ReadOptions(**OPTIONS[data[1] % len(OPTIONS)])
    texts = "".join(PIECES[byte % len(PIECES)] for byte in data[2:]).split("\n")
    cells = read_cells(pa.array(texts), Missing(), declared.get("v"))
    result = read(cells, declared, options)
    if isinstance(cells, UniformColumn):
        assert result == read(cells.as_mixed(declared.get("v")), declared, options), texts
    for text, value in zip(texts, result[1], strict=True) if result else ():
        assert value is not None or label(text).lower() in BLANKS | MARKERS, texts
        assert not isinstance(value, float) or math.isfinite(value), texts
        assert not isinstance(value, str) or value == label(text), texts


if __name__ == "__main__":
    atheris.Setup([*sys.argv, "-max_len=24", "-len_control=0"], check)
    atheris.Fuzz()
