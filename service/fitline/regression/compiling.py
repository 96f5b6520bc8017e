"""Numba's compiler, with a cache of machine code that can never fail a fit."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, ClassVar, TypeVar, cast

import numba
from numba.core import caching

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function, **options: Any) -> Function:
    """`numba.njit(cache=True)`, except that it works on a read-only or full disk, and for a user with no home."""
    dispatcher = numba.njit(function, nogil=True, error_model="numpy", **options)
    with suppress(RuntimeError):  # No folder will do, so each process compiles for itself.
        dispatcher._cache = _OptionalCache(function)
    return cast(Function, dispatcher)


class _ReadOnlyLocator(caching.UserProvidedCacheLocator):  # type: ignore[misc]
    """NUMBA_CACHE_DIR even where it cannot be written to, as in an image that was built with the code compiled."""

    def ensure_cache_path(self) -> None:
        pass


class _Locating(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes: ClassVar = [*caching.CacheImpl._locator_classes, _ReadOnlyLocator]


class _OptionalCache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _Locating

    def _guard_against_spurious_io_errors(self) -> suppress:
        """Numba loads and saves within this. What cannot be loaded is compiled."""
        return suppress(OSError)
