"""The offline driver: a graph's stages called one after another, in one process."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from som_ros.core.errors import SomError
from som_ros.core.messages import Event, Stamped
from som_ros.core.site import Site
from som_ros.graph.node_spec import NodeSpec
from som_ros.graph.stage import Outputs

# The clock runs on this far after the last message, so that whatever waits is sent.
FLUSH_NS = 120_000_000


class Driven(Protocol):
    """What a pipeline calls of a `Runner`."""

    @property
    def waiting(self) -> str: ...

    def tick(self, now_ns: int) -> Outputs: ...

    def receive(self, port: str, message: Stamped) -> Outputs: ...


class Pipeline:
    def __init__(self, site: Site, nodes: Sequence[NodeSpec], runners: Sequence[Driven] = ()) -> None:
        """`runners`, if given, stand for the nodes' own."""
        self._runners = list(zip(nodes, runners or [node.runner(site) for node in nodes], strict=True))
        self._listeners: dict[str, list[tuple[NodeSpec, Driven, str]]] = {}
        for node, runner in self._runners:
            for port in node.inputs:
                self._listeners.setdefault(node.topic(port), []).append((node, runner, port))

    def run(self, events: Iterable[Event]) -> Iterator[Event]:
        """Everything that the stages send, given their inputs in the order received.

        Each new time is first a tick for every node in turn, as in a lock-step replay.
        """
        now_ns = None
        for event in events:
            if event.time_ns != now_ns:
                now_ns = event.time_ns
                yield from self._tick(now_ns)
            yield from self._deliver(deque([event]))
        if now_ns is not None:
            yield from self._tick(now_ns + FLUSH_NS)
        for node, runner in self._runners:
            if runner.waiting:
                raise SomError(f"{node.name} could not start: {runner.waiting}")

    def _tick(self, now_ns: int) -> Iterator[Event]:
        for node, runner in self._runners:
            sent = _events(node, now_ns, runner.tick(now_ns))
            yield from sent
            yield from self._deliver(deque(sent))

    def _deliver(self, queue: deque[Event]) -> Iterator[Event]:
        while queue:
            topic, now_ns, message = queue.popleft()
            for node, runner, port in self._listeners.get(topic, ()):
                sent = _events(node, now_ns, runner.receive(port, message))
                yield from sent
                queue.extend(sent)


def _events(node: NodeSpec, now_ns: int, outputs: Outputs) -> list[Event]:
    return [Event(node.topic(port), now_ns, message) for port, message in outputs]
