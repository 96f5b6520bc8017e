"""Text that is laid out in other ways, rewritten as the CSV that Arrow parses. Every line stays where it is."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile, zip_longest

Rewrite = Callable[[bytes], bytes]

_QUOTED = rb'"(?:[^"]++|"")*+"'
_EDGES = rb",;|\t\r\n "
_QUOTED_FIELD = re.compile(rb"(?<![^%b])%b(?![^%b])" % (_EDGES, _QUOTED, _EDGES))
_LINE = re.compile(r"[^\r\n]+")
_is_numeric = re.compile(r"[-\d.,]*|NaN|NA").fullmatch
_MAX_TITLE_LINES = 8
_SAMPLE_LINES = 200


def unescape_quotes(text: bytes) -> bytes:
    r"""Takes `\"` for a quote within a value, if fewer quotes are then out of place. In `"C:\"` it is none."""
    if b"\\" not in text or b'\\"' not in text or not (n_stray := _count_stray_quotes(text)):
        return text
    unescaped = re.sub(rb'\\[\\"]', lambda found: b'""' if found[0] == b'\\"' else found[0], text)
    return unescaped if _count_stray_quotes(unescaped) < n_stray else text


def _count_stray_quotes(text: bytes) -> int:
    return _QUOTED_FIELD.sub(b"", text).count(b'"')


def trim_around_quotes(text: bytes, separator: bytes) -> bytes:
    if separator == b" " or b'"' not in text or not (b' "' in text or b'" ' in text):
        return text
    return re.sub(rb"(?<![^%b\r\n]) *+(%b) *+" % (re.escape(separator), _QUOTED), rb"\1", text)


def split_at_spaces(text: bytes) -> bytes:
    """One space for each run of spaces and tabs between values."""
    spaced = text.replace(b"\t", b" ") if b"\t" in text else text
    return re.sub(rb"(%b)|(?<![^\r\n ]) +| +(?![^\r\n])" % _QUOTED, rb"\1", spaced)


def split_at_gaps(text: bytes) -> bytes:
    """One tab for each gap between values that is wider than a space, so that `New York` stays whole."""
    pattern = rb"(%b|(?<![^\r\n])[ \t]+|[ \t]+(?![^\r\n]))|[ \t]{2,}" % _QUOTED
    return re.sub(pattern, lambda found: b"\t" if found[1] is None else found[1].strip(b" \t"), text)


@dataclass(frozen=True)
class SingleQuotes:
    """Makes double quotes of the single ones around fields. Any of `separators` ends a field."""

    separators: bytes

    def __call__(self, text: bytes) -> bytes:
        return re.sub(self._pattern(), _double_quoted, text)

    def are_used_in(self, text: bytes) -> bool:
        """Unlike apostrophes they all close, and they are common, or needed, or stand around all the names."""
        fields = list(filter(None, re.findall(self._pattern(), text))) if b"'" in text else []
        rest = re.sub(self._pattern(), b"", text) if fields else b""
        if not fields or re.search(self._start() + rb"['\"]", rest):
            return False
        is_needed = any(set(field) & set(self.separators) for field in fields)
        are_around_names = re.match(rb"'.*'[\r\n]", text) and re.match(rb"\W*?[\r\n]", rest)
        return is_needed or bool(are_around_names) or 2 * len(fields) >= len(text.splitlines())

    def _start(self) -> bytes:
        return rb"(?<![^%b\r\n]) ?" % re.escape(self.separators)

    def _pattern(self) -> bytes:
        """A quoted field. Python writes double quotes around a text that has an apostrophe, and those stay."""
        single = rb"'((?:\\'|''|[^\r\n])*?)'"
        return rb"%b(?:%b|%b)(?![^%b\r\n])" % (self._start(), single, _QUOTED, re.escape(self.separators))


def _double_quoted(field: re.Match[bytes]) -> bytes:
    if field[1] is None:
        return field[0]
    padding = b" " * field[0].startswith(b" ")
    return b'%b"%b"' % (padding, field[1].replace(b"\\'", b"'").replace(b"''", b"'").replace(b'"', b'""'))


@dataclass(frozen=True)
class FixedWidths:
    """Puts a tab in each of the `gutters`, the runs of positions between columns. A line that fills one stays whole."""

    gutters: tuple[tuple[int, int], ...]

    @classmethod
    def found_in(cls, head: str) -> "FixedWidths":
        """By the line that names the most columns, among those above the first number."""
        lines = [line.expandtabs() for line in re.split(r"\r\n?|\n", head, maxsplit=_SAMPLE_LINES)[:_SAMPLE_LINES]]
        top = takewhile(lambda at: not re.search(r"(?:^|  )-?[\d.,]+(?: |$)", lines[at]), range(len(lines)))
        starts = sorted({0, *top})[:_MAX_TITLE_LINES]
        return cls(max((_gutters(list(takewhile(str.strip, lines[at:]))) for at in starts), key=len))

    def __call__(self, text: bytes) -> bytes:
        return _LINE.sub(lambda line: self._split(line[0].expandtabs()), text.decode()).encode()

    def _split(self, line: str) -> str:
        padded = line.ljust(self.gutters[-1][1])
        # A later value may reach into a gutter, and hold spaces of its own.
        cuts = [padded.find("  " if "  " in padded[start:end] else " ", start, end) for start, end in self.gutters]
        if -1 in cuts or line.isspace():
            return line
        return "\t".join(padded[start:end].strip() for start, end in pairwise([0, *cuts, len(padded)]))


def _gutters(lines: Sequence[str]) -> tuple[tuple[int, int], ...]:
    """The runs of positions between columns, at which all these lines are blank. The first line has the names."""
    lines = [line for line in lines if line.strip("-= ")]
    if len(lines) < 3:
        return ()
    occupied = "".join(" " if set(column) == {" "} else "x" for column in zip_longest(*lines, fillvalue=" "))
    spans = [found.span() for found in re.finditer("x+", occupied)]
    texts = [[line[start:end].strip() for line in lines] for start, end in spans]
    starts_column = [bool(name) and any(cells) for name, *cells in texts]
    for at, (name, *cells) in enumerate(texts[:-1]):
        # Unnamed text goes with the column on its left. But `New` of a right-aligned `New York` follows no word.
        follows_no_word = at == 0 or (bool(texts[at - 1][0]) and all(map(_is_numeric, texts[at - 1][1:])))
        if not name and not all(cells) and follows_no_word and not all(map(_is_numeric, texts[at + 1][1:])):
            starts_column[at : at + 2] = True, False
    gutters = tuple((spans[at - 1][1], spans[at][0]) for at in range(1, len(spans)) if starts_column[at])
    # A wide gap within a column means that the lines are not aligned after all.
    columns = pairwise([0, *(end for _, end in gutters), len(occupied)])
    return () if any("  " in line[start:end].strip() for start, end in columns for line in lines) else gutters
