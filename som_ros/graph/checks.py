"""What the beam predictor demands of its inputs, which anyone may have sent, and of a scheme's answer."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from som_ros.beam.scheme import Estimate
from som_ros.core.errors import OverLimit, SomError
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.limits import (
    MAX_COORDINATE,
    MAX_DECIBELS,
    MAX_NAME,
    MAX_OBJECTS,
    MAX_POINTS,
    MAX_RANGE,
    MAX_VEHICLES,
    MAX_VERTICES,
    check_count,
)
from som_ros.core.messages import (
    THUMBNAIL,
    BeamReport,
    CameraFeatures,
    CsiFeatures,
    DepthFeatures,
    Outlines,
    PoleLinks,
    Stamped,
    Tracks,
)
from som_ros.core.sensors import Detections3D

_FEW = 32  # values, which Python compares sooner than NumPy starts
_LARGEST = 50.0  # m, of any road user. A road train has 36.
_WORST_ACCURACY = 1000.0  # m, as of a position from a cell's id alone
_LARGEST_SIDE = 1e5  # pixels, of an image
_FOCAL_LENGTHS = 0.01, 100  # of an image's longer side: a view of 178 to 0.6 degrees
_LARGEST_ANGLE = 7  # rad: a whole turn, and rounding
_UNIT_LENGTHS = 0.9, 1.1  # of a quaternion that is taken for a rotation
_LONGEST_SWEEP = 2.0  # s
_FASTEST, _FASTEST_TURN = 200.0, 20.0  # m/s and rad/s, of any road user
_FURTHEST_AHEAD_NS = 2 * NANOSECONDS  # A horizon may be a slot of 1 s, and poles' slots are out of phase.
TRACK_ROWS = "ids", "cuboids", "velocities", "yaw_rates", "covariances", "antennas", "unseen"


def check_name(name: str) -> None:
    if not 0 < len(name) <= MAX_NAME:
        raise (OverLimit if name else SomError)(f"a vehicle_id must have 1 to {MAX_NAME} characters")


def check_features(features: Stamped, station: Array) -> None:
    """Raise SomError for what no front-end sends. `station` is the roadside unit's position."""
    if isinstance(features, CameraFeatures):
        size = max(features.width, features.height)
        _same_length(boxes=features.boxes, scores=features.scores, angles=features.angles)
        _within("width and height", np.array([features.width, features.height]), 1, _LARGEST_SIDE)
        _within("focal lengths", features.intrinsics[:2], *(share * size for share in _FOCAL_LENGTHS))
        _within(
            "boxes and principal point", np.append(features.boxes, features.intrinsics[2:]), -size, 2 * size
        )
        _within("box sizes", features.boxes[:, 2:] - features.boxes[:, :2], 0, 3 * size)
        _within(
            "scores and angles", np.append(features.scores, features.angles), -_LARGEST_ANGLE, _LARGEST_ANGLE
        )
        _thumbnail(features.image, 3)
    elif isinstance(features, DepthFeatures):
        cuboids, roofs = features.cuboids, features.roofs
        _same_length(cuboids=cuboids, roofs=roofs, clipped=features.clipped)
        _within("ranges", np.linalg.norm(np.clip(roofs - station, -1e9, 1e9), axis=1), 0.1, MAX_RANGE)
        _within("cuboids", np.append(cuboids[:, :3] - roofs, cuboids[:, 3:]), -_LARGEST, _LARGEST)
        _within("map's values", features.image, -0.01, 1.01)
        _thumbnail(features.image, 1)
        _check_outlines(features, station)
    elif isinstance(features, Outlines):
        _check_outlines(features, station)
    elif isinstance(features, Detections3D):
        check_detections(features)
        _within("objects' offsets from the pole", features.cuboids[:, :3] - station, -MAX_RANGE, MAX_RANGE)
    elif isinstance(features, CsiFeatures):
        _, deviations, _, powers = features.paths.T
        _same_length(paths=features.paths)
        _within("sines and delays", features.paths[:, ::2], -1, 1)
        _within("deviations", deviations, 0, 1e6)
        _within("powers", powers, 1e-30, 1e9)
        _within("beam energies", features.beam_energy, 0, 1e3)


def _check_outlines(seen: Outlines, station: Array) -> None:
    counts, rows = seen.vertex_counts, len(seen.elevations)
    _same_length(
        vertex_counts=counts, levels=seen.levels, range_noise=seen.range_noise, free_sides=seen.free_sides
    )
    _within("vertex_counts", counts, 1, MAX_VERTICES)
    if counts.sum() != len(seen.vertices):
        raise SomError(f"vertex_counts add up to {counts.sum()}, but there are {len(seen.vertices)} vertices")
    if seen.ranges.size % rows if rows else seen.ranges.size:
        raise SomError(f"{seen.ranges.size} ranges do not make {rows} rows, one for each of the elevations")
    is_empty = not (len(counts) or rows or len(seen.ground_points))
    if is_empty and np.isnan(seen.origin).all():  # As in the depth features of the first release.
        return
    check_count(max(seen.ranges.size, len(seen.ground_points)), MAX_POINTS, "ranges or ground_points")
    _within("origin's offsets from the pole", seen.origin - station, -MAX_RANGE, MAX_RANGE)
    _within("ray_steps", seen.ray_steps, 1e-6, 1)
    _within("vertices and ground_points", np.append(seen.vertices, seen.ground_points), -MAX_RANGE, MAX_RANGE)
    _within("vertices' times", seen.vertices[:, 2], -_LONGEST_SWEEP, _LONGEST_SWEEP)
    _within("levels", seen.levels - [seen.origin[2], 0, 0], -MAX_RANGE, MAX_RANGE)
    _within("objects' heights", seen.levels[:, 2] - seen.levels[:, 1], 0, MAX_RANGE)
    _within("range_noise", seen.range_noise, 0, MAX_RANGE)
    _within("elevations", seen.elevations, -np.pi, np.pi)
    _within("steps between elevations", np.diff(seen.elevations), 1e-9, np.pi)


def check_detections(found: Detections3D) -> None:
    """In any frame."""
    cuboids, deviations = found.cuboids, found.deviations
    _same_length(detections=cuboids, deviations=deviations)
    _within("detections' positions", cuboids[:, :3], -MAX_COORDINATE, MAX_COORDINATE)
    _within("detections' sizes", cuboids[:, 3:6], 0, _LARGEST)
    _within("detections' yaws", cuboids[:, 6], -_LARGEST_ANGLE, _LARGEST_ANGLE)
    _within("detections' deviations", deviations[~np.isnan(deviations)], 0, MAX_COORDINATE)
    if found.quaternions is not None:
        _within(
            "lengths of quaternions", np.linalg.norm(found.quaternions.clip(-9, 9), axis=1), *_UNIT_LENGTHS
        )


def check_position(offset: Array, accuracy: float) -> None:
    """`offset` is a vehicle's from the pole, and `accuracy` what it states, both in m."""
    if not (np.abs(offset) < MAX_RANGE).all() or not 0 <= accuracy < _WORST_ACCURACY:
        raise SomError(f"the position is over {MAX_RANGE:g} m away, or its accuracy is absurd")


def check_report(report: BeamReport) -> None:
    if len(report.beams) != len(report.powers_db) or len(set(report.beams)) < len(report.beams):
        raise SomError("a beam report needs one power for each beam, and each beam once")
    _within("powers in dB", report.powers_db, -MAX_DECIBELS, MAX_DECIBELS)


def check_links(links: PoleLinks, poles: Collection[str]) -> None:
    """`poles` are all of the site's."""
    check_count(len(links.vehicle_ids), MAX_VEHICLES, "vehicles")
    rows = "vehicle_ids", "snrs_db", "blockages", "serving_poles", "serving_since", "first_hand"
    _same_length(**{name: getattr(links, name) for name in rows})
    for name in links.vehicle_ids:
        check_name(name)
    if len(set(links.vehicle_ids)) < len(links.vehicle_ids):
        raise SomError("a vehicle is listed twice")
    if not all(pole in poles for pole in links.serving_poles):
        raise SomError("it names a serving pole that the site file does not have")
    means, deviations = links.snrs_db[~np.isnan(links.snrs_db[:, 0])].T
    _within("SNRs in dB", means, -MAX_DECIBELS, MAX_DECIBELS)
    _within("SNRs' deviations", deviations, 0, MAX_DECIBELS)
    blockages = np.where(np.isnan(links.blockages), 0, links.blockages)
    _within("blockages' probabilities", blockages[:, 0], 0, 1)
    _within("blockages' times and durations", blockages[:, 1:], 0, np.inf)
    _within("serving_since", links.serving_since, 0, links.stamp_ns + _FURTHEST_AHEAD_NS)


def check_tracks(tracks: Tracks, station: Array) -> None:
    """Those of another pole."""
    check_count(len(tracks.ids), MAX_OBJECTS, "tracks")
    if not sound_tracks(tracks, station).all():
        raise SomError("a track's id is repeated, or its name, place, size, speed or covariance is absurd")


def sound_tracks(tracks: Tracks, station: Array) -> Array:
    """Whether each track can be a road user's. Raises SomError if the lists do not match."""
    if any(len(getattr(tracks, name)) != len(tracks.vehicle_ids) for name in TRACK_ROWS):
        raise SomError("the tracks' lists are of different lengths")
    cuboids, covariances = tracks.cuboids, tracks.covariances
    xx, xy, yy = covariances.clip(-(MAX_RANGE**2), MAX_RANGE**2).T
    offsets = np.abs(tracks.antennas - cuboids[:, :3].clip(-MAX_COORDINATE, MAX_COORDINATE))
    is_first = np.zeros(len(cuboids), bool)
    is_first[np.unique(tracks.ids, return_index=True)[1]] = True
    conditions = [
        is_first,
        np.array([len(name) <= MAX_NAME for name in tracks.vehicle_ids], bool),
        np.abs(cuboids[:, :3] - station) <= MAX_RANGE,
        (cuboids[:, 3:6] >= 0) & (cuboids[:, 3:6] <= _LARGEST),
        np.abs(cuboids[:, 6]) <= _LARGEST_ANGLE,
        np.abs(tracks.velocities) <= _FASTEST,
        np.abs(tracks.yaw_rates) <= _FASTEST_TURN,
        np.abs(covariances) < MAX_RANGE**2,
        (xx >= 0) & (yy >= 0) & (xy**2 <= 1.001 * xx * yy),  # A singular one may be rounded either way.
        np.isnan(offsets).all(axis=1) | (offsets <= _LARGEST).all(axis=1),
        tracks.unseen >= 0,
    ]
    return np.asarray(np.column_stack(conditions).all(axis=1))


def check_estimate(estimate: Estimate) -> None:
    """Raise SomError for values that a radio would misread."""
    gains_db = np.asarray(estimate.gains_db)
    if gains_db.size and not (estimate.ranking and gains_db.shape == (len(estimate.ranking.beams),)):
        raise SomError("the scheme's gains_db need its own ranking, and one value for each beam of that")
    if np.asarray(estimate.gain_stds_db).size not in (0, gains_db.size):
        raise SomError("the scheme's gain_stds_db need one value for each of its gains_db")
    for name in "blockage_probability", "los_probability":
        if abs(getattr(estimate, name) - 0.5) > 0.5:  # NaN is unknown.
            raise SomError(f"the scheme's {name} must lie between 0 and 1")
    if abs(estimate.elevation) > np.pi / 2 or estimate.elevation_std <= 0:
        raise SomError("the scheme's elevation must lie within a right angle, and its deviation be positive")


def _same_length(**lists: Array) -> None:
    lengths = {len(values) for values in lists.values()}
    if len(lengths) > 1:
        raise SomError(f"{', '.join(lists)} are of different lengths")
    check_count(lengths.pop(), MAX_OBJECTS, next(iter(lists)))


def _within(name: str, values: Array, low: float, high: float) -> None:
    if values.size <= _FEW:
        is_within = all(low <= value <= high for value in values.ravel().tolist())
    else:
        is_within = low <= values.min() and values.max() <= high
    if not is_within:
        raise SomError(f"the {name} must lie between {low:g} and {high:g}")


def _thumbnail(image: Array, channels: int) -> None:
    if image.size not in (0, channels * THUMBNAIL**2):
        raise SomError(f"the image is neither empty nor {THUMBNAIL} x {THUMBNAIL}")
