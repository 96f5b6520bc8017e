"""HTTP: addresses, keys, and failures as the package's errors."""

import re
import secrets
import ssl
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel, ValidationError

from fitline.client.retries import Backoff
from fitline.errors import FitlineError, InvalidError, UnavailableError, quoted
from fitline.schemas.problems import Failure
from fitline.schemas.resources import Stored

R = TypeVar("R", bound=BaseModel)
Reference = Stored | str

_CONNECT_SECONDS = 10
_IDEMPOTENCY_KEY = re.compile(r"[!-~]([ -~]*[!-~])?")
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1")


class Connection:
    def __init__(
        self,
        url: str,
        api_key: str | None,
        timeout: float | None,
        transport: httpx.BaseTransport | None,
        retry_seconds: float,
        worded: Callable[[FitlineError], FitlineError],
    ) -> None:
        self._base = _base_url(url)
        self._retry_seconds = retry_seconds
        self._worded = worded
        self._was_reached = False
        # Without any password, since messages show it.
        self.url = str(self._base.copy_with(username=None, password=None)).rstrip("/")
        self._prefix = self._base.raw_path.rstrip(b"/")
        self._http = httpx.Client(
            headers=_authorization(api_key),
            timeout=httpx.Timeout(timeout, connect=min(timeout or _CONNECT_SECONDS, _CONNECT_SECONDS)),
            transport=transport,
            # Loading the certificates takes 20 ms. Plain HTTP needs none, and gets a context that trusts nobody.
            verify=self._base.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            # A proxy from the environment would take loopback to mean its own machine.
            trust_env=self._base.scheme == "https" or not _LOOPBACK.fullmatch(self._base.host),
        )
        # Scripts and notebooks rarely close a client.
        self.close = weakref.finalize(self, self._http.close)

    def send(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any] | None = None,
        content: bytes | Iterable[bytes] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> httpx.Response:
        """A parameter that is None is left out. Anything but success is raised."""
        response = self._exchange(method, path, query, content, headers)
        if not response.is_success:
            raise self._refusal(response)
        return response

    @contextmanager
    def streaming(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any],
        content: bytes | Iterable[bytes] | None,
        headers: Mapping[str, str],
    ) -> Iterator[httpx.Response]:
        """An answer that is read within the block. One that breaks off is raised, as is anything but success."""
        with (
            self._explained(),
            self._http.stream(method, self._url_of(path, query), content=content, headers=headers) as response,
        ):
            if not response.is_success:
                response.read()
                raise self._refusal(response)
            yield response

    def store(
        self,
        path: str,
        query: Mapping[str, Any] | None = None,
        content: bytes | Iterable[bytes] | None = None,
        headers: Mapping[str, str] | None = None,
        key: str | None = None,
    ) -> httpx.Response:
        """POST something under an Idempotency-Key, which makes it safe to send again after a failure that may pass."""
        if key is not None and not _IDEMPOTENCY_KEY.fullmatch(key):
            raise InvalidError("invalid_request", "An idempotency key is printable ASCII, with no space at either end.")
        headers = {**(headers or {}), "Idempotency-Key": key or secrets.token_hex(16)}
        # An iterator's chunks are gone once they are sent.
        backoff = Backoff(0 if isinstance(content, Iterator) else self._retry_seconds)
        while True:
            try:
                response = self._exchange("POST", path, query, content, headers)
            except UnavailableError as error:
                if not self._was_reached:  # Most likely the address is wrong, which waiting does not cure.
                    raise
                backoff.wait_after(error)
                continue
            if response.is_success:
                return response
            backoff.wait_after(self._refusal(response), response.headers.get("retry-after", ""))

    def _exchange(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any] | None,
        content: bytes | Iterable[bytes] | None,
        headers: Mapping[str, str] | None,
    ) -> httpx.Response:
        with self._explained():
            return self._http.request(method, self._url_of(path, query or {}), content=content, headers=headers)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            detail = f"Cannot reach {self.url}: {error}. Check the address, or start a service with `fitline serve`."
            raise UnavailableError("unreachable", detail) from error
        except httpx.RequestError as error:
            self._was_reached = True
            raise UnavailableError("no_answer", f"No answer came from {self.url}: {error}") from error
        self._was_reached = True

    def get(self, kind: type[R], path: str, **query: Any) -> R:
        return self.read(kind, self.send("GET", path, query))

    def read(self, kind: type[R], response: httpx.Response) -> R:
        try:
            return _parse(kind, response.content)
        except ValidationError as error:
            detail = f"The answer from {self.url} is no {kind.__name__}. Is it fitline, and is this client as new?"
            raise FitlineError("unexpected_answer", detail) from error

    def _url_of(self, path: str, query: Mapping[str, Any]) -> httpx.URL:
        query = {name: value for name, value in query.items() if value is not None}
        try:
            target = f"{path}?{httpx.QueryParams(query)}" if query else path
            return self._base.copy_with(raw_path=self._prefix + target.encode())
        except (UnicodeError, httpx.InvalidURL):
            raise InvalidError("invalid_text", "A name or an option is not valid text, or is far too long.") from None

    def _refusal(self, response: httpx.Response) -> FitlineError:
        try:
            return self._worded(_parse(Failure, response.content).as_error())
        except ValidationError:
            # From a proxy, or from another program on that port.
            said = f"It points to {response.headers['location']}" if response.has_redirect_location else ""
            detail = f"{self.url} answered {response.status_code} {response.reason_phrase}, and not as fitline does. "
            detail += said or quoted(response.text, 200)
            return Failure(status=response.status_code, code="unexpected_answer", detail=detail).as_error()


def _parse(kind: type[R], document: bytes) -> R:
    """Fields that a newer service adds are kept, even in the types that refuse them in a request."""
    return kind.model_validate_json(document, extra="allow")


def id_of(reference: Reference) -> str:
    return reference.id if isinstance(reference, Stored) else reference


def segment(reference: Reference) -> str:
    """An id or a name as one step of a path."""
    text = id_of(reference)
    # Even when quoted, these would lead to another route.
    if text in ("", ".", "..") or "/" in text:
        raise InvalidError("invalid_name", f"{quoted(text)} is neither an id nor a name.")
    return quote(text, safe="", errors="replace")


def _base_url(url: str) -> httpx.URL:
    try:
        base = httpx.URL(url if "://" in url else f"http://{url}")
        if base.scheme in ("http", "https") and base.host and (base.port or 0) < 65_536 and not base.query:
            return base
    except (httpx.InvalidURL, UnicodeError):
        pass
    raise InvalidError("invalid_url", "The service's URL is not one such as http://localhost:8000.")


def _authorization(api_key: str | None) -> dict[str, str]:
    if not (key := (api_key or "").strip()):
        return {}
    # httpx would refuse it too, but with the key in its message.
    if not (key.isascii() and key.isprintable()):
        raise InvalidError("invalid_key", "The key holds a line break or a character that is not ASCII.")
    return {"Authorization": f"Bearer {key}"}
