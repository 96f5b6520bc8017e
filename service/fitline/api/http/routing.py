"""Routes as the gateway needs them. Every router is an `APIRouter(route_class=Route)`."""

from collections.abc import Awaitable, Callable, Coroutine, Iterable
from functools import lru_cache
from typing import Any, TypeVar, get_origin
from urllib.parse import parse_qs, unquote

from fastapi import Request, Response
from fastapi.dependencies.utils import get_flat_params
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.datastructures import Headers

from fitline.api.http.bodies import read_json
from fitline.api.http.call import SCOPE_KEY, Call
from fitline.api.http.guards import Access
from fitline.api.http.problems import HttpError
from fitline.api.http.responses import EncodedResponse
from fitline.errors import FitlineError, InvalidError, NotFoundError, quoted
from fitline.schemas.faults import validated

Endpoint = TypeVar("Endpoint", bound=Callable[..., Awaitable[Response]])
RouteShortcut = Callable[..., EncodedResponse | None]

_CACHED_QUERY_BYTES = 1024


def direct(endpoint: Endpoint) -> Endpoint:
    """Marks a route that FastAPI only documents: the gateway calls it itself, at a fraction of the cost.

    It returns a Response. It takes `call: CurrentCall`, its path's parameters as strings, and any number of
    `Annotated[Model, Query()]`, where each frozen model gets the query parameters that are its fields.
    """
    vars(endpoint)["is_direct"] = True
    return endpoint


def with_shortcut(shortcut: RouteShortcut) -> Callable[[Endpoint], Endpoint]:
    """Gives a direct route a way to answer without waiting for anything, which saves a quarter of a prediction.

    `shortcut` takes the route's path parameters and query models, in the route's order, then the call and its whole
    body. It declines by returning None, or by raising a FitlineError, and the route is then called.
    """

    def mark(endpoint: Endpoint) -> Endpoint:
        vars(endpoint)["shortcut"] = shortcut
        return endpoint

    return mark


class Route(APIRoute):
    """A FastAPI route that refuses unknown query parameters, and reads JSON under any Content-Type, within limits."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.unique_id = self.name
        self.access: Access = (self.openapi_extra or {}).get("x-access", "full")
        self.label = f"{min(self.methods or ())} {self.path}"
        parameters = get_flat_params(self.dependant)
        self._query_names = [field.alias for field in parameters if field.alias not in self.param_convertors]
        self.is_direct = hasattr(self.endpoint, "is_direct")
        self.shortcut: RouteShortcut | None = getattr(self.endpoint, "shortcut", None)
        self._cached_options = lru_cache(maxsize=256)(self._read_options)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def checked(request: Request) -> Response:
            if self.access != "public":  # Probes and links to pages come with parameters of their own.
                self._parse_query(request.scope["query_string"])
            if self.body_field:
                request = _JsonRequest(request, await read_json(request.scope[SCOPE_KEY]))
            return await handle(request)

        return checked

    def _parse_query(self, query_string: bytes) -> dict[str, list[str]]:
        query = parse_qs(query_string.decode(errors="replace"), keep_blank_values=True)
        for name, values in query.items():
            if name not in self._query_names:
                known = f"It takes {', '.join(self._query_names)}." if self._query_names else "It takes none."
                known += " Other options go in the JSON body." if self.body_field else ""
                raise InvalidError("invalid_request", f"This route has no query parameter {quoted(name)}. {known}")
            if any("\0" in value for value in values):
                raise InvalidError("invalid_text", f"Query parameter {quoted(name)} holds a NUL.")
        return query

    def answer(self, call: Call, path: dict[str, str]) -> Awaitable[Response]:
        """Call a direct route."""
        answer: Awaitable[Response] = self.endpoint(call=call, **path, **self.options(call.query_string))
        return answer

    def options(self, query_string: bytes) -> dict[str, BaseModel]:
        """A direct route's arguments from the query."""
        read = self._cached_options if len(query_string) <= _CACHED_QUERY_BYTES else self._read_options
        return read(query_string)

    def _read_options(self, query_string: bytes) -> dict[str, BaseModel]:
        query = self._parse_query(query_string)
        models: dict[str, Any] = {field.name: field.field_info.annotation for field in self.dependant.query_params}
        return {name: _validate(model, query) for name, model in models.items()}


class RouteTable:
    """Finds a request's route."""

    def __init__(self, routes: Iterable[Route], root_path: str) -> None:
        # Predictions are matched first.
        self._routes = sorted(routes, key=lambda route: not (route.is_direct and route.access == "predict"))
        self.root_path = unquote(root_path)

    def own_path(self, method: str, path: str) -> str:
        """The path without FITLINE_ROOT_PATH, which some proxies take off and others leave on."""
        if not (self.root_path and path.startswith(f"{self.root_path}/")):
            return path
        rest = path.removeprefix(self.root_path)
        # Under a prefix such as /models, a path that has lost it may still start with it.
        return rest if self.match(method, rest)[0] or not self.match(method, path)[0] else path

    def match(self, method: str, path: str) -> tuple[Route | None, dict[str, str]]:
        """The route, if there is one, and its path parameters."""
        if "\0" not in path:
            method = "GET" if method == "HEAD" else method
            for route in self._routes:
                if method in (route.methods or ()) and (match := route.path_regex.fullmatch(path)):
                    return route, match.groupdict()
        return None, {}

    def no_route(self, method: str, path: str) -> FitlineError:
        """The 404 or 405 for a request that matches nothing."""
        allowed = ", ".join(other for other in ("GET", "HEAD", "POST", "PUT", "DELETE") if self.match(other, path)[0])
        if not allowed:
            return NotFoundError("route_not_found", f"There is nothing at {quoted(path)}. /docs lists the routes.")
        detail = f"{quoted(path)} takes {allowed}, not {method}."
        return HttpError(405, "method_not_allowed", detail, headers={"Allow": allowed})


def _validate(model: type[BaseModel], query: dict[str, list[str]]) -> BaseModel:
    """The model, from those parameters that are its fields. The last value counts, unless the field takes several."""
    given = {
        name: query[name] if get_origin(field.annotation) is tuple else query[name][-1]
        for name, field in model.model_fields.items()
        if name in query
    }
    return validated(model, given, part="query", strict=False)


class _JsonRequest(Request):
    """Hands FastAPI a body that has been read and parsed already."""

    def __init__(self, request: Request, document: Any) -> None:
        super().__init__(request.scope, request.receive)
        self._document = document

    @property
    def headers(self) -> Headers:
        return Headers(raw=[(b"content-type", b"application/json"), *self.scope["headers"]])

    async def body(self) -> bytes:
        return b"parsed"

    async def json(self) -> Any:
        return self._document
