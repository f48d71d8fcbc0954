"""All LiDARs' scans in one frame, although their mounts and their odometry are a little off.

A scan is stood upright by its facades, and compared with a keyframe of its own and with its peers'. One
filter weighs this against everyone's stated pose, so the frame is their mean by how good each is.

That is a survey. Poses drift slowly, so the scans between two surveys are only checked against the last.

The filter starts from the stated accuracies, or from 0.1 m and 2 degrees for a mount and 0.5 m and 1 degree
for odometry. Errors of up to about 2 m are sought. What no landmark shows, such as the place along a smooth
street, stays as stated. The filter holds eight LiDARs, and further ones are registered against those.

A LiDAR whose facades stand where others see empty space degrades its links, and is left out if those others
agree with each other. So is one that puts the ground over 1.5 m higher or lower than two or more neighbours
do.

What stands still is not sought in every scan. A LiDAR's first three scans are surveyed: registered, and
searched for ground, walls and static things. After that one in five is, or sooner after 0.45 s or 6 m, so a
wall that comes into view may be known that much later. Every scan updates the road users, and is checked
against the last survey. If its pose is off by more than about 4 cm and 1 mm for each metre of range, it is
surveyed at once.
"""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import LidarFeatures
from som_ros.world.placed_scan import PlacedScan
from som_ros.world.pose_filter import PoseFilter, keyframe_of, mount_of, odometry_of
from som_ros.world.pose_updates import compare, relative_selector, rest_on_ground, stand_upright
from som_ros.world.rigid import TWIST_SCALE, common_twist, reach_of, twist_about
from som_ros.world.sensor_pose import FIRST_SCANS, Keyframe, SensorPose

# The filter holds this many LiDARs, spread over the place. Any other borrows a spare slot for each scan.
_MEMBERS = 8
_MOST_STRETCH = 2  # of the intervals between surveys. With more LiDARs than members, each need show less.
_SILENT_NS = 2 * NANOSECONDS  # after which a member gives up its slot to anyone
_SHARED_VIEW = 150.0  # m between two LiDARs, beyond which they see little in common
_FIRST_PEERS = 4  # with which a LiDAR's first scans are compared
_PEER_INTERVAL = 4  # scans, between which its own keyframe holds a LiDAR in place
_JITTER_RATE = 0.15  # The last survey's share in what is expected of rough odometry, such as a satellite fix.
# The scene's frame follows the estimate over some seconds, as the obstacles' tracker takes shifts for motion.
_FOLLOWING_TIME = 3.0
# It jumps when a usual wall is so many m behind, or has moved so far among the others.
_MOST_LAG, _MOST_STRAIN = 0.5, 0.2
_MOST_AT_FIRST = 0.05  # m of either, while no LiDAR has a past that a jump would lose
_NEGLIGIBLE = 0.003  # m that the keyframes may move unheld in one scan


class Registration:
    def __init__(self) -> None:
        self.scans: dict[str, PlacedScan] = {}  # Each LiDAR's last.
        self.has_jumped = False  # The last `place` moved all `scans`, and what was built on them is void.
        self._sensors: dict[str, SensorPose] = {}
        self._members: list[SensorPose] = []
        self._errors = PoseFilter()

    def clear(self) -> None:
        self.scans.clear()
        self._sensors.clear()
        self._members.clear()

    def forget(self, name: str) -> None:
        self.scans.pop(name, None)
        if (sensor := self._sensors.pop(name, None)) in self._members:
            self._members.remove(sensor)
        for other in self._sensors.values():
            other.agrees_with.pop(name, None)

    def place(self, scan: LidarFeatures) -> PlacedScan:
        sensor, self.has_jumped = self._predict(scan), False
        stretch = min(max(len(self._sensors) / _MEMBERS, 1), _MOST_STRETCH)
        if not sensor.needs_survey(stretch):
            if sensor in self._members:
                self._correct(sensor)
            if sensor.is_in_place(placed := sensor.placed()):
                self.scans[sensor.name] = placed
                return placed
        self._survey(sensor)
        self._correct(sensor)
        self.scans[sensor.name] = sensor.placed()
        return self.scans[sensor.name]

    def is_outvoted(self, name: str) -> bool:
        """Whether a LiDAR disagrees with others that agree among themselves."""
        sensor = self._sensors[name]
        against = (self._sensors[other] for other, agrees in sensor.agrees_with.items() if not agrees)
        return sensor.disagrees and not all(other.disagrees for other in against)

    def _survey(self, sensor: SensorPose) -> None:
        if sensor not in self._members:
            self._admit(sensor)
        errors, steps = self._errors, sensor.unsurveyed
        peers, before = self._peers(sensor), errors.mean.copy()
        is_readmitted = sensor.keyframe is None and sensor.scans > 1
        stand_upright(errors, sensor, sensor.correction[3:] if is_readmitted else None)
        self._compare(sensor, peers)
        change = errors.mean - before
        if sensor.keyframe:
            sensor.jitter += _JITTER_RATE * (change[odometry_of(sensor.slot)] ** 2 / steps - sensor.jitter)
        self._hold_frame(sensor, peers, change)
        if sensor.needs_keyframe and sensor in self._members:
            errors.clone(sensor.slot, sensor.to_site)
            sensor.keyframe = Keyframe(sensor.landmarks, sensor.origin, sensor.scan.stamp_ns)
        self._state_deviations(sensor, peers)

    def _predict(self, scan: LidarFeatures) -> SensorPose:
        errors, sensor = self._errors, self._sensors.get(scan.vehicle_id)
        if sensor is None:
            sensor = self._sensors[scan.vehicle_id] = SensorPose(scan, len(self._sensors))
        seconds, was_fixed = abs(scan.stamp_ns - sensor.scan.stamp_ns) / NANOSECONDS, sensor.is_fixed
        if sensor in self._members and math.dist(scan.origin, sensor.origin) > _SHARED_VIEW:
            self._members.remove(sensor)  # Its keyframe and its lag are of another place.
        sensor.take(scan)
        if sensor not in self._members:
            return sensor
        if was_fixed and not sensor.is_fixed:
            errors.loosen(sensor.slot, np.diag(sensor.odometry_variances), sensor.to_site)
        errors.predict(sensor.slot, seconds, sensor.odometry_variances, sensor.jitter)
        sensor.lag = sensor.lag * math.exp(-seconds / _FOLLOWING_TIME)
        return sensor

    def _admit(self, sensor: SensorPose) -> None:
        """Start it in a slot, which it keeps if there is room and it sees anything."""
        sensor.lag, sensor.keyframe = next((peer.lag for peer in self._peers(sensor)), np.zeros(6)), None
        has_points = len(sensor.scan.voxels) + len(sensor.scan.ground_points) > 0
        if has_points and len(self._members) == _MEMBERS:
            self._make_room(sensor)
        sensor.slot = min(set(range(_MEMBERS + 1)) - {member.slot for member in self._members})
        if has_points and len(self._members) < _MEMBERS:
            self._members.append(sensor)
        self._errors.start(sensor.slot, sensor.mount_variances, sensor.odometry_variances)
        rest_on_ground(self._errors, sensor)

    def _make_room(self, sensor: SensorPose) -> None:
        """Drop a member that is silent, or is worth far less. A fixed or a remote LiDAR is worth most."""
        everyone = (*self._members, sensor)
        origins = np.array([each.origin for each in everyone])
        worths = np.sort(np.linalg.norm(origins[:, None] - origins, axis=2))[:, 1]
        worths += [_SHARED_VIEW * each.is_fixed for each in everyone]
        worths[[abs(sensor.scan.stamp_ns - each.scan.stamp_ns) > _SILENT_NS for each in everyone]] = -1
        if 2 * worths.min() < worths[-1]:
            del self._members[worths.argmin()]

    def _peers(self, sensor: SensorPose) -> list[SensorPose]:
        """The other members that may see what it does, the nearest first."""
        apart = {peer: math.dist(peer.origin, sensor.origin) for peer in self._members if peer is not sensor}
        return sorted((peer for peer in apart if apart[peer] < _SHARED_VIEW), key=apart.__getitem__)

    def _compare(self, sensor: SensorPose, peers: list[SensorPose]) -> None:
        votes = sensor.agrees_with
        sensor.agrees_with = {peer.name: votes[peer.name] for peer in peers if peer.name in votes}
        is_held = sensor.is_fixed and sensor.keyframe is not None
        if sensor.keyframe and not sensor.is_fixed:
            found = compare(self._errors, sensor, sensor, is_trusted=True)
            is_held = found.is_planar and not found.is_refuted
            if found.is_refuted:
                sensor.keyframe = None
        # Peers take turns, so that no group drifts off by itself.
        if sensor.scans <= FIRST_SCANS:
            peers = peers[:_FIRST_PEERS]
        elif not is_held:
            peers = peers[:1] + _in_turn(peers[1:], sensor.turns)
        else:
            peers = _in_turn(peers, sensor.turns) if sensor.scans_alone >= _PEER_INTERVAL else []
        if peers:
            sensor.turns, sensor.scans_alone = sensor.turns + 1, 0
        for peer in peers:
            is_trusted = sensor.agrees_with.get(peer.name, False)
            found = compare(self._errors, sensor, peer, is_trusted=is_trusted)
            if found.is_refuted or len(found.evidence.values):
                sensor.agrees_with[peer.name] = peer.agrees_with[sensor.name] = not found.is_refuted
                self.scans[peer.name] = self.scans[peer.name]._replace(disagrees=peer.disagrees)

    def _hold_frame(self, sensor: SensorPose, peers: list[SensorPose], change: Array) -> None:
        """Take back the rigid part of how the keyframes moved. If that will not do, let all scans jump."""
        near = sensor, *peers
        moves = [(each.keyframe.origin, change[keyframe_of(each.slot)]) for each in near if each.keyframe]
        if not moves:
            return
        origins, twists = map(np.array, zip(*moves, strict=True))
        if abs(twists * TWIST_SCALE).max() < _NEGLIGIBLE:
            return
        common, strain = common_twist(twists, origins)
        for each in near:
            each.lag = each.lag - common
        lag = reach_of(twist_about(sensor.origin) @ sensor.lag)
        is_young = all(each.scans == 1 for each in near)
        if lag > _MOST_LAG or strain > _MOST_STRAIN or (is_young and max(lag, strain) > _MOST_AT_FIRST):
            self._jump(sensor)

    def _jump(self, sensor: SensorPose) -> None:
        self.has_jumped, lag = True, sensor.lag
        for other in self._sensors.values():
            other.lag = np.zeros(6)
            if other is sensor:
                continue
            if other in self._members:
                self._correct(other)
            elif math.dist(other.origin, sensor.origin) < _SHARED_VIEW:
                other.correction = other.correction - twist_about(other.origin) @ lag
            if other.unsurveyed:  # Its walls must be built again.
                other.survey(other.correction[3:])
            self.scans[other.name] = other.placed()

    def _state_deviations(self, sensor: SensorPose, peers: list[SensorPose]) -> None:
        """Against the nearest peer that agrees. One that has no other has the same."""
        errors = self._errors
        peer = next((peer for peer in peers if sensor.agrees_with.get(peer.name)), None)
        own = errors.selector(sensor.slot, sensor.to_site)
        variances = errors.covariance_of(relative_selector(errors, sensor, peer) if peer else own).diagonal()
        position, angle = (math.sqrt(max(*part, 0.0)) for part in variances.reshape(2, 3).tolist())
        sensor.position_std, sensor.angle_std = position, angle
        if peer and len(peer.agrees_with) == 1:
            peer.position_std, peer.angle_std = position, angle
            self.scans[peer.name] = self.scans[peer.name]._replace(position_std=position, angle_std=angle)

    def _correct(self, sensor: SensorPose) -> None:
        sensor.mount_correction = sensor.to_site @ self._errors.mean[mount_of(sensor.slot)]
        drift = sensor.to_site @ self._errors.mean[odometry_of(sensor.slot)]
        sensor.correction = sensor.mount_correction + drift + twist_about(sensor.origin) @ sensor.lag


def _in_turn(peers: list[SensorPose], turn: int) -> list[SensorPose]:
    return [peers[turn % len(peers)]] if peers else []
