"""Each result as the fields of a MarkerArray, a PointCloud2 or a Detection3DArray."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator
from typing import Any, NamedTuple

import numpy as np

from som_ros.core import topics
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import (
    BeamPrediction,
    ChannelPaths,
    DepthFeatures,
    LidarFeatures,
    PathKind,
    Scatterers,
    Stamped,
    Status,
    Tracks,
)
from som_ros.core.sensors import Cloud, Detections3D
from som_ros.core.site import Site
from som_ros.recording.codec import Fields, encode, header_fields, message_type, time_fields
from som_ros.recording.detections import cuboid_fields
from som_ros.views.blockage import WARNING_COLOUR, blocker_of, warning_of
from som_ros.views.shapes import (
    BEAM_COLOURS,
    KIND_COLOURS,
    beam_edges,
    colour_of,
    cuboid_segments,
    path_segments,
    rgb,
    uncertainty_label,
)

_MARKERS, _CLOUD = "visualization_msgs/msg/MarkerArray", "sensor_msgs/msg/PointCloud2"
_LINES, _SPHERES, _TEXT, _TRIANGLES = 5, 7, 9, 11
_ADD, _DELETE = 0, 2
_LIFETIME_NS = NANOSECONDS // 2
_STRONGEST = 40  # paths


class View(NamedTuple):
    topic: str
    type_name: str
    draw: Callable[[Any, Site], Fields]


def _marker(
    result: Stamped,
    name: str,
    number: int,
    kind: int,
    points: Array,
    colour: str,
    size: float,
    alpha: float = 1.0,
) -> Fields:
    """Points count from the first, as viewers draw in float32 and a map's origin may be far off."""
    points = points.reshape(-1, 3)
    origin = points[0] if len(points) else np.zeros(3)
    return header_fields(result.stamp_ns, result.frame) | {
        "ns": name,
        "id": number,
        "type": kind,
        "action": _ADD if len(points) else _DELETE,
        "pose": {"position": _xyz(origin), "orientation": {"w": 1.0}},
        "scale": _xyz(np.full(3, size)),
        "color": dict(zip("rgba", (*(channel / 255 for channel in rgb(colour)), alpha), strict=True)),
        "lifetime": time_fields(_LIFETIME_NS),
        "points": [] if kind == _TEXT else [_xyz(point) for point in points - origin],
    }


def _xyz(point: Array) -> Fields:
    return dict(zip("xyz", point.tolist(), strict=True))


def _beam(beam: BeamPrediction, site: Site) -> Fields:
    """The beam at its half-power width, any warning, and the vehicle: where it is, and in a second."""
    rsu, name, colour = site.need_rsu(), beam.vehicle_id, colour_of(beam.vehicle_id)
    fan = place = track = np.zeros((0, 3))
    if beam.status != Status.INVALID:
        ends = beam_edges(rsu, beam)[:, -1:].reshape(-1, 3)
        place = beam.position[None] if np.isfinite(beam.position).all() else ends[:1]
        fan = np.vstack([rsu.beam_array.position, ends]) if len(ends) else fan
        track = (
            np.array([beam.position, beam.position + beam.velocity])
            if np.isfinite(beam.velocity).all()
            else track
        )
    label = _marker(beam, name, 3, _TEXT, place + [0, 0, 1.2], colour, 0.8)
    warning = warning_of(beam)
    sign = _marker(beam, name, 4, _TEXT, place[: bool(warning)] + [0, 0, 2.4], WARNING_COLOUR, 1.0)
    markers = [
        _marker(beam, name, 0, _TRIANGLES, fan, colour, 1.0, 0.5),
        _marker(beam, name, 1, _SPHERES, place, colour, 0.5),
        _marker(beam, name, 2, _LINES, track, colour, 0.1),
        label | {"text": f"{name}: beam {beam.beams[0]}" if len(beam.beams) else ""},
        sign | {"text": warning},
    ]
    return {"markers": markers}


def _blocker(beam: BeamPrediction, tracks: Tracks | None) -> Fields:
    edges = cuboid_segments(blocker_of(beam, tracks))
    return _marker(beam, beam.vehicle_id, 5, _LINES, edges, WARNING_COLOUR, 0.2)


def _candidates(seen: DepthFeatures, site: Site) -> Fields:
    return {"markers": [_marker(seen, "vehicles", 0, _LINES, cuboid_segments(seen.cuboids), "#ffffff", 0.05)]}


def _tracks(tracks: Tracks, site: Site) -> Fields:
    """Each road user's cuboid and its way in a second. Connected vehicles have the colour of beams."""
    is_connected = np.array([bool(name) for name in tracks.vehicle_ids], bool)
    ways = np.stack([tracks.cuboids[:, :3], tracks.cuboids[:, :3] + tracks.velocities], axis=1)
    markers = []
    for name, chosen, colour in (
        ("connected", is_connected, BEAM_COLOURS[0]),
        ("others", ~is_connected, "#c8c8c8"),
    ):
        lines = np.concatenate([cuboid_segments(tracks.cuboids[chosen]), ways[chosen]])
        markers.append(_marker(tracks, name, 0, _LINES, lines, colour, 0.08))
    return {"markers": markers}


def _track_detections(tracks: Tracks, site: Site) -> Fields:
    header, detections = header_fields(tracks.stamp_ns, tracks.frame), []
    for number, name, cuboid, (xx, xy, yy) in zip(
        tracks.ids, tracks.vehicle_ids, tracks.cuboids, tracks.covariances, strict=True
    ):
        turn, spread = (
            np.array([0, 0, np.sin(cuboid[6] / 2), np.cos(cuboid[6] / 2)]),
            np.array([[xx, xy], [xy, yy]]),
        )
        fields = cuboid_fields(cuboid, turn, spread, "connected_vehicle" if name else "road_user")
        detections.append(header | fields | {"id": str(number)})
    return header | {"detections": detections}


def _clusters(found: Scatterers, site: Site) -> Fields:
    link, moving = f"{found.tx_id} to {found.rx_id}", found.dynamic > 0
    markers = []
    for kind, chosen in (PathKind.STATIC, ~moving), (PathKind.DYNAMIC, moving):
        points, colour = found.positions[np.isin(found.owners, found.cluster_ids[chosen])], KIND_COLOURS[kind]
        markers += [
            _marker(
                found,
                f"{link}: cuboids",
                int(kind),
                _LINES,
                cuboid_segments(found.cuboids[chosen]),
                colour,
                0.06,
            ),
            _marker(found, f"{link}: scatterers", int(kind), _SPHERES, points, colour, 0.7),
        ]
    return {"markers": markers}


def _paths(paths: ChannelPaths, site: Site) -> Fields:
    segments, kinds = path_segments(paths)[:_STRONGEST], paths.kinds[:_STRONGEST]
    name = f"{paths.tx_id} to {paths.rx_id}: paths"
    lines = [
        _marker(paths, name, int(kind), _LINES, segments[kinds == kind], KIND_COLOURS[kind], 0.08, 0.8)
        for kind in PathKind
    ]
    text, middle = uncertainty_label(paths), (paths.tx_position + paths.rx_position) / 2
    label = _marker(paths, name, len(lines), _TEXT, middle if text else np.zeros((0, 3)), "#ffffff", 0.8)
    return {"markers": [*lines, label | {"text": text}]}


def _cloud(result: Scatterers | LidarFeatures, site: Site) -> Fields:
    points = result.positions if isinstance(result, Scatterers) else result.points
    return encode(Cloud(stamp_ns=result.stamp_ns, frame=result.frame, points=points))


VIEWS: dict[type, list[View]] = {
    BeamPrediction: [View(topics.BEAM_MARKERS, _MARKERS, _beam)],
    Tracks: [
        View(topics.TRACK_MARKERS, _MARKERS, _tracks),
        View(topics.TRACK_DETECTIONS, message_type(Detections3D, ""), _track_detections),
    ],
    DepthFeatures: [View(topics.DEPTH_MARKERS, _MARKERS, _candidates)],
    LidarFeatures: [View(topics.LIDAR_VOXELS, _CLOUD, _cloud)],
    Scatterers: [
        View(topics.CHANNEL_MARKERS, _MARKERS, _clusters),
        View(topics.SCATTERER_POINTS, _CLOUD, _cloud),
    ],
    ChannelPaths: [View(topics.CHANNEL_MARKERS, _MARKERS, _paths)],
}


class Painter:
    """Draws one node's results in turn. It keeps the last tracks, since a beam names its blocker by id."""

    def __init__(self) -> None:
        self._tracks: Tracks | None = None

    def paint(
        self, result: Stamped, site: Site, wanted: Container[str] | None = None
    ) -> Iterator[tuple[View, Fields]]:
        """On the `wanted` topics, or on all."""
        if isinstance(result, Tracks):
            self._tracks = result
        for view in VIEWS.get(type(result), ()):
            if wanted is None or view.topic in wanted:
                fields = view.draw(result, site)
                if isinstance(result, BeamPrediction):
                    fields["markers"].append(_blocker(result, self._tracks))
                yield view, fields
