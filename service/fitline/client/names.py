"""Arguments that take one text or several."""

from collections.abc import Iterable

Names = str | Iterable[str]


def as_list(names: Names | None) -> list[str] | None:
    """A string is one name, and not a list of letters."""
    return None if names is None else [names] if isinstance(names, str) else list(names)
