"""Reading a name's history, and the moves that depend on where it stands. They work on any repository."""

from fitline.errors import ConflictError, InvalidError, NotFoundError, quoted
from fitline.schemas.names import Move, Name
from fitline.store.moves import rollback_target
from fitline.store.names import is_reference
from fitline.store.paging import RecordPage
from fitline.store.records import ModelRecord
from fitline.store.repository import Repository

_CURSOR = "name-"


def get(repository: Repository, name: str) -> Name:
    history = _history(repository, name)
    latest = history[0]
    if latest.model_id is None:
        when = f" at {latest.at:%Y-%m-%dT%H:%M:%SZ}" if latest.at else ""
        by = f" by {quoted(latest.by)}" if latest.by else ""
        cause = f"The name {quoted(name)} was removed{when}{by}."
        raise NotFoundError("name_not_found", cause, advice=f"POST /names/{name}/rollback undoes that.")
    return Name(name=name, model_id=latest.model_id, history=history)


def page(repository: Repository, limit: int, cursor: str | None) -> RecordPage[Name]:
    """In the order of the alphabet, so that a name which moves meanwhile is neither missed nor repeated."""
    after = (cursor or "").removeprefix(_CURSOR)
    if cursor is not None and not (cursor.startswith(_CURSOR) and is_reference(after)):
        detail = f"The cursor {quoted(cursor)} is not the `next` of a page of names; start without one."
        raise InvalidError("invalid_cursor", detail)
    names = repository.list_names(limit + 1, after)
    histories = repository.histories(names[:limit])
    items = [
        Name(name=name, model_id=holder, history=histories[name])
        for name in names[:limit]
        if (holder := histories[name][0].model_id)
    ]
    return RecordPage(items, _CURSOR + names[limit - 1] if len(names) > limit else None)


def take(
    repository: Repository, model_id: str, name: str, holder_id: str | None, force: bool, by: str | None
) -> ModelRecord | None:
    """Move the name to the model, unless it has gone from `holder_id` to some other model."""
    with repository.transaction():
        if repository.resolve_models([name]).get(name) not in (holder_id, model_id):
            return None
        return repository.put_name(model_id, name, force, by)


def roll_back(repository: Repository, name: str, force: bool, by: str | None) -> Name:
    """Undo the latest move that is not undone yet."""
    with repository.transaction():
        history = _history(repository, name)
        existing = repository.resolve_models({move.model_id for move in history if move.model_id})
        if (model_id := rollback_target(history, existing)) is None:
            raise ConflictError(
                "nothing_to_roll_back",
                f"The name {quoted(name)} has no move left to undo, or its earlier holders have been deleted.",
                advice=f"To give it to a model of your choice, PUT /models/ID/names/{name}.",
            )
        repository.put_name(model_id, name, force, by, rollback=True)
        return get(repository, name)


def _history(repository: Repository, name: str) -> list[Move]:
    if history := repository.histories([name]).get(name):
        return history
    raise NotFoundError("name_not_found", f"No model has the name {quoted(name)}.", advice="GET /names lists them.")
