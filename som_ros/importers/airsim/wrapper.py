"""Bags from the ROS 2 wrappers of Microsoft's AirSim and of Cosys-AirSim.

A wrapper's bag brings its own scans, but still needs `settings.json` for spawn points, mounts and
`DataFrame`. Scans recorded with the wrapper's ENU option are skipped, as it moves them by a transform of its
own. Stamps that are zero, or over 1 s from the odometry's clock, are replaced by the time of arrival on that
clock.

- A wrapper's `camera_info`: its field of view comes before the settings'.
- A wrapper's `tf_static`: spawn points and devices more than 5 cm from where the settings put them are
  refused.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.progress import progress
from som_ros.importers.airsim.devices import Device, Placed
from som_ros.importers.airsim.frames import BODY, WORLD, rounded
from som_ros.importers.airsim.recording import Capture, Kind, MismatchError, Recording, Stream
from som_ros.importers.airsim.settings import Rig
from som_ros.importers.summary import Summary
from som_ros.recording.codec import read_time
from som_ros.recording.storage import Storage

_VEHICLE = r"(?:.*/)?airsim_node/(?P<vehicle>[^/]+)/"
_ODOMETRY = re.compile(_VEHICLE + r"odom_local(?P<axes>_ned|_enu|)")
_SCAN = re.compile(_VEHICLE + r"(?:gpu)?lidar/(?P<cosys>points/)?(?P<sensor>[^/]+)")
_IMAGE = re.compile(
    _VEHICLE + r"(?P<sensor>[^/]+)[/_](?P<type>Scene|DepthPlanar|DepthPlanner|DepthPerspective)"
    r"(?:(?P<info>/camera_info)|(?:/image)?(?:/compressed|/compressedDepth)?)"
)
_COSYS = re.compile(_VEHICLE + r"(?:odom_local|(?:gpu)?lidar/points/[^/]+)")
_KINDS = {"Scene": Kind.COLOUR, "DepthPerspective": Kind.PERSPECTIVE}
# The wrappers change the world's axes and the body's alike, and doing so again undoes it.
_AXES = {"_ned": np.eye(3), "_enu": WORLD.as_matrix(), "": BODY.as_matrix()}
_LONGEST_LATENCY_NS = NANOSECONDS
_SAME_PLACE = 0.05  # m


def read_wrapper_bag(storage: Storage, rig: Rig, summary: Summary) -> Recording:
    """One pass for poses, calibration and clocks. The captures take another."""
    recording, is_cosys = Recording(rig), False
    streams: dict[str, Stream] = {}
    offsets: dict[str, Array] = {}
    times: dict[str, list[tuple[int, int]]] = defaultdict(list)  # By topic: when recorded, and the stamp.
    poses: dict[str, list[Array]] = defaultdict(list)
    others: Counter[str] = Counter()
    for record in progress(storage.records(), "reading poses"):
        topic, type_name = record.topic, record.type_name.rpartition("/")[2]
        image, scan = _IMAGE.fullmatch(topic), _SCAN.fullmatch(topic)
        if not is_cosys and _COSYS.fullmatch(topic):
            recording.rig, is_cosys = rig.as_cosys(), True
        if topic.rpartition("/")[2] == "tf_static" and type_name == "TFMessage":
            for link in record.message().transforms:
                shift = link.transform.translation
                offsets[link.child_frame_id] = np.array([shift.x, shift.y, shift.z])
            continue
        if image:
            kind = _KINDS.get(image["type"], Kind.PLANAR)
            if setting := rig.camera(image["vehicle"], image["sensor"]).not_a_pinhole(kind):
                summary.skipped(f"messages of cameras with {setting}, which no calibration describes", topic)
                continue
            stream = recording.image_stream(image["vehicle"], image["sensor"], kind, summary)
        if image and type_name == "CameraInfo":  # Its stamps are often on another clock, and do not matter.
            if (info := record.message()).k[0] > 0 and info.width:
                recording.fields_of_view[stream] = 2 * np.arctan(info.width / 2 / info.k[0])
            continue
        if image and type_name in ("Image", "CompressedImage"):
            streams[topic] = stream
        elif scan and type_name == "PointCloud2":
            streams[topic] = recording.scan_stream(scan["vehicle"], scan["sensor"], summary)
            recording.scan_frames |= {streams[topic]: "ros"} if scan["cosys"] else {}
        elif not (_ODOMETRY.fullmatch(topic) and type_name == "Odometry"):
            others[topic] += 1
            continue
        message = record.message()
        times[topic].append((record.time_ns, read_time(message.header.stamp)))
        if type_name == "Odometry":
            place, turn = message.pose.pose.position, message.pose.pose.orientation
            poses[topic].append(np.array([place.x, place.y, place.z, turn.x, turn.y, turn.z, turn.w]))
    if not times:
        raise SomError(
            f"{storage.path} has no odometry, images or clouds under /airsim_node; try `som convert rosbag`"
        )
    summary.skipped("messages on other topics", ", ".join(sorted(others)[:4]), others.total())
    for damage in storage.damage:
        summary.skipped("damaged parts of the bag", damage)

    clock = _clock(times[next(iter(poses or times))])
    stamps = {topic: _stamps(topic, found, clock, summary) for topic, found in times.items()}
    for topic, samples in poses.items():
        match = _ODOMETRY.fullmatch(topic)
        assert match
        table, axes = np.array(samples), _AXES[match["axes"]]
        table[:, :3], table[:, 3:6] = table[:, :3] @ axes, table[:, 3:6] @ axes
        by_stamp = dict(zip(stamps[topic], table, strict=True))
        summary.skipped("poses that repeat a vehicle's stamp", topic, len(table) - len(by_stamp))
        recording.add_track(match["vehicle"], by_stamp, summary)
    is_enu = any(topic.endswith("_enu") for topic in poses)
    axes = _AXES["" if is_cosys else "_enu" if is_enu else "_ned"]
    _check_offsets({frame: offset @ axes for frame, offset in offsets.items()}, [*times], recording.rig)
    for topic in sorted(streams):  # A raw topic comes before its compressed twin.
        if streams[topic] in recording.stamps_ns:
            summary.skipped("compressed copies of images", topic, len(stamps[topic]))
            del streams[topic]
        elif is_enu and streams[topic].kind == Kind.SCAN:
            cause = "scans that the wrapper's ENU option has moved by a transform of its own (record in NED)"
            summary.skipped(cause, topic, len(stamps[topic]))
            del streams[topic]
        else:
            recording.stamps_ns[streams[topic]] = stamps[topic]

    def captures() -> Iterator[Capture]:
        queues = {topic: iter(stamps[topic]) for topic in streams}
        for record in storage.records():
            if record.topic in streams:
                yield Capture(next(queues[record.topic]), streams[record.topic], record)

    recording.captures = captures
    return recording


def _check_offsets(offsets: dict[str, Array], topics: list[str], rig: Rig) -> None:
    """The wrapper puts its own settings' positions on tf_static, so other settings give themselves away."""
    stated: dict[str, tuple[str, Placed]] = {}
    for topic in topics:
        if match := _SCAN.fullmatch(topic):
            vehicle, sensor = match["vehicle"], match["sensor"]
            stated[f"{vehicle}/{sensor}"] = vehicle, rig.lidar(vehicle, sensor)
        elif match := _IMAGE.fullmatch(topic):
            vehicle, sensor = match["vehicle"], match["sensor"]
            camera = rig.camera(vehicle, sensor)
            # Microsoft's fills in the vehicle's coordinates for those that a camera lacks.
            if vehicle not in rig.vehicles or camera.model_fields_set >= {"x", "y", "z"}:
                stated |= {f"{vehicle}/{sensor}_body{end}": (vehicle, camera) for end in ("", "/static")}
        elif match := _ODOMETRY.fullmatch(topic):
            stated[match["vehicle"]] = match["vehicle"], rig.vehicles.get(match["vehicle"], Placed())
    for frame, (vehicle, placed) in stated.items():
        # Cosys-AirSim's gives zeros for a LiDAR that has yet to finish its first turn.
        if frame not in offsets or (isinstance(placed, Device) and not offsets[frame].any()):
            continue
        found, expected = offsets[frame], np.array([placed.x, placed.y, placed.z])
        if isinstance(placed, Device) and placed.external and placed.external_local:
            found = found + WORLD.apply(rig.spawn(vehicle).position)
        if np.linalg.norm(found - expected) > _SAME_PLACE:
            raise MismatchError(
                f"the bag's tf_static puts {frame} at X, Y, Z = {rounded(found.round(2))}, but the "
                f"settings at {rounded(expected)}; give --settings that agree with it"
            )


def _clock(reference: list[tuple[int, int]]) -> Callable[[Array], Array]:
    """From the recorder's time to the simulation's, which may run at another speed."""
    stamped = sorted(pair for pair in reference if pair[1])
    if not stamped:
        return lambda recorded: recorded
    recorded_ns, stamps_ns = np.array(stamped, np.int64).T
    leads = stamps_ns - recorded_ns

    def convert(recorded: Array) -> Array:
        # Relative to the first, as floats cannot hold nanoseconds since 1970.
        drift = np.interp(recorded - recorded_ns[0], recorded_ns - recorded_ns[0], leads - leads[0])
        return np.asarray(recorded + leads[0] + drift.round().astype(np.int64))

    return convert


def _stamps(
    topic: str, times: list[tuple[int, int]], clock: Callable[[Array], Array], summary: Summary
) -> list[int]:
    """A topic's own stamps, unless they are zero or from another clock than the odometry's."""
    recorded_ns, stamps_ns = np.array(times, np.int64).T
    expected, is_zero = clock(recorded_ns), stamps_ns == 0
    skew = 0.0 if is_zero.all() else float(np.median((stamps_ns - expected)[~is_zero]))
    if abs(skew) > _LONGEST_LATENCY_NS:
        summary.assumed(
            f"times of arrival for {topic}, whose clock is {skew / 1e9:+.1f} s from the odometry's"
        )
        stamps_ns = expected
    elif is_zero.any():
        summary.assumed(f"times of arrival for {is_zero.sum()} messages on {topic} whose stamps are zero")
    return [*map(int, np.where(is_zero, expected, stamps_ns))]
