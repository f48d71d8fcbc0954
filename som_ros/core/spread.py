"""Independent tasks on this process, on several, or on a Dask cluster. Results keep the tasks' order."""

from __future__ import annotations

import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from functools import partial
from typing import Any

from joblib import Parallel, cpu_count, delayed
from joblib.externals.loky import get_reusable_executor
from tqdm import tqdm

from som_ros.core.errors import SomError
from som_ros.core.progress import progress

Tasks = Sequence[tuple[Any, ...]]
Spread = Callable[[Callable[..., Any], Tasks], Iterator[Any]]
_DEFAULT_JOBS = 8  # at most, as each loads its own networks or ray tracer
_WATCH_PERIOD = 0.5  # s


class WorkerDied(SomError):
    """A process ended in the middle of its task, with no error of Python's."""


def in_turn(function: Callable[..., Any], tasks: Tasks) -> Iterator[Any]:
    return (function(*task) for task in tasks)


def spread_over(jobs: int | None, scheduler: str | None) -> Spread:
    """`jobs` local processes, by default one for each core up to eight, or else a cluster's workers.

    When one task fails, local processes are killed in the middle of theirs.
    """
    if scheduler and jobs:
        raise SomError("--jobs is for local processes, so it does not go with --scheduler")
    if scheduler:
        return partial(_on_cluster, scheduler)
    return partial(_on_processes, jobs or min(cpu_count(), _DEFAULT_JOBS))


def _on_processes(jobs: int, function: Callable[..., Any], tasks: Tasks) -> Iterator[Any]:
    if (jobs := min(jobs, len(tasks))) < 2:
        yield from in_turn(function, tasks)
        return
    try:
        yield from _results(function, tasks, n_jobs=jobs, initializer=follow_parent, initargs=(os.getpid(),))
    except BrokenExecutor:
        raise WorkerDied("a worker process died, perhaps for lack of memory; try --jobs 1") from None
    # joblib would keep the workers, with their memory and their working folder, for a later call.
    get_reusable_executor(reuse=True).shutdown()


def follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end with it even if it is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_WATCH_PERIOD)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    tqdm.set_lock(threading.RLock())  # Its own is a semaphore, which a killed worker would leak.
    threading.Thread(target=watch, daemon=True).start()


def _on_cluster(address: str, function: Callable[..., Any], tasks: Tasks) -> Iterator[Any]:
    from som_ros.core.cluster import alone, cluster_at

    with cluster_at(address) as backend:
        yield from _results(partial(alone, function), tasks, backend=backend)


def _results(function: Callable[..., Any], tasks: Tasks, **where: Any) -> Iterator[Any]:
    parallel = Parallel(return_as="generator", batch_size=1, pre_dispatch="all", max_nbytes=None, **where)
    results = parallel(delayed(partial(function, *task))() for task in tasks)
    try:
        yield from progress(results, "bags", len(tasks))
    finally:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # That tasks were cancelled, after an interrupt.
            results.close()
