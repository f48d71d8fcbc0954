"""The installation's estimate as the site file's values, each with an accuracy that holds for it.

An accuracy is the estimate's deviation in the site's frame: a mount's along its worst axis, and
`clock_accuracy` for the worst clock. `phase_accuracy` covers the ramp.

Much of what remains is common to the whole pole, such as a tilt of all its sensors or an offset of all its
clocks, and does not move a beam. A site file cannot say so. A unit that starts from the new file therefore
takes those errors as independent, and learns again how the sensors lie to each other. Its beams start well
aimed, but with a wider `angle_std` and more `probes` than they need, until it has had beam reports.
"""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from som_ros.calibration.draft import Draft
from som_ros.calibration.findings import Finding
from som_ros.calibration.receivers import Receiver
from som_ros.core.geometry import Array, Pose
from som_ros.core.mounts import mount_name
from som_ros.core.site import LinearArray, Mount
from som_ros.core.transforms import mount_values
from som_ros.world.tracker.installation import POSITION, REPORT, Installation
from som_ros.world.tracker.update import CLOCK, OFFSET, SHIFT, TURN

_AXES = "x", "y", "height", "roll", "pitch", "yaw"
# A large clock offset stays near its first guess. In simulation it was off by up to 0.05 s.
_CLOCK_SHARE, _MOST_UNSETTLED = 0.3, 0.05  # of the offset, and s
_MOST_PHASE = np.pi / 3**0.5  # rad, the deviation of a phase that could be anything


def correct_mount(
    draft: Draft, found: Installation, name: str, start: Pose, was: Mount
) -> dict[str, Finding]:
    """`start` is the pose from which the parameters count, and `was` the user's mount."""
    columns, road = found.devices[name].columns, draft.placed.need_rsu().road_height
    pose = Pose(found.observer(name).origin, (found.turn(name) * start.rotation).as_quat())
    shifts = np.sqrt(found.covariance.diagonal()[columns[SHIFT:TURN]])
    turns = found.covariance[np.ix_(columns[TURN:CLOCK], columns[TURN:CLOCK])]
    draft.move(name, pose)
    # A mount has one accuracy for all its axes, so that is the worst one's.
    worst = {"position_accuracy": shifts.max(), "rpy_accuracy": np.sqrt(np.linalg.eigvalsh(turns)[-1])}
    draft.change(name, {k: _rounded(v) for k, v in worst.items() if v or getattr(was, k) is not None})

    level = Pose.from_rpy((0, 0, 0), (0, 0, pose.yaw)).matrix
    deviations = [*shifts, *np.sqrt((level.T @ turns @ level).diagonal().clip(0))]
    new, old = _six(pose, road), _six(was.pose, road)
    new[3:] = old[3:] + np.angle(np.exp(1j * (new - old)[3:]))
    return {
        f"{mount_name(name)} {axis}": Finding(
            float(new[n]), float(old[n]), "m" if n < TURN else "rad", float(deviations[n])
        )
        for n, axis in enumerate(_AXES)
        if deviations[n]
    }


def correct_wiring(draft: Draft, found: Installation, name: str, receiver: Receiver) -> dict[str, Finding]:
    was, column, label = draft.mount(name), found.devices[name].columns[OFFSET], mount_name(name)
    assert isinstance(was, LinearArray)
    receiver.take_off(found.values[column])
    ramps = np.sqrt(found.covariance[column, column]) * receiver.slopes
    deviations = np.hypot(receiver.deviations, ramps)
    # The tracker takes the ramp's deviation to be that which independent phases of this accuracy would give.
    accuracy = min(max(deviations.max(), float(np.linalg.norm(ramps))), _MOST_PHASE)
    draft.change(name, receiver.fields() | {"phase_accuracy": _rounded(accuracy)})

    findings = {f"{label} reversed": Finding(receiver.is_reversed, bool(was.reversed))}
    if receiver.is_sign_known:
        findings[f"{label} conjugated"] = Finding(receiver.is_conjugated, bool(was.conjugated))
    phases = zip(
        np.angle(np.exp(1j * receiver.phases)), was.phase_offsets or [0.0] * was.antennas, strict=True
    )
    for antenna, (new, old) in enumerate(phases):
        findings[f"{label} phase {antenna}"] = Finding(float(new), old, "rad", float(deviations[antenna]))
    return findings


def correct_clocks(draft: Draft, found: Installation, names: Collection[str]) -> dict[str, Finding]:
    """Only their differences show. What they share stays as the site file has it, and in their deviations."""
    rsu, findings = draft.placed.need_rsu(), {}
    sources = (*rsu.all_sensors, POSITION, REPORT)
    deviations = {name: _clock_deviation(found, name) for name in sources}
    offsets = dict(rsu.clock_offsets or {})
    for name in (name for name in sources if name in names and deviations[name]):
        was = offsets.get(name, 0.0)
        offsets[name] = round(was + found.clock(name), 5)
        findings[f"{name} clock"] = Finding(offsets[name], was, "s", deviations[name])
    if findings:
        draft.change("", {"clock_offsets": offsets, "clock_accuracy": _rounded(max(deviations.values()))})
    return findings


def _clock_deviation(found: Installation, name: str) -> float:
    column = found.devices[name].columns[CLOCK]
    unsettled = min(_CLOCK_SHARE * abs(found.clock(name)), _MOST_UNSETTLED)
    return float(np.sqrt(found.covariance[column, column] + unsettled**2))


def correct_road(draft: Draft, found: Installation) -> dict[str, Finding]:
    """Its height at the pole, for a pole that has no range sensor to show it."""
    column, was = found.road_columns[0], draft.placed.need_rsu().road_height
    if not (deviation := float(np.sqrt(found.covariance[column, column]))):
        return {}
    draft.change("", {"road_height": (height := round(was + float(found.values[column]), 5))})
    return {"road_height": Finding(height, was, "m", deviation)}


def _six(pose: Pose, road_height: float) -> Array:
    return np.array([*(pose.position - [0, 0, road_height]), *mount_values(pose)["rpy"]])


def _rounded(deviation: float) -> float:
    return float(f"{deviation:.3g}")
