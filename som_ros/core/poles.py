"""Whose topics are whose, in a bag of several poles."""

from __future__ import annotations

from som_ros.core.site import Rsu, Site
from som_ros.core.site_sensors import TOPIC_WORDS
from som_ros.core.topics import first_word


def pole_and_port(site: Site, topic: str) -> tuple[str, str]:
    """The pole that a topic belongs to, or "" if none, and the topic without that pole's namespace."""
    first, _, rest = topic.partition("/")
    if any(first == pole.id and _is_of(pole, rest) for pole in site.other_poles or ()):
        return first, rest
    return site.rsu.id if site.rsu and _is_of(site.rsu, topic) else "", topic


def _is_of(pole: Rsu, topic: str) -> bool:
    word = first_word(topic)
    return word in TOPIC_WORDS or word in pole.all_sensors
