"""The keys that a service accepts, each with a label for the log and a role."""

import re
from typing import Literal, NamedTuple, cast, get_args

from pydantic import SecretStr

Role = Literal["admin", "predict", "metrics"]

_ENTRY = re.compile(rf"([\w.@-]{{1,64}}):({'|'.join(get_args(Role))}):([!-~]+)")


class ApiKey(NamedTuple):
    label: str
    role: Role
    secret: SecretStr


def parse_keys(text: str) -> list[ApiKey]:
    """Keys from `label:role:key,...`. No message quotes an entry, since any part of a faulty one may be the secret."""
    keys = []
    for number, entry in enumerate(text.strip(", \n").split(","), start=1):
        if (match := _ENTRY.fullmatch(entry.strip())) is None:
            raise ValueError(
                f"entry {number} is not LABEL:ROLE:KEY. A label is a word, the role is admin, predict or metrics, "
                "and a key is printable ASCII without spaces or commas"
            )
        keys.append(ApiKey(match[1], cast(Role, match[2]), SecretStr(match[3])))
    return keys
