"""Levels that differ only in case or width, such as `Oslo`, `OSLO` and `Ｏｓｌｏ`, are spellings of one level."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fitline.errors import Notice, Remedy, quoted
from fitline.limits import MIB
from fitline.tables import compute as pc

# A column with more levels than this holds ids or free text, and keeps every spelling.
MAX_LEVELS = 50_000
_MAX_BYTES = 4 * MIB
_MAX_NAMED = 5
_NO_LEVELS = pa.nulls(0, pa.string())
_WIDTHS = re.compile("[\u3000\uff00-\uffef]+")
# Characters whose key is not just their lower case: ß is ss, and Ａ is a.
_BEYOND_LOWERING = "[ßẞİıſµς\u3000\ufb00-\ufb06\uff00-\uffef]"
# Genotypes and ratings, such as AaBb and Aaa, only repeat letters.
_REPEATS = r"(?:(\w)\1++)++\b"
# Three letters or more with no digit before or among them, or one of the short words that forms are filled in with.
_has_word = re.compile(rf"(?<![^\W_])(?!{_REPEATS})(?:[^\W\d_]{{3,}}\d*|no|ok|on|ja|s[iíì]|да)(?![^\W_])").search
# Those of the letters a to h stay codes beside a word too. The others are mostly numerals (II) or units (mm).
_CODE = re.compile(r"\b(?:([a-h])\1++)++\b", re.IGNORECASE)


def spelling_key(level: str) -> str:
    """What all spellings of a level share. Words lose their case; in codes such as `Aa` or `x7Kq` it has meaning."""
    level = _narrowed(level)
    folded = _folded(level)
    if not _has_word(folded):
        return level
    return "\0".join([folded, *(code[0] for code in _CODE.finditer(level))])


def _narrowed(text: str) -> str:
    """With full-width and half-width characters in their usual width."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", _WIDTHS.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text))


def _folded(text: str) -> str:
    """Without case. Turkish has İ for the capital of i, and I for that of ı, so all four count as one letter."""
    return text.casefold().replace("i\u0307", "i").replace("ı", "i")


class LevelCounts:
    """How many rows have each level of a category, in order of appearance. Empty once there are too many levels."""

    def __init__(self) -> None:
        self._levels: pa.Array | None = _NO_LEVELS
        self._counts = np.zeros(0, np.int64)

    @property
    def is_counting(self) -> bool:
        return self._levels is not None

    def add(self, levels: pa.Array | None, counts: NDArray[np.int64]) -> None:
        if self._levels is None or levels is None:
            self._levels = None
            return
        if levels.equals(self._levels):
            self._counts = self._counts + counts
        elif len(levels) > MAX_LEVELS:
            self._levels = None
        else:
            both = pa.concat_arrays([self._levels, levels]).dictionary_encode()
            self._counts = np.bincount(both.indices.to_numpy(), np.append(self._counts, counts)).astype(np.int64)
            is_small = len(both.dictionary) <= MAX_LEVELS and both.dictionary.nbytes <= _MAX_BYTES
            self._levels = both.dictionary if is_small else None

    def merge(self, later: "LevelCounts") -> None:
        self.add(later._levels, later._counts)

    def spellings(self) -> dict[str, str]:
        """Each rarer spelling, with the commonest one of its level. Of two as common, the first to appear wins."""
        if self._levels is None or not len(self._levels):
            return {}
        # Arrow finds the few levels that are alike but for case far sooner than Python would.
        is_special = pc.match_substring_regex(self._levels, _BEYOND_LOWERING)
        special = [_folded(_narrowed(level)) for level in self._levels.filter(is_special).to_pylist()]
        lowered = pc.replace_with_mask(pc.utf8_lower(self._levels), is_special, pa.array(special, pa.string()))
        codes = lowered.dictionary_encode().indices.to_numpy()
        alike = np.flatnonzero(np.bincount(codes)[codes] > 1)
        groups = defaultdict(list)
        for level in self._levels.take(alike[np.argsort(-self._counts[alike], kind="stable")]).to_pylist():
            groups[spelling_key(level)].append(level)
        return {rarer: commonest for commonest, *others in groups.values() for rarer in others}


def respelt(levels: pa.Array, spellings: Mapping[str, str] | None) -> pa.Array:
    """Text with each of the rarer spellings replaced."""
    if not spellings:
        return levels
    commonest = pa.array(spellings.values(), pa.string()).take(pc.index_in(levels, pa.array(spellings, pa.string())))
    return pc.coalesce(commonest, levels)


def spellings_notice(name: str, spellings: Mapping[str, str], *remedies: Remedy) -> Notice:
    """Only an upload has `remedies`: a model's spellings are settled."""
    named = [f"{quoted(other)} as {quoted(level)}" for other, level in list(spellings.items())[:_MAX_NAMED]]
    more = f" and {len(spellings) - _MAX_NAMED:,} more" if len(spellings) > _MAX_NAMED else ""
    cause = f"Column {quoted(name)} has spellings that differ only in case or width: read {', '.join(named)}{more}."
    advice = "If they are different levels, upload the training data with ?spellings=keep."
    return Notice.of("spellings_merged", cause, *remedies, advice=advice)
