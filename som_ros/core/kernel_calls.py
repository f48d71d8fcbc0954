"""What makes a kernel cheap to call."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, cast

import numpy as np
from numpy.typing import ArrayLike

from som_ros.core.compiled import Function, Kernel
from som_ros.core.geometry import Array

# numba compiles a kernel again for each constant that it is given, unless that is cast first.
plain_int = cast(Callable[[int], int], np.int64)


class _BareKernel(Kernel):
    _options: ClassVar[dict[str, bool]] = {"_nrt": False}

    @cached_property
    def dispatcher(self) -> Any:
        dispatcher = super().dispatcher
        getattr(dispatcher, "targetoptions", {}).update(self._options)
        return dispatcher


class _InlineKernel(_BareKernel):
    _options: ClassVar[dict[str, bool]] = {"_nrt": False, "forceinline": True}


def bare_kernel(function: Function) -> Function:
    """A kernel that allocates nothing, and so need not count references to its arrays at every call.

    It may call a kernel that allocates, but not one that returns a new array, which would never be freed.
    """
    return cast(Function, _BareKernel(function))


def inline_kernel(function: Function) -> Function:
    """A bare kernel that is compiled into its callers, for inner loops.

    A call passes each array as seven words or more, which can cost more than the work. It compiles slower.
    """
    return cast(Function, _InlineKernel(function))


def plain(values: ArrayLike, dtype: type = float) -> Array:
    """Contiguous and writable, as kernels are compiled for. `np.require` takes several times as long."""
    array: Array = np.ascontiguousarray(values, dtype)
    return array if array.flags.writeable else array.copy()
