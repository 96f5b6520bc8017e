"""What all of the client's methods share: the connection, warnings, pages, and tables that stand for datasets."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, Self, TypeVar

import httpx

from fitline.client.bodies import ARROW, JSON, body_of
from fitline.client.connection import Connection, Reference, segment
from fitline.client.notices import OnWarning, warn
from fitline.client.options import (
    Read,
    as_json,
    read_query,
)
from fitline.client.remedies import Advising, in_keywords
from fitline.client.tables import Table
from fitline.errors import FitlineError, InvalidError, NotFoundError, Notice, quoted
from fitline.schemas.resources import Dataset, Health, Model, Page, Stored

T = TypeVar("T")
MEDIA_TYPES = {"json": JSON, "csv": "text/csv", "arrow": ARROW}
_PAGE_SIZE = 1000
_WAIT_SECONDS = 5.0


class ClientBase:
    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout: float | None = 600,
        retry_seconds: float = 30,
        on_warning: OnWarning = warn,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        url = url or os.environ.get("FITLINE_URL") or "http://localhost:8000"
        api_key = os.environ.get("FITLINE_API_KEY") if api_key is None else api_key
        self._service = Connection(url, api_key, timeout, transport, retry_seconds, self._worded)
        self._on_warning = on_warning
        self._longest_wait = min(_WAIT_SECONDS, timeout / 2) if timeout else _WAIT_SECONDS

    def __repr__(self) -> str:
        return f"Client({self._service.url!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._service.close()

    def health(self) -> Health:
        return self._service.get(Health, "/readyz")

    def _described(self, model: Reference) -> Model:
        """Requests then go by its id, so a name that moves meanwhile cannot mix up two models' columns."""
        return model if isinstance(model, Model) else self._service.get(Model, f"/models/{segment(model)}")

    def _post(self, path: str, request: Mapping[str, Any], query: Mapping[str, Any] | None = None) -> httpx.Response:
        return self._service.send("POST", path, query, as_json(request), {"Content-Type": JSON})

    def _store(
        self, path: str, request: Mapping[str, Any], query: Mapping[str, Any] | None = None, key: str | None = None
    ) -> httpx.Response:
        return self._service.store(path, query, as_json(request), {"Content-Type": JSON}, key)

    @staticmethod
    def _worded(message: Advising) -> Advising:
        return in_keywords(message)

    def _warn(self, notices: Iterable[Notice]) -> None:
        for notice in notices:
            self._on_warning(self._worded(notice))

    def _list(self, kind: type[Page[T]], path: str, limit: int | None, **query: object) -> Iterator[T]:
        """Each page is fetched as it is reached."""

        def items(cursor: str | None = None) -> Iterator[T]:
            while True:
                page = self._service.get(kind, path, limit=min(limit or _PAGE_SIZE, _PAGE_SIZE), cursor=cursor, **query)
                yield from page.items
                if (cursor := page.next) is None:
                    return

        return islice(items(), limit)

    def _post_rows(self, path: str, data: Reference | Table, read: Read, **query: Any) -> httpx.Response:
        if dataset := self._stored(data):
            return self._service.send("POST", path, {**query, "dataset": dataset})
        return self._service.send("POST", path, query | read_query(read), *body_of(data))

    def _upload(
        self, table: Table, name: str | None, read: Read, key: str | None = None, if_name_free: bool = False
    ) -> Dataset:
        query = {**read_query(read), "name": name, "if_name_free": if_name_free or None}
        response = self._service.store("/datasets", query, *body_of(table), key)
        return self._service.read(Dataset, response)

    @contextmanager
    def _as_dataset(self, data: Reference | Table, read: Read) -> Iterator[str]:
        """The id or name of a dataset. A table is uploaded, and deleted after the block."""
        if stored := self._stored(data):
            yield stored
            return
        dataset = self._upload(data, None, read)
        try:
            self._warn(dataset.warnings)
            yield dataset.id
        finally:
            if_possible(self._delete_dataset, dataset)

    def _delete_dataset(self, dataset: Reference) -> None:
        self._service.send("DELETE", f"/datasets/{segment(dataset)}")

    def _stored(self, data: Reference | Table) -> str | None:
        """The id or name, if this is a stored dataset and not a table."""
        if isinstance(data, Stored):
            return data.id
        if not isinstance(data, str) or _is_path(data):
            return None
        if "/" not in data and "." not in data:
            return data
        with suppress(NotFoundError, InvalidError):
            return self._service.get(Dataset, f"/datasets/{segment(data)}").id
        raise NotFoundError("dataset_not_found", f"There is no file or dataset {quoted(data, 200)}.")


def _is_path(text: str) -> bool:
    """Pipes count, as in the shell's `<(zcat houses.csv.gz)`."""
    path = Path(text).expanduser()
    return path.exists() and not path.is_dir()


def if_possible(undo: Callable[[Reference], object], stored: Stored) -> None:
    """For cleaning up after a failure, which a second one must not hide."""
    with suppress(FitlineError):
        undo(stored)
