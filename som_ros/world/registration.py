"""All LiDARs' scans in one frame, although their mounts and their odometry are a little off.

A scan is stood upright by its facades, and compared with a keyframe of its own and with a few of its peers'.
One filter weighs this against everyone's stated pose, so the frame is their mean by how good each is.
"""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import LidarFeatures
from som_ros.world.alignment import Alignment, align
from som_ros.world.landmarks import upright_constraints
from som_ros.world.placed_scan import PlacedScan
from som_ros.world.pose_filter import PoseFilter, keyframe_of, mount_of, odometry_of
from som_ros.world.rigid import TWIST_SCALE, reach_of, twist_between, twist_map
from som_ros.world.robust_fit import fit_twist
from som_ros.world.sensor_pose import Keyframe, SensorPose, corrected_frame

# The filter holds this many LiDARs, spread over the place. Any other is a guest, with a spare slot for one scan.
_MEMBERS = _GUEST_SLOT = 8
_SILENT_NS = 2 * NANOSECONDS  # after which a member gives up its slot to anyone
_SHARED_VIEW = 150.0  # m between two LiDARs, beyond which they see little in common
_FIRST_PEERS = 4  # that a LiDAR's first scan is compared with
_LEVEL, _LEVELLINGS = (
    math.radians(0.35),
    5,
)  # The tilt at which segments are found well, and tries to get there.
_ROAD_VARIANCES = np.full(2, math.radians(1.0) ** 2)  # of a vehicle's tilt on its road: springs and camber
_SURPRISE = 28.0  # The chi-square of six measurements that is exceeded once in 10,000 times.
_NONLINEAR = 0.3  # m at a usual wall, from which an update is iterated
# The scene's frame follows the estimate over this many s. It jumps if a usual wall is so many m behind, or has
# moved so far among the others, or at the least of these while no LiDAR has a past that would be lost.
_FOLLOWING_TIME, _MOST_LAG, _MOST_STRAIN, _MOST_AT_FIRST = 3.0, 0.5, 0.2, 0.05
_SITE_AXES = np.eye(3)


class Registration:
    def __init__(self) -> None:
        self.scans: dict[str, PlacedScan] = {}  # Each LiDAR's last.
        self.has_jumped = False  # The last `place` moved all `scans`, and what was built on them is void.
        self._sensors: dict[str, SensorPose] = {}
        self._members: dict[int, SensorPose] = {}
        self._filter = PoseFilter()

    def clear(self) -> None:
        for name in list(self._sensors):
            self.forget(name)

    def forget(self, name: str) -> None:
        self.scans.pop(name, None)
        if (sensor := self._sensors.pop(name, None)) is not None:
            self._dismiss(sensor)
            for other in self._sensors.values():
                other.agrees_with.pop(name, None)

    def place(self, scan: LidarFeatures) -> PlacedScan:
        sensor, slot = self._predict(scan)
        peers = self._peers(sensor)
        before, selector = self._filter.mean.copy(), self._filter.selector(slot, sensor.to_site)
        self._level(sensor, slot, selector)
        if sensor.keyframe and not sensor.is_fixed and not self._compare(sensor, slot, selector, sensor):
            sensor.keyframe = None
        # The nearest peer shares most. The others take turns, so that no group drifts off by itself.
        turn = sensor.scans % max(len(peers) - 1, 1)
        for peer in peers[:_FIRST_PEERS] if sensor.scans == 1 else peers[:1] + peers[1 + turn : 2 + turn]:
            self._compare(sensor, slot, selector, peer)
        self._hold_frame(sensor, peers, self._filter.mean - before)
        if sensor.slot is not None and sensor.needs_keyframe:
            self._filter.clone(slot, selector)
            self._filter.symmetrise()
            sensor.keyframe = Keyframe(sensor.landmarks, sensor.origin, scan.stamp_ns)
        self._state_deviations(sensor, slot, selector, peers)
        self._show(sensor, slot)
        return self.scans[sensor.name]

    def _predict(self, scan: LidarFeatures) -> tuple[SensorPose, int]:
        sensor, seconds = self._sensors.get(scan.vehicle_id), 0.0
        if sensor is None:
            sensor = self._sensors[scan.vehicle_id] = SensorPose(scan)
        else:
            seconds, was_fixed = abs(scan.stamp_ns - sensor.scan.stamp_ns) / NANOSECONDS, sensor.is_fixed
            sensor.take(scan)
            if sensor.slot is not None and was_fixed and not sensor.is_fixed:
                self._filter.loosen(sensor.slot, np.diag(sensor.odometry_variances), sensor.to_site)
        if sensor.slot is None:
            slot = self._admit(sensor)
            self._filter.start(slot, sensor.mount_variances, sensor.odometry_variances)
            return sensor, slot
        # Odometry that has proved worse than usual is expected to stay so.
        proved = (self._filter.mean[odometry_of(sensor.slot)] / 2) ** 2
        self._filter.predict(sensor.slot, seconds, np.maximum(sensor.odometry_variances, proved))
        sensor.lag = sensor.lag * math.exp(-seconds / _FOLLOWING_TIME)
        return sensor, sensor.slot

    def _admit(self, sensor: SensorPose) -> int:
        """A free slot, or that of a member which is silent or adds much less to the members' spread."""
        sensor.lag = next((peer.lag for peer in self._peers(sensor)), np.zeros(6))
        if not len(sensor.scan.voxels) + len(sensor.scan.ground_points):
            return min(set(range(_MEMBERS + 1)) - set(self._members))
        if len(self._members) == _MEMBERS:
            members = list(self._members.values())
            origins = np.array([each.origin for each in (*members, sensor)])
            *worths, own = np.sort(np.linalg.norm(origins[:, None] - origins, axis=2))[:, 1]
            for index, member in enumerate(members):
                is_silent = abs(sensor.scan.stamp_ns - member.scan.stamp_ns) > _SILENT_NS
                worths[index] = -1.0 if is_silent else worths[index] + _SHARED_VIEW * member.is_fixed
            if 2 * min(worths) >= own + 2 * _SHARED_VIEW * sensor.is_fixed:
                return _GUEST_SLOT
            self._dismiss(members[int(np.argmin(worths))])
        sensor.slot = slot = min(set(range(_MEMBERS)) - set(self._members))
        self._members[slot] = sensor
        return slot

    def _dismiss(self, sensor: SensorPose) -> None:
        if sensor.slot is not None:
            del self._members[sensor.slot]
        sensor.slot = sensor.keyframe = None

    def _peers(self, sensor: SensorPose) -> list[SensorPose]:
        """The other members that may see what it does, the nearest first."""
        others = (peer for peer in self._members.values() if peer is not sensor)
        distances = {peer: math.dist(peer.origin, sensor.origin) for peer in others}
        return sorted(
            (peer for peer in distances if distances[peer] < _SHARED_VIEW), key=distances.__getitem__
        )

    def _level(self, sensor: SensorPose, slot: int, selector: Array) -> None:
        """Find the landmarks and stand them upright, again while that turns them much."""
        errors = self._filter
        if sensor.keyframe is None and sensor.has_body and np.isfinite(sensor.scan.ground).all():
            # A vehicle stands on the ground, so any tilt between the two is the mount's.
            normal = np.append(-sensor.scan.ground[:2], 1.0) @ sensor.attitude
            tilt = np.array([normal[1], -normal[0]]) / np.linalg.norm(normal)
            errors.update(errors.gain(errors.selector(slot, np.eye(6))[3:5], _ROAD_VARIANCES), tilt)
        expected, variances = selector @ errors.mean, errors.covariance_of(selector).diagonal()
        turn = (sensor.correction if sensor.keyframe is None and sensor.scans > 1 else expected)[3:]
        spread = max(variances[3], variances[4]) + _LEVEL**2
        for _ in range(_LEVELLINGS):
            sensor.level(turn)
            upright = fit_twist(upright_constraints(sensor.landmarks.facades, spread), np.full(6, spread))
            gain = errors.gain(upright.directions @ selector, upright.variances)
            innovation = upright.values + upright.directions[:, 3:] @ (turn - expected[3:])
            turn = (expected + selector @ (gain.matrix @ innovation))[3:]
            if math.dist(turn[:2], sensor.landmarks.turn[:2]) < _LEVEL:
                break
        errors.update(gain, innovation)

    def _compare(self, sensor: SensorPose, slot: int, selector: Array, peer: SensorPose) -> bool:
        """Update the filter by a scan's pose in a peer's keyframe, or its own. False if the two cannot agree."""
        assert peer.keyframe is not None and peer.slot is not None
        errors, keyframe, states = self._filter, peer.keyframe, keyframe_of(peer.slot)

        def relative_pose(mean: Array) -> tuple[Array, Array, Array]:
            axes, position = corrected_frame(sensor.landmarks, sensor.origin, selector @ mean)
            key_axes, key_position = corrected_frame(keyframe.landmarks, keyframe.origin, mean[states])
            return key_axes.T @ axes, (position - key_position) @ key_axes, key_axes

        axes, position, key_axes = relative_pose(errors.mean)
        relative = twist_map(key_axes.T.copy(), np.zeros(3)) @ _relative(sensor, selector, peer)
        # A blunder along a street refutes nothing, so the search is made now and then in any case.
        is_trusted = peer is sensor or not sensor.needs_keyframe
        prior = errors.covariance_of(relative)
        found = align(sensor.landmarks, keyframe.landmarks, axes, position, prior, is_trusted=is_trusted)
        if found.is_refuted or not len(found.evidence.values):
            if found.is_refuted:
                _record(sensor, peer, agrees=False)
            return not found.is_refuted
        jacobian, innovation = found.evidence.directions @ relative, _innovation(found, axes, position)
        gain = errors.gain(jacobian, found.evidence.variances)
        if innovation @ gain.information @ innovation > _SURPRISE:
            twist = (innovation @ found.evidence.directions) / TWIST_SCALE**2
            self._allow_blunder(sensor, slot, peer, twist_map(key_axes, np.zeros(3)) @ twist)
            gain = errors.gain(jacobian, found.evidence.variances)
        step = gain.matrix @ innovation
        if reach_of(relative @ step) > _NONLINEAR:
            for _ in range(2):
                innovation = _innovation(found, *relative_pose(errors.mean + step)[:2]) + jacobian @ step
                step = gain.matrix @ innovation
        errors.update(gain, innovation)
        _record(sensor, peer, agrees=True)
        return True

    def _allow_blunder(self, sensor: SensorPose, slot: int, peer: SensorPose, twist: Array) -> None:
        """Let the odometry of one of the two, or of both, have jumped by a twist about the scan."""
        assert peer.slot is not None
        if sensor.standing(peer) <= peer.standing(sensor):
            own = twist @ sensor.to_site
            self._filter.loosen(slot, np.outer(own, own), sensor.to_site * (peer is not sensor))
        if peer is not sensor and peer.standing(sensor) <= sensor.standing(peer):
            own = (twist_map(_SITE_AXES, peer.origin - sensor.origin) @ twist) @ peer.to_site
            self._filter.loosen(peer.slot, np.outer(own, own), peer.to_site)

    def _hold_frame(self, sensor: SensorPose, peers: list[SensorPose], change: Array) -> None:
        """Take back the rigid part of how the keyframes moved. If that will not do, let all scans jump."""
        self.has_jumped = False
        maps, moves = [], []
        for each in (sensor, *peers):
            if each.keyframe and each.slot is not None:
                maps.append(twist_map(_SITE_AXES, each.keyframe.origin - sensor.origin))
                moves.append(change[keyframe_of(each.slot)])
        if not maps:
            return
        design = (TWIST_SCALE[:, None] * maps).reshape(-1, 6)
        targets = (TWIST_SCALE * moves).ravel()
        rigid = np.linalg.solve(design.T @ design, targets @ design)
        strain = math.sqrt(((targets - design @ rigid) ** 2).reshape(-1, 6).sum(axis=1).max())
        rigid = twist_map(_SITE_AXES, -sensor.origin) @ rigid
        for each in (sensor, *peers):
            each.lag = each.lag - rigid
        lag = reach_of(_lag_at(sensor, sensor.lag))
        is_young = sensor.scans == 1 and all(peer.scans == 1 for peer in peers)
        if lag > _MOST_LAG or strain > _MOST_STRAIN or (is_young and max(lag, strain) > _MOST_AT_FIRST):
            self._jump(sensor)

    def _jump(self, sensor: SensorPose) -> None:
        self.has_jumped = True
        for other in self._sensors.values():
            if other is sensor:
                continue
            other.lag = np.zeros(6)
            if other.slot is not None:
                self._show(other, other.slot)
            elif math.dist(other.origin, sensor.origin) < _SHARED_VIEW:
                other.correction = other.correction - _lag_at(other, sensor.lag)
                self.scans[other.name] = other.placed()
        sensor.lag = np.zeros(6)

    def _state_deviations(
        self, sensor: SensorPose, slot: int, selector: Array, peers: list[SensorPose]
    ) -> None:
        """Against the nearest peer that agrees, which has the same until its next scan if it had none."""
        peer = next((peer for peer in peers if sensor.agrees_with.get(peer.name)), None)
        variances = self._filter.covariance_of(
            _relative(sensor, selector, peer) if peer else selector
        ).diagonal()
        sensor.position_std, sensor.angle_std = (
            math.sqrt(max(*part, 0.0)) for part in variances.reshape(2, 3).tolist()
        )
        for other in peers:
            if other is peer and len(other.agrees_with) == 1:
                other.position_std, other.angle_std = sensor.position_std, sensor.angle_std
            self.scans[other.name] = other.restated(self.scans[other.name])

    def _show(self, sensor: SensorPose, slot: int) -> None:
        mean = self._filter.mean
        sensor.mount_correction = sensor.to_site @ mean[mount_of(slot)]
        drift = sensor.to_site @ mean[odometry_of(slot)]
        sensor.correction = sensor.mount_correction + drift + _lag_at(sensor, sensor.lag)
        self.scans[sensor.name] = sensor.placed()


def _relative(sensor: SensorPose, selector: Array, peer: SensorPose) -> Array:
    """(6, n): how the filter's states move a scan against a peer's keyframe, as a twist about the scan."""
    assert peer.keyframe is not None and peer.slot is not None
    relative = selector.copy()
    # Stated positions never change, so moving everyone alike stays unobservable however the estimates do.
    relative[:, keyframe_of(peer.slot)] = -twist_map(_SITE_AXES, sensor.origin - peer.keyframe.origin)
    return relative


def _innovation(found: Alignment, axes: Array, position: Array) -> Array:
    away = twist_between(axes, position, found.axes, found.position)
    return np.asarray(found.evidence.values + found.evidence.directions @ away)


def _lag_at(sensor: SensorPose, lag: Array) -> Array:
    return np.asarray(twist_map(_SITE_AXES, sensor.origin) @ lag)


def _record(sensor: SensorPose, peer: SensorPose, *, agrees: bool) -> None:
    if peer is not sensor:
        sensor.agrees_with[peer.name] = peer.agrees_with[sensor.name] = agrees
