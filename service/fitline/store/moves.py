"""When a name may move to another model. Every repository applies these rules inside its own transaction."""

from typing import NamedTuple

from fitline.errors import ConflictError, Notice, quoted
from fitline.store.headers import ModelHeader
from fitline.store.names import FORCE
from fitline.store.records import JobRecord, ModelRecord
from fitline.store.targets import Target


class NameHolder(NamedTuple):
    """The model that has a name, and the clock's reading when the name was asked for."""

    model: ModelHeader
    asked_at: int


def check_move(name: str, holder: NameHolder | None, target: Target) -> None:
    """Applications call a model by name, and would take another target's numbers for the old one's."""
    if holder is not None and not holder.model.target.matches(target):
        raise ConflictError(
            "target_changed",
            f"The name {quoted(name)} belongs to a model of {holder.model.target}, and this one predicts {target}, "
            f"so its callers' answers would change their meaning. Choose another name, or add {FORCE}.",
            FORCE,
        )


def why_name_stays(job: JobRecord, asked_at: int, model: ModelRecord, holder: NameHolder | None) -> list[Notice]:
    """A warning, if the job's name may no longer move to its model. The model is worth keeping either way."""
    if holder is None:
        return []
    is_same = holder.model.target.matches(model.target)
    if holder.asked_at <= asked_at and (is_same or job.force):
        return []
    message = (
        f"The name {quoted(job.name)} went to {holder.model.id}, a model of {holder.model.target}, after this fit was "
        f"accepted, and stays there. To move it, PUT /models/{model.id}/names/{job.name}"
    )
    remedies = () if is_same else (FORCE,)
    return [Notice(code="name_not_moved", message=f"{message}{''.join(map(str, remedies))}.", remedies=remedies)]
