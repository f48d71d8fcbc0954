"""numba's compiler, with a cache of our own.

numba's cache misses changes in the files that a function imports from, ignores a read-only folder, fails if
no folder is writable, and can hand old code to one process while another compiles.
"""

from __future__ import annotations

import hashlib
import pickle
import sys
import zlib
from collections.abc import Callable, Iterator
from enum import Enum, EnumMeta
from functools import cache
from numbers import Number
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from llvmlite import binding as llvm
from numba.core import config, serialize, sigutils
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime.nrt import rtsys

from som_ros.core import kernel_files

_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "_nrt": True,  # Left out, it is inherited from whichever kernel calls this one first.
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    # Sums may be reordered and divisions turned into products, but NaN and infinity keep their meaning.
    "fastmath": {"contract", "reassoc", "arcp", "nsz"},
}
_LIBRARIES = (np, numba)
_Library = tuple[str, str, tuple[bytes, bytes]]  # Its name, its kind, the machine code and the bitcode.
_LAYOUT = 2  # of what `_packed` stores. It is part of each file's name.


def dispatcher_for(function: Callable[..., Any]) -> Any:
    dispatcher: Any = numba.njit(**_OPTIONS)(function)
    dispatcher._cache = _Cache(dispatcher)
    return dispatcher


class _Cache(NullCache):
    """Names machine code by everything that went into it, so a file's date and place do not matter."""

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Not the context's `refresh`, as in numba's cache: that imports the whole compiler, which has 7 MB.
        rtsys.initialize(target_context)
        stored = kernel_files.read(self._name(sig))
        if stored is None:
            kernel_files.announce_compiling()
            return None
        return _rebuilt(target_context, *pickle.loads(stored))

    def save_overload(self, sig: Any, cres: Any) -> None:
        # Code that holds an address, as that of a large constant array, is right in this process alone.
        if not cres.library.has_dynamic_globals:
            kernel_files.write(self._name(sig), serialize.dumps(_packed(*cres._reduce())))  # type: ignore[no-untyped-call]

    def _name(self, signature: Any) -> str:
        processor = self._dispatcher.targetctx.codegen().magic_tuple()
        versions = _LAYOUT, sys.implementation.cache_tag, *(library.__version__ for library in _LIBRARIES)
        settings = self._dispatcher.targetoptions, bool(vars(config)["BOUNDSCHECK"]), int(vars(config)["OPT"])
        arguments = tuple(sigutils.normalize_signature(signature)[0])  # type: ignore[no-untyped-call]
        facts = list(_facts((processor, versions, settings, arguments, self._dispatcher), (), set()))
        return f"{self._dispatcher.__name__}-{hashlib.sha256(repr(facts).encode()).hexdigest()[:32]}"


def _packed(library: _Library, *rest: Any) -> tuple[Any, ...]:
    """numba's parts of a kernel, with less for a node to hold: the bitcode compressed, and no listing."""
    name, kind, (machine_code, bitcode) = library
    *before, _listing, reload_init, environments = rest
    return (name, kind, (machine_code, zlib.compress(bitcode))), *before, "", reload_init, environments


def _rebuilt(context: Any, library: _Library, function: Any, *rest: Any) -> Any:
    """A stored kernel, whose LLVM bitcode is parsed only if a kernel that calls it has to be compiled.

    To run it, numba needs the machine code, and of the bitcode only the entry points' names. Parsing all
    would take half of the time that loading takes, and most of the memory.
    """
    name, kind, (machine_code, bitcode) = library
    entries = function.llvm_func_name, function.llvm_cpython_wrapper_name
    names_only = llvm.parse_assembly("".join(f'define void @"{e}"() {{ ret void }}\n' for e in entries))
    stored = name, kind, (machine_code, names_only.as_bitcode())
    result = CompileResult._rebuild(context, stored, function, *rest)  # type: ignore[no-untyped-call]
    result.library._get_module_for_linking = cache(lambda: llvm.parse_bitcode(zlib.decompress(bitcode)))
    return result


def _facts(value: Any, names: tuple[str, ...], seen: set[Any]) -> Iterator[object]:
    """What the compiler takes from a value, of which the code may read the attributes `names`."""
    parts: Any = ()
    if isinstance(function := getattr(value, "py_func", None), FunctionType):
        yield function.__module__, function.__qualname__, type(value).__name__  # Its kind of kernel.
        if function not in seen:
            seen.add(function)
            names = _names(function.__code__)
            cells = [cell.cell_contents for cell in function.__closure__ or ()]
            parts = function.__code__, function.__defaults__, cells, _chosen(function.__globals__, names)
    elif isinstance(value, CodeType):
        yield from _code_facts(value)
    elif isinstance(value, ModuleType):
        yield value.__name__
        if value not in _LIBRARIES and (value, names) not in seen:
            seen.add((value, names))
            parts = _chosen(vars(value), names)
    elif isinstance(value, Enum):
        parts = value.name, type(value)
    elif isinstance(value, EnumMeta):
        yield value.__module__, repr(dict(value.__members__))
    elif isinstance(value, type):
        yield value.__module__, value.__qualname__, getattr(value, "_fields", ())
        parts = getattr(value, "_field_defaults", {}).items()
    elif isinstance(value, numba.types.Type):
        yield str(value)
        parts = getattr(value, "instance_class", None), getattr(value, "types", ())
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.tobytes()
    elif isinstance(value, tuple | list):
        parts = type(value), len(value), *value
    elif isinstance(value, dict):
        parts = value.items()
    elif isinstance(value, set | frozenset):
        yield sorted(map(repr, value))
    elif isinstance(value, Number | np.generic | np.dtype | str | bytes):
        yield type(value), value
    else:
        yield getattr(value, "__name__", type(value))
    for part in parts:
        yield from _facts(part, names, seen)


@cache
def _code_facts(code: CodeType) -> tuple[object, ...]:
    """A helper is part of many kernels, and a restarted node waits for all their names."""
    parts = code.co_code, code.co_names, code.co_varnames, code.co_consts
    return tuple(fact for part in parts for fact in _facts(part, (), set()))


@cache
def _names(code: CodeType) -> tuple[str, ...]:
    """The globals and attributes that code reads, with those of its inner functions."""
    return sum((_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)), code.co_names)


def _chosen(namespace: dict[str, Any], names: tuple[str, ...]) -> list[tuple[str, Any]]:
    return [(name, namespace[name]) for name in names if name in namespace]
