"""Text in the one form in which names and levels are compared, whatever format it came in."""

import datetime
import re
import unicodedata

import numpy as np
import orjson
import pyarrow as pa
from numpy.typing import NDArray

from fitline.tables import compute as pc
from fitline.tables.writer import iso_dates

PADDING = " \t\r\n\0\u00a0\u2007\u200b\u202f\u3000\ufeff"

# A whole number with a point, and the two ways in which exporters keep Excel from reading digits as a number.
_WRAPPED = r"""^(?:(-?[0-9]+)\.0|="([^"]*)"|'(-?[0-9.,]{3,}))$"""
_unwrap = re.compile(_WRAPPED).match


def label(text: str) -> str:
    """Without padding, with accents composed, and with 6.0 written 6."""
    text = text.strip(PADDING)
    if wrapped := _unwrap(text):
        text = label(wrapped[wrapped.lastindex or 0])
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def labels(texts: pa.Array) -> pa.Array:
    """`label` of each text. Only the few that trimming does not settle become Python objects."""
    if _are_labels(texts):
        return texts
    texts = pc.utf8_trim(texts, PADDING)
    unsettled = pc.match_substring_regex(texts, _WRAPPED + r"|[\x{300}-\x{10ffff}]").fill_null(False)
    if not unsettled.true_count:
        return texts
    settled = [label(text) for text in texts.filter(unsettled).to_pylist()]
    return pc.replace_with_mask(texts, unsettled, pa.array(settled, texts.type))


def text_buffers(texts: pa.Array) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    """Where each text starts, and the last one ends, among the bytes of them all."""
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset)
    return bounds - bounds[0], np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]]


def _are_labels(texts: pa.Array) -> bool:
    """A look at the bytes, which passes most text in Latin letters."""
    if not len(texts):
        return True
    bounds, data = text_buffers(texts)
    # U+0300, the first combining accent, starts with the byte CC. A no-break space is C2 A0.
    if not len(data) or data.max() >= 0xCC:
        return not len(data)
    first, last, before_last = (data.take(at, mode="clip") for at in (bounds[:-1], bounds[1:] - 1, bounds[1:] - 2))
    is_padded = (first <= ord(" ")) | (first == 0xC2) | (last <= ord(" ")) | (last == 0xA0)
    is_wrapped = (first == ord("=")) | (first == ord("'")) | ((last == ord("0")) & (before_last == ord(".")))
    return not (is_padded | is_wrapped).any()


def spell(value: object) -> str | None:
    """A value from JSON or a workbook as text."""
    match value:
        case None | str():
            return value
        case bool():
            return "true" if value else "false"
        case float():
            return None if value != value else str(int(value)) if value % 1 == 0 and abs(value) < 2**63 else repr(value)
        case datetime.date() | datetime.time():
            return value.isoformat()
        case list() | dict():
            try:
                return orjson.dumps(value).decode()
            except TypeError:
                return "[…]"
        case _:
            return str(value)


def as_text(values: pa.Array) -> pa.Array:
    """A flat column of any type as text."""
    if pa.types.is_floating(values.type):
        encoded = values.cast(pa.float64()).dictionary_encode()
        return pa.array([spell(value) for value in encoded.dictionary.to_pylist()], pa.string()).take(encoded.indices)
    return iso_dates(values) if pa.types.is_timestamp(values.type) else values.cast(pa.string())
