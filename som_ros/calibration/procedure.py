"""The calibration's steps: first guesses, the tracker's passes, the checks, the corrections."""

from __future__ import annotations

from copy import copy
from functools import partial

from som_ros.calibration.corrections import correct_clocks, correct_mount, correct_road, correct_wiring
from som_ros.calibration.draft import Draft
from som_ros.calibration.findings import Calibration
from som_ros.calibration.first_guess import first_guess
from som_ros.calibration.levelling import level_cameras
from som_ros.calibration.passes import Passes
from som_ros.calibration.priors import prior_of
from som_ros.calibration.receivers import LEAST_SOUNDINGS, Receiver, soundings_of
from som_ros.calibration.verdict import judge
from som_ros.core.errors import SomError
from som_ros.core.mounts import mount_name
from som_ros.core.site import LinearArray
from som_ros.recording.bag import Bag
from som_ros.world.tracker.installation import BEAM_ARRAY


def calibrate(bag: Bag, pole: str = "") -> Calibration:
    """Estimate what the recording allows of one pole, and raise SomError for a bad fit. No truth is read."""
    bag.site.need_rsu()
    own = bag.at_pole(pole)
    draft, result = Draft(own), Calibration(own.site)
    stated = copy(draft)
    levelled = level_cameras(own, draft, result)
    receivers = _receivers(own, draft, result)
    passes = Passes(own, draft, receivers)
    prior = partial(prior_of, passes.draft, passes.heard, levelled, receivers, passes.lags)
    fit = passes.fit(receivers, prior, first_guess(passes, receivers, prior))
    used = judge(fit, passes, result)

    found = fit.installation
    housed = {other for name in used | levelled.keys() for other in found.housed_with(name)}
    if used and not any(found.devices[name].kind in ("depth", "lidar") for name in passes.heard):
        result.estimates |= correct_road(draft, found)
    for name in (*draft.placed.need_rsu().all_sensors, BEAM_ARRAY):
        if name in housed and name not in draft.held:
            start, was = passes.draft.mount(name).pose, stated.mount(name)
            result.estimates |= correct_mount(draft, found, name, start, was)
            if name not in used and (reason := result.not_estimated.pop(name, "")):
                result.notes.append(f"{name} is corrected only through its housing or the road, as {reason}.")
        if name in used and name in receivers:
            result.estimates |= correct_wiring(draft, found, name, receivers[name])
            if not receivers[name].is_sign_known:
                result.not_estimated[f"{mount_name(name)} conjugated"] = (
                    "too few echoes show which way its delays run; any mirroring is put down to antenna order"
                )
    result.estimates |= correct_clocks(draft, found, used)
    if not result.estimates:
        reasons = (f"{name}: {reason}" for name, reason in result.not_estimated.items())
        raise SomError(f"nothing can be estimated from {bag.path}; {'; '.join(reasons)}")
    new = draft.written.need_rsu()
    first, *others = (new if each.id == new.id else each for each in bag.site.poles)
    result.site = bag.site.model_copy(update={"rsu": first, "other_poles": tuple(others) or None})
    return result


def _receivers(bag: Bag, draft: Draft, result: Calibration) -> dict[str, Receiver]:
    receivers = {}
    for name, (_, array) in draft.placed.need_rsu().all_sensors.items():
        if not isinstance(array, LinearArray):
            continue
        if len(soundings := soundings_of(bag, name)) < LEAST_SOUNDINGS:
            result.not_estimated[mount_name(name)] = f"the bag has under {LEAST_SOUNDINGS} CSI messages"
            continue
        try:
            receivers[name] = Receiver(array, soundings)
        except SomError as error:
            raise SomError(f"{mount_name(name)}: {error}") from None
        result.residuals["phases" if name == "csi" else f"{name} phases"] = receivers[name].residual
    return receivers
