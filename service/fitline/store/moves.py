"""When a name may move to another model. Every repository applies these rules inside its own transaction."""

from collections.abc import Container, Sequence
from typing import NamedTuple

from fitline.errors import ConflictError, Notice, quoted
from fitline.schemas.names import Move
from fitline.store.headers import ModelHeader
from fitline.store.names import FORCE
from fitline.store.records import JobRecord, ModelRecord, now
from fitline.store.targets import Target


class NameHolder(NamedTuple):
    """The model that has a name, and the clock's reading when the name was asked for."""

    model: ModelHeader
    asked_at: int


def move_to(model_id: str | None, by: str | None, rollback: bool = False) -> Move:
    """A move that is made now. Without a model it is a removal."""
    return Move(model_id=model_id, at=now(), by=by, rollback=rollback)


def rollback_target(history: Sequence[Move], existing: Container[str]) -> str | None:
    """The model that held a name before its latest move that is not undone. `history` is newest first.

    Holders that are not among the `existing` models are passed over.
    """
    standing: list[str | None] = []
    for move in reversed(history):
        if move.rollback:
            while standing[-1] != move.model_id:
                standing.pop()
        else:
            standing.append(move.model_id)
    return next((each for each in reversed(standing) if each and each != standing[-1] and each in existing), None)


def check_move(name: str, holder: NameHolder | None, target: Target) -> None:
    """Applications call a model by name, and would take another target's numbers for the old one's."""
    if holder is not None and not holder.model.target.matches(target):
        raise ConflictError(
            "target_changed",
            f"The name {quoted(name)} belongs to a model of {holder.model.target}, and this one predicts {target}, "
            "so its callers' answers would change their meaning.",
            FORCE,
            advice=f"Choose another name, or add {FORCE}.",
        )


def why_name_stays(job: JobRecord, asked_at: int, model: ModelRecord, holder: NameHolder | None) -> list[Notice]:
    """A warning, if the job's name may no longer move to its model. The model is worth keeping either way."""
    if holder is None:
        return []
    is_same = holder.model.target.matches(model.target)
    if holder.asked_at <= asked_at and (is_same or job.force):
        return []
    cause = (
        f"The name {quoted(job.name)} went to {holder.model.id}, a model of {holder.model.target}, after this fit was "
        "accepted, and stays there."
    )
    remedies = () if is_same else (FORCE,)
    advice = f"To move it, PUT /models/{model.id}/names/{job.name}{''.join(map(str, remedies))}."
    return [Notice.of("name_not_moved", cause, *remedies, advice=advice)]
