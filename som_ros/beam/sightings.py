"""What each sensor says about where a vehicle's antenna is, relative to the millimetre-wave array."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from som_ros.core.geometry import Array, Pose
from som_ros.core.messages import CameraFeatures, CsiFeatures, DepthFeatures
from som_ros.core.sensors import CameraInfo
from som_ros.radio.jumps import AMBIGUOUS

QUALITIES = 4
_MAST = 0.1  # m from the roof up to the antenna
_HALF_WIDTH = 0.9
_SHARP = 0.05  # A sine's deviation beyond which a weak path may be an artefact of the fit.


class Sighting(NamedTuple):
    """A camera's or a depth camera's view of one vehicle."""

    time: float
    point: Array  # In the array's frame.
    partial: bool  # The image's edge cuts the vehicle, so the point is off along its length.
    quality: Array  # (QUALITIES,) for the network


class Bearing(NamedTuple):
    """The direct path in one channel estimate."""

    time: float
    sine: float  # At the sub-6 GHz array.
    deviation: float
    quality: Array
    is_ambiguous: bool = False  # The antennas' phases may have jumped, so any of its aliases could be meant.


def depth_sightings(features: DepthFeatures, time: float, array: Pose) -> list[Sighting]:
    points = array.to_local(features.roofs + np.array([0, 0, _MAST]))
    middles = array.to_local(features.cuboids[:, :3])
    length, width, height = features.cuboids[:, 3:6].T
    quality = np.column_stack([length / 5 - 1, width - 1.8, height - 1.6, (middles - points)[:, 1]])
    return [
        Sighting(time, *row) for row in zip(points, (features.clipped > 0).tolist(), quality, strict=True)
    ]


def camera_sightings(
    features: CameraFeatures, time: float, array: Pose, camera: Pose, road_height: float
) -> list[Sighting]:
    """A box's lower edge stands on the road, which gives its range; its middle, the bearing."""
    info = CameraInfo.of(features)
    above = camera.position[2] - road_height
    ahead = np.array([np.cos(camera.yaw), np.sin(camera.yaw), 0])
    left, top, right, bottom = features.boxes.T
    pixels = np.stack([np.column_stack([(left + right) / 2, row]) for row in (bottom, (top + bottom) / 2)])
    feet, middles = info.rays(pixels - 0.5) @ camera.matrix.T
    grounded = (feet[:, 2] <= -0.02) & (middles @ ahead > 0)
    feet, middles, (left, _, right, bottom) = feet[grounded], middles[grounded], features.boxes[grounded].T
    reach = (above / -feet[:, 2] * (feet @ ahead) + _HALF_WIDTH) / (middles @ ahead)
    points = camera.position + reach[:, None] * middles
    height = (2 * (points[:, 2] - road_height)).clip(1.3, 3.3)
    points[:, 2] = road_height + height + _MAST
    length = (right - left) / info.intrinsics[0] * reach
    cut = np.minimum(left, info.width - right) < 0.006 * info.width
    quality = np.column_stack(
        [length / 5 - 1, height - 1.6, features.scores[grounded] - 0.8, bottom > 0.99 * info.height]
    )
    return [Sighting(time, *row) for row in zip(array.to_local(points), cut.tolist(), quality, strict=True)]


def has_aliases(features: CsiFeatures) -> bool:
    """Whether its sines, and its beam energies with them, are known only up to the antennas' phase jumps."""
    return bool(len(features.paths) and features.paths[0, 1] >= AMBIGUOUS)


def direct_path(features: CsiFeatures, time: float) -> Bearing | None:
    """The earliest path of any weight. It is often not the strongest: the roof's echo can fade it."""
    if not len(features.paths):
        return None
    sines, deviations, delays, powers = features.paths.T
    if is_ambiguous := has_aliases(features):
        deviations = np.maximum(deviations - AMBIGUOUS, 0)
    is_sharp = deviations < max(_SHARP, 3 * deviations.min())
    earlier = np.flatnonzero((powers > 0.03 * powers[0]) & (delays < -3e-9) & is_sharp)
    direct = 0
    if len(earlier):
        first = earlier[delays[earlier] < delays[earlier].min() + 5e-9]
        direct = first[np.argmax(powers[first])]
    # Paths that are close to it in both angle and delay pull its estimate about.
    closeness = np.exp(-(((sines - sines[direct]) / 0.25) ** 2) - ((delays - delays[direct]) / 25e-9) ** 2)
    crowding = np.sqrt(max(closeness @ powers / powers[direct] - 1, 0))
    pull = closeness * powers @ (sines - sines[direct]) / (closeness @ powers)
    deviation = float(np.sqrt(0.0012**2 + (2 * deviations[direct]) ** 2 + (0.01 * crowding) ** 2))
    quality = [np.log(powers[direct]) / 3, min(crowding, 2), np.arcsinh(200 * pull) / 2, len(sines) / 3 - 1]
    return Bearing(time, float(sines[direct]), deviation, np.array(quality), is_ambiguous)
