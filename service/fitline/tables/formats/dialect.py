"""How a CSV file is laid out, as its first lines show: the separator, the header, and its writer's habits."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, pairwise

from fitline.errors import InvalidError, Notice
from fitline.tables.formats.header import HEAD_ROWS, TableHeader, TextRow, find_header, usual_width
from fitline.tables.formats.raw import Request
from fitline.tables.formats.records import scan_quotes, unclosed_quote
from fitline.tables.formats.rewrites import (
    FixedWidths,
    Rewrite,
    SingleQuotes,
    split_at_gaps,
    split_at_spaces,
    unescape_quotes,
)

# A table of one column is read with a separator that no text holds.
NO_SEPARATOR = "\x1f"
_SEPARATORS = "\t;|,"
_HEAD_CHARACTERS = 1 << 17
_names_a_counter = re.compile(r"(?i:(?:.*[ _])?(?:id|no|nr|n|#|index|row|number)\.?)|.*[a-z]I[dD]").fullmatch
_QUOTED = r'"(?:[^"]|"")*+"'


@dataclass(frozen=True)
class CsvLayout:
    """One way to split lines into fields: at `separator`, once `rewrites` have made plain CSV of them."""

    separator: str
    rewrites: tuple[Rewrite, ...] = ()
    is_spaced: bool = False

    def rewritten(self, text: bytes) -> bytes:
        text = unescape_quotes(text)
        for rewrite in self.rewrites:
            text = rewrite(text)
        return text


@dataclass(frozen=True)
class CsvDialect:
    """`header.names` has one name for each field of a row of data.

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
    best = _best_trial(head, request.options.separator or (declared[1] if declared else None), request)
    head, header, separator = best.text, best.header, best.layout.separator
    lines = list(islice(io.StringIO(head, newline=""), header.data_line + HEAD_ROWS))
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
    return CsvDialect(best.layout, _fitted(header, separator, index_quoted), quotes_text)


def _plain_dialect(head: str, request: Request) -> CsvDialect | None:
    """Most bodies sent for prediction start with the model's inputs and a row of them, and need no closer look."""
    options = request.options
    found = re.match(r'([^"\r\n]+)\r?\n([^"\r\n]*)', head)
    if not found or not request.required or options.header_row not in (None, 1) or "'" in head:
        return None
    separator = options.separator or next(filter(found[1].__contains__, _SEPARATORS), NO_SEPARATOR)
    names, first = TextRow(1, 1, found[1].split(separator)), TextRow(2, 2, found[2].split(separator))
    if len(names.fields) == len(first.fields) and set(names.cells).issuperset(request.required) and first.values:
        return None if separator == " " else CsvDialect(CsvLayout(separator), TableHeader(names.cells, 1, 2, [first]))
    return None


@dataclass(frozen=True)
class _Trial:
    """The head of a file as one layout reads it."""

    layout: CsvLayout
    text: str
    header: TableHeader
    required: frozenset[str]

    @cached_property
    def rows(self) -> list[TextRow]:
        return self.header.rows[:40]

    @cached_property
    def width(self) -> int:
        return usual_width(self.rows) if self.rows else len(self.header.names)

    @cached_property
    def regular(self) -> float:
        """The share of the rows that have the usual width."""
        return sum(len(row.fields) == self.width for row in self.rows) / len(self.rows) if self.rows else 1

    @cached_property
    def typed(self) -> float:
        """The share of the cells that are numbers, dates or booleans."""
        return sum(len(row.values) for row in self.rows) / max(sum(len(row.filled) for row in self.rows), 1)

    @property
    def is_expected(self) -> bool:
        return bool(self.required) and self.required.issubset(self.header.names)

    @property
    def leaves_no_doubt(self) -> bool:
        """Whether spaces need not be tried. Tabs may only be part of what aligns a table."""
        if self.width == 1 or self.width != len(self.header.names) or self.regular <= 0.5:
            return False
        if self.layout.separator != "\t":
            return True
        words = (row.cells[position] for row in self.rows for position in row.words)
        return self.regular == 1 and not any(re.search(r"  [-.]?\d|\d  |\d -?\d", word) for word in words)

    @cached_property
    def rank(self) -> tuple[float, ...]:
        """Higher is likelier. The first entry says whether the table holds together at all."""
        header, rows, n_names = self.header, self.rows, len(self.header.names)
        is_split = self.layout.separator != NO_SEPARATOR
        if not is_split:
            if header.line and not self.is_expected and (_has_separator(header.names[0]) or _is_spaced(header)):
                return (-1,)
            holds = self.typed > 0.5 or not rows or not _has_separator(rows[0].fields[0])
        elif max(self.width, n_names) == 1:
            return (-2,)
        else:
            holds = self.regular > 0.5 and abs(n_names - self.width) <= 1
        # Spaces occur within values too, so they must make a plainly regular table of numbers.
        is_plain = holds and self.typed >= (0.25 if self.regular > 0.9 else 0.5) and self.width > 1
        if self.layout.is_spaced and not is_plain and not (holds and self.is_expected and self.width > 1):
            is_faulty = self.typed >= 0.25 and n_names > 1 and header.line == 1 and header.is_convincing
            return (-0.5,) if is_faulty else (-2,)
        shape = n_names == self.width, is_split, self.regular, -header.line
        return holds or self.is_expected, self.is_expected, header.is_convincing, round(self.typed, 1), *shape


def _best_trial(head: str, given: str | None, request: Request) -> _Trial:
    """The layout under which the rows are regular, have a header, and hold the most numbers and dates."""
    raw, refusal = head.encode(), InvalidError("empty_table", "The table is empty.")

    def tried(layouts: Iterator[CsvLayout]) -> Iterator[_Trial]:
        nonlocal refusal
        for layout in layouts:
            text = layout.rewritten(raw).decode()
            try:
                rows = _rows(text, layout.separator, request)
                header = find_header(rows, request.options.header_row, request.required)
            except InvalidError as error:
                refusal = error
            else:
                yield _Trial(layout, text, header, frozenset(request.required))

    separators = [given] if given else [*filter(head.__contains__, _SEPARATORS), NO_SEPARATOR]
    trials = [trial for each in separators if each != " " for trial in tried(_quotings(CsvLayout(each), raw, each))]
    if given == " " or (not given and re.search("[ \t]", head) and not any(each.leaves_no_doubt for each in trials)):
        # Among these the most regular wins: cutting `Route 66` in two would only seem to give more numbers.
        spaced = sorted(tried(_spaced_layouts(head)), key=lambda each: (each.rank[:3], each.regular), reverse=True)
        trials += [each for each in spaced if (each.rank[:3], each.regular) == (spaced[0].rank[:3], spaced[0].regular)]
    if not (trials := [trial for trial in trials if given or trial.rank > (-2,)]):
        raise refusal
    if request.columns is not None and not request.has_formats:
        # A model without formats learned its levels with their single quotes on. Among equals the first wins.
        trials.sort(key=lambda trial: any(isinstance(each, SingleQuotes) for each in trial.layout.rewrites))
    return max(trials, key=lambda trial: trial.rank)


def _spaced_layouts(head: str) -> Iterator[CsvLayout]:
    """The ways to align a table, the quickest to read first."""
    yield from _quotings(CsvLayout(" ", (split_at_spaces,), is_spaced=True), head.encode(), " \t")
    if re.search(r"\S[ \t]{2,}\S", head):
        yield CsvLayout("\t", (split_at_gaps,), is_spaced=True)
    if "  " in head and (widths := FixedWidths.found_in(head)).gutters:
        yield CsvLayout("\t", (widths,), is_spaced=True)


def _quotings(layout: CsvLayout, head: bytes, separators: str) -> Iterator[CsvLayout]:
    if (quotes := SingleQuotes(separators.encode())).are_used_in(head):
        yield replace(layout, rewrites=(quotes, *layout.rewrites))
    yield layout


def _check_not_wrapped(header: TableHeader) -> None:
    """A spreadsheet that opens CSV with the wrong separator saves each whole row as one quoted value."""
    for mark in _SEPARATORS:
        count = header.names[0].count(mark) - header.names[0].count(mark + " ")
        if count and header.rows and all(row.fields[0].count(mark) >= count for row in header.rows):
            detail = f"Each line from {header.line} on is quoted as a whole. Save the table with a field for each value"
            raise InvalidError("rows_quoted_whole", f"{detail}, or give ?separator=tab if it has one column.")


def _is_spaced(header: TableHeader) -> bool:
    """Whether what would be a single name is several, aligned or quoted, or else a row of numbers."""
    words = header.names[0].split()
    if len(TextRow(0, 0, words).values) > 1 and all(len(row.cells[0].split()) == len(words) for row in header.rows[:5]):
        return True
    return bool(re.search(r'\S  +\S| "[^"]+"$', header.names[0])) and not any(row.values for row in header.rows)


def _has_separator(text: str) -> bool:
    return any(mark in text for mark in _SEPARATORS)


def _rows(head: str, separator: str, request: Request) -> list[TextRow]:
    """The first rows. A wide table gives fewer."""
    lines = io.StringIO(head, newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows: list[TextRow] = []
    line, start, skipped = 1, 0, request.options.header_row or 0
    try:
        for fields in reader:
            request.check_shape(0, len(fields))
            if line >= skipped and any(fields):
                n_spaced = head.count(", ", start, lines.tell()) if separator == "," else 0
                rows.append(TextRow(line, reader.line_num, fields, n_spaced))
            line, start = reader.line_num + 1, lines.tell()
            if len(rows) >= HEAD_ROWS or (len(rows) >= 5 and lines.tell() > _HEAD_CHARACTERS):
                break
    except csv.Error:
        pass  # A field too long for this reader ends the sample.
    return rows


def _fitted(header: TableHeader, separator: str, index_quoted: bool) -> TableHeader:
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
