"""What a scan tells the filter: that facades are upright, and where it lies in a keyframe."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.geometry import Array
from som_ros.world.alignment import Alignment, align
from som_ros.world.landmarks import upright_constraints
from som_ros.world.pose_filter import PoseFilter, keyframe_of
from som_ros.world.rigid import TWIST_SCALE, reach_of, twist_about, twist_along, twist_between
from som_ros.world.robust_fit import fit_twist
from som_ros.world.sensor_pose import SensorPose, corrected_frame

_LEVEL, _LEVELLINGS = math.radians(0.35), 6  # The tilt at which segments are found well, and tries for it.
_ROAD_VARIANCES = np.full(2, math.radians(1.0) ** 2)  # of a vehicle's tilt on its road: springs and camber
_INNOVATION_GATE = 28.0  # The chi-square of six measurements that is exceeded once in 10,000 times.
_NONLINEAR = 0.3  # m at a usual wall, from which an update is iterated
_FIRM = 0.07  # m: the deviation of what one short facade shows
_MANY_FACADES = 4  # Fewer that say a scan is not level may lean themselves.
_WITHOUT_TILT, _IS_IN_PLANE = np.array([1, 1, 1, 0, 0, 1]), np.array([1, 1, 0, 0, 0, 1])
_IN_PLANE = np.diag(_IS_IN_PLANE / TWIST_SCALE**2)


def rest_on_ground(errors: PoseFilter, sensor: SensorPose) -> None:
    """A vehicle stands on the ground, so a tilt between the two is its LiDAR's."""
    if sensor.has_body and np.isfinite(sensor.scan.ground).all():
        normal = np.append(-sensor.scan.ground[:2], 1.0) @ sensor.attitude
        tilt = np.array([normal[1], -normal[0]]) / np.linalg.norm(normal)
        errors.update(errors.gain(errors.selector(sensor.slot, np.eye(6))[3:5], _ROAD_VARIANCES), tilt)


def stand_upright(errors: PoseFilter, sensor: SensorPose, turn: Array | None) -> None:
    """Find a scan's landmarks at a turn, by default the filter's, and again while they lean much."""
    selector = errors.selector(sensor.slot, sensor.to_site)
    expected, variances = selector[3:] @ errors.mean, errors.covariance_of(selector[3:5]).diagonal()
    spread = max(variances.tolist()) + _LEVEL**2
    turn = expected if turn is None else turn
    for _ in range(_LEVELLINGS):
        seen = sensor.survey(turn)
        upright = fit_twist(upright_constraints(seen.static_facades, spread), np.full(6, spread))
        jacobian, directions = upright.directions @ selector, upright.directions[:, 3:]
        innovation = upright.values + directions @ (turn - expected)
        gain = errors.gain(jacobian, upright.variances)
        if gain.chi_square(innovation) > _INNOVATION_GATE and len(seen.static_facades) >= _MANY_FACADES:
            twist = _least_twist(upright.directions, innovation) @ sensor.to_site
            errors.loosen(sensor.slot, np.outer(twist, twist), np.zeros((6, 6)))
            gain = errors.gain(jacobian, upright.variances)
        turn = expected + selector[3:] @ (gain.matrix @ innovation)
        if math.dist(turn[:2], seen.turn[:2]) < _LEVEL:
            break
    errors.update(gain, innovation)


def compare(errors: PoseFilter, sensor: SensorPose, peer: SensorPose, *, is_trusted: bool) -> Alignment:
    """Update the filter by a scan's pose in a peer's keyframe or its own, unless the two cannot agree."""
    keyframe, selector = peer.keyframe, errors.selector(sensor.slot, sensor.to_site)
    assert keyframe is not None

    def relative_pose(mean: Array) -> tuple[Array, Array, Array]:
        axes, position = corrected_frame(sensor.landmarks, sensor.origin, selector @ mean)
        key_axes, at = corrected_frame(keyframe.landmarks, keyframe.origin, mean[keyframe_of(peer.slot)])
        return key_axes.T @ axes, (position - at) @ key_axes, key_axes

    axes, position, key_axes = relative_pose(errors.mean)
    to_site = twist_along(key_axes)
    relative = to_site.T @ relative_selector(errors, sensor, peer)
    prior = errors.covariance_of(relative)
    found = align(sensor.landmarks, keyframe.landmarks, axes, position, prior, is_trusted=is_trusted)
    directions, _, variances = found.evidence
    if found.is_refuted or not len(variances):
        return found
    jacobian, innovation = directions @ relative, _innovation(found, axes, position)
    gain = errors.gain(jacobian, variances)
    if gain.chi_square(innovation) > _INNOVATION_GATE:
        # Only firm evidence shows a gross error, and a patch of ground with kerbs is none of a wrong tilt.
        twist = (
            _least_twist(directions, innovation * ((variances < _FIRM**2) | (not is_trusted))) * _WITHOUT_TILT
        )
        _allow_gross_error(errors, sensor, peer, to_site @ twist)
        is_outlier = innovation**2 > _INNOVATION_GATE / 3 * (
            errors.covariance_of(jacobian).diagonal() + variances
        )
        gain = errors.gain(jacobian, variances + is_outlier * innovation**2)
    step = gain.matrix @ innovation
    for _ in range(2 * (reach_of(relative @ step) > _NONLINEAR)):
        innovation = _innovation(found, *relative_pose(errors.mean + step)[:2]) + jacobian @ step
        step = gain.matrix @ innovation
    errors.update(gain, innovation)
    return found


def relative_selector(errors: PoseFilter, sensor: SensorPose, peer: SensorPose) -> Array:
    """(6, n): how the filter's states move a scan against a peer's keyframe, as a twist about the scan."""
    assert peer.keyframe is not None
    selector = errors.selector(sensor.slot, sensor.to_site)
    # Stated positions never change, so moving everyone alike stays unobservable however the estimates do.
    selector[:, keyframe_of(peer.slot)] = -twist_about(sensor.origin - peer.keyframe.origin)
    return selector


def _innovation(found: Alignment, axes: Array, position: Array) -> Array:
    away = twist_between(axes, position, found.axes, found.position)
    return np.asarray(found.evidence.values + found.evidence.directions @ away)


def _least_twist(directions: Array, values: Array) -> Array:
    return np.asarray(values @ directions / TWIST_SCALE**2)


def _allow_gross_error(errors: PoseFilter, sensor: SensorPose, peer: SensorPose, twist: Array) -> None:
    """Let the pose of the less credible one, or of both, be off by a twist about the scan."""
    if sensor.credibility(peer) <= peer.credibility(sensor):
        errors.loosen(
            sensor.slot, _gross_error(twist @ sensor.to_site), sensor.to_site * (peer is not sensor)
        )
    if peer is not sensor and peer.credibility(sensor) <= sensor.credibility(peer):
        about_peer = twist_about(peer.origin - sensor.origin) @ twist
        errors.loosen(peer.slot, _gross_error(about_peer @ peer.to_site), peer.to_site)


def _gross_error(twist: Array) -> Array:
    """(6, 6) covariance of an error that showed as a twist, and may be as large where it could not show."""
    return np.asarray(np.outer(twist, twist) + _IN_PLANE * reach_of(twist * _IS_IN_PLANE) ** 2 / 3)
