"""Several poles' predictors as one graph, in which each pole's own topics are under its name."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from som_ros.core.messages import Event
from som_ros.core.site import Site
from som_ros.core.topics import under
from som_ros.graph.node_spec import NodeSpec
from som_ros.graph.pipeline import Pipeline


def joint_pipeline(site: Site, graphs: Mapping[str, Sequence[NodeSpec]]) -> Pipeline:
    """By pole, `graphs` has the nodes of `Bag.at_pole`. Of each it takes the last, which is the predictor."""
    moved = (
        replace(node.moved_under(pole), pole=pole) for pole, nodes in graphs.items() for node in nodes[-1:]
    )
    return Pipeline(site, [node.at(site) for node in moved])


def joint_events(events: Mapping[str, Iterable[Event]]) -> Iterator[Event]:
    """Each pole's, in the order received."""
    return heapq.merge(*map(_moved, events, events.values()), key=lambda event: event.time_ns)


def _moved(pole: str, events: Iterable[Event]) -> Iterator[Event]:
    return (event._replace(topic=under(pole, event.topic)) for event in events)
