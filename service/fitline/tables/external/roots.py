"""Where external files may lie. No refusal repeats an address, since that may hold a credential."""

import os
import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import unquote

from fitline.errors import InvalidError

_URL = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]*)://([^/]*)(.*)", re.DOTALL)
# These write a container's name where other URLs write a user's.
_CONTAINER_SCHEMES = ("abfs", "abfss")


@dataclass(frozen=True)
class Roots:
    """The folders and URLs of FITLINE_DATA_ROOTS, resolved."""

    addresses: tuple[str, ...] = ()

    @classmethod
    def of(cls, addresses: Iterable[str]) -> "Roots":
        return cls(tuple(map(resolved, addresses)))

    def hold(self, address: str) -> bool:
        """Takes a resolved address."""
        return any(f"{address}/".startswith(f"{root.removesuffix('/')}/") for root in self.addresses)

    def admit(self, uri: str) -> str:
        """The resolved address. Outside the roots, the refusal is the same whether or not anything is there."""
        if not self.addresses:
            raise outside("This service reads no external files. List the folders or URLs that it may read in")
        address = resolved(uri)
        if not self.hold(address):
            raise outside("With its links and `..` resolved, the uri is not at or under one of")
        return address


@dataclass(frozen=True)
class Reach:
    """What a service may use beyond its data folder: the roots, and the Dask scheduler whose workers read them."""

    roots: Roots = Roots()
    scheduler: str | None = None


NOWHERE = Reach()


def outside(cause: str) -> InvalidError:
    return InvalidError("outside_data_roots", f"{cause} FITLINE_DATA_ROOTS.")


def is_local(address: str) -> bool:
    return address.startswith("/")


def resolved(uri: str) -> str:
    """The one spelling of what a path or URL names: an absolute path without links, or a URL without dot segments."""
    url = _URL.fullmatch(uri)
    if "\0" in unquote(uri) or (url and re.search(r"[\0-\x1f]", uri)):
        raise _invalid("holds a control character")
    if "://" in uri and (url is None or "::" in url[3] or "::" in re.sub(r"^\[[^]]*]", "", url[2])):
        raise _invalid("is neither a path nor one plain URL. Chained URLs are not followed")
    if url is None:
        return os.path.realpath(uri)
    scheme, host, path = url[1].lower(), url[2], url[3]
    if scheme in ("file", "local"):
        if host not in ("", "localhost"):
            raise _invalid("names a host. A file's URL has three slashes, as in file:///data")
        return os.path.realpath(unquote(path) or "/")
    user = host.rpartition("@")[0]
    if re.search(r"[?#]", uri) or (user and (":" in user or scheme not in _CONTAINER_SCHEMES)):
        raise _invalid("holds a login, a query or a fragment. Credentials belong in the service's environment")
    path = posixpath.normpath("/" + path.lstrip("/")).removesuffix("/")
    if _hides_dots(f"{host}{path}"):
        raise _invalid("holds an encoded `..`")
    return f"{scheme}://{host}{path}"


def _hides_dots(path: str) -> bool:
    """Whether a store could climb out of a folder, however often it decodes and whatever it takes for a separator."""
    for _ in range(8):
        path, encoded = unquote(path), path
        if path == encoded:
            return ".." in re.split(r"[/\\;]", path)
    return True


def _invalid(cause: str) -> InvalidError:
    return InvalidError("invalid_uri", f"The address {cause}.")
