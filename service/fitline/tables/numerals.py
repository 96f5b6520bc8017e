"""Numbers as people write them. Marks are removed and Arrow parses the rest, so every value is correctly rounded."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fitline.tables import traits as t
from fitline.tables.traits import Parsed, mask, matches

CURRENCY = (
    r"(?:(?:us|[acrs]|ca|au|nz|hk|mx|nt)?\$|[€£¥₹₩₽₺₪₫฿₴₦₱¢￥円元]|zł|kč|kr\.?|"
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
_MAGNITUDE = "^(?:k|mm?n|bn?|mio|mrd|mil|thousand|million|billion|lakh|crore)$"
_DRESSED = (
    rf"^(?P<before>\(?{_SIGN}?){_GAP}*(?P<currency>{CURRENCY})?{_GAP}*(?P<inside>\(?{_SIGN}?){_GAP}*"
    rf"(?P<digits>[.,]?\d(?:(?:[.,]|{_GROUPING})?\d)*[.,]?)(?P<exponent>e[+-]?\d+)?(?P<after>\)?-?)"
    rf"(?:{_GAP}*(?P<unit>{CURRENCY}|{MEASURE}|k|bn)|{_GAP}+(?P<word>[a-zà-üµ°][a-zà-ü²³/.]{{0,11}})|(?P<letter>[gl]))?"
    rf"(?P<last>\)?-?)$"
)
_NARROW = str.maketrans("０１２３４５６７８９．，－＋％（）＄", "0123456789.,-+%()$")

is_currency = re.compile(CURRENCY).fullmatch
is_known_unit = re.compile(f"{CURRENCY}|{MEASURE}").fullmatch


def parse_numbers(texts: pa.Array, rows: NDArray[np.intp], parsed: Parsed) -> None:
    """Records how each of these trimmed, lower-case texts reads with a decimal point and with a decimal comma."""
    texts = _narrowed(texts)
    bare = matches(texts, r"^-?[\d.,]*\d$")
    if bare.any():
        _record(texts.filter(bare), "", rows[bare], parsed)
    if bare.all():
        return
    dressed = ~bare & matches(texts, _DRESSED)
    if dressed.any():
        _undress(texts.filter(dressed), rows[dressed], parsed)
    parsed.traits[rows[matches(texts, rf"^{_SIGN}?(?:inf|infinity|∞|1\.#inf)$")]] |= t.INFINITE | t.NUMBER_LIKE
    # Accounting formats show zero as a currency sign and a dash.
    zeros = rows[matches(texts, rf"^(?:{CURRENCY}{_GAP}*-|-{_GAP}*{CURRENCY})$")]
    for way in (t.POINT, t.COMMA):
        parsed.record(way, zeros, np.zeros(len(zeros)))


def _narrowed(texts: pa.Array) -> pa.Array:
    wide = pc.match_substring_regex(texts, "[０-９]")
    if not wide.true_count:
        return texts
    narrow = [text.translate(_NARROW) for text in texts.filter(wide).to_pylist()]
    return pc.replace_with_mask(texts, wide, pa.array(narrow, texts.type))


def _undress(texts: pa.Array, rows: NDArray[np.intp], parsed: Parsed) -> None:
    """Takes the sign and the unit off numbers such as ($1,234.50), 12 % and 5 ha."""
    part = pc.extract_regex(texts, _DRESSED).field
    signs = _joined(part("before"), part("inside"), "0", part("after"), part("last"))
    suffixes = _joined(part("unit"), pc.utf8_rtrim(part("word"), "s."), part("letter"))
    units = _joined(part("currency"), suffixes)
    percent = pc.equal(units, "%")
    # 5k and 2 million are numbers, but what they stand for is not ours to guess.
    unsure = matches(suffixes, _MAGNITUDE) | matches(texts, rf"^{CURRENCY}.*\d{_GAP}*[mb]$")
    unsure |= ~matches(signs, rf"^(?:{_SIGN}?0|0-|\(0\))$") | (mask(percent) & matches(texts, r"\de"))
    parsed.traits[rows[unsure]] |= t.NUMBER_LIKE
    parsed.tags[rows] = units.to_numpy(False)
    digits = _joined(pc.if_else(pc.match_substring_regex(signs, "[-−–(]"), "-", ""), part("digits"))
    exponents = pc.if_else(percent, "e-2", part("exponent"))
    _record(digits.filter(~unsure), exponents.filter(~unsure), rows[~unsure], parsed)


def _record(digits: pa.Array, exponents: pa.Array | str, rows: NDArray[np.intp], parsed: Parsed) -> None:
    found = {}
    for way, decimal, thousands in ((t.POINT, ".", ","), (t.COMMA, ",", ".")):
        grouped = rf"[1-9]\d{{0,2}}(?:(?:[{thousands}]\d{{3}})+|(?:{_GROUPING}\d{{3}})+)"
        indian = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if way == t.POINT else ""
        fits = pc.match_substring_regex(digits, rf"^-?(?:\d*|{grouped}{indian})(?:[{decimal}]\d*)?$")
        plain = pc.replace_substring(pc.if_else(fits, digits, None), thousands, "")
        if matches(plain, _GROUPING).any():
            plain = pc.replace_substring_regex(plain, _GROUPING, "")
        plain = _joined(pc.replace_substring(plain, ",", "."), exponents)
        found[way] = plain.cast(pa.float64()).to_numpy(False)
        parsed.record(way, rows, found[way])
        parsed.traits[rows[np.isinf(found[way])]] |= t.INFINITE | t.NUMBER_LIKE
        large = np.abs(found[way]) >= t.EXACT_INTEGERS
        if large.any():
            parsed.traits[rows[large & matches(plain, r"^-?\d+(?:\.0*)?$")]] |= t.ROUNDED
    point, comma = found[t.POINT], found[t.COMMA]
    two_ways = np.isfinite(point) & np.isfinite(comma) & (point != comma)
    parsed.traits[rows[two_ways]] |= t.TWO_WAYS
    parsed.traits[rows[two_ways & (np.abs(point) > np.abs(comma))]] |= t.HAS_COMMA
    if isinstance(exponents, str):
        parsed.traits[rows[mask(pc.ascii_is_decimal(digits))]] |= t.DIGITS
        parsed.traits[rows[matches(digits, r"^0\d+$")]] |= t.PADDED


def _joined(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")
