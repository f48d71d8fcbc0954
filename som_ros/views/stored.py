"""The viewers' topics in an output bag."""

from __future__ import annotations

from som_ros.core import topics
from som_ros.core.messages import DepthFeatures, Event
from som_ros.core.poles import pole_and_port
from som_ros.core.site import Site
from som_ros.recording.bag import BagWriter
from som_ros.recording.record import Record
from som_ros.views.markers import VIEWS


def with_markers(site: Site, bag: BagWriter, event: Event) -> None:
    pole, port = pole_and_port(site, event.topic)
    port = (
        topics.DEPTH_FEATURES if isinstance(event.message, DepthFeatures) else port
    )  # Less a sensor's name.
    for view in VIEWS.get(type(event.message), ()):
        topic = event.topic.removesuffix(port) + view.topic
        bag.copy(
            Record.of(topic, event.time_ns, view.type_name, view.draw(event.message, site.at_pole(pole)))
        )
