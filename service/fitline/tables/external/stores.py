"""The disk and fsspec's stores, behind the few things that are asked of them. Names are never expanded as patterns."""

import errno
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import pyarrow as pa

from fitline.errors import FitlineError, InvalidError, UnavailableError
from fitline.tables.external.roots import is_local
from fitline.tables.formats.logical_types import unsupported

# The names under which stores say that an object has been written again.
_VERSION_FIELDS = ("ETag", "etag", "generation", "LastModified", "last_modified", "Last-Modified", "mtime", "modify")


class Status(NamedTuple):
    """`version` changes whenever the content may have. It is empty where the store cannot tell."""

    kind: str
    size: int
    version: str


def status(address: str) -> Status:
    """`kind` is `file`, `directory` or something else."""
    if is_local(address):
        return _local_status(os.lstat(address))
    store, path = _remote(address)
    info = store.info(path)
    # Hadoop and some consoles mark a folder with an empty object of the same name.
    if info["type"] == "file" and not info.get("size") and entries(address):
        return Status("directory", 0, "")
    version = " ".join(str(info[field]) for field in _VERSION_FIELDS if info.get(field))
    return Status(info["type"], info.get("size") or 0, version)


def open_file(address: str) -> tuple[pa.NativeFile, Status]:
    """Takes a resolved address."""
    found = status(address)
    if found.kind != "file":
        raise FileNotFoundError(address)
    if not is_local(address):
        store, path = _remote(address)
        return pa.PythonFile(store.open(path, "rb", cache_type="none"), "r"), found
    file = pa.OSFile(os.fsencode(address))
    opened = os.fstat(file.fileno())
    # A link may have been put on the way since the address was resolved.
    if os.path.realpath(address) != address or not os.path.samestat(opened, os.lstat(address)):
        file.close()
        raise FileNotFoundError(address)
    return file, _local_status(opened)


def entries(address: str) -> dict[str, str]:
    """The kind of each thing in a folder, by name. A file of no bytes is `empty`."""
    if is_local(address):
        with os.scandir(address) as found:
            statuses = {entry.name: _local_status(entry.stat(follow_symlinks=False)) for entry in found}
        return {name: _listed_kind(each.kind, each.size) for name, each in statuses.items()}
    store, path = _remote(address)
    start = f"{path.rstrip('/')}/"
    listed = [
        (info["name"].rstrip("/"), _listed_kind(info["type"], info.get("size"))) for info in store.ls(path, detail=True)
    ]
    # An object store may hold a marker with a folder's own name, and the folder wins.
    listed.sort(key=lambda entry: entry[1] == "directory")
    return {name.removeprefix(start): kind for name, kind in listed if name.startswith(start)}


@contextmanager
def explaining(what: str, absent: Callable[[], FitlineError]) -> Iterator[None]:
    """A store's own words may hold a signed URL or a key, so only the kind of its error is passed on."""
    try:
        yield
    except (FitlineError, MemoryError):
        raise
    except (FileNotFoundError, NotADirectoryError):
        raise absent() from None
    except PermissionError:
        detail = f"{what} may not be read. Check the permissions and credentials of the service and of its workers."
        raise InvalidError("access_denied", detail) from None
    except pa.ArrowNotImplementedError as error:
        raise unsupported(what, error) from None
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENAMETOOLONG, errno.ELOOP):
            raise absent() from None
        if isinstance(error, pa.ArrowException) or _is_from_parquet(error):
            detail = f"{what} is not valid Parquet, or is cut short: {str(error)[:200].strip()}"
            raise InvalidError("malformed_table", detail) from None
        detail = f"{what} cannot be read ({type(error).__name__}). Check that its store is up, and the credentials."
        raise UnavailableError("files_unavailable", detail) from None


def _is_from_parquet(error: Exception) -> bool:
    """Parquet's reader reports damage as a bare OSError, which no Python code of a store has raised."""
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    is_from_arrow = trace is not None and trace.tb_frame.f_code.co_filename.endswith(".pxi")
    return type(error) is OSError and error.errno is None and is_from_arrow


def _listed_kind(kind: str, size: int | None) -> str:
    return "empty" if kind == "file" and size == 0 else kind


def _local_status(found: os.stat_result) -> Status:
    kinds = {stat.S_IFREG: "file", stat.S_IFDIR: "directory", stat.S_IFLNK: "link"}
    # A program can set the time of modification back, but not that of the last change.
    version = f"{found.st_ino} {found.st_mtime_ns} {found.st_ctime_ns}"
    return Status(kinds.get(stat.S_IFMT(found.st_mode), "other"), found.st_size, version)


def _remote(address: str) -> tuple[Any, str]:
    import fsspec  # Slow to load, and needed for URLs alone.

    scheme = address.partition("://")[0]
    try:
        fsspec.get_filesystem_class(scheme)
    except (ImportError, ValueError) as error:
        raise InvalidError("unknown_store", f"{scheme}:// cannot be read here: {error}") from None
    store, path = fsspec.url_to_fs(address)
    store.invalidate_cache()
    return store, path
