"""Where the passes start: the bodies that the other sensors follow, and each array's search against them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress

from som_ros.calibration.passes import Passes
from som_ros.calibration.priors import YAW, Prior
from som_ros.calibration.receivers import Receiver
from som_ros.calibration.residuals import ResidualTracker
from som_ros.calibration.search import Guess, Look, search
from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.messages import BeamReport, CsiFeatures, Event
from som_ros.core.mounts import mount_name
from som_ros.radio.direct_path import direct_path
from som_ros.world.tracker.installation import REPORT
from som_ros.world.tracker.update import CLOCK, OFFSET

_CLEARLY = 5.0  # The logarithm of the odds for one sign of the CSI, from which that is taken as shown.
_LEAST_LEAD = 0.15  # The share of its score by which one order of the antennas must beat the other.


def first_guess(passes: Passes, receivers: Mapping[str, Receiver], prior: Callable[[], Prior]) -> Array:
    """The parameters' values. The receivers' wiring and ramps are changed to go with them."""
    scout = passes.scout(prior())
    prior().fit(found := scout.tracker.installation)
    values, guesses = found.values.copy(), dict[str, Guess]()
    if not scout.has_traffic:
        return values
    for name, receiver in receivers.items():
        guess = search(scout, name, _bearings(passes.csi(name, receiver)), prior(), receiver.period)
        if not receiver.is_sign_known:  # With the wrong sign an echo comes first, and passes for the vehicle.
            receiver.turn_time_round()
            other = search(scout, name, _bearings(passes.csi(name, receiver)), prior(), receiver.period)
            receiver.is_sign_known = abs(other.score - guess.score) > _CLEARLY
            if other.score > guess.score + _CLEARLY:
                guess = other
            else:
                receiver.turn_time_round()
        if guess.score > _CLEARLY and guess.lead < _LEAST_LEAD * guess.score:
            raise SomError(
                f"bad fit: mirrored bearings of {mount_name(name)} fit as well, as other traffic mirrors the "
                "connected vehicles; record more passes, in both directions"
            )
        if guess.is_mirrored:
            receiver.mirror()
        guesses[name] = guess
    if REPORT in passes.heard:
        guesses[REPORT] = search(scout, REPORT, _strongest(passes.reports, scout), prior(), None)
    for name, guess in guesses.items():
        values[found.devices[name].columns[[YAW, CLOCK, OFFSET]]] = guess.yaw, 0.0, guess.offset
        if guess.lag:
            passes.lags[name] = guess.lag
    return values


def _bearings(events: Iterable[Event]) -> Iterator[Look]:
    for _, _, features in events:
        if isinstance(features, CsiFeatures) and (path := direct_path(features.paths)) and path.los_ratio > 1:
            yield Look(features.vehicle_id, features.stamp_ns, path.sine)


def _strongest(events: Iterable[Event], scout: ResidualTracker) -> Iterator[Look]:
    for _, _, report in events:
        if isinstance(report, BeamReport):
            with suppress(SomError):
                yield Look(report.vehicle_id, report.stamp_ns, scout.aim(report))
