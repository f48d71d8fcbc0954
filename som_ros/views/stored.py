"""The viewers' topics in an output bag."""

from __future__ import annotations

from collections import defaultdict

from som_ros.core import topics
from som_ros.core.messages import DepthFeatures, Event
from som_ros.core.poles import pole_and_port
from som_ros.core.site import Site
from som_ros.recording.bag import BagWriter
from som_ros.recording.record import Record
from som_ros.views.markers import Painter


class MarkerWriter:
    def __init__(self, site: Site) -> None:
        self._site, self._painters = site, defaultdict[str, Painter](Painter)  # by pole

    def __call__(self, bag: BagWriter, event: Event) -> None:
        pole, port = pole_and_port(self._site, event.topic)
        if isinstance(event.message, DepthFeatures):
            port = topics.DEPTH_FEATURES  # Less a sensor's name.
        for view, fields in self._painters[pole].paint(event.message, self._site.at_pole(pole)):
            topic = event.topic.removesuffix(port) + view.topic
            bag.copy(Record.of(topic, event.time_ns, view.type_name, fields))
