"""Tags: a user's own notes on a model, such as the commit that fitted it."""

from typing import Annotated

from pydantic import Field, StringConstraints

# A key has no colon, which parts it from the value in `?tag=`. The lengths fit an index entry of PostgreSQL.
TagKey = Annotated[str, StringConstraints(pattern=r"^[\w./-]+$", max_length=100)]
TagValue = Annotated[str, StringConstraints(max_length=500)]
Tags = Annotated[dict[TagKey, TagValue], Field(max_length=100)]
