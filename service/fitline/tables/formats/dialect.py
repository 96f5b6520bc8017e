"""How a CSV file is laid out, as its first lines show: the separator, the header, and its writer's habits."""

import io
import re
from dataclasses import dataclass, replace
from itertools import islice, pairwise

from fitline.errors import InvalidError, Notice, Remedy
from fitline.tables.formats.header import HEAD_ROWS, TableHeader
from fitline.tables.formats.layouts import NO_SEPARATOR, SEPARATORS, CsvLayout, best_layout
from fitline.tables.formats.raw import Request
from fitline.tables.formats.records import scan_quotes, unclosed_quote
from fitline.tables.formats.rows import TextRow, usual_width

_names_a_counter = re.compile(r"(?i:(?:.*[ _])?(?:id|no|nr|n|#|index|row|number)\.?)|.*[a-z]I[dD]").fullmatch
_QUOTED = r'"(?:[^"]|"")*+"'


@dataclass(frozen=True)
class CsvDialect:
    """All that is needed to parse a file's rows. `header.names` has one name for each field of a row of data.

    quotes_text: only the words that R leaves bare are outside quotes, so `NA` is text just where it is quoted.
    """

    layout: CsvLayout
    header: TableHeader
    quotes_text: bool = False


def find_dialect(head: str, request: Request) -> CsvDialect:
    if plain := _plain_dialect(head, request):
        return plain
    declared = re.match(r'"?sep=([^"\r\n\0-\b\x7f-\U0010ffff])"?[,;\t]*(?=[\r\n])', head, re.IGNORECASE)
    head = head[declared.end() :] if declared else head
    best = best_layout(head, request.options.separator or (declared[1] if declared else None), request)
    header = best.header
    separator = best.layout.separator
    lines = list(islice(io.StringIO(best.text, newline=""), header.data_line + HEAD_ROWS))
    above = "".join(lines[: header.data_line - 1]).encode()
    if (opened := scan_quotes(above, separator.encode()).open_at) is not None:
        raise unclosed_quote(len(above[: opened + 1].splitlines()))
    header.check()
    if separator == NO_SEPARATOR and not set(header.names) & set(request.required):
        _check_not_wrapped(header)
    header_text = lines[header.line - 1] if 0 < header.line <= len(lines) else ""
    names_quoted = header_text.startswith('"') and not re.search(r"\w", re.sub(_QUOTED, "", header_text))
    quotes_text = names_quoted and _quotes_its_text("".join(lines[header.data_line - 1 :]))
    index_quoted = names_quoted and all(line.startswith('"') for line in lines[header.data_line - 1 :][:2])
    return CsvDialect(best.layout, _matched_to_rows(header, separator, index_quoted), quotes_text)


def _plain_dialect(head: str, request: Request) -> CsvDialect | None:
    """Most bodies sent for prediction start with the model's inputs and a row of them, and need no closer look."""
    options = request.options
    found = re.match(r'([^"\r\n]+)\r?\n([^"\r\n]*)', head)
    if not found or not request.required or options.header_row not in (None, 1) or "'" in head:
        return None
    separator = options.separator or next(filter(found[1].__contains__, SEPARATORS), NO_SEPARATOR)
    names = TextRow(found[1].split(separator), 1, 1)
    first = TextRow(found[2].split(separator), 2, 2)
    if len(names.fields) == len(first.fields) and set(names.cells).issuperset(request.required) and first.values:
        return None if separator == " " else CsvDialect(CsvLayout(separator), TableHeader(names.cells, 1, 2, [first]))
    return None


def _check_not_wrapped(header: TableHeader) -> None:
    """A spreadsheet that opens CSV with the wrong separator saves each whole row as one quoted value."""
    for mark in SEPARATORS:
        count = header.names[0].count(mark) - header.names[0].count(mark + " ")
        if count and header.rows and all(row.fields[0].count(mark) >= count for row in header.rows):
            cause = f"Each line from {header.line} on is quoted as a whole. Save the table with a field for each value."
            tab = Remedy(parameter="separator", value="tab")
            raise InvalidError("rows_quoted_whole", cause, tab, advice=f"If it has one column, give {tab}.")


def _matched_to_rows(header: TableHeader, separator: str, index_quoted: bool) -> TableHeader:
    """The header with a name for each field, despite a separator at the end of some lines, or an unnamed row index."""
    if not header.rows:
        return header
    names = header.names
    width = usual_width(header.rows)
    rows = [row for row in header.rows if len(row.fields) == width]
    if len(names) == width + 1 and names[0] == "#" and separator == " ":
        names = names[1:]  # As NumPy writes them.
    elif len(names) == width and all(re.fullmatch(r"-?\d\.\d+e[+-]\d+|nan", cell) for cell in rows[0].cells):
        names = [names[0].removeprefix("# "), *names[1:]]  # The same, told from `# rooms` by NumPy's numbers.
    elif len(names) > width and not any(names[width:]):
        names = names[:width]
    elif len(names) < width and all(max(row.filled) < len(names) for row in rows) and len(rows) > len(header.rows) / 2:
        names = names + [""] * (width - len(names))
    elif len(names) == width - 1 and _has_index(names, rows, separator, index_quoted):
        names = ["", *names]
        if separator == "," and not index_quoted:
            message = f"Line {header.line} has one name fewer than the rows have fields, so the first is a row index."
            header = replace(header, warnings=(*header.warnings, Notice(code="index_assumed", message=message)))
    return replace(header, names=names)


def _has_index(names: list[str], rows: list[TextRow], separator: str, is_quoted: bool) -> bool:
    """Whether the field that has no name is the first, and labels the rows."""
    cells = [row.cells[0] for row in rows]
    if is_quoted or len(set(cells)) < len(cells):
        return len(set(cells)) == len(cells)
    if separator == "," and _may_have_stray_comma(rows):
        numbers = [re.sub(r"^\D*0*(?=\d)", "", cell) for cell in cells]
        is_counter = any(numbers == [str(start + at) for at in range(len(rows))] for start in (0, 1))
        return is_counter and len(rows) > 4 and not _names_a_counter(names[0])
    if all(cell.isdecimal() and len(cell) < 20 for cell in cells):
        return cells[0] in ("0", "1") or (
            len(cells) > 4 and all(int(first) < int(second) for first, second in pairwise(cells))
        )
    return len(cells) > 1 and all(0 in row.words or re.match(r"\d{4}-", row.cells[0]) for row in rows)


def _may_have_stray_comma(rows: list[TextRow]) -> bool:
    """Whether a comma in a text, between thousands or before decimals could explain a field too many in each row."""
    has_points = any(re.fullmatch(r"-?\d*\.\d+", cell) for row in rows for cell in row.cells)
    is_number = re.compile(r"\D*\d{1,3},\d{3}(?:\.\d+)?" if has_points else r"\D*\d+,\d+\D*").fullmatch
    pairs = zip(*(map(",".join, pairwise(row.cells)) for row in rows), strict=True)
    return all(row.n_spaced_commas == 1 for row in rows) or any(all(map(is_number, column)) for column in pairs)


def _quotes_its_text(rows: str) -> bool:
    """Whether the only words outside quotes are those that R leaves bare."""
    bare = re.sub(_QUOTED, "", rows)
    return not re.search(r"[^\W\d]", re.sub(r"\b(?:NA|NaN|Inf|TRUE|FALSE)\b|(?<=\d)[eETZ]", "", bare))
