"""Which encoding a body's text is in."""

import json
import re

from chardetng_py import EncodingDetector

from fitline.errors import Notice, Remedy, quoted

WESTERN = "windows-1252"
# The detector reads some megabytes a second, so it gets this much, from just before the first byte beyond ASCII.
_SAMPLE_BYTES = 1 << 15
# By these names browsers mean Windows' code pages, which have more characters than Python's codecs of the same names.
_CODECS = {"shift_jis": "cp932", "euc-kr": "cp949", "big5": "cp950"}
_foreign_word = re.compile(rb"[A-Za-z]*[\x80-\xff][0-9@-\xff]{0,40}").search


def detect(data: bytes) -> tuple[str, Notice | None]:
    """The encoding of bytes that are not all ASCII, and a warning if it is a code page, which is always a guess."""
    first = re.search(rb"[\x80-\xff]", data)
    word = first and _foreign_word(data, max(first.start() - 40, 0))
    # Browsers' detector leaves UTF-16 and byte order marks to its caller.
    if (unicode_form := json.detect_encoding(data)) != "utf-8" or not word:
        return unicode_form, None
    end = word.start() + _SAMPLE_BYTES
    detector = EncodingDetector()
    detector.feed(data[word.start() : end], last=end >= len(data))
    # On a table's few words the Latin code pages cannot be told apart, so the hint prefers the commonest.
    encoding = detector.guess(tld=b"fr", allow_utf8=True).lower()
    if encoding == "utf-8":
        return encoding, None
    encoding = _CODECS.get(encoding, encoding)
    example = Remedy(parameter="encoding", value="windows-1250" if encoding == WESTERN else WESTERN)
    result = quoted(word[0].decode(encoding, "replace"))
    cause = f"The text is not UTF-8. It was read as {encoding}, which gives {result}."
    advice = f"If that is garbled, name the code page, as in {example}."
    return encoding, Notice.of("encoding_guessed", cause, example, Remedy(parameter="encoding"), advice=advice)
