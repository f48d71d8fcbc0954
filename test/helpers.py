"""Small sites, scenes and messages whose right answers are known."""

import dataclasses
from types import SimpleNamespace

import numpy as np

from som_ros.core import topics
from som_ros.core.files import CONFIG
from som_ros.core.geometry import Pose, azimuth_elevation
from som_ros.core.messages import RANGE_UNIT, BeamPrediction, ChannelPaths, Csi, LidarFeatures, Scatterers
from som_ros.core.site import Site, Source, load_site
from som_ros.graph.channel_stage import ChannelSettings, ChannelStage
from som_ros.recording.bag import Bag, write_bag
from som_ros.recording.clouds import decode_sweep

SECOND = 1_000_000_000
SUBCARRIERS = np.arange(32) * 1.25e6
RSU_SITE = load_site(CONFIG / "rsu.site.yaml")
EXACT_SITE = RSU_SITE.model_copy(update={"source": Source(kind="simulated")})
V2X_SITE = load_site(CONFIG / "vehicle.site.yaml")


def ns(seconds):
    return 100 * SECOND + round(seconds * SECOND)


def changed(site, section, **values):
    document = site.model_dump()
    document[section] |= values
    return Site.model_validate(document)


def plane_waves(paths, antennas=8, spacing=0.5):
    """A response from (sine, delay, gain) rows, written out from the contract in msg/Csi.msg."""
    return sum(
        gain
        * np.exp(
            -2j * np.pi * SUBCARRIERS[:, None] * delay + 2j * np.pi * spacing * sine * np.arange(antennas)
        )
        for sine, delay, gain in paths
    )


def csi(response, stamp_ns=0, vehicle_id="car", **fields):
    usual = {"carrier": 3.5e9, "subcarriers": SUBCARRIERS, "antennas": response.shape[1]}
    return Csi(stamp_ns=stamp_ns, vehicle_id=vehicle_id, response=response.ravel(), **usual | fields)


def wall(start, end, height=10.0, step=0.4):
    count = int(np.hypot(*np.subtract(end, start)) / step) + 1
    return np.array(
        [(x, y, z) for x, y in np.linspace(start, end, count) for z in np.arange(0.4, height, 0.8)]
    )


def box(centre, size=(4.5, 1.8, 1.5)):
    corners = np.array(centre) + np.array([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)]) * size[:2] / 2
    return np.vstack([wall(corners[i], corners[i + 1], size[2]) for i in range(4)])


def range_image(offsets):
    """The fields of a coarse one, whose rays end at the nearest of some points from the LiDAR."""
    elevations, ranges = np.radians(np.arange(-60, 61, 4)), np.full((31, 120), 200, np.uint8)
    azimuth, elevation = np.degrees(azimuth_elevation(offsets)).T
    cells = np.round(elevation / 4 + 15).astype(int).clip(0, 30), (azimuth / 3 + 60).astype(int) % 120
    np.minimum.at(ranges, cells, np.sqrt(np.linalg.norm(offsets, axis=1) / RANGE_UNIT).astype(np.uint8))
    orientation = np.array([0.0, 0, 0, 1])
    return {"orientation": orientation, "elevations": elevations.astype(np.float32), "ranges": ranges.ravel()}


def scan(name, antenna, points=(), time=0.0, velocity=(0, 0, 0), ground=0.0, **fields):
    origin = np.array(antenna, float)
    offsets = np.reshape(points, (-1, 3)) - origin
    return LidarFeatures(
        stamp_ns=ns(time),
        vehicle_id=name,
        origin=origin,
        antenna=Pose(origin),
        velocity=np.array(velocity, float),
        ground=np.array([0, 0, ground], float),
        voxels=np.round(100 * offsets).astype(np.int16),
        **{"frame": "map", "voxel_size": 0.3, "mount_accuracy": np.zeros(2)} | range_image(offsets) | fields,
    )


def channels(scans, scheme="default", site=V2X_SITE, **settings):
    """The (scatterers, paths) that the channel stage answers to some scans."""
    stage, sent = ChannelStage(site, ChannelSettings(scheme=scheme, **settings)), []
    for item in scans:
        sent += stage.tick(item.stamp_ns) + stage.receive(topics.LIDAR_FEATURES, item, item.stamp_ns)
    messages = [message for _, message in sent + stage.tick(scans[-1].stamp_ns + SECOND // 10)]
    return list(zip(of_type(messages, Scatterers), of_type(messages, ChannelPaths), strict=True))


def of_type(messages, kind):
    return [message for message in messages if isinstance(message, kind)]


def beams_in(events):
    return of_type((event.message for event in events), BeamPrediction)


def by_topic(events):
    grouped = {}
    for topic, _, message in events:
        grouped.setdefault(topic, []).append(dataclasses.asdict(message))
    return grouped


def copy_bag(sources, path, keep=lambda record: True, site=None):
    """One bag of some bags' messages. It has the first one's site, unless another is given."""
    records = sorted(
        (r for bag in sources for r in bag.records(bag.types) if keep(r)), key=lambda r: r.time_ns
    )
    with write_bag(path, site or sources[0].site) as writer:
        for record in records:
            writer.copy(record)
    return Bag(path)


def first_frames(count):
    """A filter for `copy_bag`. Simulated recordings start at 1000 s."""
    return lambda record: record.time_ns < 1000 * SECOND + count * SECOND // 10


def image_message(pixels, encoding, padding=0, big_endian=False):
    rows = pixels.astype(pixels.dtype.newbyteorder(">" if big_endian else "<")).reshape(len(pixels), -1)
    data = np.pad(rows.view(np.uint8), ((0, 0), (0, padding)), constant_values=77)
    return SimpleNamespace(
        height=len(pixels),
        width=pixels.shape[1],
        encoding=encoding,
        is_bigendian=int(big_endian),
        step=data.shape[1],
        data=data.tobytes(),
    )


def cloud_points(message):
    return decode_sweep(message, 0)[0]


def assert_refused(result, *words):
    """A command failed with one line that has these words, and printed nothing else."""
    status, out, err = result
    lines = [line for line in err.splitlines() if line.strip() and "%|" not in line]
    assert status != 0
    assert not out
    assert len(lines) == 1, err
    assert all(word in lines[0] for word in words), err
