"""The one layer around every request: request id, routing, guards, errors, metrics and the log line."""

import asyncio
import itertools
import logging
import re
import secrets
from collections.abc import Awaitable, Callable, Mapping
from functools import lru_cache, partial
from time import perf_counter
from typing import cast

from fastapi import Response
from fastapi.responses import RedirectResponse
from starlette.requests import ClientDisconnect, empty_receive
from starlette.types import Message, Receive, Scope, Send

from fitline.api.http import prefix, problems
from fitline.api.http.bodies import is_plain
from fitline.api.http.call import SCOPE_KEY, Call
from fitline.api.http.framework import Framework
from fitline.api.http.guards import Guards
from fitline.api.http.responses import RawHeaders
from fitline.api.http.routing import Route, RouteTable
from fitline.api.http.services import Services
from fitline.errors import FitlineError, UnavailableError
from fitline.schemas.problems import Problem

log = logging.getLogger(__name__)

ErrorBodies = Mapping[str, Callable[[Problem], Response]]

# Takes a request's headers and whole body. It gives the answer, or None to leave the request to ASGI.
Shortcut = Callable[[RawHeaders, bytes], Response | None]

_NEEDS_NO_DECODING = re.compile(rb"[\w/.?&=-]+")
_CLIENT_LEFT = 499
_FIT_FOR_A_LOG = re.compile(rb"[\w.:=/+-]{1,128}")


class Gateway:
    """The ASGI app. It calls direct routes itself, and hands the others to `framework`.

    `error_bodies` maps the start of a path to the form of its errors; the first that matches is used.
    """

    def __init__(self, framework: Framework, error_bodies: ErrorBodies, services: Services) -> None:
        self.services = services
        self._framework = framework
        self._error_bodies = error_bodies
        self._guards = Guards(services.settings)
        self._routes = RouteTable(cast(list[Route], framework.routes), services.settings.root_path)
        self._id_prefix = secrets.token_hex(6).encode()
        self._counter = itertools.count(1)
        # A URL for each model in use. Making one anew adds 2 µs to a prediction.
        self.shortcut = lru_cache(maxsize=16_384)(self._shortcut)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = perf_counter()
        call = Call(scope, scope["headers"], receive, self.services)
        scope[prefix.SCOPE_KEY] = prefix.prefix_of(call.headers, self.services.settings)
        sender = _ResponseSender(send, self._request_id(call), scope[prefix.SCOPE_KEY])
        method = scope["method"]
        path = call.path = scope["path"] = self._routes.own_path(method, scope["path"])
        route, parameters = self._routes.match(method, path)
        failure: FitlineError | None = None
        try:
            if route is None and path == self._routes.root_path:
                # The console's addresses are relative, so they need the final slash.
                return await RedirectResponse("/")(scope, receive, sender.send)
            self._guards.check(method, call, route.access if route else "predict")
            if route is None:
                raise self._routes.no_route(method, path)
            if route.is_direct:
                await (await route.answer(call, parameters))(scope, receive, sender.send)
            else:
                scope[SCOPE_KEY] = call
                await self._framework(scope, receive, sender.send)
        except ClientDisconnect:
            pass
        except asyncio.CancelledError:
            detail = "The service is shutting down, and could not finish this request in time. Send it again."
            failure = UnavailableError("shutting_down", detail)
            await self._send_error(failure, scope, receive, sender)
            raise
        except Exception as error:
            failure = problems.as_fitline_error(error, sender.request_id)
            await call.close()  # So that a client that is refused finds its files gone and its slots free.
            await self._send_error(failure, scope, receive, sender)
        finally:
            status = sender.status or _CLIENT_LEFT
            self._record(scope, route, sender.request_id, status, perf_counter() - started, call.key_label, failure)
            del failure  # Its traceback refers to this frame, and the cycle would keep the request's body alive.
            await call.close()

    def refusal(self, error: FitlineError) -> Response:
        """The last answer on a connection whose request could not be read, counted and logged like any other."""
        response = self._direct_error(error, {"method": "", "path": ""}, None, self._new_request_id(), 0, None)
        response.headers["Connection"] = "close"
        return response

    def _shortcut(self, url: bytes) -> Shortcut | None:
        """For a POST to this URL, a function that answers it without a task or ASGI, if its route has a shortcut."""
        if not _NEEDS_NO_DECODING.fullmatch(url):
            return None
        raw_path, _, query_string = url.partition(b"?")
        path = self._routes.own_path("POST", raw_path.decode())
        route, parameters = self._routes.match("POST", path)
        if route is None or route.shortcut is None:
            return None
        try:
            respond = partial(route.shortcut, *parameters.values(), *route.options(query_string).values())
        except FitlineError:
            return None
        scope = {"method": "POST", "path": path, "query_string": query_string}
        services = self.services

        def answer(headers: RawHeaders, body: bytes) -> Response | None:
            started = perf_counter()
            call = Call(scope, headers, empty_receive, services)
            try:
                # An answer to a page needs the CORS middleware.
                if b"origin" in call.headers or not is_plain(call):
                    return None
                self._guards.check("POST", call, route.access)
                response = respond(call, body)
            except FitlineError:  # Refusals have one order of precedence, which is ASGI's.
                return None
            except Exception as bug:
                request_id = self._request_id(call)
                failure = problems.as_fitline_error(bug, request_id)
                return self._direct_error(failure, scope, route, request_id, perf_counter() - started, call.key_label)
            if response is not None:
                request_id = self._request_id(call)
                response.raw_headers.append((b"x-request-id", request_id))
                self._record(scope, route, request_id, response.status_code, perf_counter() - started, call.key_label)
            return response

        return answer

    def _request_id(self, call: Call) -> bytes:
        given = call.headers.get(b"x-request-id")
        return given if given and _FIT_FOR_A_LOG.fullmatch(given) else self._new_request_id()

    def _new_request_id(self) -> bytes:
        return b"%b-%x" % (self._id_prefix, next(self._counter))

    def _error_response(self, error: FitlineError, path: str, request_id: bytes) -> Response:
        render = next(body for start, body in self._error_bodies.items() if path.startswith(start))
        response = render(problems.describe(error, request_id))
        response.headers.update(problems.headers_of(error))
        return response

    def _direct_error(
        self,
        error: FitlineError,
        scope: Scope,
        route: Route | None,
        request_id: bytes,
        seconds: float,
        key_label: str | None,
    ) -> Response:
        """An error's answer for the connection itself to write, counted and logged."""
        response = self._error_response(error, scope["path"], request_id)
        response.headers["X-Request-ID"] = request_id.decode()
        self._record(scope, route, request_id, response.status_code, seconds, key_label, error)
        return response

    async def _send_error(self, error: FitlineError, scope: Scope, receive: Receive, sender: "_ResponseSender") -> None:
        if sender.status is None:  # Otherwise the answer has begun, and can only be broken off.
            response = self._error_response(error, scope["path"], sender.request_id)
            await response(scope, receive, sender.send)

    def _record(
        self,
        scope: Scope,
        route: Route | None,
        request_id: bytes,
        status: int,
        seconds: float,
        key_label: str | None,
        error: FitlineError | None = None,
    ) -> None:
        """Count a request that has ended, and write its log line."""
        self.services.metrics.count_request(route.label if route else "other other", status, seconds)
        bug = error.__cause__ if error and error.code == problems.INTERNAL_ERROR else None
        if status >= 500 or bug:
            level = logging.ERROR
        elif status < 400 and route and route.access != "full":
            level = logging.DEBUG  # A line costs more than a prediction does.
        else:
            level = logging.INFO
        if log.isEnabledFor(level):
            fields = {
                "method": scope["method"],
                "path": scope["path"][:200],
                "status": status,
                **({"code": error.code} if error else {}),
                **({"by": key_label} if key_label else {}),
                "ms": round(seconds * 1000, 2),
                "request_id": request_id.decode(),
            }
            log.log(level, "request", extra=fields, exc_info=bug)


class _ResponseSender:
    """Adds the request id to an answer and the path prefix to its Location. `status` is None until it has begun."""

    status: int | None = None

    def __init__(self, send: Send, request_id: bytes, prefix: str) -> None:
        self._send = send
        self.request_id = request_id
        self._prefix = prefix

    def send(self, message: Message) -> Awaitable[None]:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            message["headers"] = [*message["headers"], (b"x-request-id", self.request_id)]
            if self._prefix:
                message["headers"] = [
                    (name, self._prefix.encode() + value if name == b"location" else value)
                    for name, value in message["headers"]
                ]
        return self._send(message)
