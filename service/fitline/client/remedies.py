"""Ways out, which the service words as query parameters, in the words of another interface."""

import json
import re
from collections.abc import Callable, Sequence
from typing import TypeVar

from fitline.errors import FitlineError, Notice, Remedy
from fitline.tables.options import ReadOptions

Advising = TypeVar("Advising", FitlineError, Notice)

_REPEATABLE = ("missing", "types")


def reworded(text: str, remedies: Sequence[Remedy], word: Callable[[Remedy], str]) -> str:
    """`text`, with `word(remedy)` wherever it spells out one of its remedies. One that it does not is added."""
    if not remedies:
        return text
    words = {str(remedy).removeprefix("?"): word(remedy) for remedy in remedies}
    # The longest first, since `sheet=` begins `sheet=2`.
    spellings = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
    unspoken = [worded for spelling, worded in words.items() if spelling not in text]
    text = re.sub(rf"\??\b({spellings})", lambda found: words[found[1]], text)
    return f"{text} Try {' or '.join(unspoken)}." if unspoken else text


def in_keywords(message: Advising) -> Advising:
    """An error or a warning whose remedies are worded for a Python caller."""
    if isinstance(message, Notice):
        return message.model_copy(update={"message": reworded(message.message, message.remedies, as_keyword)})
    message.detail = reworded(message.detail, message.remedies, as_keyword)
    return message


def as_keyword(remedy: Remedy) -> str:
    """A remedy as a Python caller writes it: `read={"decimal": "comma"}`, or `invalid="null"`."""
    value = _literal(remedy.value)
    if remedy.parameter not in ReadOptions.model_fields:
        return f"{remedy.parameter}={value}"
    if remedy.parameter in _REPEATABLE:
        value = f"[{_quoted(remedy.value)}]" if remedy.value else "[...]"
    return f'read={{"{remedy.parameter}": {value}}}'


def _literal(value: str | None) -> str:
    if not value:
        return "..."
    return value if re.fullmatch("0|[1-9][0-9]*", value) else {"true": "True"}.get(value) or _quoted(value)


def _quoted(value: str) -> str:
    return json.dumps(value, ensure_ascii=False)
