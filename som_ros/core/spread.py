"""Independent tasks on this process, on several, or on a Dask cluster. Results keep the tasks' order."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from typing import Any

from som_ros.core.errors import SomError
from som_ros.core.progress import progress

Tasks = Sequence[tuple[Any, ...]]
Spread = Callable[[Callable[..., Any], Tasks], Iterator[Any]]
_TURN = threading.Lock()


def in_turn(function: Callable[..., Any], tasks: Tasks) -> Iterator[Any]:
    return (function(*task) for task in tasks)


def spread_over(jobs: int | None, scheduler: str | None) -> Spread:
    """`jobs` local processes, by default one for each core up to eight, or else a cluster's workers."""
    if scheduler and jobs:
        raise SomError("--jobs is for local processes, so it does not go with --scheduler")
    if scheduler:
        return partial(_on_cluster, scheduler)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return partial(_on_processes, jobs or min(cores, 8))


def _on_processes(jobs: int, function: Callable[..., Any], tasks: Tasks) -> Iterator[Any]:
    if min(jobs, len(tasks)) < 2:
        yield from in_turn(function, tasks)
        return
    # A fork would inherit the locks of ONNX Runtime's and Dr.Jit's threads, but not the threads.
    context = multiprocessing.get_context("spawn")
    before = set(context.active_children())
    pool = ProcessPoolExecutor(min(jobs, len(tasks)), context, _leave_interrupts_to_the_parent)
    try:
        futures = [pool.submit(_interruptible, function, *task) for task in tasks]
        yield from (future.result() for future in progress(futures, "bags"))
    except BrokenProcessPool:
        raise SomError("a worker process died, perhaps for lack of memory; try --jobs 1") from None
    except BaseException:
        for worker in set(context.active_children()) - before:
            worker.terminate()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _leave_interrupts_to_the_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _interruptible(function: Callable[..., Any], *arguments: Any) -> Any:
    """On SIGTERM, unwind so that nothing half-written stays, and take no further task."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return function(*arguments)
    except KeyboardInterrupt:
        os._exit(130)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _on_cluster(address: str, function: Callable[..., Any], tasks: Tasks) -> Iterator[Any]:
    from distributed import Client

    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SomError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        futures = [client.submit(partial(_alone, function, *task), pure=False) for task in tasks]
        yield from (future.result() for future in progress(futures, "bags"))


def _alone(function: Callable[..., Any], *arguments: Any) -> Any:
    """A worker may have many threads, but Dr.Jit keeps one state for its whole process."""
    with _TURN:
        return function(*arguments)
