"""Whether a fit can be trusted, and of which devices it tells anything.

The command fails and writes nothing if:
- under 40% of the bearings in view, or of clear links' beam reports, match a vehicle;
- the CSI is over a second off the frames' clock, or an array would need a turn of over 45 degrees;
- mirrored bearings match as well as the others;
- a sensor is found to move during the recording, by the tracker or by `steadiness`;
- an antenna is silent, or no phases make the CSI a plane wave, as with antennas in a mixed order;
- a depth camera that states no accuracy, or a guess's, sees no road.
"""

from __future__ import annotations

import numpy as np

from som_ros.calibration.findings import Calibration
from som_ros.calibration.passes import Fit, Passes
from som_ros.calibration.priors import YAW
from som_ros.calibration.steadiness import likeliest_change
from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.mounts import mount_name
from som_ros.world.tracker.installation import POSITION, REPORT

_LEAST_SAMPLES = 12
# At validation junctions, where buses block links, good fits explain over half.
_LEAST_EXPLAINED = 0.4
_MOST_YAW = np.radians(45)
_CAUSES = {
    "csi": "check the clocks and the array's mount, and that most connected vehicles drive through the view",
    REPORT: "check the codebook, the clocks and the array's mount",
}


def judge(fit: Fit, passes: Passes, result: Calibration) -> set[str]:
    """The devices that are calibrated. `result` is told why others are not. A bad fit raises SomError."""
    found, used = fit.installation, set[str]()
    if passes.has_traffic and not fit.tracker_run.has_traffic:
        raise SomError("bad fit: the CSI is on another clock than the frames; `som replay` gives the offset")
    if REPORT not in passes.heard:
        result.not_estimated["beam_array yaw"] = (
            f"the bag has no report of two or more beams on {topics.REPORT}"
        )
    for name in (*passes.draft.placed.need_rsu().all_sensors, REPORT):
        kind, residual = found.devices[name].kind, fit.tracker_run.residual(name)
        label = "beam_array yaw" if name == REPORT else mount_name(name)
        if name not in passes.heard:
            if name in passes.faults or kind not in ("depth", "csi", REPORT):
                result.not_estimated[label] = passes.faults.get(name, "the bag has none of its messages")
        elif not fit.tracker_run.has_traffic:
            result.not_estimated[label] = "no vehicle drove through the view"
        elif kind in _CAUSES and residual.samples >= _LEAST_SAMPLES:
            what = "beam reports" if name == REPORT else "bearings" if name == "csi" else f"{name} bearings"
            if residual.explained < _LEAST_EXPLAINED:
                raise SomError(
                    f"bad fit: {residual.explained:.0%} of the {what} match a vehicle; {_CAUSES[kind]}"
                )
            if abs(yaw := found.values[found.devices[name].columns[YAW]]) > _MOST_YAW:
                raise SomError(
                    f"bad fit: the {what} would need a turn of {np.degrees(yaw):.0f} degrees; {_CAUSES[kind]}"
                )
            result.residuals[what] = residual
            used.add(name)
        elif name in passes.lags:
            raise SomError(f"bad fit: {name} fits no vehicle at its own time; {_CAUSES[kind]}")
        elif kind in _CAUSES:
            result.not_estimated[label] = "too few of its measurements are of a vehicle that is in clear view"
        elif found.is_in_use(name) or residual.samples:
            used.add(name)
            if residual.explained * residual.samples >= _LEAST_SAMPLES:
                result.residuals[f"{name} tracks"] = residual
        else:
            result.not_estimated[label] = "it saw no vehicle drive"
    if moved := [mount_name(name) for name in fit.moved if name != REPORT]:
        raise SomError(f"bad fit: no one mount of {', '.join(moved)} fits the whole recording; did it move?")
    if change := likeliest_change(fit.tracker_run.tracker.log.bins, found, used):
        turned = "beam_array" if change.sensor == REPORT else mount_name(change.sensor)
        raise SomError(
            f"bad fit: {turned} turns by {np.degrees(change.turn):.1f} degrees against the other sensors "
            "during the recording; was one of them knocked?"
        )
    result.notes += [
        f"{name} measures in the site's frame, which no mount corrects. The others are aligned with it."
        for name in sorted(passes.draft.held & used)
    ]
    return used | ({POSITION} & passes.heard if used else set())
