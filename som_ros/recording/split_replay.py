"""A replay on two cores: a second process reads the bag and runs the front-ends, ahead of the predictors.

That process logs each input, and what each call of a front-end returns. This one runs the whole graph with
stand-ins that read the log, so the predictors meet the same calls in the same order as in one process.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

from joblib import cpu_count

from som_ros.core.ahead import Producers
from som_ros.core.messages import Event, Stamped
from som_ros.core.progress import progress
from som_ros.graph.graphs import external_inputs, graph_outputs
from som_ros.graph.node_spec import NodeSpec
from som_ros.graph.pipeline import Pipeline
from som_ros.graph.runner import Runner
from som_ros.graph.stage import Outputs
from som_ros.recording.bag import Bag
from som_ros.recording.replay import read_events, replay

_LEAD = 3.0  # s of the front-ends' work that may wait, so that memory does not grow with the bag
_END_OF_INPUTS = None
_LEAST_BYTES = 30_000_000  # A smaller bag's front-ends end before a second process has started.


def is_worth_splitting(bag: Bag, jobs: int | None) -> bool:
    """Whether to use further processes on one bag. Without `jobs`, its size and the cores decide."""
    return jobs > 1 if jobs else cpu_count() > 1 and bag.stored_bytes >= _LEAST_BYTES


def split_replay(bag: Bag, nodes: Sequence[NodeSpec]) -> Iterator[Event]:
    """The events of `replay`."""
    front_ends, predictors = [n for n in nodes if n.is_frontend], [n for n in nodes if not n.is_frontend]
    if not front_ends or _inputs_of(front_ends) & graph_outputs(predictors).keys():
        yield from replay(bag, nodes)
        return
    with Producers(in_processes=True) as producers:
        log = producers.start(_front_end_log, bag, nodes, lead=_LEAD)
        runners = [_StandIn(log) if node.is_frontend else node.runner(bag.site) for node in nodes]
        inputs = takewhile(lambda event: event is not _END_OF_INPUTS, log)
        counted = progress(inputs, bag.path.name, bag.count(external_inputs(nodes)))
        yield from Pipeline(bag.site, nodes, runners).run(counted)
        next(log, None)  # It raises if a front-end never started.


def _inputs_of(nodes: Sequence[NodeSpec]) -> set[str]:
    return {node.topic(port) for node in nodes for port in node.inputs}


def _front_end_log(bag: Bag, nodes: Sequence[NodeSpec]) -> Iterator[Any]:
    log: deque[Event | Outputs | None] = deque()
    front_ends = [node for node in nodes if node.is_frontend]
    passed_on, blank = _inputs_of([node for node in nodes if not node.is_frontend]), Stamped(stamp_ns=0)

    def inputs() -> Iterator[Event]:
        for event in read_events(bag, external_inputs(nodes)):
            log.append(event if event.topic in passed_on else event._replace(message=blank))
            yield event
        log.append(_END_OF_INPUTS)

    runners = [_Logged(node.runner(bag.site), log) for node in front_ends]
    for _ in Pipeline(bag.site, front_ends, runners).run(inputs()):
        while log:
            yield log.popleft()
    yield from log


class _Logged:
    def __init__(self, runner: Runner, log: deque[Any]) -> None:
        self._runner, self._log = runner, log

    @property
    def waiting(self) -> str:
        return self._runner.waiting

    def tick(self, now_ns: int) -> Outputs:
        self._log.append(outputs := self._runner.tick(now_ns))
        return outputs

    def receive(self, port: str, message: Stamped) -> Outputs:
        self._log.append(outputs := self._runner.receive(port, message))
        return outputs


class _StandIn:
    waiting = ""

    def __init__(self, log: Iterator[Outputs]) -> None:
        self._log = log

    def tick(self, now_ns: int) -> Outputs:
        return next(self._log)

    def receive(self, port: str, message: Stamped) -> Outputs:
        return next(self._log)
