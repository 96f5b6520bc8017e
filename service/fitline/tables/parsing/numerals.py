"""Numbers as people write them. Marks are removed and Arrow parses the rest, so every value is correctly rounded."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fitline.tables import compute as pc
from fitline.tables.parsing import traits as t
from fitline.tables.parsing.shapes import Shapes
from fitline.tables.parsing.traits import Parsed, matches

CURRENCY = (
    r"(?:(?:us|[acrs]|ca|au|nz|hk|mx|nt)?\$|[€£¥₹₩₽₺₪₫฿₴₦₱¢￥円元]|zł|kč|kr\.?|rs\.?|"
    r"usd|eur|gbp|chf|jpy|cny|inr|cad|aud|nzd|sek|nok|dkk|pln|czk|huf|brl|mxn|zar)"
)
MEASURE = (
    r"(?:[%‰]|°[cf]?|℃|㎡|[kcmµμn]?m(?:[²³]|\^?[23])?|[kmµμ]g|lbs?|oz|ha|ft[²2]?|sq\.? ?(?:ft|m|km|mi)|mi|mph|mpg|"
    r"km/h|m/s|[mdc]l|cc|[km]?wh|[kmg]w|hp|[kmg]?hz|[kmgt]b|ms|sec|min|hrs?|yrs?|[khm]?pa|ppm|kcal)"
)
PLAIN = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
# With a point these read as a fraction, and with a decimal comma as thousands.
POINT_OR_THOUSANDS = r"[+-]?[1-9]\d{0,2}\.\d{3}"

_GAP = "[ \u00a0\u2009\u202f]"
_GROUPING = "[ \u00a0\u2009\u202f'’]"
_SIGN = "[-+−–]"
_MAGNITUDES = {"k", "mn", "b", "bn", "mio", "mrd", "mil", "thousand", "million", "billion", "lakh", "crore"}
_EXPONENT = r"(?:e[+-]?\d+)?"
_DIGITS = rf"[.,]?\d(?:(?:[.,]|{_GROUPING})?\d)*"
AFFIXED = (
    rf"(?P<before>\(?{_SIGN}?){_GAP}*(?P<currency>{CURRENCY})?{_GAP}*(?P<inside>\(?{_SIGN}?){_GAP}*"
    rf"(?P<digits>{_DIGITS}[.,]?{_EXPONENT})(?P<after>\)?-?)"
    rf"(?:{_GAP}*(?P<unit>(?:{CURRENCY}|{MEASURE})(?:/[a-z²³]{{1,8}})?|[gkl]|bn)"
    rf"|{_GAP}+(?P<word>[a-zà-üµ°][a-zà-ü²³/.]{{0,11}}))?"
    r"(?P<last>\)?-?)"
)
CODES = r"\d\d?(?:, ?\d\d?)+"
NUMBERED_LABEL = r"\(?\d\d?(?:[).:] | ?= ?| [-–] )[a-zà-ü]{2}\D*"
_PAIRS_OF_CODES = [f"{a},{b}" for a in range(21) for b in range(1, 21) if a < b or b < a < 10]
# Past a few dozen, what stands beside the numbers is no unit: 12 Elm, 7 Oak.
_MAX_AFFIXES = 32
_NARROW = str.maketrans("０１２３４５６７８９．，－＋％（）＄", "0123456789.,-+%()$")
# Other ways of writing a unit, so that a model trained on `2 lbs` takes `1 lb`.
_SAME_UNITS = {"lbs": "lb", "hrs": "hr", "yrs": "yr", "eur": "€", "gbp": "£", "kr.": "kr", "℃": "°c", "ft2": "ft²"}
_SAME_UNITS |= dict.fromkeys(["m2", "m^2", "㎡", "sqm", "sq m"], "m²") | dict.fromkeys(["sqft", "sq ft"], "ft²")

is_currency = re.compile(CURRENCY).fullmatch
is_known_unit = re.compile(f"{CURRENCY}|{MEASURE}").fullmatch
_affixed = re.compile(AFFIXED, re.ASCII).fullmatch
_is_bare = re.compile(rf"-?[\d.,]*\d{_EXPONENT}").fullmatch
_is_one_sign = re.compile(rf"{_SIGN}?0|0-|\(0\)").fullmatch
_has_fraction = re.compile(r"e|[.,](?:\d?\d|\d{4,})$").search
_WITHOUT_GROUPING = str.maketrans("", "", _GROUPING.strip("[]"))


def _fits(decimal: str, thousands: str) -> Callable[[str], object]:
    grouped = rf"[1-9]\d{{0,2}}(?:(?:[{thousands}]\d{{3}})+|(?:{_GROUPING}\d{{3}})+)"
    indian = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if thousands == "," else ""
    return re.compile(rf"-?(?:\d*|{grouped}{indian})(?:[{decimal}]\d*)?{_EXPONENT}").fullmatch


_fits_point = _fits(".", ",")
_fits_comma = _fits(",", ".")


class _Numeral(NamedTuple):
    """How the texts of one shape read: `point` and `comma` are the shape as Arrow parses it, if it has that mark."""

    traits: int = 0
    tag: str = ""
    point: str | None = None
    comma: str | None = None
    is_whole: bool = False


def parse_numbers(shapes: Shapes, rows: NDArray[np.intp], parsed: Parsed) -> None:
    """Records how each of these trimmed, lower-case texts reads with a decimal point and with a decimal comma."""
    shapes = _narrowed(shapes)
    _record_others(shapes, rows, parsed)
    found = shapes.matches(f"^{AFFIXED}$")
    parsed.traits[rows[~found & shapes.matches(f"^{NUMBERED_LABEL}$")]] |= t.NUMBERED
    if not found.any():
        return
    shapes = shapes.filter(found)
    rows = rows[found]
    affixes = set[tuple[str, str, bool]]()
    numerals = [_numeral(shape, affixes) for shape in shapes.distinct.to_pylist()]
    traits, tags, points, commas, are_whole = zip(*numerals, strict=True)
    parsed.traits[rows] |= np.take(traits, shapes.codes)
    parsed.tag(rows, tags, shapes.codes)
    point = _values(shapes, points)
    comma = point if commas == points else _values(shapes, commas)
    parsed.record(t.POINT, rows, point)
    parsed.record(t.COMMA, rows, comma)
    size = np.fmax(np.abs(point), np.abs(comma))
    if (large := size >= t.EXACT_INTEGERS).any():
        parsed.traits[rows[np.isinf(size)]] |= t.INFINITE | t.NUMBER_LIKE
        parsed.traits[rows[large & np.take(are_whole, shapes.codes)]] |= t.ROUNDED
    two_ways = np.isfinite(point) & np.isfinite(comma) & (point != comma)
    parsed.traits[rows[two_ways]] |= t.TWO_WAYS
    parsed.traits[rows[two_ways & (np.abs(point) > np.abs(comma))]] |= t.HAS_COMMA


def _record_others(shapes: Shapes, rows: NDArray[np.intp], parsed: Parsed) -> None:
    """Lists, infinities, and the currency sign and dash with which accounting formats show zero."""
    if (found := shapes.matches(f"^{CODES}$")).any():
        # A pair of codes looks like a fraction, so it must also be two different small ones: 2,3 but not 9,99 or 3,0.
        parsed.traits[rows[found]] |= t.MAYBE_LIST
        parsed.traits[rows[found & ~shapes.matches(r"^\d+,\d+$")]] |= t.LIST
        parsed.traits[rows[shapes.find(_PAIRS_OF_CODES)]] |= t.LIST
    if shapes.matches("inf|∞").any():
        is_infinite = matches(shapes.texts, rf"^{_SIGN}?(?:inf|infinity|∞|1\.#inf)$")
        parsed.traits[rows[is_infinite]] |= t.INFINITE | t.NUMBER_LIKE
    if len(zeros := rows[shapes.matches(rf"^(?:{CURRENCY}{_GAP}*-|-{_GAP}*{CURRENCY})$")]):
        for way in (t.POINT, t.COMMA):
            parsed.record(way, zeros, np.zeros(len(zeros)))


def _narrowed(shapes: Shapes) -> Shapes:
    """With full-width digits as ASCII."""
    if not (wide := shapes.matches("[０-９]")).any():
        return shapes
    narrow = [text.translate(_NARROW) for text in shapes.texts.filter(wide).to_pylist()]
    return Shapes.of(pc.replace_with_mask(shapes.texts, wide, pa.array(narrow, pa.string())))


def _numeral(shape: str, affixes: set[tuple[str, str, bool]]) -> _Numeral:
    """Reads a shape such as 1111, ($1,111.11) or 1 ha, and adds what stands around its digits to `affixes`."""
    if _is_bare(shape):
        padded = t.PADDED if len(shape) > 1 and shape[0] == "0" else 0
        return _with_marks(shape, t.DIGITS | padded if shape.isdecimal() else 0)
    part = _affixed(shape)
    assert part
    ends_in_mark = part["digits"][-1] in ".,"
    affix = (shape[: part.start("digits")], shape[part.end("digits") :], ends_in_mark)
    if affix not in affixes and len(affixes) == _MAX_AFFIXES:
        return _Numeral()
    affixes.add(affix)
    currency = part["currency"] or ""
    unit = part["unit"] or (part["word"] or "").rstrip("s.")
    tag = _SAME_UNITS.get(currency, currency) + _SAME_UNITS.get(unit, unit)
    # In 5,- the dash stands for no cents, not for a minus.
    after = "" if ends_in_mark and part["after"] == "-" else part["after"]
    signs = f"{part['before']}{part['inside']}0{after}{part['last']}"
    traits = t.NUMBERED if (ends_in_mark or after) and unit.isalpha() and not is_currency(unit) else 0
    # 5k and $2M are numbers, but what they stand for is not ours to guess.
    if unit in _MAGNITUDES or (currency and unit in ("m", "mm")) or not _is_one_sign(signs):
        return _Numeral(traits | t.NUMBER_LIKE, tag)
    sign = "" if signs in ("0", "+0") else "-"
    return _with_marks(sign + part["digits"] + ("e-2" if unit == "%" else ""), traits, tag)


def _with_marks(digits: str, traits: int, tag: str = "") -> _Numeral:
    """A reading is None where the marks are not where its own would be."""
    point = digits.translate(_WITHOUT_GROUPING).replace(",", "") if _fits_point(digits) else None
    comma = digits.translate(_WITHOUT_GROUPING).replace(".", "").replace(",", ".") if _fits_comma(digits) else None
    return _Numeral(traits, tag, point, comma, not _has_fraction(digits))


def _values(shapes: Shapes, plain: Sequence[str | None]) -> NDArray[np.float64]:
    """Each text's number, given the `plain` form of each shape. NaN where that is None."""
    is_read = np.take([text is not None for text in plain], shapes.codes)
    values = np.full(len(shapes), np.nan)
    if is_read.any():
        values[is_read] = shapes.filter(is_read).rewritten(pa.array(plain).drop_null()).cast(pa.float64()).to_numpy()
    return values
