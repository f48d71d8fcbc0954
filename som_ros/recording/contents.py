"""What a bag holds: each topic's rate, gaps and clock, and what can be done with it."""

from __future__ import annotations

from array import array
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.progress import progress
from som_ros.core.site import load_site
from som_ros.recording.bag import SITE_FILE
from som_ros.recording.record import Record
from som_ros.recording.storage import Storage

_DETECTIONS = "Detection2DArray", "Detection3DArray"
_SENSORS = "Image", "PointCloud2", "Odometry", "/Csi", "VehiclePosition", *_DETECTIONS
_OF_A_VEHICLE = {
    f"som_ros/msg/{name}"
    for name in ("Csi", "CsiFeatures", "VehiclePosition", "BeamReport", "BeamPrediction", "LidarFeatures")
}
_GAP = 2.5  # periods


def describe(path: Path, site_file: Path | None) -> dict[str, Any]:
    storage, types = Storage(path), {}
    times: dict[str, array[int]] = defaultdict(lambda: array("q"))
    senders: dict[str, int] = {}
    for record in progress(storage.records(), "reading"):
        types[record.topic], stamp_ns = record.type_name, record.stamp_ns
        sender = senders.setdefault(_sender(record), len(senders))
        times[record.topic].extend((record.time_ns, record.time_ns if stamp_ns is None else stamp_ns, sender))
    pairs = {topic: np.array(times[topic]).reshape(-1, 3) for topic in sorted(times)}
    rows = {topic: {"type": types[topic], **_rhythm(*pairs[topic].T)} for topic in pairs}
    sensors = [topic for topic in rows if types[topic].endswith(_SENSORS)]
    reference = min(sensors, key=lambda topic: (types[topic].endswith("Odometry"), topic), default=None)
    for topic in sensors:
        rows[topic]["skew_s"] = _skew(pairs[topic][:, 1], pairs[reference or topic][:, 1])
    received = [pair[:, 0] for pair in pairs.values()]
    return {
        "duration_s": float(np.ptp(np.concatenate(received))) / NANOSECONDS if received else 0.0,
        "topics": rows,
        "skew_from": reference,
        "damage": storage.damage,
        **_uses(site_file or storage.path / SITE_FILE, types, is_given=site_file is not None),
    }


def _sender(record: Record) -> str:
    """The vehicle that a message is of, on a topic that several share."""
    with suppress(SomError):
        return str(record.message().vehicle_id) if record.type_name in _OF_A_VEHICLE else ""
    return ""


def _rhythm(received_ns: Array, stamps_ns: Array, senders: Array) -> dict[str, Any]:
    """Each sender keeps its own, and messages of one stamp count as one."""
    changes, steps_ns = np.diff(np.unique(np.column_stack([senders, stamps_ns]), axis=0), axis=0).T
    steps = steps_ns[changes == 0] / NANOSECONDS
    period = float(np.median(steps)) if len(steps) else None
    return {
        "count": len(stamps_ns),
        "rate_hz": period and 1 / period,
        "gaps": int((steps > _GAP * period).sum()) if period else 0,
        "longest_gap_s": float(steps.max()) if period else None,
        "latency_s": float(np.median(received_ns - stamps_ns)) / NANOSECONDS,
    }


def _skew(stamps_ns: Array, reference_ns: Array) -> float:
    """The median offset from each of the reference's stamps to the nearest of these."""
    known = np.sort(stamps_ns)
    after = np.searchsorted(known, reference_ns)
    offsets = known[np.clip([after - 1, after], 0, len(known) - 1)] - reference_ns
    return (
        float(np.median(np.take_along_axis(offsets, np.abs(offsets).argmin(axis=0)[None], 0))) / NANOSECONDS
    )


def _uses(site_file: Path, types: dict[str, str], *, is_given: bool) -> dict[str, Any]:
    if not is_given and not site_file.is_file():
        kinds = {name.rpartition("/")[2] for name in types.values()}
        could = {
            "beam": kinds & {"Image", "CompressedImage", "Csi", "VehiclePosition", *_DETECTIONS},
            "channel": kinds & {"PointCloud2"},
        }
        feeds = {name: "after `som convert rosbag`" for name, found in could.items() if found}
        return {"site": None, "feeds": feeds, "scores": []}
    from som_ros.graph.graphs import replay_graph  # It loads every stage, which a refusal need not wait for.

    site = load_site(site_file)
    try:
        nodes = replay_graph(site, {}, types)
    except SomError:
        nodes = []
    feeds = {}
    for name, last in ("beam", "beam_predictor"), ("channel", "channel_model"):
        own = [node for node in nodes if (node.mount_owner == "") == (name == "beam")]
        if any(node.name == last for node in own):
            taken = (node.topic(port) for node in own for port in node.inputs)
            feeds[name] = "from " + ", ".join(dict.fromkeys(topic for topic in taken if topic in types))
    truths = {
        "beam": {topics.TRUTH_VEHICLES, topics.TRUTH_SWEEPS, topics.REPORT},
        "channel": {topics.TRUTH_PATHS},
    }
    scores = [name for name in feeds if truths[name] & types.keys()]
    return {"site": f"{site.name} ({site.source.kind})", "feeds": feeds, "scores": scores}
