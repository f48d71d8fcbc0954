"""What a bag's TF does to its site, for what draws, scores, calibrates or plays the bag."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.mounts import CAMERAS, all_mounts, place_sensor, resolve_mounts
from som_ros.core.sensors import Odometry, Transforms
from som_ros.core.site import Site
from som_ros.core.transforms import TransformTree
from som_ros.graph.feeds import heard_sensors
from som_ros.recording.bag import Bag
from som_ros.recording.codec import decode
from som_ros.recording.record import Record

_STREAMS = {
    "camera": (*topics.SENSED["camera"], topics.CAMERA_FEATURES),
    **{kind: topics.SENSED[kind] for kind in ("depth", "lidar", "detections")},
}


def _frames(bag: Bag, topic: str) -> list[str]:
    """Those that a topic's first message names: its header's and, for odometry, the child."""
    messages = (record.message() for record in islice(bag.records([topic]), 1))
    named = (
        name for each in messages for name in (each.header.frame_id, getattr(each, "child_frame_id", ""))
    )
    return [name.lstrip("/") for name in named]


def played(bag: Bag, wanted: Collection[str]) -> Iterator[Record]:
    """Some topics' records as the stages are to have them.

    A recorder may find tf_static only after the first scans. So what it first says of a frame comes first.
    """
    wanted = [topic for topic in wanted if topic not in bag.superseded]
    static, early, known = topics.TF_STATIC.lstrip("/"), [], set[str]()
    for record in bag.records([static]) if static in wanted and static in bag.types else ():
        children = {link.child_frame for link in decode(Transforms, record.message()).links}
        if not children & known:
            early.append(record)
        known |= children
    if early:
        start_ns = next(bag.records(bag.types)).time_ns
        yield from (record._replace(time_ns=start_ns) for record in early)
    hoisted = set(early)
    yield from (record for record in bag.records(wanted) if record.topic != static or record not in hoisted)


class BagFrames:
    """A bag's TF as each link starts, and the frames that its roadside sensors name."""

    def __init__(self, bag: Bag) -> None:
        links: dict[str, Odometry] = {}
        for transforms in bag.read(topics.TF.lstrip("/"), Transforms):
            links |= {link.child_frame: link for link in transforms.links if link.child_frame not in links}
        static = topics.TF_STATIC.lstrip("/")
        for transforms in () if static in bag.superseded else bag.read(static, Transforms):
            links |= {link.child_frame: link for link in transforms.links}
        self.tree = TransformTree()
        self.tree.add(Transforms(stamp_ns=0, links=tuple(links.values())), static=True)
        self.named: dict[str, str] = {}  # By sensor.
        for name, (kind, _) in heard_sensors(bag.site.rsu).items() if bag.site.rsu else ():
            streams = (bag.stream_of(topics.of_sensor(name, port)) for port in _STREAMS.get(kind, ()))
            if stream := next(filter(None, streams), None):
                self.named[name] = _frames(bag, stream)[0]

    @property
    def cameras(self) -> dict[str, str]:
        return {name: self.named[name] for name in CAMERAS if name in self.named}

    def place(self, written: Site) -> Site:
        """A sensor that TF cannot place keeps its mount. Its own stage says why."""
        site = resolve_mounts(written, self.tree)
        for name, frame in self.named.items():
            with suppress(SomError):
                site = place_sensor(written, site, self.tree, name, frame)
        return site


@lru_cache(maxsize=8)  # It reads all of the bag's TF.
def placed_site(bag: Bag) -> Site:
    has_tf = any(topic.lstrip("/") in bag.types for topic in (topics.TF, topics.TF_STATIC))
    if not has_tf or not bag.site.rsu:
        return bag.site
    others = tuple(placed_site(bag.at_pole(pole.id)).need_rsu() for pole in bag.site.other_poles or ())
    return BagFrames(bag).place(bag.site).model_copy(update={"other_poles": others or None})


def depends_on_tf(bag: Bag) -> bool:
    """Whether TF places anything that the site file does not. It does not in a converted bag."""
    site, found = bag.site, BagFrames(bag)
    terminals, known = site.v2x.terminals if site.v2x else {}, found.tree.frames - {site.frame}
    if any(mount.frame for mount in all_mounts(site)):
        return True
    named = set(_frames(bag, topics.POSITION))
    sensors = site.rsu.all_sensors if site.rsu else {}
    for name, frame in found.named.items():
        kind, mount = sensors.get(name, (name, None))
        if (mount or kind == "detections") and frame != getattr(mount, "child_frame", None):
            named.add(frame)
    for name, terminal in terminals.items():
        poses, scans = (_frames(bag, f"{name}/{topic}") for topic in (topics.ODOMETRY, topics.POINTS))
        if scans and not (poses or terminal.pose):
            return True
        own = {
            *poses,
            *(frame for frame in scans if not terminal.lidar or frame != terminal.lidar.child_frame),
        }
        own -= {terminal.frame, f"{name}/{terminal.frame}"}
        named |= own | {f"{name}/{frame}" for frame in own}
    return bool(named & known)
