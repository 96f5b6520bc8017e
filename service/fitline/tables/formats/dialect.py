"""How a CSV file is laid out, as its first lines show: the separator, the header, and its writer's habits."""

import csv
import io
import re
from dataclasses import dataclass, replace
from itertools import islice, pairwise

from fitline.errors import InvalidError
from fitline.tables.formats.records import scan_quotes, unclosed_quote
from fitline.tables.header import HEAD_ROWS, Header, Row, find_header, usual_width
from fitline.tables.raw import Request

# A table of one column is read with a separator that no text holds.
NO_SEPARATOR = "\x1f"
_SEPARATORS = "\t;|,"
_HEAD_CHARACTERS = 1 << 17
_QUOTED = r'"(?:[^"]|"")*+"'


@dataclass(frozen=True)
class Dialect:
    """`header.names` has one name for each field of a row of data."""

    separator: str
    header: Header
    backslashes: bool = False
    bare_na_is_missing: bool = False


def find_dialect(head: str, request: Request) -> Dialect:
    options = request.options
    if plain := _plain_dialect(head, request):
        return plain
    declared = re.match(r'"?sep=([^"\r\n\0-\b\x7f-\U0010ffff])"?[,;\t]*(?=[\r\n])', head, re.IGNORECASE)
    head = head[declared.end() :] if declared else head
    backslashes = bool(re.search(r'[^\\]\\"[^",;\t|\r\n][^"]*\\"', head)) and '"""' not in head.replace('\\"', "")
    head = head.replace('\\"', '""') if backslashes else head
    if given := options.separator or (declared and declared[1]):
        separator, header = given, find_header(_rows(head, given, request), options.header_row, request.required)
    else:
        separator, header = _best_separator(head, request)
    lines = list(islice(io.StringIO(head, newline=""), header.data_line + HEAD_ROWS))
    above = "".join(lines[: header.data_line - 1]).encode()
    if (opened := scan_quotes(above, separator.encode()).open_at) is not None:
        raise unclosed_quote(len(above[: opened + 1].splitlines()))
    header.check()
    if separator == NO_SEPARATOR and not set(header.names) & set(request.required):
        _check_not_wrapped(header)
    header_text = lines[header.line - 1] if 0 < header.line <= len(lines) else ""
    names_quoted = header_text.startswith('"') and not re.search(r"\w", re.sub(_QUOTED, "", header_text))
    bare_na = names_quoted and _quotes_its_text("".join(lines[header.data_line - 1 :]))
    index_quoted = names_quoted and all(line.startswith('"') for line in lines[header.data_line - 1 :][:2])
    return Dialect(separator, _fitted(header, separator, index_quoted), backslashes, bare_na)


def _plain_dialect(head: str, request: Request) -> Dialect | None:
    """Most bodies sent for prediction start with the model's inputs and a row of them, and need no closer look."""
    options = request.options
    found = re.match(r'([^"\r\n]+)\r?\n([^"\r\n]*)', head)
    if not found or not request.required or options.header_row not in (None, 1) or '\\"' in head:
        return None
    separator = options.separator or next(filter(found[1].__contains__, _SEPARATORS), NO_SEPARATOR)
    names, first = Row(1, 1, found[1].split(separator)), Row(2, 2, found[2].split(separator))
    if len(names.fields) == len(first.fields) and set(names.cells).issuperset(request.required) and first.values:
        return Dialect(separator, Header(names.cells, 1, 2, [first]))
    return None


def _best_separator(head: str, request: Request) -> tuple[str, Header]:
    """The one under which the rows are regular, have a header, and hold the most numbers and dates."""
    ranked: list[tuple[tuple[float, ...], str, Header]] = []
    refusal = InvalidError("empty_table", "The table is empty.")
    for separator in (*filter(head.__contains__, _SEPARATORS), NO_SEPARATOR, " "):
        if separator == " " and (
            any(rank[0] > 0 and each != NO_SEPARATOR for rank, each, _ in ranked) or " " not in head
        ):
            break
        try:
            header = find_header(_rows(head, separator, request), request.options.header_row, request.required)
        except InvalidError as error:
            refusal = error
            continue
        if rank := _rank(header, separator, request):
            ranked.append((rank, separator, header))
    if not ranked:
        raise refusal
    return max(ranked, key=lambda entry: entry[0])[1:]


def _rank(header: Header, separator: str, request: Request) -> tuple[float, ...] | None:
    """Higher is likelier. The first entry says whether the table holds together at all."""
    rows, n_names = header.rows[:40], len(header.names)
    width = usual_width(rows) if rows else n_names
    regular = sum(len(row.fields) == width for row in rows) / len(rows) if rows else 1
    typed = sum(len(row.values) for row in rows) / max(sum(len(row.filled) for row in rows), 1)
    is_expected = bool(request.required) and set(header.names).issuperset(request.required)
    if separator == NO_SEPARATOR:
        if header.line and not is_expected and (_has_separator(header.names[0]) or _is_spaced(header)):
            return (-1,)
        holds = typed > 0.5 or not rows or not _has_separator(rows[0].fields[0])
    elif max(width, n_names) == 1:
        return None
    else:
        holds = regular > 0.5 and abs(n_names - width) <= 1
    # Spaces occur within values too, so they must make a plainly regular table of numbers.
    if separator == " " and not (holds and typed >= (0.25 if regular > 0.9 else 0.5) and width > 1):
        return (-0.5,) if typed >= 0.25 and n_names > 1 and header.line == 1 and header.is_convincing else None
    shape = n_names == width, separator != NO_SEPARATOR, regular, -header.line
    return holds or is_expected, is_expected, header.is_convincing, round(typed, 1), *shape


def _check_not_wrapped(header: Header) -> None:
    """A spreadsheet that opens CSV with the wrong separator saves each whole row as one quoted value."""
    for mark in _SEPARATORS:
        count = header.names[0].count(mark) - header.names[0].count(mark + " ")
        if count and header.rows and all(row.fields[0].count(mark) >= count for row in header.rows):
            detail = f"Each line from {header.line} on is quoted as a whole. Save the table with a field for each value"
            raise InvalidError("rows_quoted_whole", f"{detail}, or give ?separator=tab if it has one column.")


def _is_spaced(header: Header) -> bool:
    """Whether what would be a single name is several, aligned or quoted."""
    return bool(re.search(r'\S  +\S| "[^"]+"$', header.names[0])) and not any(row.values for row in header.rows)


def _has_separator(text: str) -> bool:
    return any(mark in text for mark in _SEPARATORS)


def _rows(head: str, separator: str, request: Request) -> list[Row]:
    """The first rows. A wide table gives fewer."""
    lines = io.StringIO(head, newline="")
    source = (line.strip(" \r\n") + "\n" for line in lines) if separator == " " else lines
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True)
    rows: list[Row] = []
    line, start, skipped = 1, 0, request.options.header_row or 0
    try:
        for fields in reader:
            request.check_shape(0, len(fields))
            if line >= skipped and any(fields):
                is_prose = head.count(", ", start, lines.tell()) == len(fields) - 1 and separator == ","
                rows.append(Row(line, reader.line_num, fields, is_prose))
            line, start = reader.line_num + 1, lines.tell()
            if len(rows) >= HEAD_ROWS or (len(rows) >= 5 and lines.tell() > _HEAD_CHARACTERS):
                break
    except csv.Error:
        pass  # A field too long for this reader ends the sample.
    return rows


def _fitted(header: Header, separator: str, index_quoted: bool) -> Header:
    """Allows for a separator that ends only the header or only the rows, and for R's unnamed row index."""
    if not header.rows:
        return header
    names, width = header.names, usual_width(header.rows)
    rows = [row for row in header.rows if len(row.fields) == width]
    if len(names) == width + 1 and names[0] == "#" and separator == " ":
        names = names[1:]  # As NumPy writes them.
    elif len(names) == width and all(re.fullmatch(r"-?\d\.\d+e[+-]\d+|nan", cell) for cell in rows[0].cells):
        names = [names[0].removeprefix("# "), *names[1:]]  # The same, told from `# rooms` by NumPy's numbers.
    elif len(names) > width and not any(names[width:]):
        names = names[:width]
    elif len(names) < width and all(max(row.filled) < len(names) for row in rows) and len(rows) > len(header.rows) / 2:
        names = names + [""] * (width - len(names))
    elif len(names) == width - 1 and _has_index(rows, separator, index_quoted):
        names = ["", *names]
    return replace(header, names=names)


def _has_index(rows: list[Row], separator: str, is_quoted: bool) -> bool:
    """Between bare commas, one more field than names is as likely a decimal comma or a comma in a text."""
    cells = [row.cells[0] for row in rows]
    if is_quoted or separator == ",":
        return is_quoted and len(set(cells)) == len(cells)
    if all(cell.isdecimal() and len(cell) < 20 for cell in cells):
        return cells[0] == "1" or (
            len(cells) > 4 and all(int(first) < int(second) for first, second in pairwise(cells))
        )
    return len(set(cells)) == len(cells) > 1 and all(0 in row.words for row in rows)


def _quotes_its_text(rows: str) -> bool:
    """Whether the only words outside quotes are those that R leaves bare."""
    bare = re.sub(_QUOTED, "", rows)
    return not re.search(r"[^\W\d]", re.sub(r"\b(?:NA|NaN|Inf|TRUE|FALSE)\b|(?<=\d)[eETZ]", "", bare))
