"""Functions that numba compiles, and keeps on disk."""

from __future__ import annotations

import inspect
import sys
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import is_jitted

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered and divisions turned into products, but NaN and infinity keep their meaning.
_FAST_MATH = {"contract", "reassoc", "arcp", "nsz"}


def kernel(function: Function) -> Function:
    """Compile a function of numbers, tuples and arrays on its first call. It divides by zero as NumPy does."""
    # numba keys its cache by the function's name and its own file, but builds in what that file imports.
    function.__qualname__ += f"_{_imports_digest(function.__module__):08x}"
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": _FAST_MATH}
    return cast(Function, numba.njit(cache=True, **options)(function))


@cache
def _imports_digest(module: str) -> int:
    """Of the kernels, constants and enumerations that a module has before its first kernel."""
    digest = 0
    for name, value in sorted(vars(sys.modules[module]).items()):
        if is_jitted(value):
            source = Path(inspect.getfile(value.py_func)).read_bytes()
            digest = zlib.crc32(source, digest ^ _imports_digest(value.py_func.__module__))
        elif name.isupper() and isinstance(value, int | float | complex):
            digest = zlib.crc32(repr(value).encode(), digest)
        elif members := getattr(value, "__members__", None):
            digest = zlib.crc32(repr(dict(members)).encode(), digest)
    return digest
