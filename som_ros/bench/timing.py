"""Each measurement in a fresh process on given cores, so that its time and its memory are its own."""

from __future__ import annotations

import multiprocessing
import os
import re
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.memory import settle_memory

T = TypeVar("T")
Figures = dict[str, Any]
WARM_UP = 3


def percentiles(seconds: Iterable[float]) -> Figures:
    values = 1000 * np.array(list(seconds))
    middle, worst = np.percentile(values, [50, 99]).tolist() if len(values) else (None, None)
    mean = float(values.mean()) if len(values) else None
    return {"p50_ms": middle, "p99_ms": worst, "mean_ms": mean, "samples": len(values)}


def timed(step: Callable[[T], object], items: Iterable[T], share: int = 1, warm_up: int = WARM_UP) -> Figures:
    """The time of a step, or of one of its `share` parts. Making an item does not count."""
    seconds = []
    for item in items:
        start = time.perf_counter()
        step(item)
        seconds.append((time.perf_counter() - start) / share)
    return percentiles(seconds[warm_up:])


def memory_mb(process: int | str = "self", field: str = "VmHWM") -> float:
    """By default, the most that a process has had resident."""
    found = re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else 0.0


def apart(cores: int, measure: Callable[..., Figures], *arguments: Any) -> Figures:
    """A measurement's figures and its peak memory or, if it lacks a library, why it was skipped."""
    chosen = sorted(os.sched_getaffinity(0))[:cores]
    # Thread pools read these as their libraries load, which in the new process is before we can speak.
    os.environ.update(OMP_NUM_THREADS=str(cores), MKL_NUM_THREADS=str(cores))
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), os.sched_setaffinity, (0, chosen)
    ) as pool:
        return pool.submit(_measured, measure, *arguments).result()


def _measured(measure: Callable[..., Figures], *arguments: Any) -> Figures:
    os.dup2(2, 1)  # Standard output is for the figures, whatever a library prints.
    settle_memory()  # As the nodes do, and for the references too.
    try:
        figures = measure(*arguments)
    except (ImportError, SomError) as error:
        return {"skipped": str(error)}
    return {"peak_mb": memory_mb()} | figures


def ratio(reference: Figures, ours: Figures, key: str = "p50_ms") -> float | None:
    return reference[key] / ours[key] if reference.get(key) and ours.get(key) else None
