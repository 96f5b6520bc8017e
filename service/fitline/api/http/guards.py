"""Who may ask what: keys, origins and hosts."""

import ipaddress
import re
from collections.abc import Mapping
from functools import lru_cache
from hmac import compare_digest
from typing import Literal

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from fitline.api.http.call import Call
from fitline.api.http.problems import HttpError
from fitline.errors import quoted
from fitline.settings import Settings

Access = Literal["public", "predict", "metrics", "full"]

# A route needs the full key unless its `openapi_extra` holds one of these.
PUBLIC = {"x-access": "public"}
PREDICT_KEY = {"x-access": "predict"}
METRICS_KEY = {"x-access": "metrics"}

_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
_ONLY = {"predict": "predicts and reads models", "metrics": "reads /metrics"}
_SEND_FULL_KEY = "Send FITLINE_API_KEY, or a key with the role admin."


class Guards:
    """The checks that every request passes before its route sees it."""

    def __init__(self, settings: Settings) -> None:
        self._keys = [(key.secret.get_secret_value().encode(), key.label, key.role) for key in settings.all_keys()]
        self._origins = {origin.encode() for origin in settings.allowed_origins}
        self._hosts = frozenset(_host_name(host) for host in (settings.host, *settings.allowed_hosts))

    def check(self, method: str, call: Call, access: Access) -> None:
        """Refuse the call, or let it pass. Either way it gets the label of its key."""
        headers = call.headers
        if not self._keys:
            _check_host(headers.get(b"host", b"localhost"), self._hosts)
        elif access != "public":
            self._check_key(call, access)
        if b"origin" in headers and method not in _SAFE_METHODS:
            self._check_origin(headers)

    def _check_key(self, call: Call, access: Access) -> None:
        scheme, _, key = call.headers.get(b"authorization", b"").partition(b" ")
        key = key.strip()
        if scheme.lower() != b"bearer" or not key:
            raise HttpError(401, "unauthorized", "This service needs a key. Send `Authorization: Bearer KEY`.")
        for secret, label, role in self._keys:
            if compare_digest(key, secret):
                call.key_label = label
                call.has_full_key = role == "admin"
                if role in ("admin", access):
                    return
                detail = f"This key only {_ONLY[role]}. {_SEND_FULL_KEY}"
                raise HttpError(403, "forbidden", detail)
        raise HttpError(401, "unauthorized", "The key is not this service's (FITLINE_API_KEY or FITLINE_KEYS).")

    def _check_origin(self, headers: Mapping[bytes, bytes]) -> None:
        origin = headers[b"origin"].lower()
        # Pages cannot set Sec-Fetch-Site, and it holds behind a proxy that rewrites Host. Plain HTTP goes without it.
        if site := headers.get(b"sec-fetch-site"):
            is_own = site == b"same-origin"
        else:
            is_own = origin.partition(b"://")[2] == headers.get(b"host", b"?").lower()
        if not (is_own or origin in self._origins or b"*" in self._origins):
            detail = f"Pages from {quoted(origin.decode('latin-1'))} may not use this service."
            raise HttpError(403, "origin_not_allowed", f"{detail} To allow them, set FITLINE_ALLOWED_ORIGINS.")


def require_full_key(call: Call, action: str) -> None:
    """For an option that needs more than its route does."""
    if not call.has_full_key:
        raise HttpError(403, "forbidden", f"This key may not {action}. {_SEND_FULL_KEY}")


def with_cors(app: ASGIApp, settings: Settings) -> ASGIApp:
    """Lets pages from the allowed origins read answers, refusals included."""
    if not settings.allowed_origins:
        return app
    exposed = ["Location", "Retry-After", "X-Model-ID", "X-Request-ID", "X-Warnings"]
    return CORSMiddleware(
        app, settings.allowed_origins, ["*"], ["*"], allow_private_network=True, expose_headers=exposed
    )


@lru_cache(maxsize=64)
def _check_host(header: bytes, allowed: frozenset[str]) -> None:
    """Stop DNS rebinding, in which a site points a name of its own at this service. An address is no such name."""
    name = _host_name(header.decode("latin-1"))
    if not (name in allowed or "*" in allowed or name.rpartition(".")[2] == "localhost" or _is_address(name)):
        detail = f"The host {quoted(name)} is not expected. Add it to FITLINE_ALLOWED_HOSTS, or set FITLINE_API_KEY."
        raise HttpError(403, "host_not_allowed", detail)


def _host_name(host: str) -> str:
    return re.sub(r":\d*\Z", "", host.lower()).strip("[]").removesuffix(".")


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
