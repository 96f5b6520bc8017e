"""Fuzz header finding: `python tests/fuzz/fuzz_header.py -max_total_time=180`. Needs atheris.

Any text must be read or refused with a FitlineError, and no row of a clean table may be lost.
"""

import sys
from contextlib import suppress

import atheris

with atheris.instrument_imports(include=["fitline"]):
    from fitline.errors import FitlineError
    from fitline.limits import Limits
    from fitline.tables.formats import open_table
    from fitline.tables.formats.raw import Request, RereadError
    from fitline.tables.options import ReadOptions
    from fitline.tables.sniffing.sniffer import TypeSniffer

PIECES = [
    *',,,,;;\t| \n\n\n\n\r""\\#\x1a\0\x1f\ufeff', "\r\n", "a", "b", "é", "1", "2", "0", "1.5", "2019",
    "NA", "Total", "max", "---", "(kg)", "sep=", "By:", "(2 rows)", "```", "2024-01-31", "a,b\n", "1,2\n", "x y",
    "'", "'a'", '\\"', "  ", "Response", "Note: a b", "1m", "a,,b,\n", "As of 2024-01-31", "a,,\n", "EOF",
]  # fmt: skip
OPTIONS = [{}, {}, {}, {"header_row": 0}, {"header_row": 2}, {"separator": " "}, {"footer_rows": 1}]
INPUTS = [None, None, {"a": "number"}, {"a": "category", "b": "number"}, {}]


def count_rows(text, options, inputs):
    request = Request(ReadOptions(**options), Limits(), inputs, list(inputs or ()))
    table = open_table(text.encode(), "text/csv", request)
    chunks = None
    while chunks is None:
        with suppress(RereadError):
            names = [name for name in table.names if inputs is None or name in inputs]
            chunks = list(TypeSniffer(table, names, inputs or {}).chunks())
    lines = [line for chunk in chunks for line in chunk.numbers]
    assert lines == sorted(set(lines))
    assert all(len(column) == len(chunk) for chunk in chunks for column in chunk.columns.values())
    return len(lines)


def check(data):
    if len(data) < 3:
        return
    pieces = [PIECES[byte % len(PIECES)] for byte in data[2:]]
    with suppress(FitlineError):
        count_rows("".join(pieces), OPTIONS[data[0] % len(OPTIONS)], INPUTS[data[1] % len(INPUTS)])
    cells = [piece.replace('"', '""') for piece in pieces if piece not in ("Total", "max")]
    rows = [f'{number}.5,"{cell}",7\n' for number, cell in enumerate(cells, 10)]
    if rows:
        assert count_rows("x,note,y\n" + "".join(rows), {"encoding": "utf-8"}, None) == len(rows)


if __name__ == "__main__":
    atheris.Setup([*sys.argv, "-max_len=48", "-len_control=0"], check)
    atheris.Fuzz()
