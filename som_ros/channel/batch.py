"""Several links answered together.

Each step is taken for all of them before the next, which keeps its code and tables in the processor's caches.
Given a second core, the steps that share nothing between links run on it, with the same answers.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import repeat
from typing import Any

from som_ros.channel.link import LinkStep
from som_ros.core.errors import SomError
from som_ros.core.messages import ChannelPaths, Scatterers

_MOST_LINKS = 20  # at once. The clusters of each take about 0.4 MB.
_FEWEST_FOR_A_THREAD = 3  # links
_Map = Callable[..., Iterable[Any]]


def answer_links(steps: Sequence[LinkStep]) -> list[tuple[Scatterers, ChannelPaths] | SomError]:
    """Each link's messages, or why it has none."""
    answers: list[tuple[Scatterers, ChannelPaths] | SomError] = []
    for first in range(0, len(steps), _MOST_LINKS):
        batch = steps[first : first + _MOST_LINKS]
        with _second_core(len(batch)) as aside:
            clustered = aside(_attempt, repeat(LinkStep.cluster), batch)
            traced = map(_attempt, repeat(LinkStep.propagate), clustered)
            counted = aside(_attempt, repeat(LinkStep.recognise), traced)
            answers += map(_attempt, repeat(LinkStep.describe), counted)
    return answers


def _attempt(method: Callable[[LinkStep], Any], step: LinkStep | SomError) -> Any:
    """A link that has failed skips its other steps, and stops no other link."""
    try:
        return step if isinstance(step, SomError) else method(step)
    except SomError as error:
        return error


@contextmanager
def _second_core(links: int) -> Iterator[_Map]:
    """Yields a `map` that runs there or, failing that, here once its whole input is ready."""
    if links < _FEWEST_FOR_A_THREAD or len(os.sched_getaffinity(0)) < 2:
        yield lambda function, *inputs: [function(*row) for row in list(zip(*inputs, strict=False))]
        return
    with ThreadPoolExecutor(1) as pool:
        yield pool.map
