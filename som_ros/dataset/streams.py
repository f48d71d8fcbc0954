"""A bag's sensor topics: which serve a link, and which message of each goes with a time."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS
from som_ros.core.messages import Csi, Stamped, VehiclePosition
from som_ros.core.progress import progress
from som_ros.core.sensors import CameraInfo, Cloud, ColourImage, DepthImage, Odometry
from som_ros.graph.clocks import clock_offsets
from som_ros.graph.feeds import heard_sensors
from som_ros.recording.bag import Bag
from som_ros.recording.codec import decode
from som_ros.recording.record import Record

_KINDS: dict[str, type[Stamped]] = {"camera": ColourImage, "depth": DepthImage, "lidar": Cloud, "csi": Csi}
_CALIBRATIONS = {"camera": topics.CAMERA_INFO, "depth": topics.DEPTH_INFO}
_OF_A_VEHICLE = Csi, VehiclePosition  # Their messages say whose they are.


class Stream(NamedTuple):
    topic: str
    kind: type[Stamped]
    offset_ns: int  # How far its stamps are ahead of the common clock.


class Pick(NamedTuple):
    topic: str
    number: int  # Among the topic's messages.
    stamp_ns: int  # On the common clock.


class Streams:
    def __init__(self, bag: Bag) -> None:
        """It reads the stamps of all the sensors' messages, and keeps nothing else of them."""
        self._bag, site = bag, bag.site
        self.by_topic: dict[str, Stream] = {}
        self.of_poles: dict[str, dict[str, str]] = defaultdict(dict)  # Each field's topic.
        self._of_terminals: dict[str, dict[str, str]] = defaultdict(dict)
        self.calibrations: dict[str, dict[str, CameraInfo]] = defaultdict(dict)  # By pole and sensor.
        for pole in site.poles:
            root, own = "" if pole is site.rsu else pole.id, self.of_poles[pole.id]
            offsets = clock_offsets(site.at_pole(pole.id))
            for name, (kind, _) in heard_sensors(pole).items():
                if kind in _KINDS:
                    topic = topics.under(root, topics.of_sensor(name, topics.SENSED[kind][0]))
                    own |= self._add(name, topic, _KINDS[kind], offsets.get(name, 0))
                if kind in _CALIBRATIONS and name in own:
                    topic = topics.under(root, topics.of_sensor(name, _CALIBRATIONS[kind]))
                    if info := next(bag.read(topic, CameraInfo), None):
                        self.calibrations[pole.id][name] = info
            topic = topics.under(root, topics.POSITION)
            own |= self._add("position", topic, VehiclePosition, offsets.get("position", 0))
        for name in site.v2x.terminals if site.v2x else ():
            offsets, own = clock_offsets(site, name), self._of_terminals[name]
            scans = self.of_poles.get(name, {}).get("lidar") or topics.under(name, topics.POINTS)
            own |= self._add("cloud", scans, Cloud, offsets.get("lidar", 0))
            own |= self._add(
                "pose", topics.under(name, topics.ODOMETRY), Odometry, offsets.get("odometry", 0)
            )
        self.undated = 0
        self._stamps = self._read_stamps()

    def _add(self, field: str, topic: str, kind: type[Stamped], offset: float) -> dict[str, str]:
        if not (stored := self._bag.stream_of(topic)):
            return {}
        self._bag.check_type(stored, kind)
        self.by_topic.setdefault(stored, Stream(stored, kind, round(offset * NANOSECONDS)))
        return {field: stored}

    def records(self, title: str) -> Iterator[tuple[int, Record]]:
        """Every message, with its number among those of its topic."""
        counts = Counter[str]()
        for record in progress(self._bag.records(self.by_topic), title, self._bag.count(self.by_topic)):
            yield counts[record.topic], record
            counts[record.topic] += 1

    def _read_stamps(self) -> dict[tuple[str, str], list[Pick]]:
        stamps = defaultdict(list)
        for number, record in self.records(f"reading {self._bag.path.name}"):
            stream, name = self.by_topic[record.topic], None
            with suppress(SomError):
                is_named = stream.kind in _OF_A_VEHICLE
                name = getattr(decode(stream.kind, record.message()), "vehicle_id", "") if is_named else ""
            if name is None or (stamp_ns := record.stamp_ns) is None:
                self.undated += 1
            else:
                stamps[record.topic, name].append(Pick(record.topic, number, stamp_ns - stream.offset_ns))
        return {key: sorted(picks, key=_stamp) for key, picks in stamps.items()}

    def inputs(self, tx: str, rx: str, stamp_ns: int, oldest_ns: int, lead_ns: int) -> dict[str, Pick | None]:
        """Each field's message nearest to a stamp: at most `oldest_ns` before it, or `lead_ns` after."""
        fields = dict(self.of_poles.get(tx, {}))
        for end, name in ("tx", tx), ("rx", rx):
            fields |= {f"{end}_{field}": topic for field, topic in self._of_terminals.get(name, {}).items()}
        found = {}
        for field, topic in fields.items():
            picks = self._stamps.get((topic, rx if self.by_topic[topic].kind in _OF_A_VEHICLE else ""), [])
            after = bisect_right(picks, stamp_ns, key=_stamp)
            around = picks[max(after - 1, 0) : after + 1]
            allowed = [pick for pick in around if -lead_ns <= stamp_ns - pick.stamp_ns <= oldest_ns]
            found[field] = min(allowed, key=lambda pick: abs(pick.stamp_ns - stamp_ns), default=None)
        return found


def _stamp(pick: Pick) -> int:
    return pick.stamp_ns
