"""Ids, the names that stand in for them, and the refusals that concern them."""

import re
import secrets
import unicodedata
from typing import Literal

from fitline.errors import ConflictError, InvalidError, NotFoundError, Remedy, quoted

Kind = Literal["dataset", "model", "job"]

FORCE = Remedy(parameter="force", value="true")

_PREFIXES: dict[Kind, str] = {"dataset": "ds", "model": "mdl", "job": "job"}
_ID = re.compile(r"(ds|mdl|job)_[0-9a-f]{20}", re.IGNORECASE | re.ASCII)
_NAME = re.compile(r"\w[\w.-]{0,127}")


def new_id(kind: Kind) -> str:
    return f"{_PREFIXES[kind]}_{secrets.token_hex(10)}"


def is_id(text: str) -> bool:
    return _ID.fullmatch(text) is not None


def is_reference(text: str) -> bool:
    """Whether the text could be an id or a name."""
    if not text.isascii():
        # Many scripts write vowels as marks on a letter, which \w does not match.
        text = text[0] + "".join("_" if unicodedata.category(sign) in ("Mn", "Mc") else sign for sign in text[1:129])
    return _NAME.fullmatch(text) is not None


def check_name(name: str | None) -> None:
    """Refuse a name that could not stand wherever an id does."""
    if name is None:
        return
    if not is_reference(name):
        raise InvalidError(
            "invalid_name",
            f"The name {quoted(name)} is not usable: give 1 to 128 letters, digits, '_', '-' and '.', "
            "starting with neither of the last two.",
        )
    if is_id(name):
        raise InvalidError("invalid_name", f"The name {quoted(name)} looks like an id; choose another.")


def not_found(kind: Kind, reference: str) -> NotFoundError:
    return NotFoundError(
        f"{kind}_not_found", f"There is no {kind} {quoted(reference)}.", advice=f"GET /{kind}s lists them."
    )


def name_not_held(reference: str, name: str) -> NotFoundError:
    return NotFoundError("name_not_found", f"The model {quoted(reference)} does not hold the name {quoted(name)}.")


def check_deletable(reference: str, names: list[str], force: bool) -> None:
    """Applications call a model by name, so a deletion takes no name with it that was not asked for."""
    names = [name for name in names if name != reference]
    if names and not force:
        raise ConflictError(
            "model_in_use",
            f"The model {quoted(reference)} holds the name {', '.join(map(quoted, names[:10]))}.",
            FORCE,
            advice=f"Move or remove the name first, or add {FORCE}.",
        )
