"""The client's methods for stored models and their names."""

from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from typing import Literal

from fitline.client.bodies import JSON, Importable, body_of, model_document
from fitline.client.connection import Reference, id_of, segment
from fitline.client.methods.base import ClientBase
from fitline.client.options import (
    Read,
)
from fitline.client.tables import Table
from fitline.schemas.names import Name
from fitline.schemas.predict import ScaleName
from fitline.schemas.pruning import Pruned
from fitline.schemas.resources import Model, ModelItem, Page


class ModelMethods(ClientBase):
    def model(self, model: Reference) -> Model:
        return self._service.get(Model, f"/models/{segment(model)}")

    def models(
        self,
        *,
        name: str | None = None,
        dataset: Reference | None = None,
        tags: Mapping[str, str | None] | None = None,
        limit: int | None = None,
    ) -> Iterator[ModelItem]:
        """`name` finds its past holders too, and a tag of None stands for any value."""
        wanted = [key if value is None else f"{key}:{value}" for key, value in (tags or {}).items()]
        dataset = id_of(dataset) if dataset else None
        return self._list(Page[ModelItem], "/models", limit, name=name, dataset=dataset, tag=wanted or None)

    def export(
        self,
        model: Reference,
        format: Literal["json", "onnx", "sql"] = "json",
        *,
        dialect: str | None = None,
        scale: ScaleName | None = None,
    ) -> bytes:
        path = f"/models/{segment(model)}/export"
        return self._service.send("GET", path, {"format": format, "dialect": dialect, "scale": scale}).content

    def import_model(
        self, export: Importable, name: str | None = None, *, force: bool = False, idempotency_key: str | None = None
    ) -> Model:
        """Store a model of the library's, a JSON export, or plain coefficients. `force` is as in `give_name`."""
        content = body_of(model_document(export)).content
        query = {"name": name, "force": force or None}
        response = self._service.store("/models/import", query, content, {"Content-Type": JSON}, idempotency_key)
        return self._service.read(Model, response)

    def delete_model(self, model: Reference, *, force: bool = False) -> None:
        """Unless it is given by name, a model that holds a name takes `force`."""
        self._service.send("DELETE", f"/models/{segment(model)}", {"force": force})

    def prune(self, *, older_than_days: float = 30, keep: int = 5, dry_run: bool = False) -> Pruned:
        """Of what is that old, delete ended jobs, models but for each name's last `keep`, and unused datasets."""
        request = {"older_than_days": older_than_days, "keep": keep, "dry_run": dry_run}
        return self._service.read(Pruned, self._store("/prune", request))

    def give_name(
        self,
        model: Reference,
        name: str,
        *,
        force: bool = False,
        if_better_on: Reference | Table | None = None,
        read: Read = None,
    ) -> Model:
        """Move a name to this model. From a model of another target or scale, that takes `force`.

        With `if_better_on`, the model must beat the name's holder on those rows, or the error's code is `not_better`.
        """
        path = f"/models/{segment(model)}/names/{segment(name)}"
        with nullcontext() if if_better_on is None else self._as_dataset(if_better_on, read) as dataset:
            response = self._service.send("PUT", path, {"force": force or None, "if_better_on": dataset})
        return self._service.read(Model, response)

    def remove_name(self, model: Reference, name: str) -> None:
        self._service.send("DELETE", f"/models/{segment(model)}/names/{segment(name)}")

    def name(self, name: str) -> Name:
        """The model that holds a name, and every move of it, newest first."""
        return self._service.get(Name, f"/names/{segment(name)}")

    def names(self, *, limit: int | None = None) -> Iterator[Name]:
        return self._list(Page[Name], "/names", limit)

    def rollback(self, name: str, *, force: bool = False, idempotency_key: str | None = None) -> Name:
        """Undo a name's latest move that is not undone yet. `force` is as in `give_name`."""
        response = self._service.store(
            f"/names/{segment(name)}/rollback", {"force": force or None}, key=idempotency_key
        )
        return self._service.read(Name, response)
