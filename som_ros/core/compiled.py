"""Functions that numba compiles, and that are kept on disk."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, update_wrapper
from operator import attrgetter
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function of numbers, tuples and arrays on its first call. It divides by zero as NumPy does.

    It may read constants, and call `math`, NumPy and other kernels. numba cannot load one that calls itself.
    """
    return cast(Function, Kernel(function))


class Kernel:
    """Stands for numba's dispatcher, so that a node which calls no kernel is spared numba's 60 MB."""

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self.py_func = function

    __call__: Any = property(attrgetter("dispatcher"))  # A method would add a Python frame to each call.

    @property
    def signatures(self) -> list[Any]:
        """The argument types for which this process has compiled or loaded it."""
        return list(getattr(self.dispatcher, "signatures", ()))  # None under NUMBA_DISABLE_JIT.

    @property
    def _numba_type_(self) -> Any:
        """numba asks for this when another kernel calls this one."""
        return self.dispatcher._numba_type_

    @cached_property
    def dispatcher(self) -> Any:
        from som_ros.core.kernel_cache import dispatcher_for

        return dispatcher_for(self.py_func)
