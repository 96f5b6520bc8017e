"""Which files of a folder hold its table, as Spark, Hive, Dask and pandas write them."""

import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote

from fitline.errors import InvalidError, Notice, quoted
from fitline.tables.external import stores
from fitline.tables.external.roots import Roots, is_local, outside, resolved

# Parquet's suffixes or Spark's file counter, perhaps with the codec after them; or none, as Hive and Trino have it.
_is_data = re.compile(
    r".*(?:\.(?:parquet|parq|pq|pqt)|[.-]c\d{3,})(?:\.(?:snappy|gzip|zstd|lz4|brotli))?|[^.$]*", re.IGNORECASE
).fullmatch
_is_remark = re.compile(r"readme|licen[cs]e|notice|manifest", re.IGNORECASE).fullmatch
_LOG_FOLDERS = ("_delta_log", ".hoodie")
_is_iceberg_log = re.compile(r".*\.metadata\.json(?:\.gz)?").fullmatch
# Hadoop's mark for a folder in an object store.
_FOLDER_MARK = "_$folder$"
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def list_files(address: str, roots: Roots) -> tuple[str, list[str], list[Notice]]:
    """The folder, and its files' names from there in the order of their rows: part-2 before part-10."""
    with stores.explaining("The uri", _nothing_there):
        kind = stores.status(address).kind
        _check_parents(address, roots, set())
        if kind == "file":
            folder, _, name = address.rpartition("/")
            return folder, [name], []
        if kind != "directory":
            raise _nothing_there()
        taken = dict(_walk(address, roots))
    names = sorted((name for name in taken if taken[name]), key=_in_natural_order)
    skipped = sorted(name for name in taken if not taken[name])
    passed_over = f"{len(skipped):,} of its entries, first {quoted(skipped[0], 200)}" if skipped else ""
    if not names:
        others = f" It has other things: {passed_over}." if skipped else ""
        raise InvalidError("empty_table", f"The folder holds no Parquet file.{others}")
    causes = "they are empty, are not named as Parquet, or link to what is in it."
    message = f"The folder was read without {passed_over}: {causes}"
    return address, names, [Notice(code="files_skipped", message=message)] if skipped else []


def folder_values(name: str) -> dict[str, str | None]:
    """The columns that a file's folders give it, as in `year=2024/city=Oslo/part-0.parquet`."""
    pairs = (folder.partition("=") for folder in name.split("/")[:-1])
    return {unquote(key): None if value == _NO_VALUE else unquote(value) for key, sign, value in pairs if key and sign}


def _walk(top: str, roots: Roots) -> Iterator[tuple[str, bool]]:
    """Each name, and whether it is taken. Links come last, so that a file which has its own name counts once, by it."""
    seen = set[str]()
    parents = set[str]()
    waiting = deque([("", top, "directory")])
    while waiting:
        name, address, kind = waiting.popleft()
        if kind == "link" and is_local(address):
            address = resolved(address)
            if not roots.hold(address):
                raise outside(f"The link {quoted(name, 200)} leads outside")
            with stores.explaining(f"The link {quoted(name, 200)}", lambda: _broken(name)):  # noqa: B023
                target = stores.status(address)
            kind = "empty" if target.kind == "file" and not target.size else target.kind
            _check_parents(address, roots, parents)
        base = name.rpartition("/")[2]
        if address in seen or not (kind == "directory" or (kind == "file" and _is_data(base) and not _is_remark(base))):
            yield name, False
            continue
        seen.add(address)
        if kind == "file":
            yield name, True
            continue
        for entry, entry_kind in _visible(address):
            place = waiting.append if entry_kind == "link" else waiting.appendleft
            place((f"{name}/{entry}".lstrip("/"), f"{address.removesuffix('/')}/{entry}", entry_kind))


def _visible(folder: str) -> Iterator[tuple[str, str]]:
    for name, kind in sorted(stores.entries(folder).items()):
        if name in _LOG_FOLDERS or _is_iceberg_log(name):
            raise _not_plain(quoted(name))
        if name.endswith(_FOLDER_MARK):
            continue
        if not name.startswith((".", "_")) or (kind == "directory" and re.match(r"_.*=", name)):
            if re.search(r"[\ud800-\udfff]", name):
                raise InvalidError("invalid_uri", f"The name {name!a} in the folder is not UTF-8. Rename it.")
            yield name, kind


def _check_parents(address: str, roots: Roots, checked: set[str]) -> None:
    """Refuses what lies inside a table that has a log. Nothing above the roots is looked at."""
    folder, _, name = address.rpartition("/")
    while name and roots.hold(folder) and f"{folder}/{name}" not in checked:
        checked.add(f"{folder}/{name}")
        logs = [log for log in _LOG_FOLDERS if _is_folder(f"{folder}/{log}")]
        if name == "data" and _is_folder(f"{folder}/metadata"):
            logs += filter(_is_iceberg_log, sorted(stores.entries(f"{folder}/metadata")))
        if logs:
            raise _not_plain(f"In a folder above the files, {quoted(logs[0])}")
        folder, _, name = folder.rpartition("/")


def _is_folder(address: str) -> bool:
    # Credentials often reach no further than the folder that is registered.
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
        return stores.status(address).kind == "directory"
    return False


def _not_plain(log: str) -> InvalidError:
    detail = f"{log} shows a Delta, Hudi or Iceberg table, whose files hold deleted and outdated rows too."
    return InvalidError("unsupported_format", f"{detail} Write the table out as plain Parquet.")


def _in_natural_order(name: str) -> tuple[list[str | int], str]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", name))], name


def _nothing_there() -> InvalidError:
    detail = "No file or folder is at that uri. Patterns such as *.parquet are not expanded: give the folder."
    return InvalidError("files_not_found", detail)


def _broken(name: str) -> InvalidError:
    return InvalidError("files_not_found", f"The link {quoted(name, 200)} leads nowhere.")
