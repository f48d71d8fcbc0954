"""A bag's roadside unit where its stages will place it, for what draws, scores or calibrates it."""

from __future__ import annotations

from contextlib import suppress
from functools import lru_cache

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.mounts import place_camera, resolve_mounts
from som_ros.core.sensors import Odometry, Transforms
from som_ros.core.site import Site
from som_ros.core.transforms import TransformTree
from som_ros.recording.bag import Bag

_STREAMS = {"camera": (topics.IMAGE, topics.CAMERA_FEATURES), "depth": (topics.DEPTH,)}


class BagFrames:
    """A bag's TF as each link starts, and the frames that its cameras name."""

    def __init__(self, bag: Bag) -> None:
        links: dict[str, Odometry] = {}
        for transforms in bag.read(topics.TF.lstrip("/"), Transforms):
            links = {link.child_frame: link for link in transforms.links} | links
        static = topics.TF_STATIC.lstrip("/")
        for transforms in () if static in bag.superseded else bag.read(static, Transforms):
            links |= {link.child_frame: link for link in transforms.links}
        self.tree = TransformTree()
        self.tree.add(Transforms(stamp_ns=0, links=tuple(links.values())), static=True)
        self.cameras: dict[str, str] = {}
        for name, ports in _STREAMS.items():
            if stream := next(filter(None, map(bag.stream_of, ports)), None):
                self.cameras[name] = next(bag.records([stream])).message().header.frame_id.lstrip("/")

    def place(self, written: Site) -> Site:
        """A camera that TF cannot place keeps its mount. Its own stage says why."""
        site = resolve_mounts(written, self.tree)
        for name, frame in self.cameras.items():
            with suppress(SomError):
                site = place_camera(written, site, self.tree, name, frame)
        return site


@lru_cache(maxsize=8)  # It reads all of the bag's TF.
def placed_site(bag: Bag) -> Site:
    has_tf = any(topic.lstrip("/") in bag.types for topic in (topics.TF, topics.TF_STATIC))
    return BagFrames(bag).place(bag.site) if has_tf and bag.site.rsu else bag.site
