"""joblib's Dask back end, for `--scheduler`."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

from distributed import Client, KilledWorker
from joblib._dask import DaskDistributedBackend

from som_ros.core.errors import SomError

_CONNECT_TIMEOUT = 10  # s
_TURN = threading.Lock()


class _Backend(DaskDistributedBackend):  # type: ignore[misc]
    def effective_n_jobs(self, n_jobs: int) -> int:
        """Never 1, for which joblib would do the work here, nor 0, as workers may still be to come."""
        return 2

    def submit(self, func: Any, callback: Any = None) -> Any:
        """joblib does not hear of a task whose worker died, and would wait for ever."""
        future = super().submit(func, callback)
        future.add_done_callback(lambda done: done.exception() and callback(done.exception()))
        return future


@contextmanager
def cluster_at(address: str) -> Iterator[DaskDistributedBackend]:
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SomError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        try:
            yield _Backend(client=client)
        except KilledWorker:
            raise SomError(f"a task killed the workers of {address}, perhaps for lack of memory") from None
        except CancelledError:
            raise SomError(f"the Dask scheduler at {address} dropped the work") from None


def alone(function: Callable[..., Any], *arguments: Any) -> Any:
    """A worker may have many threads, but Dr.Jit keeps one state for its whole process."""
    with _TURN:
        return function(*arguments)
