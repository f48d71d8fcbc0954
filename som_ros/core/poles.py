"""Whose topics are whose, in a bag of several poles."""

from __future__ import annotations

from som_ros.core import topics
from som_ros.core.site import Site

# The first word of every topic that a pole's sensors and nodes send.
_OF_A_POLE = "camera", "depth", "beam", topics.CSI, topics.POSITION, topics.POINTS


def pole_and_port(site: Site, topic: str) -> tuple[str, str]:
    """The pole that a topic belongs to, or "" if none, and the topic without that pole's namespace."""
    first, _, rest = topic.partition("/")
    if rest.partition("/")[0] in _OF_A_POLE and any(first == pole.id for pole in site.other_poles or ()):
        return first, rest
    return site.rsu.id if site.rsu and first in _OF_A_POLE else "", topic
