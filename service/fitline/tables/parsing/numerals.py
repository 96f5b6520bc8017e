"""Numbers as people write them. Marks are removed and Arrow parses the rest, so every value is correctly rounded."""

import re

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fitline.tables import compute as pc
from fitline.tables.parsing import traits as t
from fitline.tables.parsing.labels import text_buffers
from fitline.tables.parsing.traits import Parsed, mask, matches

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


def parse_numbers(texts: pa.Array, rows: NDArray[np.intp], parsed: Parsed) -> None:
    """Records how each of these trimmed, lower-case texts reads with a decimal point and with a decimal comma."""
    texts = _narrowed(texts)
    _mark_lists(texts, rows, parsed)
    bare = matches(texts, rf"^-?[\d.,]*\d{_EXPONENT}$")
    if bare.any():
        digits = texts.filter(bare)
        _record(digits, rows[bare], parsed)
        parsed.traits[rows[bare][mask(pc.ascii_is_decimal(digits))]] |= t.DIGITS
        parsed.traits[rows[bare][matches(digits, r"^0\d+$")]] |= t.PADDED
    if bare.all():
        return
    left = ~bare & matches(texts, f"^{AFFIXED}$")
    if (others := ~bare & ~left).any():
        _record_others(texts.filter(others), rows[others], parsed)
    for _ in range(_MAX_AFFIXES):
        texts, rows = texts.filter(left), rows[left]
        if not len(rows):
            return
        left = ~_read_affixed(texts, rows, parsed)


def _record_others(texts: pa.Array, rows: NDArray[np.intp], parsed: Parsed) -> None:
    """Infinities, numbered labels, and the currency sign and dash with which accounting formats show zero."""
    parsed.traits[rows[matches(texts, rf"^{_SIGN}?(?:inf|infinity|∞|1\.#inf)$")]] |= t.INFINITE | t.NUMBER_LIKE
    parsed.traits[rows[matches(texts, f"^{NUMBERED_LABEL}$")]] |= t.NUMBERED
    zeros = rows[matches(texts, rf"^(?:{CURRENCY}{_GAP}*-|-{_GAP}*{CURRENCY})$")]
    for way in (t.POINT, t.COMMA):
        parsed.record(way, zeros, np.zeros(len(zeros)))


def _mark_lists(texts: pa.Array, rows: NDArray[np.intp], parsed: Parsed) -> None:
    """A pair of codes looks like a fraction, so it must also be two different small ones: 2,3 but not 9,99 or 3,0."""
    found = matches(texts, f"^{CODES}$")
    if not found.any():
        return
    is_pair = matches(texts, r"^\d+,\d+$")
    parsed.traits[rows[found]] |= t.MAYBE_LIST
    parsed.traits[rows[found & ~is_pair]] |= t.LIST
    parsed.traits[rows[mask(pc.is_in(texts, pa.array(_PAIRS_OF_CODES)))]] |= t.LIST


def _narrowed(texts: pa.Array) -> pa.Array:
    """With full-width digits, which start with the byte EF, as ASCII."""
    if b"\xef" not in text_buffers(texts)[1].tobytes():
        return texts
    wide = pc.match_substring_regex(texts, "[０-９]")
    narrow = [text.translate(_NARROW) for text in texts.filter(wide).to_pylist()]
    return pc.replace_with_mask(texts, wide, pa.array(narrow, texts.type))


def _read_affixed(texts: pa.Array, rows: NDArray[np.intp], parsed: Parsed) -> NDArray[np.bool_]:
    """Reads the numbers with the first one's prefix and suffix, as in ($1,234.50) or 5 ha, and says which they are."""
    part = re.fullmatch(AFFIXED, first := texts[0].as_py(), re.ASCII)
    assert part
    prefix, suffix = first[: part.start("digits")], first[part.end("digits") :]
    ends_in_mark = part["digits"][-1] in ".,"
    ending = "[.,]" if ends_in_mark else "(?:[.,]?e[+-]?[0-9]+)?"
    alike = matches(texts, rf"^\Q{prefix}\E{_DIGITS}{ending}\Q{suffix}\E$")
    digits = pc.utf8_slice_codeunits(texts.filter(alike), len(prefix), -len(suffix) or None)
    rows = rows[alike]
    currency = part["currency"] or ""
    unit = part["unit"] or (part["word"] or "").rstrip("s.")
    # In 5,- the dash stands for no cents, not for a minus.
    after = "" if ends_in_mark and part["after"] == "-" else part["after"]
    signs = f"{part['before']}{part['inside']}0{after}{part['last']}"
    parsed.tags[rows] = _SAME_UNITS.get(currency, currency) + _SAME_UNITS.get(unit, unit)
    if (ends_in_mark or after) and unit.isalpha() and not is_currency(unit):
        parsed.traits[rows] |= t.NUMBERED
    # 5k and $2M are numbers, but what they stand for is not ours to guess.
    if unit in _MAGNITUDES or (currency and unit in ("m", "mm")) or not re.fullmatch(rf"{_SIGN}?0|0-|\(0\)", signs):
        parsed.traits[rows] |= t.NUMBER_LIKE
    else:
        sign = "" if signs in ("0", "+0") else "-"
        scale = "e-2" if unit == "%" else ""
        _record(pc.binary_join_element_wise(sign, digits, scale, ""), rows, parsed)
    return alike


def _record(digits: pa.Array, rows: NDArray[np.intp], parsed: Parsed) -> None:
    point, comma = _read(digits, ".", ","), _read(digits, ",", ".")
    parsed.record(t.POINT, rows, point)
    parsed.record(t.COMMA, rows, comma)
    size = np.fmax(np.abs(point), np.abs(comma))
    parsed.traits[rows[np.isinf(size)]] |= t.INFINITE | t.NUMBER_LIKE
    if (large := size >= t.EXACT_INTEGERS).any():
        parsed.traits[rows[large & ~matches(digits, r"e|[.,](?:\d?\d|\d{4,})$")]] |= t.ROUNDED
    two_ways = np.isfinite(point) & np.isfinite(comma) & (point != comma)
    parsed.traits[rows[two_ways]] |= t.TWO_WAYS
    parsed.traits[rows[two_ways & (np.abs(point) > np.abs(comma))]] |= t.HAS_COMMA


def _read(digits: pa.Array, decimal: str, thousands: str) -> NDArray[np.float64]:
    """NaN where the marks are not where these would be."""
    grouped = rf"[1-9]\d{{0,2}}(?:(?:[{thousands}]\d{{3}})+|(?:{_GROUPING}\d{{3}})+)"
    indian = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if thousands == "," else ""
    fits = pc.match_substring_regex(digits, rf"^-?(?:\d*|{grouped}{indian})(?:[{decimal}]\d*)?{_EXPONENT}$")
    plain = pc.replace_substring(pc.if_else(fits, digits, None), thousands, "")
    characters = text_buffers(plain)[1]
    # Spaces and apostrophes lie outside the ASCII from + to e.
    if ((characters < ord("+")) | (characters > ord("e"))).any():
        plain = pc.replace_substring_regex(plain, _GROUPING, "")
    numbers: NDArray[np.float64] = pc.replace_substring(plain, ",", ".").cast(pa.float64()).to_numpy(False)
    return numbers
