"""Which encoding a body's text is in."""

import re

from fitline.errors import Notice, Remedy, quoted

WESTERN = "windows-1252"
_USUAL = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", WESTERN)
# Other Latin code pages are left out: on a table's few words, no detector tells them from the Western one.
_OTHER_SCRIPTS = (
    "cp1251", "koi8-r", "cp866", "cp1253", "cp1255", "cp1256", "cp874", "cp932", "euc-jp", "gb18030", "big5", "cp949",
)  # fmt: skip
_SAMPLE_BYTES = 1 << 16
# The second byte of an East Asian character may be an ASCII digit or letter.
_words = re.compile(rb"[0-9@-\xff]+").findall
# Western words seldom start with two bytes beyond ASCII, or with two signs that each stand before a letter.
_may_be_other_script = re.compile(rb"(?<![A-Za-z])(?!\xa0)(?:[\x81-\xff]{2}|(?:[\x81-\xc6][@-\xff]){2})").search


def detect(data: bytes) -> tuple[str, Notice | None]:
    """The encoding of bytes that are not all ASCII, and a warning if it is a code page, which is always a guess."""
    import chardet  # Its models take time and memory to load, and most bodies are ASCII.

    words = _foreign_words(data)
    # Numbers and repeated levels would drown out the few words that tell. UTF-16 is told by its zeros instead.
    sample = data if b"\0" in data else b"\n".join([*words, b""])
    is_western = 2 * sum(1 for word in words if _may_be_other_script(word)) < len(words)
    candidates = _USUAL if is_western else _USUAL + _OTHER_SCRIPTS
    found = chardet.detect(sample, include_encodings=candidates, prefer_superset=True, no_match_encoding=WESTERN)
    encoding = (found["encoding"] or WESTERN).lower()
    if encoding.startswith("utf") or not words:
        return encoding, None
    word = max(words[:20], key=len).decode(encoding, "replace")
    example = Remedy(parameter="encoding", value="windows-1250")
    message = (
        f"The text is not UTF-8. It was read as {encoding}, which gives {quoted(word)}. "
        f"If that is garbled, name the code page, as in {example}."
    )
    return encoding, Notice(code="encoding_guessed", message=message, remedies=(example, Remedy(parameter="encoding")))


def _foreign_words(data: bytes) -> list[bytes]:
    """The first distinct words that are not ASCII, none of them cut short."""
    first = re.search(rb"[\x80-\xff]", data)
    start = max(first.start() - 40, 0) if first else len(data)
    words = _words(data, start, start + _SAMPLE_BYTES)
    if start + _SAMPLE_BYTES < len(data) and not all(map(bytes.isascii, words[:-1])):
        words.pop()
    return [word for word in dict.fromkeys(words) if not word.isascii()]
