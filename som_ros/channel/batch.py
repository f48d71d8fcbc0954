"""Several links answered together.

With a second core, that clusters the links' scans while the scene is updated, and then traces their paths
while the first core works on those already traced. With one, each step is taken for all links before the
next, which keeps its code and tables in the processor's caches. The answers are the same either way.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from som_ros.channel.link import LinkStep
from som_ros.channel.scheme import Defer, at_once
from som_ros.core.errors import SomError
from som_ros.core.messages import ChannelPaths, Scatterers

_MOST_LINKS = 20  # at once. The clusters of each take about 0.4 MB.
_FEWEST_FOR_A_THREAD = 3  # links


def answer_links(
    steps: Sequence[LinkStep], update_scene: Callable[[], None]
) -> list[tuple[Scatterers, ChannelPaths] | SomError]:
    """Each link's messages, or why it has none. `update_scene` is called before any link reads the scene."""
    answers: list[tuple[Scatterers, ChannelPaths] | SomError] = []
    for first in range(0, len(steps), _MOST_LINKS):
        batch = steps[first : first + _MOST_LINKS]
        with _scheduling(len(batch)) as (defer, phase):
            clustered = [defer(_attempt, LinkStep.cluster, step) for step in batch]
            update_scene()
            started = [_attempt(LinkStep.start, result(), defer) for result in clustered]
            traced = phase(_attempt(LinkStep.propagate, step) for step in started)
            counted = phase(_attempt(LinkStep.recognise, step) for step in traced)
            answers += (_attempt(LinkStep.describe, step) for step in counted)
    return answers


def _attempt(method: Callable[..., Any], step: LinkStep | SomError, *arguments: Any) -> Any:
    """A link that has failed skips its other steps, and stops no other link."""
    try:
        return step if isinstance(step, SomError) else method(step, *arguments)
    except SomError as error:
        return error


@contextmanager
def _scheduling(links: int) -> Iterator[tuple[Defer, Callable[[Iterable[Any]], Iterable[Any]]]]:
    """How work is deferred, and whether a phase ends before the next begins (`list`) or not (`iter`)."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    if links < _FEWEST_FOR_A_THREAD or cores < 2:
        yield at_once, list
        return
    with ThreadPoolExecutor(1) as pool:
        yield (lambda *call: pool.submit(*call).result), iter
