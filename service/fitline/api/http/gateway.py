"""The one layer around every request: request id, routing, guards, errors, metrics and the log line."""

import asyncio
import itertools
import logging
import re
import secrets
from collections.abc import Awaitable, Callable, Mapping
from functools import lru_cache
from time import perf_counter
from typing import cast
from urllib.parse import unquote

from fastapi import Response
from fastapi.responses import RedirectResponse
from starlette.requests import ClientDisconnect, empty_receive, empty_send
from starlette.types import Message, Receive, Scope, Send

from fitline.api.http import prefix, problems
from fitline.api.http.bodies import is_plain
from fitline.api.http.buffers import Encoded
from fitline.api.http.call import SCOPE_KEY, Call, Headers
from fitline.api.http.framework import Framework
from fitline.api.http.guards import Guards
from fitline.api.http.problems import HttpError
from fitline.api.http.routing import Route
from fitline.api.http.services import Services
from fitline.errors import FitlineError, NotFoundError, UnavailableError, quoted
from fitline.schemas.problems import Problem

log = logging.getLogger(__name__)

ErrorBodies = Mapping[str, Callable[[Problem], Response]]

Shortcut = Callable[[Headers, bytes], Encoded | None]

_NEEDS_NO_DECODING = re.compile(rb"[\w/.?&=-]+")
_CLIENT_LEFT = 499
_FIT_FOR_A_LOG = re.compile(rb"[\w.:=/+-]{1,128}")


class Gateway:
    """Calls direct routes itself, and hands the others to `framework`.

    `error_bodies` maps the start of a path to the form of its errors; the first that matches is used.
    """

    def __init__(self, framework: Framework, error_bodies: ErrorBodies, services: Services) -> None:
        self.services = services
        self._framework = framework
        self._error_bodies = error_bodies
        self._guards = Guards(services.settings)
        self._root_path = unquote(services.settings.root_path)
        routes = cast(list[Route], framework.routes)
        # Predictions are matched first.
        self._routes = sorted(routes, key=lambda route: not (route.is_direct and route.access == "predict"))
        self._id_prefix = secrets.token_hex(6).encode()
        self._counter = itertools.count(1)
        # With more models in use than `shortcut` remembers, their URLs still share a few queries.
        self._options = {route.label: lru_cache(maxsize=256)(route.options) for route in routes if route.at_once}
        self.shortcut = lru_cache(maxsize=1024)(self._shortcut)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = perf_counter()
        call = Call(scope, scope["headers"], receive, self.services)
        reply = _Reply(send, self._request_id(call))
        scope["path"] = self._own_path(scope["method"], scope["path"])
        route, parameters = self._match(scope["method"], scope["path"])
        try:
            reply.prefix = scope[prefix.SCOPE_KEY] = prefix.prefix_of(call.headers, self.services.settings)
            if route is None and scope["path"] == self._root_path:
                # The console's addresses are relative, so they need the final slash.
                return await RedirectResponse("/")(scope, receive, reply.send)
            self._guards.check(scope["method"], call.headers, route.access if route else "predict")
            if route and route.is_direct:
                await (await route.answer(call, parameters))(scope, receive, reply.send)
            elif route:
                scope[SCOPE_KEY] = call
                await self._framework(scope, receive, reply.send)
            else:
                raise self._no_route(scope["method"], scope["path"])
        except ClientDisconnect:
            pass
        except asyncio.CancelledError:
            detail = "The service is shutting down, and could not finish this request in time. Send it again."
            await self._refuse(UnavailableError("shutting_down", detail), scope, receive, reply)
            raise
        except Exception as error:
            await call.close()
            await self._refuse(error, scope, receive, reply)
        finally:
            self._record(scope, route, reply, perf_counter() - started)
            await call.close()

    def refusal(self, error: FitlineError) -> Response:
        """The last answer on a connection whose request could not be read, counted and logged like any other."""
        reply = _Reply(empty_send, self._new_request_id())
        problem = problems.describe(error, reply.request_id.decode())
        reply.status = problem.status
        reply.code = problem.code
        self._record({"method": "", "path": ""}, None, reply, 0)
        response = problems.as_document(problem)
        response.headers.update(problems.headers_of(error, problem.status))
        response.headers.update({"X-Request-ID": problem.request_id, "Connection": "close"})
        return response

    def _shortcut(self, url: bytes) -> Shortcut | None:
        """For a POST to this URL, a function that answers it at once if it can. All else comes through ASGI."""
        path, _, query_string = url.partition(b"?")
        own_path = self._own_path("POST", path.decode("latin-1"))
        scope = {"method": "POST", "path": own_path, "query_string": query_string}
        route, parameters = self._match("POST", own_path)
        if route is None or (at_once := route.at_once) is None or not _NEEDS_NO_DECODING.fullmatch(url):
            return None
        try:
            arguments = parameters | self._options[route.label](query_string)
        except FitlineError:
            return None

        def answer(headers: Headers, body: bytes) -> Encoded | None:
            started, call = perf_counter(), Call(scope, headers, empty_receive, self.services)
            try:
                self._guards.check("POST", call.headers, route.access)
                # An answer to a page needs the CORS middleware.
                response = is_plain(call) and b"origin" not in call.headers and at_once(call, body, **arguments)
            except Exception:  # The same request fails again through ASGI, where every failure is explained.
                return None
            if not response:
                return None
            reply = _Reply(empty_send, self._request_id(call))
            reply.status = response.status_code
            response.raw_headers.append((b"x-request-id", reply.request_id))
            self._record(scope, route, reply, perf_counter() - started)
            return response

        return answer

    def _request_id(self, call: Call) -> bytes:
        given = call.headers.get(b"x-request-id")
        return given if given and _FIT_FOR_A_LOG.fullmatch(given) else self._new_request_id()

    def _new_request_id(self) -> bytes:
        return b"%b-%x" % (self._id_prefix, next(self._counter))

    def _own_path(self, method: str, path: str) -> str:
        """The path without FITLINE_ROOT_PATH, which some proxies take off and others leave on."""
        if not (self._root_path and path.startswith(f"{self._root_path}/")):
            return path
        rest = path.removeprefix(self._root_path)
        # Under a prefix such as /models, a path that has lost it may still start with it.
        return rest if self._match(method, rest)[0] or not self._match(method, path)[0] else path

    def _match(self, method: str, path: str) -> tuple[Route | None, dict[str, str]]:
        if "\0" not in path:
            method = "GET" if method == "HEAD" else method
            for route in self._routes:
                if method in (route.methods or ()) and (match := route.path_regex.fullmatch(path)):
                    return route, match.groupdict()
        return None, {}

    def _no_route(self, method: str, path: str) -> Exception:
        methods = [other for other in ("GET", "HEAD", "POST", "PUT", "DELETE") if self._match(other, path)[0]]
        if not methods:
            return NotFoundError("route_not_found", f"There is nothing at {quoted(path)}. /docs lists the routes.")
        allowed = ", ".join(methods)
        return HttpError(
            405, "method_not_allowed", f"{quoted(path)} takes {allowed}, not {method}.", headers={"Allow": allowed}
        )

    async def _refuse(self, error: Exception, scope: Scope, receive: Receive, reply: "_Reply") -> None:
        problem = problems.describe(error, reply.request_id.decode())
        reply.code = problem.code
        if problem.code == "internal_error":
            reply.error = error
        if reply.status == _CLIENT_LEFT:  # Otherwise the answer has begun, and can only be broken off.
            render = next(body for start, body in self._error_bodies.items() if scope["path"].startswith(start))
            response = render(problem)
            response.headers.update(problems.headers_of(error, problem.status))
            await response(scope, receive, reply.send)

    def _record(self, scope: Scope, route: Route | None, reply: "_Reply", seconds: float) -> None:
        self.services.meter.count_request(route.label if route else "other other", reply.status, seconds)
        if reply.status >= 500 or reply.error:
            level = logging.ERROR
        elif reply.status < 400 and route and route.access != "full":
            level = logging.DEBUG  # A line costs more than a prediction does.
        else:
            level = logging.INFO
        if log.isEnabledFor(level):
            fields = {
                "method": scope["method"],
                "path": scope["path"][:200],
                "status": reply.status,
                **({"code": reply.code} if reply.code else {}),
                "ms": round(seconds * 1000, 2),
                "request_id": reply.request_id.decode(),
            }
            log.log(level, "request", extra=fields, exc_info=reply.error)


class _Reply:
    """Adds the request id to an answer and the path prefix to its Location, and notes how the request ended."""

    prefix = ""
    status = _CLIENT_LEFT
    code: str | None = None
    error: Exception | None = None

    def __init__(self, send: Send, request_id: bytes) -> None:
        self._send = send
        self.request_id = request_id

    def send(self, message: Message) -> Awaitable[None]:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            message["headers"] = [*message["headers"], (b"x-request-id", self.request_id)]
            if self.prefix:
                message["headers"] = [
                    (name, self.prefix.encode() + value if name == b"location" else value)
                    for name, value in message["headers"]
                ]
        return self._send(message)
